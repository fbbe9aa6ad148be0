"""A condition in any of its forms: CEL, a table of tests, a function, or false."""

import inspect
import operator
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property, lru_cache, partial
from math import isfinite
from typing import Annotated, Any, Literal

from toolcrib.base.errors import ToolcribError, needs_extra
from toolcrib.base.validation import Must
from toolcrib.policy.cel.comparing import as_number, is_among
from toolcrib.policy.cel.frame import Frame, Part, Program
from toolcrib.policy.cel.values import UndecidedError, plain
from toolcrib.policy.facts import Facts

Arguments = Mapping[str, Any]
Path = tuple[str, ...]

_ORDERINGS = {"above": operator.gt, "at_least": operator.ge, "below": operator.lt, "at_most": operator.le}


def _is_condition(given: object) -> bool:
    def is_test(name: str, bound: object) -> bool:
        if name in _ORDERINGS:
            return type(bound) in (int, float, Decimal)
        return name == "equals" or (name == "one_of" and isinstance(bound, list | tuple))

    if not isinstance(given, Mapping):
        return given is not True and not inspect.iscoroutinefunction(given)
    return bool(given) and all(each and all(is_test(*e) for e in each.items()) for each in given.values())


Written = Annotated[
    str | Callable[..., bool] | Mapping[str, Mapping[str, Any]] | bool,
    Must(
        "CEL text; false; a plain function, not an async one; or like {'amount': {'above': 500}}, "
        f"using {', '.join(_ORDERINGS)}, equals or one_of",
        _is_condition,
        quote=True,
    ),
]
Limit = Annotated[
    int | float | Decimal | str | Callable[..., Any],
    Must(
        "0 or more, CEL text or a plain function",
        lambda given: (
            _is_condition(given)
            if callable(given) or isinstance(given, str)
            else isfinite(given) and given >= 0
        ),
        quote=True,
    ),
]


@dataclass(frozen=True, eq=False, repr=False)
class Condition:
    """With what it reads, as far as can be seen. A path starts with a fact, as ("args", "env") does."""

    evaluate: Program
    """Raises if it cannot be decided."""
    read: frozenset[Path] = frozenset()
    optional: frozenset[Path] = frozenset()
    """Those that it tests for, or can do without."""
    compared: frozenset[tuple[Path, str]] = frozenset()
    """Each path with a text that it is compared with."""
    variables: frozenset[str] = frozenset()
    lookups: frozenset[tuple[str, frozenset[str] | None]] = frozenset()
    """Each tool with the names of its arguments, if those are written out."""
    calls: frozenset[str] = frozenset()
    """A function may also look these up."""
    ordered: frozenset[Path] = frozenset()
    """Those that it compares by size."""
    reached: frozenset[Path] = frozenset()
    """All that it selects, also in the items of lists."""
    alias: Path = ()
    """The one that all of it stands for, if any."""
    is_function: bool = False

    @cached_property
    def facts(self) -> frozenset[str]:
        return frozenset(path[0] for path in self.read | self.optional)

    @cached_property
    def arguments(self) -> frozenset[str]:
        return _names_below(("args",), self.read | self.optional)

    @cached_property
    def optional_arguments(self) -> frozenset[str]:
        return _names_below(("args",), (path for path in self.optional if len(path) == 2))

    @property
    def members(self) -> set[str]:
        """The dotted paths that it reads inside arguments, bar those whose own names have dots."""
        return {
            ".".join(path[1:])
            for path in self.reached
            if len(path) > 2 and path[0] == "args" and "." not in "".join(path)
        }

    @property
    def earlier_arguments(self) -> frozenset[str]:
        return _names_below(("earlier", "args"), self.read | self.optional)

    @cached_property
    def reads_result(self) -> bool:
        """That of `earlier`."""
        return any(path[0] == "earlier" and path[1:2] != ("args",) for path in self.read | self.optional)

    @property
    def may_look_up(self) -> bool:
        return bool(self.lookups or (self.is_function and self.calls))

    def including(self, variables: Mapping[str, "Condition"]) -> "Condition":
        """With all that its variables read, where each of `variables` is complete already."""
        if not (inner := [variables[name] for name in self.variables]):
            return self

        def resolved(path: Path) -> Path:
            alias = variables[path[0]].alias if path and path[0] in self.variables else ()
            return (*alias, *path[1:]) if alias else path

        own = replace(
            self,
            compared=frozenset((resolved(path), text) for path, text in self.compared),
            ordered=frozenset(map(resolved, self.ordered)),
            reached=frozenset(map(resolved, self.reached)),
            alias=resolved(self.alias),
        )
        joined: dict[str, Any] = {
            field: frozenset().union(*(getattr(each, field) for each in (own, *inner)))
            for field in ("read", "optional", "compared", "lookups", "calls", "ordered", "reached")
        }
        # One that tells tools apart may read a variable only for those that have its arguments.
        if (
            self.is_function
            or ("tool", "name") in joined["read"]
            or _names_below(("args",), joined["optional"])
        ):
            joined["optional"] |= {path[:2] for path in joined["read"] - self.read if path[0] == "args"}
        return replace(own, **joined)


