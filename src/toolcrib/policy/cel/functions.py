"""CEL's operators and functions, on `plain` values. Those that are not here are the library's."""

import operator
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from math import ceil, floor, trunc
from typing import Any

from toolcrib.policy.cel import arithmetic, library
from toolcrib.policy.cel.arithmetic import as_time, bounded, exact, rounded
from toolcrib.policy.cel.comparing import Spend, distinct, equal, is_among, ordered, sort_by
from toolcrib.policy.cel.frame import TEXT_PER_STEP
from toolcrib.policy.cel.paths_and_urls import host, inside
from toolcrib.policy.cel.values import (
    BAD_TYPE,
    DOUBLES,
    NONE,
    Maybe,
    OpenList,
    Type,
    UndecidedError,
    Unsigned,
    kind_of,
    plain,
)

Function = Callable[..., Any]

ORDERS = {"_<_": operator.lt, "_<=_": operator.le, "_>_": operator.gt, "_>=_": operator.ge}
_LIBRARY_STEPS = 5
_TYPE_NAMES: dict[type, str] = {
    **{kind: kind.__name__ for kind in (bool, bytes, int, list)},
    **dict.fromkeys(DOUBLES, "double"),
    str: "string",
    dict: "map",
    type(None): "null_type",
    Unsigned: "uint",
    Type: "type",
    Maybe: "optional_type",
    datetime: "google.protobuf.Timestamp",
    timedelta: "google.protobuf.Duration",
}


def expect(kind: Any, value: Any) -> Any:
    if not isinstance(value, kind):
        raise UndecidedError(BAD_TYPE)
    return value


def item(holder: Any, key: Any) -> Maybe:
    """What `holder[key]` is, if it is there."""
    if type(holder) is Maybe:
        return item(holder.value, key) if holder.has_value else NONE
    if type(key) in DOUBLES and (number := exact(key)).denominator == 1:
        key = int(number)
    if isinstance(holder, list) and type(key) in (int, Unsigned):
        is_there = key >= 0 and (type(holder) is OpenList or key < len(holder))
        return Maybe(plain(holder[key])) if is_there else NONE
    if expect(str | int, key) not in expect(dict, holder):
        if type(key) is not str:
            is_among(key, holder)  # Raises if it may be there as text, as every key of JSON data is.
        return NONE
    is_true_one = key not in (0, 1) or any(type(each) is bool for each in holder) == (type(key) is bool)
    return Maybe(plain(holder[key])) if is_true_one else NONE


