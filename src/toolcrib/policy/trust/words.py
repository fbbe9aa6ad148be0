"""When a value stands *whole* in a text, and not as part of a longer address, host, path, number or word.

A *word* here is any of those. Chinese is written without spaces, so its characters are in no word, unless
an address runs through them. Where a text has two readings, the one that trusts less is taken.
"""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from toolcrib.base.decimals import by_value
from toolcrib.policy.cel.links import CHINESE_DOMAIN, UNSPACED, links

APART = "\x1f"
"""Between texts that are kept together. It is white space that no value may have."""
BLANK = "\ue000"
"""In the place of a secret. It is a letter that no value may have, so it leaves no part of a word whole."""

_AROUND, _GROUPS = 500, 24
"""How far a word is followed, and how far back a space may be one within a number."""
_TO_FULL_WIDTH = 0xFEE0
_MOST_PLACES = 500
"""A value that is part of so many longer ones is not looked for further."""
_SENTENCE_ENDS = ".,;:!?。，；：！？、"
_UNSPACED = re.compile(f"[{UNSPACED}]")
_JOINING = re.compile(
    r"(?<=\d)(?: ?[百千万萬亿億]+(?![克米瓦])|(?<!\d{4})[，\xa0\u2009\u202f](?=\d{3}(?!\d)))"
    r"|(?<![A-Za-z0-9.,:#/-])\d{1,3}(?: \d{3})+(?!\d)"
    rf"|(?<=-)[¥￥€£]|(?<=\w\.){CHINESE_DOMAIN}"
)
"""What makes a number or a host longer only where it stands, as in 100万, 1 500 and example.com.中国."""
_NUMBER = re.compile(r"[-+]?(?:(?:\d{1,3}(?:,\d{3}){1,30}|\d{1,90})(?:\.\d{1,90})?|\.\d{1,90})")

# These are matched against a text's `_shape`, where \x01 is a Chinese character.
_SIGN = r"[-+@.~:=&%#?!$*^']"
_WORD = re.compile(
    rf"""
    (?: (?<![-+@.~]) [-+@.~]++ \$? )?
    (?: \w++ | (?<![/\\]) (?= [/\\]++ (?: {_SIGN}{{0,9}}+ \w | \x01{{1,99}}+ [./] ) ) )
    (?: \w++ | (?! 's\b (?!{_SIGN}\w) | [:=]'?\w{{1,9}}:// | :[\w.+-]{{1,64}}+@ ) {_SIGN}++ (?=[\w/\\])
      | (?<=\d) , (?=\d) | @ \x01++ | \. \x01++ (?=\.\w) )*+
    (?: [/\\]  # A path or a query takes more.
      (?: [\w/\\]++ | (?<=[/\\=@]) \x01++ | = (?=\x01) | \x01{{1,99}}+ (?=/|\.\w)
        | \( [^\s()\x01]{{0,200}}+ \) | (?<=/) \* (?!\*) | (?<=\w) ~ (?![~\w])
        | (?: {_SIGN} | [][,;|{{}}] )++ (?=[\w/\\]) (?!(?<=[,;|])\w+://) )*+
    )?
    [-+@=]*+
    """,
    re.VERBOSE | re.ASCII,
)
_WORD_OR_RUN = re.compile(rf"{_WORD.pattern} | \x01++", _WORD.flags)
_TWO_SCRIPTS = re.compile(r"[^/]*(?:\x01\w|\w\x01)")


class _Shapes(dict[int, str]):
    """For each character, the ASCII one that behaves like it."""

    def __missing__(self, code: int) -> str:
        kind, usual = unicodedata.category(char := chr(code)), unicodedata.normalize("NFKC", char)
        if char.isspace() or char in "，；：！？—―" or kind == "No":
            shape = " "
        elif len(usual) == 1 and "!" <= usual <= "~":
            shape = usual
        elif kind == "Pd" or char in "−’":
            shape = "'" if char == "’" else "-"
        elif kind == "Cf" or "\ufe00" <= char <= "\ufe0f":  # It is invisible, so it parts no word.
            shape = "*"
        else:
            shape = "\x01" if _UNSPACED.match(char) else " " if kind[0] in "PS" else "a"
        return self.setdefault(code, shape) if code < 0x10000 else shape


