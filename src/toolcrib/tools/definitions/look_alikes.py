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
    (?=[\d.]) (?! \d{15}\.\d{3} | \d{16}\.\d\d | \d{17} )  # No float is so long before its point.
    (?: (?<!\d) (?<!\d\.) \d++ | (?<![^\s,;=(\[|-]) )
    \. (?!0++(?!\d))  # A spreadsheet writes whole numbers with ".0".
    (?P<fraction>\d++) (?!\.\w)  # With another point, it is a name: 20240115.13812345678.mp3
"""
_ITEM = re.compile(r"(?<![+-])\d*\.\d++(?![eE][+-]?\d)")
"""It could be an item of a list: it has no sign and no exponent."""
_UNLIKE_A_FLOAT = re.compile(r"(?P<short>\d{0,2}\.\d{11})|20\d{6}\.\d{11}|\d*\.\d{18,}")
"""A float seldom prints fewer than 14 digits, and never more than 17. The second form starts with a date."""
_OTHER_ITEM = re.compile(r"(?<![A-Za-z\d_.-])(\d{1,3})\.(?:[(+]|[^\W\d])")
_WORD = re.compile(r"[ ,:(-]{0,2}[^\W\d]")


def without_look_alikes(hits: list[Hit], text: str, original: str) -> list[Hit]:
    """`text` is `original` with its full-width characters folded."""
    inside = bytearray(len(text))
    for match in (*re.finditer(_IDENTIFIER, text), *_decimals(hits, text, original)):
        inside[match.start() : match.end()] = b"\1" * len(match[0])
    return [(start, end, name) for start, end, name in hits if not (inside[start] and inside[end - 1])]


def _decimals(hits: list[Hit], text: str, original: str) -> Iterator[re.Match[str]]:
    starts, ends = {hit[0] for hit in hits}, {hit[1] for hit in hits}
    decimals = list(re.finditer(_DECIMAL, text))
    listed = _list_items([each for each in decimals if len(each["fraction"]) > 10], starts, text)
    for each in decimals:
        point = each.start("fraction") - 1
        is_punctuation = original[point] != "." and original[point + 1].isascii()  # "1．13812345678"
        is_all_hits = each.start() in starts or point in ends  # "13812345678.13912345678"
        if not (each in listed or is_punctuation or (is_all_hits and point + 1 in starts)):
            yield each


def _list_items(decimals: list[re.Match[str]], starts: set[int], text: str) -> set[re.Match[str]]:
    """Those whose point follows an item's number, as in "1.13812345678 2.13912345678"."""
    items = [
        each for each in decimals if each.start("fraction") in starts and _ITEM.match(text, each.start())
    ]
    odd = {each: found for each in items if (found := _UNLIKE_A_FLOAT.fullmatch(each[0]))}
    if 2 * len(items) <= len(decimals):  # Among real decimals, few are hits. Then it takes a name after it.
        return {each for each in odd if _WORD.match(text, each.end())}
    numbers = {int(each[0].partition(".")[0] or 0) for each in items}
    numbers.update(map(int, _OTHER_ITEM.findall(text)))
    if any(numbers & {number + 1, number + 2} for number in numbers):
        return set(items)
    has_words = _WORD.search(text)  # A short one by itself may well be a rounded number.
    return {each for each, found in odd.items() if has_words or not found["short"]}