def exported(value: Any, spend: Spend, *, may_round: bool = False) -> Any:
    """In Python's built-in types, for the library or a tool."""
    if (kind := type(value := plain(value))) is int or (kind is str and len(value) < TEXT_PER_STEP):
        return value
    if kind is str:
        spend(len(value) // TEXT_PER_STEP)
    elif kind in DOUBLES:
        if (number := exact(value)).denominator == 1 and -(2**53) < number < 2**53 and not may_round:
            return int(number)
        if exact(double := float(number)) != number and not may_round:
            raise UndecidedError(arithmetic.TOO_LARGE)
        return double
    elif isinstance(value, list | dict):
        spend(len(value))
        if isinstance(value, list):
            return [exported(each, spend, may_round=may_round) for each in value]
        return {key: exported(each, spend, may_round=may_round) for key, each in value.items()}
    return value


def _by_library(name: str, count: int, *, is_method: bool) -> Function:
    run, may_round = library.function(name, count, is_method=is_method), name in ("string", "format")
    is_of_time = is_method and name.startswith("get")

    def call(spend: Spend, first: Any, *others: Any) -> Any:
        spend(_LIBRARY_STEPS + _growth(name, first, *others) // TEXT_PER_STEP * 10)
        operands = (as_time(first) if is_of_time else first, *others)
        return plain(run(*[exported(each, spend, may_round=may_round) for each in operands]))

    return call


def _growth(name: str, first: Any, *others: Any) -> int:
    """At most how many characters it adds, which can be the product of its operands' sizes."""
    if name == "replace":
        return int(expect(str, first).count(others[0]) * len(others[1]))
    return len(first) * len(others[0]) if name == "join" and others else 0


def _by_size(function: Function) -> Function:
    """One whose work grows with the lists that it is given."""

    def call(spend: Spend, *operands: Any) -> Any:
        for each in operands:
            if isinstance(each, list):
                spend(len(each))
        return function(*operands)

    return call


def _whole(name: str, value: Any) -> Any:
    if type(value) in DOUBLES and (value >= 0 or name == "int"):
        return bounded(trunc(exact(value)), is_unsigned=name == "uint")
    return _by_library(name, 1, is_method=False)(int, value)


def _extreme(choose: Function, *operands: Any) -> Any:
    numbers = operands[0] if isinstance(operands[0], list) and len(operands) == 1 else operands
    return choose(map(plain, numbers), key=exact)


def _range(spend: Spend, count: Any) -> list[int]:
    if type(count := exported(count, spend)) is not int or count < 0:
        raise UndecidedError(BAD_TYPE)
    spend(count)
    return list(range(count))


def _value(maybe: Any) -> Any:
    if not expect(Maybe, maybe).has_value:
        raise UndecidedError("a value is missing")
    return maybe.value


def _sign(number: Any) -> Any:
    return (type(value := exact(number)))((value > 0) - (value < 0))


QUICK: dict[str, Function] = {
    **{name: partial(ordered, order) for name, order in ORDERS.items()},
    "_-_": arithmetic.subtract,
    "_*_": arithmetic.multiply,
    "_/_": arithmetic.divide,
    "_%_": arithmetic.remainder,
    "-_": arithmetic.negate,
    "!_": lambda value: not expect(bool, value),
    "_?._": item,
    "_[?_]": item,
    "dyn": lambda value: value,
    "type": lambda value: Type(_TYPE_NAMES[type(value) if kind_of(value) is Decimal else kind_of(value)]),
    "size": len,
    "startsWith": lambda text, start: str.startswith(text, expect(str, start)),
    "endsWith": lambda text, end: str.endswith(text, expect(str, end)),
    "contains": str.__contains__,
    "int": partial(_whole, "int"),
    "uint": partial(_whole, "uint"),
    "double": arithmetic.to_double,
    "math.ceil": partial(rounded, ceil),
    "math.floor": partial(rounded, floor),
    "math.round": partial(rounded, arithmetic.half_away),
    "math.trunc": partial(rounded, trunc),
    "math.abs": lambda number: arithmetic.negate(number) if exact(number) < 0 else number,
    "math.sign": _sign,
    **dict.fromkeys(("math.isNaN", "math.isInf"), lambda number: exact(number) is None),
    "math.isFinite": lambda number: exact(number) is not None,
    "first": lambda items: item(expect(list, items), 0),
    "last": lambda items: item(expect(list, items), len(items) - 1),
    "hasValue": lambda maybe: expect(Maybe, maybe).has_value,
    "value": _value,
    "optional.of": Maybe,
    "optional.ofNonZeroValue": lambda value: Maybe(value) if value else NONE,
    "optional.none": lambda: NONE,
}
"""None takes longer for a longer list."""

_COUNTED: dict[str, Function] = {
    "_==_": lambda spend, left, right: equal(left, right, spend),
    "_!=_": lambda spend, left, right: not equal(left, right, spend),
    "@in": lambda spend, value, others: is_among(value, expect(list | dict, others), spend),
    "_+_": _by_size(arithmetic.add),
    "sum": _by_size(lambda numbers: arithmetic.total(expect(list, numbers))),
    "sort": _by_size(lambda items: sort_by(expect(list, items), items)),
    "@sortByAssociatedKeys": _by_size(sort_by),
    "distinct": lambda spend, items: _by_size(partial(distinct, spend=spend))(spend, expect(list, items)),
    "math.@max": _by_size(partial(_extreme, max)),
    "math.@min": _by_size(partial(_extreme, min)),
    "lists.range": _range,
    "inside": lambda spend, path, folder: spend(10 * _LIBRARY_STEPS) or inside(path, folder),
    "host": _by_size(host),
}


def counted(name: str, count: int, *, is_method: bool) -> Function:
    """Any that is not `QUICK`. It is given a `Spend` before its operands."""
    return _COUNTED.get(name) or _by_library(name, count, is_method=is_method)