def condition_of(
    written: Written | Limit, uses: Iterable[str], variables: Iterable[str], *, is_limit: bool
) -> Condition:
    """A quota's limit gives a `Decimal`. Raises `ToolcribError` for what cannot work."""
    if callable(written):
        return _from_function(written, frozenset(uses), variables, is_limit=is_limit)
    if isinstance(written, str):
        return from_cel(written, "number" if is_limit else "bool")
    if not isinstance(written, Mapping):
        constant = _number(written) if is_limit else written
        return Condition(lambda _: constant)
    compared = frozenset(
        (("args", *path.split(".")), bound)
        for path, tests in written.items()
        for bound in (tests.get("equals"), *tests.get("one_of", ()))
        if isinstance(bound, str)
    )
    parts = [(Part(f"args.{path}", partial(_argument, path)), tests) for path, tests in written.items()]
    read = frozenset({("args",), *(("args", path) for path in written)})
    return Condition(partial(_passes_all, parts), read, compared=compared)


@lru_cache(maxsize=1024)
def from_cel(text: str, gives: Literal["bool", "number", "value"]) -> Condition:
    with needs_extra("policy"):
        from toolcrib.policy.cel.expression import compile_cel
    try:
        evaluate, found = compile_cel(text, gives)
    except ToolcribError as error:
        raise ToolcribError(f"Cannot use `{text[:500]}`: {error!s:.2000}.") from None
    return Condition(
        evaluate,
        frozenset(found.read),
        frozenset(found.optional),
        frozenset(found.compared),
        frozenset(found.variables),
        frozenset(found.lookups),
        frozenset(found.calls),
        frozenset(found.ordered),
        frozenset(found.reached),
        found.alias,
    )


def _from_function(
    function: Callable[..., object], listed: frozenset[str], variables: Iterable[str], *, is_limit: bool
) -> Condition:
    """Each name `listed` is `user_messages`, `trusted`, one of the policy's `variables`, or else a tool."""
    takes_facts = _takes_facts(function)
    if listed and not takes_facts:
        raise ToolcribError("with `uses`, the function needs a second parameter: (arguments, facts).")

    def evaluate(frame: Frame) -> Any:
        answer = function(frame.arguments, Facts(frame, listed)) if takes_facts else function(frame.arguments)
        if isinstance(answer, Awaitable):
            raise UndecidedError("its function is async")
        return _number(answer) if is_limit else _truth(answer)

    facts, named = listed & {"user_messages", "trusted"}, listed.intersection(variables)
    read = frozenset((each,) for each in ("args", *facts, *["earlier"] * takes_facts))
    return Condition(evaluate, read, variables=named, calls=listed - facts - named, is_function=True)


def value_at(arguments: Arguments, path: str) -> Any:
    """An argument, or with dots a member of one. Raises `LookupError` or `TypeError` if there is none."""
    value: Any = arguments
    for name in [path] if path in arguments else path.split("."):
        value = value[name]
    return value


def _takes_facts(function: Callable[..., Any]) -> bool:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Some built-in functions have none.
        return False
    return sum(each.default is each.empty and each.kind < each.VAR_POSITIONAL for each in parameters) == 2


def _truth(answer: object) -> bool:
    """To Python, "Too much", `(False, "why")` and a generator without its `all` are true."""
    if answer and isinstance(answer, str | tuple | Iterator):
        raise UndecidedError(f"its function returned a {type(answer).__name__}, and not True or False")
    return bool(answer)


def _number(value: object) -> Decimal:
    if not (number := Decimal(str(value))).is_finite():
        raise UndecidedError("its limit is not a finite number")
    return number


def _names_below(prefix: Path, paths: Iterable[Path]) -> frozenset[str]:
    size = len(prefix)
    return frozenset(path[size] for path in paths if len(path) > size and path[:size] == prefix)


def _argument(path: str, frame: Frame) -> Any:
    try:
        return value_at(frame.args, path)
    except (LookupError, TypeError):
        raise UndecidedError(f"args.{path} is missing") from None


def _passes_all(parts: Iterable[tuple[Part, Mapping[str, Any]]], frame: Frame) -> bool:
    passed = []
    for part, tests in parts:
        value = frame.read[part] = plain(part.program and part.program(frame))
        for test, bound in tests.items():
            frame.deciding[:] = [f"{part.text} {test} {bound!r}"]
            if not _passes(value, test, bound):
                return False
            passed += frame.deciding
    frame.deciding[:] = passed
    return True


def _passes(value: Any, test: str, bound: Any) -> bool:
    """Text beside a number is read as one, since money often travels as "600.00"."""
    if test in _ORDERINGS:
        if not isinstance(number := as_number(value), Decimal):
            raise UndecidedError(f"the value tested with {test} is not a number")
        return bool(_ORDERINGS[test](number, as_number(bound)))
    bounds = bound if test == "one_of" else [bound]
    if isinstance(value, str) and isinstance(as_number(value), Decimal):
        return any(
            value == each if isinstance(each, str) else is_among(as_number(value), [each]) for each in bounds
        )
    return is_among(value, bounds if isinstance(value, str) else list(map(as_number, bounds)))