_SHAPES = _Shapes()


def _shape(text: str) -> str:
    return _JOINING.sub(lambda found: "a" * len(found[0]), text).translate(_SHAPES)


def words(text: str) -> set[str]:
    """With each run of Chinese characters between them."""
    return {text[found.start() : found.end()] for found in _WORD_OR_RUN.finditer(_shape(text))}


def is_word(text: str) -> bool:
    return bool(_WORD.fullmatch(_shape(text)))


def is_one_value(field: str) -> bool:
    """A field's ends show where a Chinese name ends too, so 张三丰 there does not vouch for 张三."""
    return bool(_WORD_OR_RUN.fullmatch(_shape(field)))


def number_in(word: Any) -> str | None:
    """Its value, in a form that is equal for equal numbers."""
    if isinstance(word, str):
        if not _NUMBER.fullmatch(word := word if word.isascii() else unicodedata.normalize("NFKC", word)):
            return None
        word = word.replace(",", "")
    return by_value(word)


def leaves(data: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each text and number in JSON data, with its dotted path. A key's ends in a dot."""
    if isinstance(data, dict):
        for key, each in data.items():
            yield from leaves(key, f"{path}.")
            yield from leaves(each, f"{path}.{key}" if path else key)
    elif isinstance(data, list):
        for each in data:
            yield from leaves(each, path)
    elif data not in (None, "") and type(data) is not bool:
        yield path, data


def is_whole(value: Any, text: str) -> bool:
    """`value` is a text or a number."""
    if not isinstance(value, str):
        return _has_number(value, text)
    if (start := text.find(value)) < 0 or not _may_be_whole(value):
        return False
    # Nothing says where 例子.中国 starts in a sentence, and a stranger can register 子.中国.
    is_address = not value.isascii() and " " not in value and bool("/" in value or links(value))
    if is_address and _TWO_SCRIPTS.match(_shape(value)) and any(map(links, words(value))):
        return False  # 访问example.com is a sentence, but a stranger can register that too.
    for _ in range(_MOST_PLACES):
        end = start + len(value)
        if not any(
            left < edge < right
            for edge in (start, end)
            for left, right in _words_near(text, edge, is_address and _is_chinese(value, edge == start))
        ):
            return True
        if (start := text.find(value, start + 1)) < 0:
            break
    return False


def _may_be_whole(value: str) -> bool:
    """Neither white space nor the end of a sentence is part of a value, unless that is a sentence."""
    bare = value.rstrip(_SENTENCE_ENDS)
    has_letters = any(map(str.isalnum, value))
    return (
        has_letters
        and value == value.strip()
        and APART not in value
        and BLANK not in value
        and (bare == value or not is_word(bare))
    )


def _is_chinese(value: str, at_start: bool) -> bool:
    """If so, an address or path must be set off there, or a stranger could register a part of it."""
    return bool(_UNSPACED.match(value[0 if at_start else -1]))


def _words_near(text: str, place: int, is_chinese_joined: bool = False) -> Iterator[tuple[int, int]]:
    low = max(place - _AROUND, 0)
    low = max(low, *(text.rfind(each, low, max(place - _GROUPS, 0)) for each in f" \n{APART}"))
    shape = _shape(text[low : place + _AROUND])
    for found in _WORD.finditer(shape.replace("\x01", "a") if is_chinese_joined else shape):
        if low + found.start() > place:
            break
        yield low + found.start(), low + found.end()


def _has_number(number: Any, text: str) -> bool:
    wanted, digits = number_in(number), f"{abs(Decimal(str(number))):f}".replace(".", "").strip("0") or "0"
    forms = (each if text.isascii() else f"[{each}{chr(ord(each) + _TO_FULL_WIDTH)}]" for each in digits[:20])
    places = re.finditer("[,.，．]?".join(forms), text)
    return any(
        number_in(text[left:right]) == wanted
        for found, _ in zip(places, range(_MOST_PLACES), strict=False)
        for left, right in _words_near(text, found.start())
    )
