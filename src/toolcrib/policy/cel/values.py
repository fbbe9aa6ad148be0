"""Python values as CEL sees them. Each is looked at only when a condition reaches it."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from itertools import chain
from math import isfinite
from pathlib import PurePath
from typing import Any, NoReturn

BAD_TYPE = "a value is of the wrong type, or out of range"
MASKED = "a value is masked"


class UndecidedError(Exception):
    """A condition has no answer. The cause holds no argument or result value, since those may be secret."""


class Unreadable(Mapping[str, Any]):
    """Stands for a value that is not known. Any use of it stops the condition that tried."""

    def __init__(self, kind: type[UndecidedError], cause: str) -> None:
        self._kind, self._cause = kind, cause

    def _refuse(self, *_: object) -> NoReturn:
        raise self._kind(self._cause)

    __getitem__ = __iter__ = __len__ = __eq__ = __hash__ = __getattr__ = _refuse
    __str__ = __repr__ = __float__ = __int__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse


MASKED_VALUE = Unreadable(UndecidedError, MASKED)


class OpenList(list[Any]):
    """Some of its items stand for any number of values, so its size is not known, nor any later place."""

    def __init__(self, items: list[Any], fixed: int, cause: str) -> None:
        super().__init__(items)
        self.fixed, self._cause = fixed, cause
        """So many at its start are each one value."""

    def __getitem__(self, place: Any) -> Any:
        start, stop = (place.start or 0, place.stop) if isinstance(place, slice) else (place, place + 1)
        if stop is None or not 0 <= start <= stop <= self.fixed:
            self._refuse()
        return super().__getitem__(place)

    def __contains__(self, value: object) -> bool:
        return any(type(each) is not Unreadable and each == value for each in self) or self._refuse()

    def _refuse(self, *_: object) -> NoReturn:
        raise UndecidedError(self._cause)

    __len__ = __eq__ = __ne__ = __add__ = __radd__ = __reversed__ = copy = pop = _refuse


class Unsigned(int):
    """A `uint`."""


@dataclass(frozen=True, slots=True)
class Maybe:
    """An `optional`."""

    value: Any = None
    has_value: bool = True


@dataclass(frozen=True, slots=True)
class Type:
    name: str


NONE = Maybe(has_value=False)
DOUBLES = frozenset({float, Decimal, Fraction})
NUMBERS = DOUBLES | {int, Unsigned}
_SOUND = frozenset({int, bool, type(None), dict, list, Fraction, Unsigned, bytes, timedelta, Maybe, Type})


def plain(value: Any) -> Any:
    """The value as one of CEL's kinds. What is inside it is left as it is."""
    kind = type(value)
    if kind is str:
        if "\0" in value:  # Many programs would cut the text there, and use only its start.
            raise UndecidedError("a text holds a NUL character")
        return value
    if kind in _SOUND or isinstance(value, dict | list):
        return value
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, float | Decimal):
        if not (value.is_finite() if isinstance(value, Decimal) else isfinite(value)):
            raise UndecidedError("a number is not finite")
        return value if kind in DOUBLES else Decimal(str(value))
    if isinstance(value, datetime) and value.utcoffset() is not None:
        return value.astimezone(UTC)
    if isinstance(value, tuple | set | frozenset):
        return list(value)
    if isinstance(value, Mapping):
        return {plain(key): value[key] for key in value}
    if isinstance(value, (str, PurePath, getattr(sys.modules.get("uuid"), "UUID", str))):
        return plain("".join(str(value)))
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, int):
        return int(value)
    raise UndecidedError("a value is of a type that CEL cannot read")


def scalars(value: Any) -> Iterator[Any]:
    """Each text that is not empty, and each number, in a value. A map's keys are among them."""
    value = plain(value.value if type(value) is Maybe else value)
    if isinstance(value, dict | list):
        for each in chain(*value.items()) if isinstance(value, dict) else value:
            yield from scalars(each)
    elif type(value) in NUMBERS or (type(value) is str and value):
        yield value
    elif not isinstance(value, str | bool | None):
        raise UndecidedError(BAD_TYPE)


def kind_of(value: Any) -> type:
    """Of a `plain` value. All numbers are of one kind."""
    if (kind := type(value)) in NUMBERS:
        return Decimal
    return next((each for each in (dict, list, datetime) if isinstance(value, each)), kind)
