"""Comparing two values, in CEL and in a table of tests. Where no answer is sound, there is none."""

import operator
import re
from collections.abc import Callable, Collection, Iterable
from datetime import datetime, time, timedelta
from decimal import Decimal
from itertools import pairwise
from typing import Any

from toolcrib.policy.cel.arithmetic import NUMBER, as_time, exact, to_decimal
from toolcrib.policy.cel.frame import TEXT_PER_STEP
from toolcrib.policy.cel.values import BAD_TYPE, NUMBERS, Maybe, OpenList, UndecidedError, kind_of, plain

Order = Callable[[Any, Any], bool]
Spend = Callable[[int], object]
"""Told how many steps some work will take, and raises if that is too many."""

MIXED_KINDS = "it compares values of different kinds, such as text and a number. Use double() or string()"
TEXT_NUMBERS = "two texts hold numbers, which their order as text does not follow. Put double() around each"

_DATE = re.compile(r"\d{4}-\d\d(?:-\d\d.*)?", re.ASCII)
_DIGIT = re.compile(r"[0-9]")
_IN_ORDER = re.compile(r"[A-Za-z]*0+|0000[^0+]{1,2}0{1,2}(?:[^0+]00)?日?月?|00:00")
"""Shapes whose greatest part comes first, as in P2, 2024/05/01, 2024年05月, 2024-Q3 and 24:00."""
_TIME = re.compile(r"\d\d:\d\d.*", re.ASCII)
_QUICK = 10
"""So many texts or whole numbers are searched in one step."""


def equal(value: Any, other: Any, spend: Spend = int) -> bool:
    """Of `plain` values. Undecided between kinds: "12345" may be the number, and ["ann"] may be the text."""
    if type(value) is str and len(value) > TEXT_PER_STEP:
        spend(len(value) // TEXT_PER_STEP)
    if type(value) is type(other) and type(value) in (str, int, bool):
        return bool(value == other)
    kind, other_kind = kind_of(value), kind_of(other)
    if kind is not other_kind:
        if value is None or other is None or (kind in (Decimal, bool) and is_word(other)):
            return False
        if {kind, other_kind} == {datetime, str}:
            return bool(as_time(value) == as_time(other))
        raise UndecidedError(MIXED_KINDS)
    if kind is Maybe:
        return bool(value.has_value == other.has_value and equal(value.value, other.value, spend))
    if kind not in (list, dict):
        return bool(exact(value) == exact(other) if kind is Decimal else value == other)
    if len(value) != len(other):
        return False
    spend(len(value))
    if kind is list:
        return not _any(False, zip(value, other, strict=True), spend)
    return value.keys() == other.keys() and not _any(False, ((value[k], other[k]) for k in value), spend)


def is_among(value: Any, others: Collection[Any], spend: Spend = int) -> bool:
    if (kind := type(value)) is str and isinstance(others, dict) and value in others:
        return True
    if type(others) is OpenList:
        others = list(iter(others))  # How many there are makes no difference here.
    spend(len(others) // _QUICK)
    is_alike = kind in (str, int) and set(map(type, others)) <= {kind}
    text = "".join(others) if is_alike and kind is str else ""
    spend(len(text) // (_QUICK * TEXT_PER_STEP))
    if is_alike and "\0" not in text:
        return value in others
    spend(len(others))
    return _any(True, ((value, other) for other in others), spend)


def ordered(compare: Order, left: Any, right: Any) -> bool:
    kind, other_kind = type(left), type(right)
    if kind in NUMBERS:
        is_simple = kind is other_kind or {kind, other_kind} <= {int, float}
        return compare(left, right) if is_simple else compare(exact(left), exact(right))
    if isinstance(left, datetime) or isinstance(right, datetime):
        return compare(as_time(left), as_time(right))
    if kind is not other_kind or kind not in (str, bool, bytes, timedelta):
        raise UndecidedError(BAD_TYPE)
    return _ordered_texts(compare, left, right) if kind is str else compare(left, right)


def _ordered_texts(compare: Order, left: str, right: str) -> bool:
    """Money often travels as text, and as text "$100" <= "$80" holds."""
    answer = compare(left, right)
    if left == right or not any(map(str.isnumeric, left + right)):
        return answer
    try:
        first, second = _meaning(left), _meaning(right)
        if type(first) is type(second) is datetime and min(len(left), len(right)) <= len("2024-05-15"):
            first, second = first.replace(tzinfo=None), second.replace(tzinfo=None)  # A day has no zone.
        is_sound = compare(first, second) == answer
    except TypeError:
        is_sound = False
    except ValueError:
        is_sound = (shape := _DIGIT.sub("0", left)) == _DIGIT.sub("0", right) and bool(
            _IN_ORDER.fullmatch(shape)
        )
    if not is_sound:
        raise UndecidedError(TEXT_NUMBERS)
    return answer


def sort_by(items: list[Any], keys: list[Any]) -> list[Any]:
    """As CEL sorts, except that whole numbers and fractions may be mixed, and texts need a true order."""
    keys = list(map(plain, keys))
    if len(set(map(type, keys))) > 1:
        keys = list(map(exact, keys))
    order = sorted(range(len(items)), key=keys.__getitem__)
    for left, right in pairwise(keys[index] for index in order):
        ordered(operator.le, left, right)
    return [items[index] for index in order]


def distinct(items: list[Any], spend: Spend) -> list[Any]:
    def key(value: Any) -> Any:
        if (kind := kind_of(value := plain(value))) not in (list, dict):
            return kind, exact(value) if kind is Decimal else value
        spend(len(value))
        return tuple(map(key, value)) if kind is list else frozenset((k, key(value[k])) for k in value)

    first: dict[Any, Any] = {}
    for item in items:
        first.setdefault(key(item), item)
    return list(first.values())


def as_number(value: Any) -> Any:
    """A number, or text that is plainly one, as a `Decimal`. Anything else as it is."""
    is_number = NUMBER.fullmatch(value) if isinstance(value, str) else type(value) in NUMBERS
    return to_decimal(value) if is_number else value


def is_word(value: Any) -> bool:
    """Whether it is text such as "all", which spells no number and no truth value."""
    return (
        isinstance(value, str)
        and not any(map(str.isnumeric, value))
        and value.strip().lower() not in ("true", "false")
    )


def _any(wanted: bool, pairs: Iterable[tuple[Any, Any]], spend: Spend) -> bool:
    """Whether some pair is equal, or is not. One settles it, whatever doubt there is about the others."""
    doubt = None
    for value, other in pairs:
        try:
            if equal(plain(value), plain(other), spend) is wanted:
                return True
        except UndecidedError as error:
            doubt = error
    if doubt:
        raise doubt
    return False


def _meaning(text: str) -> Any:
    if _DATE.fullmatch(text):
        return datetime.fromisoformat(f"{text}-01" if len(text) == len("2024-05") else text)
    if _TIME.fullmatch(text):
        return time.fromisoformat(text)
    if NUMBER.fullmatch(text):
        return Decimal(text)
    raise ValueError
