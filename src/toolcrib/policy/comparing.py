"""Comparing two values, in CEL and in a table of tests. Where no answer is sound, there is none."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, time
from decimal import Decimal
from itertools import pairwise
from typing import Any

from toolcrib.policy.cel_values import MASKED, MIXED_KINDS, TEXT_NUMBERS, UndecidedError, to_cel, to_decimal

Order = Callable[[Any, Any], bool]

_KINDS = (((int, float, Decimal), Decimal), ((str,), str), ((list, tuple), list), ((Mapping,), dict))
_NUMBER = re.compile(r"\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,4})?\s*")
_DATE = re.compile(r"\d{4}-\d\d(?:-\d\d.*)?", re.ASCII)
_DIGIT = re.compile(r"[0-9]")
_IN_ORDER = re.compile(r"[A-Za-z]*0+|0000[^0+]{1,2}0{1,2}(?:[^0+]00)?日?月?|00:00")
"""Shapes whose greatest part comes first, as in P2, 2024/05/01, 2024年05月, 2024-Q3 and 24:00."""
_TIME = re.compile(r"\d\d:\d\d.*", re.ASCII)


def equal(value: Any, other: Any) -> bool:
    """Undecided between kinds: "12345" may be the number, and ["ann"] may be the text."""
    kind = _kind(value)
    if kind is not _kind(other):
        if value is None or other is None or (kind in (Decimal, bool) and is_word(other)):
            return False
        raise UndecidedError(MIXED_KINDS)
    if kind is list:
        return len(value) == len(other) and not _any(_differs, zip(value, other, strict=True))
    if kind is dict:
        return value.keys() == other.keys() and not _any(_differs, ((value[k], other[k]) for k in value))
    return bool(to_decimal(value) == to_decimal(other) if kind is Decimal else value == other)


def is_among(value: Any, others: Iterable[Any]) -> bool:
    return _any(equal, ((value, other) for other in others))


def ordered_texts(compare: Order, left: str, right: str) -> bool:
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
    order = sorted(range(len(items)), key=keys.__getitem__)
    for left, right in pairwise(keys[index] for index in order):
        if isinstance(left, str):
            ordered_texts(operator.le, left, right)
    return [to_cel(items[index]) for index in order]


def as_number(value: Any) -> Any:
    """A number, or text that is plainly one, as a `Decimal`. Anything else as it is."""
    is_number = _NUMBER.fullmatch(value) if isinstance(value, str) else _kind(value) is Decimal
    return to_decimal(value) if is_number else value


def is_word(value: Any) -> bool:
    """Whether it is text such as "all", which spells no number and no truth value."""
    return (
        isinstance(value, str)
        and not any(map(str.isnumeric, value))
        and value.strip().lower() not in ("true", "false")
    )


def _kind(value: Any) -> type:
    if (kind := type(value)) in (str, bool):
        return kind
    if hasattr(kind, "DESCRIPTOR"):  # How CEL holds a masked value.
        raise UndecidedError(MASKED)
    return next((common for kinds, common in _KINDS if isinstance(value, kinds)), kind)


def _differs(value: Any, other: Any) -> bool:
    return not equal(value, other)


def _any(test: Order, pairs: Iterable[tuple[Any, Any]]) -> bool:
    """One pair that passes settles it, whatever doubt there is about the others."""
    doubt = None
    for pair in pairs:
        try:
            if test(*pair):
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
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    raise ValueError
