"""Results in a size and a form that a model can read."""

import json
from collections.abc import Iterable
from decimal import Decimal
from typing import TypeVar

from toolcrib.base.errors import ToolError

T = TypeVar("T")

# The pipeline cuts results at 20,000 characters. Staying well below keeps the way to the next page in view.
PAGE_CHARS = 16_000


def page(text: str, offset: int, size: int = PAGE_CHARS) -> str:
    """The part of `text` from `offset`, ending with how to read on if there is more."""
    if offset and offset >= len(text):
        raise ToolError(
            f"offset {offset} is past the end: there are {len(text)} characters.", status="invalid"
        )
    end = offset + size
    if end >= len(text):
        return text[offset:]
    return f"{text[offset:end]}\n[{len(text) - end} more characters. Read on with offset={end}.]"


def fitting(items: Iterable[T], limit: int) -> tuple[list[T], bool]:
    """The first items, up to `limit` and a page of JSON but at least one, and whether any were left."""
    taken: list[T] = []
    room = PAGE_CHARS
    for item in items:
        room -= len(json.dumps(item, ensure_ascii=False)) + 2
        if len(taken) == limit or (taken and room < 0):
            return taken, True
        taken.append(item)
    return taken, False


def shortened(text: str, size: int) -> str:
    return text if len(text) <= size else f"{text[:size]}…[cut]"


def exact_number(number: Decimal) -> int | float | str:
    """A JSON number where every reader would get the same digits back, and otherwise the digits as text."""
    if number.is_finite() and abs(number) < 2**53:
        if number == int(number):
            return int(number)
        if Decimal(repr(float(number))) == number:
            return float(number)
    digits = f"{number:f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits
