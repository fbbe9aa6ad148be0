"""A condition in any of its forms: CEL, a table of tests, a function, or false."""

import inspect
import operator
from collections.abc import Awaitable, Callable, Mapping
from decimal import Decimal
from functools import lru_cache, partial
from math import isfinite
from typing import Annotated, Any, Literal, NamedTuple

from toolcrib.base.validation import Must
from toolcrib.policy.cel import Expression, UndecidedError
from toolcrib.policy.comparing import as_number, is_among
from toolcrib.policy.facts import Facts

Arguments = Mapping[str, Any]

_ORDERINGS = {"above": operator.gt, "at_least": operator.ge, "below": operator.lt, "at_most": operator.le}


def _is_condition(given: object) -> bool:
    def is_test(name: str, bound: object) -> bool:
        if name in _ORDERINGS:
            return type(bound) in (int, float, Decimal)
        return name == "equals" or (name == "one_of" and isinstance(bound, list | tuple))

    if not isinstance(given, Mapping):
        return given is not True and not inspect.iscoroutinefunction(given)
    return all(tests and all(is_test(*test) for test in tests.items()) for tests in given.values())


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


class Condition(NamedTuple):
    evaluate: Callable[[Arguments, Facts], Any]
    """Raises if it cannot be decided."""
    arguments: frozenset[str] = frozenset()
    """The names that it reads, as far as can be seen."""
    optional_arguments: frozenset[str] = frozenset()
    earlier_arguments: frozenset[str] = frozenset()
    compared: frozenset[tuple[tuple[str, ...], str]] = frozenset()
    """Each path, such as ("args", "env"), with a text that it is compared with."""
    reads_earlier: bool = False
    reads_result: bool = False
    """That of `earlier`. Both are true of a function that can."""
    is_function: bool = False


def condition_of(written: Written, *, has_earlier: bool) -> Condition:
    """Raises `ToolcribError` for CEL that cannot work."""
    if isinstance(written, str):
        return _cel(written, has_earlier, "bool")
    if isinstance(written, bool):
        return Condition(lambda _, __: written)
    if isinstance(written, Mapping):
        compared = frozenset(
            (("args", *path.split(".")), bound)
            for path, tests in written.items()
            for bound in (tests.get("equals"), *tests.get("one_of", ()))
            if isinstance(bound, str)
        )
        return Condition(partial(_passes_all, written), frozenset(written), compared=compared)
    return _function(written, bool)


def limit_of(written: Limit, *, has_earlier: bool) -> Condition:
    """A quota's `at_most`, as a condition that gives a `Decimal`."""
    if isinstance(written, str):
        return _cel(written, has_earlier, "number")
    if callable(written):
        return _function(written, _number)
    number = _number(written)
    return Condition(lambda _, __: number)


@lru_cache(maxsize=1024)
def _cel(text: str, has_earlier: bool, gives: Literal["bool", "number"]) -> Condition:
    cel = Expression(text, has_earlier=has_earlier, gives=gives)
    return Condition(
        lambda _, facts: cel.evaluate(facts),
        cel.arguments,
        cel.optional_arguments,
        cel.earlier_arguments,
        cel.compared,
        reads_earlier=cel.reads_earlier,
        reads_result=cel.reads_result,
    )


def _function(function: Callable[..., object], convert: Callable[[object], Any]) -> Condition:
    takes_facts = _takes_facts(function)

    def evaluate(arguments: Arguments, facts: Facts) -> Any:
        answer = function(arguments, facts) if takes_facts else function(arguments)
        if isinstance(answer, Awaitable):
            raise UndecidedError("its function is async")
        return convert(answer)

    return Condition(evaluate, reads_earlier=takes_facts, reads_result=takes_facts, is_function=True)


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


def _number(value: object) -> Decimal:
    if not (number := Decimal(str(value))).is_finite():
        raise UndecidedError("its limit is not a finite number")
    return number


def _passes_all(table: Mapping[str, Mapping[str, Any]], _: Arguments, facts: Facts) -> bool:
    return all(
        _passes(value_at(facts.args, path), *test) for path, tests in table.items() for test in tests.items()
    )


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
    return is_among(value, bounds if isinstance(value, str) else map(as_number, bounds))
