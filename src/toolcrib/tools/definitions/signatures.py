"""What a callable takes, seen through partials, methods, decorators and postponed annotations."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from inspect import Parameter
from types import SimpleNamespace, UnionType
from typing import (
    Annotated,
    Any,
    NamedTuple,
    NotRequired,
    Required,
    Union,
    Unpack,
    get_args,
    get_origin,
    get_type_hints,
)

from toolcrib.base.calls import Context
from toolcrib.base.errors import DefinitionError

LEFT_OUT: Any = object()
"""The default of an optional key of `**kwargs: Unpack[...]`."""

_CONTEXT = re.compile(r"(Optional\[)?['\"]?(toolcrib\.)?Context(?P<deps>\[.+])?['\"]?(]| *\| *None)?")


class Signature(NamedTuple):
    function: Callable[..., Any]
    doc: str | None
    is_async: bool
    parameters: list[Parameter]
    """Those that a model may fill, with their annotations resolved. `*args` is one; `**kwargs` is not."""
    rest: Parameter | None
    """The `**kwargs`."""
    positional: list[Parameter]
    """Those that cannot be passed by keyword, or come before a `*args`."""
    context: str | None
    takes_deps: bool
    """Its context is typed `Context[X]`."""
    reserved: frozenset[str]
    """Names that are already bound, which must not come in through `**kwargs`."""
    scope: Callable[[], Mapping[str, Any]]
    """The names that the annotations could see where they were written."""


def name_of(function: Any) -> str | None:
    """The name that a callable goes by; None for a lambda."""
    for layer in layers_of(function):
        if not isinstance(layer, partial) or hasattr(layer, "__name__"):
            name = getattr(layer, "__name__", type(layer).__name__)
            return None if name == "<lambda>" else name
    return None


def read_signature(tool: str, function: Any) -> Signature:
    if not callable(function):
        raise DefinitionError(f"Tool {tool!r}: a handler must be callable, not {function!r:.80}.")
    layers = list(layers_of(function))
    inner = layers[-1]
    outer = _outermost(function)
    if inspect.isgeneratorfunction(outer) or inspect.isasyncgenfunction(outer):
        raise DefinitionError(
            f"Tool {tool!r}: the handler is a generator, and a call has one result. "
            "Return a list, and report along the way with Context.progress."
        )
    try:
        declared = list(signature_of(function).parameters.values())
    except (TypeError, ValueError) as error:
        raise DefinitionError(
            f"Tool {tool!r}: the handler's signature cannot be read ({error}). Wrap it in a function."
        ) from None
    if declared and _is_unbound(declared[0], layers):
        raise DefinitionError(
            f"Tool {tool!r}: {inner.__qualname__} is a method without its instance. Register the bound "
            f"method, as in registry.register(instance.{inner.__name__}); in the class, mark it with "
            "@toolcrib.tool."
        )
    reserved = {name for layer in layers if isinstance(layer, partial) for name in layer.keywords}
    if len(layers) > 1 and inspect.isfunction(inner):
        code = inner.__code__
        taken = code.co_varnames[code.co_posonlyargcount : code.co_argcount + code.co_kwonlyargcount]
        reserved |= set(taken) - {parameter.name for parameter in declared}
    declared = [_resolved(tool, p, inner) for p in declared if p.name not in reserved]
    contexts = [p.name for p in declared if _context_in(p.annotation)]
    if len(contexts) > 1:
        raise DefinitionError(f"Tool {tool!r}: {' and '.join(contexts)} are both a Context. Keep one.")
    has_star = any(p.kind is p.VAR_POSITIONAL for p in declared)
    parameters = [p for p in declared if p.kind is not p.VAR_KEYWORD and p.name not in contexts]
    rest = next((p for p in declared if p.kind is p.VAR_KEYWORD), None)
    if rest and get_origin(rest.annotation) is Unpack:
        parameters, rest = parameters + list(_unpacked(tool, get_args(rest.annotation)[0], inner)), None
    return Signature(
        function=function,
        doc=_doc(layers),
        is_async=is_async(function),
        parameters=parameters,
        rest=rest,
        positional=[p for p in declared if p.kind <= (p.VAR_POSITIONAL if has_star else p.POSITIONAL_ONLY)],
        context=contexts[0] if contexts else None,
        takes_deps=any(get_args(_context_in(p.annotation)) for p in declared),
        reserved=frozenset(reserved.union(contexts)),
        scope=partial(local_names, inner),
    )


def is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(_outermost(function)) or inspect.iscoroutinefunction(function)


def _outermost(function: Any) -> Any:
    """What a decorator returns is its own affair, so only the outermost real function tells."""
    return next((layer for layer in layers_of(function) if inspect.isfunction(layer)), function)


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    if sys.version_info >= (3, 14):  # Annotations are lazy there, and the return type need not resolve.
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def layers_of(function: Any) -> Iterator[Any]:
    """The callable, then each one that it stands for, down to the code that has the annotations."""
    for _ in range(100):  # `__wrapped__` can form a loop.
        yield function
        if isinstance(function, partial):
            function = function.func
        elif inspect.ismethod(function):
            function = function.__func__
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        elif callable(function) and inspect.isfunction(call := type(function).__call__):
            function = call
        else:
            return


def _doc(layers: list[Any]) -> str | None:
    for layer in layers:
        if isinstance(layer, partial):
            doc = vars(layer).get("__doc__")
        elif inspect.isroutine(layer):
            inherits = getattr(layer, "__name__", "") != "__call__"  # Or it would get `type.__call__`'s.
            doc = layer.__doc__ or (inspect.getdoc(layer) if inherits else None)
        else:
            doc = (layers[-1].__doc__ if layers[-1] is not layer else None) or layer.__doc__
        if isinstance(doc, str) and doc and doc != partial.__doc__:  # `wraps` copies that from a partial.
            return doc
    return None


def _is_unbound(first: Parameter, layers: list[Any]) -> bool:
    if first.name not in ("self", "cls") or any(map(inspect.ismethod, layers)):
        return False
    owner = getattr(layers[-1], "__qualname__", "").split(".")[-2:-1]
    if not owner or owner == ["<locals>"]:
        return False
    return first.annotation is first.empty or bool(
        re.search(rf"\b(Self|{owner[0]})\b", str(first.annotation))
    )


def _context_in(annotation: Any) -> Any:
    """The `Context` or `Context[X]` that an annotation stands for, or None."""
    if get_origin(annotation) is Annotated:
        return _context_in(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return next(filter(None, map(_context_in, get_args(annotation))), None)
    return annotation if (get_origin(annotation) or annotation) is Context else None


def _resolved(tool: str, parameter: Parameter, inner: Any) -> Parameter:
    """One at a time, so that a name that cannot be found is blamed on its parameter."""
    annotation = parameter.annotation
    if type(annotation) is type:
        return parameter
    try:
        try:
            hint = resolve_hint(annotation, inner)
        except NameError:
            hint = resolve_hint(annotation, inner, local_names(inner))
    except Exception as error:
        if get_origin(annotation) is Context:  # The type of its deps is only for type checkers.
            return parameter
        if isinstance(annotation, str) and (found := _CONTEXT.fullmatch(annotation)):
            return parameter.replace(annotation=Context[Any] if found["deps"] else Context)
        raise DefinitionError(
            f"Tool {tool!r}: the type of parameter {parameter.name!r} cannot be resolved ({error}). "
            "Define or import it before registering, and not only under TYPE_CHECKING."
        ) from error
    return parameter.replace(annotation=hint)


def resolve_hint(annotation: Any, owner: Any, names: Mapping[str, Any] | None = None) -> Any:
    """What an annotation means in the module of the function or class that has it, given local `names`."""
    holder = SimpleNamespace(__annotations__={"value": annotation})
    local = _shadowing(annotation, owner) if names is None else names
    return get_type_hints(holder, _globals(owner), local, include_extras=True)["value"]


def _shadowing(annotation: Any, inner: Any) -> dict[str, Any]:
    """The local classes that a postponed annotation means, though its module has others of those names."""
    if not isinstance(annotation, str) or "<locals>" not in getattr(inner, "__qualname__", ""):
        return {}
    if not any(isinstance(_globals(inner).get(word), type) for word in re.findall(r"\w+", annotation)):
        return {}
    return {name: value for name, value in local_names(inner).items() if isinstance(value, type)}


def _globals(inner: Any) -> dict[str, Any]:
    module = sys.modules.get(getattr(inner, "__module__", ""))
    return getattr(inner, "__globals__", vars(module) if module else {})


def local_names(inner: Any) -> dict[str, Any]:
    """The local names around a definition, as far as they still exist."""
    path = getattr(inner, "__qualname__", "")
    names: dict[str, Any] = {}
    frame = inspect.currentframe()
    while frame:
        if frame.f_globals is _globals(inner) and path.startswith(f"{frame.f_code.co_qualname}."):
            names = {**frame.f_locals, **names}
        frame = frame.f_back
    with suppress(TypeError, ValueError):
        names |= inspect.getclosurevars(inner).nonlocals
    visible = _globals(inner) | names
    for step in path.rpartition("<locals>.")[2].split(".")[:-1]:
        if isinstance(owner := visible.get(step), type):
            visible = dict(vars(owner))
            names |= {name: value for name, value in visible.items() if not inspect.isroutine(value)}
    return names | {variable.__name__: variable for variable in getattr(inner, "__type_params__", ())}


def _unpacked(tool: str, keys: Any, inner: Any) -> Iterator[Parameter]:
    try:
        hints = get_type_hints(keys, include_extras=True)
    except NameError:  # Local names are found as a parameter's are, or blamed on their key.
        hints = keys.__annotations__
    for name, hint in hints.items():
        annotation = _resolved(
            tool, Parameter(name, Parameter.KEYWORD_ONLY, annotation=hint), inner
        ).annotation
        required = name in keys.__required_keys__
        if (origin := get_origin(annotation)) in (Required, NotRequired):
            required, annotation = origin is Required, get_args(annotation)[0]
        default = Parameter.empty if required else LEFT_OUT
        yield Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
