"""Python values as CEL sees them, and the functions that we add to CEL or replace in it.

A whole number is always a CEL integer. Any other is a double that stands for its shortest decimal spelling,
so CEL's own comparisons are exact, and arithmetic is done here on those decimals.
"""

import decimal
import ipaddress
import os
import posixpath
import re
import sys
from collections.abc import Callable, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, NoReturn

Number = int | float
# The keys that an expression reads below a value. None is the whole value, and {} only whether it is there.
Selection = dict[str, "Selection"] | None

INEXACT = "a number is too large or has too many digits to be compared exactly"
BAD_TEXT = "a text holds a NUL character"
BAD_TYPE = "a value is of a type that CEL cannot read"
MASKED = "a value is masked"
MIXED_KINDS = "it compares values of different kinds, such as text and a number. Use double() or string()"
TEXT_NUMBERS = "two texts hold numbers, which their order as text does not follow. Put double() around each"
BAD_PATH = (
    "inside() needs absolute paths that start with one / and hold no .., backslash or control character"
)
LINKED_PATH = "a link takes the path into or out of the folder given to inside()"
BAD_URL = "host() needs a URL such as https://example.com/, with a plainly written host and no user name"
CAUSES = frozenset(
    {INEXACT, MASKED, BAD_TEXT, BAD_TYPE, MIXED_KINDS, TEXT_NUMBERS, BAD_PATH, LINKED_PATH, BAD_URL}
)

EXACT = decimal.Context(prec=60, traps=[decimal.Inexact, decimal.InvalidOperation, decimal.DivisionByZero])
_URL = re.compile(
    r"[a-zA-Z][a-zA-Z0-9+.-]*://(?:\[([0-9a-fA-F:]+)\]|([^\s/?#:@]+))(?::[0-9]{1,5})?(?:[/?#]|\Z)"
)
_DOMAIN = re.compile(r"(?:[a-z0-9_-]+\.)*(?!(?:[0-9]+|0x[0-9a-f]*)\Z)[a-z0-9_-]+")
_PATH = re.compile(r"/(?!/)[^\\\x00-\x1f\x7f]{0,4095}")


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


def to_decimal(value: Number | Decimal | str) -> Decimal:
    return Decimal(repr(float(value))) if isinstance(value, float) else Decimal(value)


def to_number(value: Number | Decimal) -> Number:
    exact = to_decimal(value)
    # Above 2**53 a float may already have lost digits.
    limit = 2**53 if isinstance(value, float) else 2**64
    if exact.is_finite() and max(-limit, -(2**63) - 1) < exact < limit:
        if exact == (whole := int(exact)):
            return whole
        if to_decimal(double := float(exact)) == exact:
            return double
    raise UndecidedError(INEXACT)


def to_cel(value: Any, selection: Selection = None) -> Any:
    """Copy the selected part of a value into the exact built-in types that the library accepts."""
    kind = type(value)
    if selection is not None:
        if not selection:
            return True
        if kind is dict or (isinstance(value, Mapping) and value is not MASKED_VALUE):
            return {key: to_cel(value[key], below) for key, below in selection.items() if key in value}
    if kind is str:
        if "\0" in value:  # The library would cut the text there, and judge only its start.
            raise UndecidedError(BAD_TEXT)
        return value
    if (kind is int and -(2**63) <= value < 2**64) or kind is bool or value is None:
        return value
    if value is MASKED_VALUE:  # No function takes this, and the values beside it stay readable.
        from google.protobuf.empty_pb2 import Empty

        return Empty()
    if isinstance(value, (list, tuple, set, frozenset)):
        return [to_cel(item) for item in value]
    if isinstance(value, Enum):
        return to_cel(value.value)
    if isinstance(value, (int, float, Decimal)):
        return to_number(value)
    if isinstance(value, Mapping):
        return {to_cel(key): to_cel(item) for key, item in value.items()}
    if isinstance(value, (str, PurePath, getattr(sys.modules.get("uuid"), "UUID", str))):
        return to_cel("".join(str(value)))
    if isinstance(value, datetime) and value.utcoffset() is not None:
        from google.protobuf.timestamp_pb2 import Timestamp

        timestamp = Timestamp()
        timestamp.FromDatetime(value)
        return timestamp
    if isinstance(value, (date, time)):
        return value.isoformat()
    raise UndecidedError(BAD_TYPE)


def _exactly(operation: Callable[..., Decimal]) -> Callable[..., Number]:
    return lambda *numbers: to_number(operation(*map(to_decimal, numbers)))


def _rounding(mode: str) -> Callable[..., Number]:
    return _exactly(lambda number: number.to_integral_value(mode))


# By CEL's name for each. Its own versions take only one kind of number, or round in binary.
BINARY = {
    "_+_": _exactly(EXACT.add),
    "_-_": _exactly(EXACT.subtract),
    "_*_": _exactly(EXACT.multiply),
    "_/_": _exactly(EXACT.divide),
    "_%_": _exactly(EXACT.remainder),
}
UNARY = {
    "double": _exactly(Decimal),
    "math.ceil": _rounding(decimal.ROUND_CEILING),
    "math.floor": _rounding(decimal.ROUND_FLOOR),
    "math.round": _rounding(decimal.ROUND_HALF_UP),
    "math.trunc": _rounding(decimal.ROUND_DOWN),
}


def inside(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or below it. A doubtful path is undecided: false would pass `!inside()`."""
    if not all(_PATH.fullmatch(each) and ".." not in each.split("/") for each in (path, folder)):
        raise UndecidedError(BAD_PATH)
    # The path may be another machine's, so the links of this one can only raise a doubt.
    real_folder = os.path.realpath(folder)
    answer = _is_below(path, folder) or _is_below(path, real_folder)
    if answer != _is_below(os.path.realpath(path), real_folder):
        raise UndecidedError(LINKED_PATH)
    return answer


def _is_below(path: str, folder: str) -> bool:
    return (posixpath.normpath(path) + "/").startswith(posixpath.normpath(folder).rstrip("/") + "/")


def host(url: str) -> str:
    """A URL's host in lower-case ASCII. It is undecided where clients might read different hosts."""
    if match := _URL.match(url):
        try:
            if match[1]:
                address = ipaddress.IPv6Address(match[1])
                if address.ipv4_mapped is None:
                    return str(address)
            else:
                name = match[2].lower()
                encoded = name.encode("idna")
                if not _DOMAIN.fullmatch(encoded.decode()):
                    return str(ipaddress.IPv4Address(name))
                # The versions of IDNA disagree on characters that do not survive the round trip, such as ß.
                if match[2].isascii() or (encoded.decode("idna") == name and not name.isascii()):
                    return encoded.decode()
        except ValueError:
            pass
    raise UndecidedError(BAD_URL)
