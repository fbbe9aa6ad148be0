"""Tells a personal number from digits that look like one by chance, in a decimal, a UUID or a hash."""

import re
from collections.abc import Iterator

Hit = tuple[int, int, str]
"""A start, an end and the name of a mask."""

_IDENTIFIER = r"""(?aix)
    [\da-f]{8} (?:-[\da-f]{4}){3} -[\da-f]{12}
  | (?<![\da-f]) (?!\d{13,19}d\d++f?\b)  # Not a card's magnetic stripe, which is written in hex too.
    (?: [\da-f]{32,} | (?<![g-wyz]) [\da-f]{24,}+ (?![g-z]) )
"""
_DECIMAL = r"""(?ax)
    (?=[\d.]) (?! \d{16}\.\d\d | \d{17} )  # No float is so long before its point.
    (?: (?<!\d) (?<!\d\.) (?P<whole>\d++) | (?<![^\s,;=(\[|-]) )
    (?! (?:(?<=\+86)|(?<=\b0086)) \.\d{11}\b )  # As WHOIS writes a phone number.
    (?! \.0++(?!\d) )  # A spreadsheet writes whole numbers so.
    \. (?P<fraction>\d++) (?!\.\w)  # With another point, it is a name: 20240115.13812345678.mp3
"""
_ITEM = re.compile(r"(?<![\d.+-])(\d{1,3})\.(?:\d|([^\W\d]))")
"""The number of an item in a list, and its first letter if it is a word."""


def without_look_alikes(hits: list[Hit], text: str, original: str) -> list[Hit]:
    """`text` is `original` with its full-width characters folded."""
    inside = bytearray(len(text))
    for match in (*re.finditer(_IDENTIFIER, text), *_decimals(hits, text, original)):
        inside[match.start() : match.end()] = b"\1" * len(match[0])
    return [(start, end, name) for start, end, name in hits if not (inside[start] and inside[end - 1])]


def _decimals(hits: list[Hit], text: str, original: str) -> Iterator[re.Match[str]]:
    """A point is no decimal point between two hits, or in a list such as "1.13812345678 2.13912345678"."""
    starts, ends = {hit[0] for hit in hits}, {hit[1] for hit in hits}
    decimals = list(re.finditer(_DECIMAL, text))
    long = [each for each in decimals if len(each["fraction"]) > 10]
    items = [each for each in long if each.start("fraction") in starts and _ITEM.match(text, each.start())]
    numbers: set[int] = set()
    if 2 * len(items) > len(long):  # Among real decimals, few are hits.
        numbers = {int(each["whole"]) for each in items}
        numbers |= {int(number) for number, letter in _ITEM.findall(text) if letter}
    listed = set(items) if any(number + 1 in numbers for number in numbers if number) else set()
    for each in decimals:
        point = each.start("fraction") - 1
        is_punctuation = original[point] != "." and original[point + 1].isascii()  # "1．13812345678"
        if not (each in listed or is_punctuation or (point in ends and point + 1 in starts)):
            yield each
