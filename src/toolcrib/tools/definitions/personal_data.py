"""Finds personal data in text, by its form and its check digit. This is what the option `mask` names.

Patterns read ASCII, to which full-width characters have been folded. None relies on spaces between words.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

Span = tuple[int, int]
_compiled = cache(re.compile)

FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {
    **dict.fromkeys((0xA0, 0x2009, 0x202F, 0x3000), ord(" ")),
    **dict.fromkeys((0x2010, 0x2011, 0x2012, 0x2013), ord("-")),
}
"""For `str.translate`. Each character gives one, so that a span in the folded text is one in the original."""


class Mask(NamedTuple):
    name: str
    """What stands in its place, in square brackets."""
    patterns: tuple[str, ...]
    """Compiled on first use, since most programs mask nothing."""
    is_valid: Callable[[str], bool] | None = None
    """Checks a match, without its spaces and hyphens."""

    def spans(self, text: str) -> Iterator[Span]:
        for pattern in map(_compiled, self.patterns):
            position = 0
            while position < len(text) and (match := pattern.search(text, position)):
                start, end = match.span()
                if end > start and (not self.is_valid or self.is_valid(re.sub("[ -]", "", match[0]))):
                    yield start, end
                    position = end
                else:  # In "2024 4111 1111 1111 1111", the number starts inside the failed match.
                    position = start + 1


# The prefixes and lengths that the networks issue. Luhn's digit alone passes a tenth of all order numbers.
_ISSUED = re.compile(
    r"""(4|5[0-8]|2[2-7]|35)\d*(?<=^\d{16})      # Visa, Mastercard, Maestro, Mir, JCB
      | 4\d{12} | 4\d{18}                        # Visa's other lengths
      | 3[47]\d{13} | 3[0689]\d{12}              # American Express, Diners Club
      | (6\d|81|95)\d{14,17}                     # UnionPay, Discover, RuPay
    """,
    re.VERBOSE,
)


def _is_card(digits: str) -> bool:
    doubled = sum(sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return bool(_ISSUED.fullmatch(digits)) and (doubled + sum(map(int, digits[::-2]))) % 10 == 0


def _is_cn_id(number: str) -> bool:
    """GB 11643's check character, which is ISO 7064's MOD 11-2."""
    values = [10 if each in "xX" else int(each) for each in number]
    return sum(value << place for place, value in enumerate(reversed(values))) % 11 == 1


def _numbers(*forms: str, beside: str = "0-9") -> tuple[str, ...]:
    """Whole numbers only: not a part of a longer one, nor the digits after a decimal point."""
    return tuple(rf"(?a)(?<![{beside}])(?<!\b0\.)(?:{form})(?![{beside}])" for form in forms)


_BUILT_IN = [
    Mask("email", (r"(?a)(?<![\w.%+-])[\w.%+-]++@(?:[A-Za-z\d-]++\.)+[A-Za-z]{2,}",)),
    Mask(
        "phone",
        _numbers(
            r"(?:(?:\+|00)?86[ -]?)?1[3-9]\d[ -]?\d{4}[ -]?\d{4}",  # A Chinese mobile.
            r"(?:\(0\d{2,3}\) ?|0\d{2,3}[ -])[2-9]\d{2,3}[ -]?\d{4}",  # A Chinese landline.
            r"(?:\([2-9]\d\d\) ?|[2-9]\d\d[.-])[2-9]\d\d[.-]\d{4}",  # North America.
            r"\+[1-9](?:[ -]?(?:\d|\(\d{1,4}\))){7,14}(?!\.\d)",  # Any country, with its code.
            beside="0-9A-Za-z",  # With no check digit, only a letter tells "SO13812345678" from a number.
        ),
    ),
    Mask(
        "card",
        _numbers(
            r"\d{13,19}",
            r"\d{4}(?:[ -]\d{4}){3}",
            r"\d{4}(?:[ -]\d{4}){3}[ -]\d{1,3}",
            r"\d{4}[ -]\d{6}[ -]\d{4,5}|\d{6} \d{13}",
        ),
        _is_card,
    ),
    Mask(
        "cn_id",
        _numbers(r"[1-8]\d{5}[ -]?(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])[ -]?\d{3}[\dXx]"),
        _is_cn_id,
    ),
]
KINDS = {mask.name: mask for mask in _BUILT_IN}


def read_masks(given: str | Mapping[str, Any] | Iterable[Any]) -> tuple[Mask, ...]:
    """Raises `ValueError` or `TypeError`."""
    return tuple(dict.fromkeys(map(_read, [given] if isinstance(given, str | Mapping) else given)))


def _read(given: object) -> Mask:
    if isinstance(given, str) and given in KINDS:  # Other text is no pattern, or "emial" would hide nothing.
        return KINDS[given]
    if not isinstance(given, Mapping) or not {"pattern"} <= given.keys() <= {"pattern", "name"}:
        raise ValueError
    if not re.fullmatch(r"[\w -]+", name := given.get("name", "masked")):
        raise ValueError
    try:
        pattern = re.compile(given["pattern"])
    except re.error:
        raise ValueError from None
    if pattern.fullmatch(""):
        raise ValueError
    return Mask(name, (given["pattern"],))
