"""From text or Python values to JSON data. It knows no schema, guesses nothing and evaluates nothing."""

import re
from collections.abc import Iterator, Mapping, Sequence, Set
from decimal import Decimal
from math import isfinite
from pathlib import PurePath
from typing import Any

import jiter

from toolcrib.base.messages import Reason
from toolcrib.tools.arguments.refusals import DEEPEST, Path, refusal, spell, too_deep

_SURROGATE = re.compile("[\ud800-\udfff]")
_MANY_DIGITS = re.compile(rb"[\d.]{17}")
_LONG_DECIMAL = re.compile(
    rb'"(?:[^"\\]|\\.)*+"?|(?=[\d.]{17})(\d++(?:\.\d++|(?=[eE]))(?:[eE][-+]?\d{1,3})?)|\d++', re.DOTALL
)
"""Outside strings. Nothing backtracks, so the time is linear."""


def encode(raw: object) -> bytes:
    """Whatever was given as arguments, as the bytes of its text."""
    try:
        if isinstance(raw, str):
            return str.encode(raw, errors="surrogatepass")
        if isinstance(raw, bytes | bytearray | memoryview):
            return bytes(raw)
        return b"" if raw is None else jiter.to_json(raw, fallback=_plainer)
    except UnicodeError:
        problem = "holds a lone surrogate, which is not valid Unicode"
    except RecursionError:
        problem = "is nested too deeply, or contains itself"
    except Exception:  # noqa: BLE001 - a caller's own objects can raise anything
        problem = "holds a value that JSON cannot express"
    raise refusal([f"{spell(_culprit(raw))}: {problem}."])


def _plainer(value: Any) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        return sorted(value, key=jiter.to_json)  # A steady order, so that equal calls have equal text.
    if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray | memoryview):
        return list(value)
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, Iterator):
        raise TypeError("an iterator may never end")
    if hasattr(value, "get_secret_value"):
        return value.get_secret_value()
    if hasattr(value, "model_dump"):
        return value.model_dump(by_alias=True, round_trip=True)
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value)


def _culprit(raw: object) -> Path:
    """The argument that cannot be written as JSON, if one alone is to blame."""
    for name, value in dict.items(raw) if isinstance(raw, dict) else ():
        try:
            jiter.to_json({name: value}, fallback=_plainer)
        except Exception:  # noqa: BLE001 - as in `encode`
            return (name,) if isinstance(name, str) else ()
    return ()


def parse(data: bytes, most_depth: int, *, quote: bool = False) -> tuple[Any, list[Reason]]:
    """The one value that `data` spells, and the repairs that took. `quote` lets a refusal show the text."""
    repairs: list[Reason] = []
    try:
        value = jiter.from_json(data, catch_duplicate_keys=True)
    except ValueError:
        from toolcrib.tools.arguments.near_json import read

        value = read(data, most_depth, repairs, quote=quote)
    inspect(value, most_depth)
    return value, list(dict.fromkeys(repairs))


def refuse_rounding(data: bytes) -> None:
    """A JSON number is read as a float, which would change an amount that has more digits."""
    for number in filter(None, _LONG_DECIMAL.findall(data)) if _MANY_DIGITS.search(data) else ():
        spellings = (repr(read := float(number)), f"{read:.17g}")  # The second is how C writes a float.
        if Decimal(number.decode()) not in map(Decimal, spellings):
            raise refusal(["A number has more digits than a JSON number keeps. Send it as a string."])


def inspect(value: object, most_depth: int) -> None:
    """Refuse what is nested too deeply, and what parsers let through though JSON has no such value."""

    def problems(value: object, path: Path) -> Iterator[str]:
        if isinstance(value, dict | list):
            if len(path) >= min(most_depth, DEEPEST):
                raise too_deep(most_depth)
            for key, member in value.items() if isinstance(value, dict) else enumerate(value):
                if isinstance(key, str):
                    yield from problems(key, (*path, key))
                if type(member) is not int and not (type(member) is str and member.isascii()):
                    yield from problems(member, (*path, key))
        elif isinstance(value, float) and not isfinite(value):
            yield f"{spell(path)}: expected a finite number; got NaN, infinity or one that is too large."
        elif isinstance(value, str) and not value.isascii() and _SURROGATE.search(value):
            yield f"{spell(path)}: holds a lone surrogate, which is not valid Unicode."

    if next(problems(value, ()), None):
        raise refusal(problems(value, ()))
