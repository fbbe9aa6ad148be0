"""The `format`s whose strict reading would refuse what people mean by them.

JSON Schema wants a time zone on every time and ASCII in every address. A `datetime` parameter takes a
local time, and a Chinese address is an address. The validator checks the other standard formats itself.
"""

import re
from collections.abc import Callable
from datetime import datetime, time

_DAY = r"\d{4}-\d\d-\d\d"
_CLOCK = r"\d\d:\d\d(:\d\d([.,]\d+)?)?([Zz]|[+-]\d\d:?\d\d)?"
_COUNT = r"\d++(?:[.,]\d++)?"
_LABEL = r"(?!-)[\w-]{1,63}+(?<!-)"
_HOST = rf"(?=.{{1,254}}\Z){_LABEL}(\.{_LABEL})*\.?"


def _shaped(pattern: str, flags: int = 0) -> Callable[[str], bool]:
    return lambda text: re.fullmatch(pattern, text, flags) is not None


def _moment(pattern: str, parse: Callable[[str], object]) -> Callable[[str], bool]:
    def check(text: str) -> bool:
        if not re.fullmatch(pattern, text, re.ASCII):
            return False
        try:
            parse(text.upper())
        except ValueError:
            return False
        return True

    return check


FORMATS: dict[str, Callable[[str], bool]] = {
    "date-time": _moment(rf"{_DAY}([Tt ]{_CLOCK})?", datetime.fromisoformat),
    "time": _moment(_CLOCK, time.fromisoformat),
    "duration": _shaped(
        rf"[+-]?P(?=.)({_COUNT}Y)?({_COUNT}M)?({_COUNT}W)?({_COUNT}D)?"
        rf"(T(?=.)({_COUNT}H)?({_COUNT}M)?({_COUNT}S)?)?",
        re.ASCII,
    ),
    "uuid": _shaped(r"[0-9a-fA-F]{8}(-?)([0-9a-fA-F]{4}\1){3}[0-9a-fA-F]{12}"),
    "uri": _shaped(r"[A-Za-z][A-Za-z0-9+.-]*+:[^\x00-\x20\x7f][^\x00-\x1f\x7f]*+"),
    "uri-reference": _shaped(r"[^\x00-\x1f\x7f]*+"),
    "email": _shaped(rf'([^\x00-\x20\x7f@<>(),;:"]{{1,64}}|"[ !#-~]{{1,62}}")@{_HOST}'),
    "hostname": _shaped(_HOST),
    "regex": lambda text: True,  # Only the handler knows which dialect it speaks.
}

SAMPLES = {
    "date": "2025-01-31",
    "date-time": "2025-01-31T09:30:00+08:00",
    "time": "09:30:00",
    "duration": "P1DT2H30M",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
    "uri": "https://example.com/page",
    "email": "name@example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
}
"""A format's name alone does not tell a model how to write it."""
