"""Refuses parameters that another framework would inject, which a model must never fill.

None is hidden instead. Only its own framework can make its value, and a default such as `tenant=None`
would run the call for the wrong caller. Frameworks are known by their classes' names, and never imported.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from inspect import Parameter, isfunction
from types import UnionType
from typing import Annotated, Any, ForwardRef, Literal, Union, get_args, get_origin

from toolcrib.base.errors import DefinitionError
from toolcrib.tools.definitions.signatures import local_names, resolve_hint

# By top-level package, since a program may have a `Request` or a `Context` of its own. Subclasses count.
_TYPES = {
    "fastapi": {"SecurityScopes"},
    "starlette": {"HTTPConnection", "Response", "BackgroundTasks"},
    "langchain_core": {"RunnableConfig", "BaseCallbackManager", "BaseRunManager"},
    "langgraph": {"ToolRuntime", "Runtime", "BaseStore"},
    "fastmcp": {"Context"},
    "mcp": {"Context", "RequestContext", "ServerRequestContext"},
    "pydantic_ai": {"RunContext"},
    "agents": {"RunContextWrapper"},
    "agno": {"RunContext"},
    "autogen": {"ContextVariables", "ChatContext"},
    "semantic_kernel": {"Kernel", "KernelArguments"},
    "strands": {"ToolContext"},
}
# What stands as a default or in `Annotated`.
_MARKERS = {
    "fastapi": {"Security", "Header", "Cookie"},
    "uncalled_for": {"Dependency"},  # FastMCP's Depends, TokenClaim, CurrentHeaders and their kin.
    "docket": {"Dependency"},  # The same in earlier releases of FastMCP.
    "mcp": {"Resolve"},
}
_MARKERS_OF_ANY_PACKAGE = frozenset({"Depends", "Inject", "Injected", "InjectedToolArg", "Provide"})
_PLAIN = frozenset({str, int, float, bool, type(None), list, dict, tuple})

Scope = Callable[[], Mapping[str, Any]]


def refuse_injected_parameter(tool: str, parameter: Parameter, scope: Scope) -> None:
    """Raises `DefinitionError` if the parameter is injected, or a field anywhere inside its type is."""
    search = _Search(tool, scope)
    search.check_marker(parameter.default, parameter.name)
    search.check_type(parameter.annotation, parameter.name, None)


def refuse_injected_fields(tool: str, model: type) -> None:
    """The same for a class whose fields are the tool's parameters."""
    _Search(tool, dict).check_type(model, model.__name__, None)


class _Search:
    def __init__(self, tool: str, scope: Scope) -> None:
        self._tool = tool
        self._scope = scope
        self._seen: set[tuple[Any, Any]] = set()

    def check_marker(self, value: Any, path: str) -> None:
        """A default, or metadata of `Annotated`: a class, an instance, or a `Depends` left uncalled."""
        if value is Parameter.empty or type(value) in _PLAIN:
            return
        source = value if isinstance(value, type) or isfunction(value) else type(value)
        if any(
            _is_among(_MARKERS, base) or base.__name__ in _MARKERS_OF_ANY_PACKAGE for base in _lineage(source)
        ):
            raise self._refusal(path, source)
        field_info: Any = getattr(sys.modules.get("pydantic.fields"), "FieldInfo", ())
        if issubclass(type(value), field_info):
            for inner in (value.default, *value.metadata):
                self.check_marker(inner, path)

    def check_type(self, hint: Any, path: str, owner: Any) -> None:
        """`owner` is the class or alias in which the hint was written, if it may still be text."""
        if type(hint) is type and hint in _PLAIN:
            return
        origin, inner = get_origin(hint), get_args(hint)
        if isinstance(hint, str | ForwardRef):
            inner = self._resolved(hint, owner) if self._is_new(hint, owner) else ()
        elif origin is Annotated:
            for extra in inner[1:]:
                self.check_marker(extra, path)
            inner = inner[:1]
        elif origin is Literal:
            return
        elif origin is not None:
            inner = inner if origin in (Union, UnionType) else (origin, *inner)
        elif isinstance(hint, type) and self._is_new(hint):
            self._check_class(hint, path)
        elif type(hint).__name__ == "TypeAliasType" and self._is_new(hint):
            owner = hint
            with suppress(NameError):  # Pydantic reports it.
                inner = (hint.__value__,)
        elif hasattr(hint, "__supertype__"):  # A NewType.
            inner = (hint.__supertype__,)
        for part in inner:
            self.check_type(part, path, owner)

    def _is_new(self, hint: Any, owner: Any = None) -> bool:
        """Types may recur. Text is told apart by its owner too, since it means what it does there."""
        is_new = (hint, owner) not in self._seen
        self._seen.add((hint, owner))
        return is_new

    def _check_class(self, kind: type, path: str) -> None:
        if any(_is_among(_TYPES, base) for base in _lineage(kind)):
            raise self._refusal(path, kind)
        for name, hint, default in _fields_of(kind):
            self.check_marker(default, f"{path}.{name}")
            declaring = (base for base in kind.__mro__ if name in vars(base).get("__annotations__", ()))
            self.check_type(hint, f"{path}.{name}", next(declaring, kind))

    def _resolved(self, text: str | ForwardRef, owner: Any) -> tuple[Any, ...]:
        try:
            return (resolve_hint(text, owner),)
        except Exception:  # noqa: BLE001 - an annotation is any expression
            with suppress(Exception):  # Pydantic reports what cannot be resolved here either.
                own = {owner.__name__: owner} if owner else {}
                return (resolve_hint(text, owner, {**self._scope(), **local_names(owner), **own}),)
        return ()

    def _refusal(self, path: str, source: Any) -> DefinitionError:
        package, name = source.__module__.partition(".")[0], source.__name__.lstrip("_").partition("[")[0]
        return DefinitionError(
            f"Tool {self._tool!r}: {path!r} is meant to be injected ({name}, from {package}). Nothing here "
            "injects it, and a model must not set it. Take a parameter typed toolcrib.Context instead, whose "
            "principal is the caller; or bind the handler's parameter with functools.partial."
        )


def _lineage(source: Any) -> list[Any]:
    """A class and its bases. A `TypedDict` keeps its own apart."""
    parents = [base for base in getattr(source, "__orig_bases__", ()) if isinstance(base, type)]
    return [*getattr(source, "__mro__", [source]), *(base for parent in parents for base in _lineage(parent))]


def _is_among(names: Mapping[str, set[str]], source: Any) -> bool:
    return source.__name__ in names.get(str(source.__module__).partition(".")[0], ())


def _fields_of(kind: Any) -> Iterator[tuple[str, Any, Any]]:
    """The name, hint and default of each field that arguments can fill."""
    if issubclass(kind, getattr(sys.modules.get("pydantic.main"), "BaseModel", ())):
        yield from ((name, field.annotation, field) for name, field in kind.model_fields.items())
    elif is_dataclass(kind):
        yield from ((field.name, field.type, field.default) for field in fields(kind) if field.init)
    elif issubclass(kind, dict | tuple):  # A TypedDict or a NamedTuple.
        defaults = getattr(kind, "_field_defaults", {})
        for name, hint in getattr(kind, "__annotations__", {}).items():
            yield name, hint, defaults.get(name)
