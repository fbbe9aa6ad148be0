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
    **dict.fromkeys((0x2010, 0x2011, 0x2012, 0x2013, 0x2212), ord("-")),
}
"""For `str.translate`. Each character gives one, so that a span in the folded text is one in the original."""


class Mask(NamedTuple):
    name: str
    """What stands in its place, in square brackets."""
    patterns: tuple[str, ...]
    """Compiled on first use, since most programs mask nothing."""
    is_valid: Callable[[str], bool] | None = None
    """Checks a match, without its separators."""
    is_number: bool = False
    """Then a pattern's group, if it has one, is the part to hide."""

    def spans(self, text: str) -> Iterator[Span]:
        for pattern in map(_compiled, self.patterns):
            position = 0
            while position < len(text) and (match := pattern.search(text, position)):
                start, end = match.span(pattern.groups if self.is_number else 0)
                if end > start and (not self.is_valid or self.is_valid(re.sub("[ .-]", "", match[0]))):
                    yield start, end
                    position = end
                else:  # In "2024 4111 1111 1111 1111", the number starts inside the failed match.
                    position = start + 1


# The prefixes and lengths that the networks issue. Luhn's digit alone passes a tenth of all order numbers.
_ISSUED = r"""(?x)
    (4|5[0-8]|2[2-7]|35)\d*(?<=^\d{16})        # Visa, Mastercard, Maestro, Mir, JCB
    | 4\d{12} | 4\d{18}                        # Visa's other lengths
    | 3[47]\d{13} | 3[0689]\d{12}              # American Express, Diners Club
    | (6\d|81|95)\d{14,17}                     # UnionPay, Discover, RuPay
"""


def _is_card(digits: str) -> bool:
    doubled = sum(sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return bool(_compiled(_ISSUED).fullmatch(digits)) and (doubled + sum(map(int, digits[::-2]))) % 10 == 0


def _is_cn_id(number: str) -> bool:
    """GB 11643's check character, which is ISO 7064's MOD 11-2."""
    values = [10 if each in "xX" else int(each) for each in number]
    return sum(value << place for place, value in enumerate(reversed(values))) % 11 == 1


def _numbers(*forms: str, beside: str = "0-9") -> tuple[str, ...]:
    """Not a part of a longer number, nor after "0.". An escape such as "%20" is no part of what follows."""
    start = r"(?=[\d(+])(?<!\d\d\d)"  # Only for speed.
    start += rf"(?:(?<![{beside}])|(?<=%[23][\dA-Fa-f])|(?<=\\[nrt])|(?=\()(?<!\d))(?<!\b0\.)"
    return tuple(rf"(?a){start}(?:{form})(?:(?![{beside}])|(?=(?i:x|ext\.? ?)\d{{1,5}}\b))" for form in forms)


_LETTERS = "A-Za-zÀ-ÖØ-öø-ɏ"
_MAILBOX = rf"[{_LETTERS}\d_.%+-]"
_NO_DOMAIN = (
    r"v?\d+\.\d+\.\d++(?!\.\d)"  # react@18.2.0.tgz
    r"|(?:\d(?:\.\d+)?x\b[\w.-]*|[\w-]+)"  # logo@2x.png
    r"\.(?i:png|jpe?g|gif|svg|webp|avif|heic|ico|bmp|tiff?|pdf|mp4|woff2?|css|js|json|service)(?!\.?[\w-])"
)
_CALLED_A_PHONE = (
    r"(?a)(?=[PpTtCcMmFf电電手传傳座])"
    r"(?:(?<![A-Za-z])(?i:(?:tele|cell)?phone|mobile|tel|fax)|(?<=[a-z]{2})Phone|电话|電話|手机号|传真|傳真|座机)"
    r"(?i:[ _-]?(?:number|no)|号码?|號碼)?s?(?: is|[是为])?[ \t.:=#*\"']{0,6}"
    r"(?!\d{4}[/-]\d\d?[/-]\d\d?\b|\d\d?[/-]\d\d?[/-]\d{4}\b)"  # Not a date.
    r"((?:\+\d{1,3}\.|\d{1,3}\.(?=1[3-9]\d{9}\b)|\+|\()?"  # A country's code, or an item's number.
    r"\d(?:[ ()/-]{0,2}\d){8,14}?)"  # As short as may be, to spare the next number.
    r"(?![\dA-Za-z]|-\d|\.0*[1-9]|(?<= \d\d) \d\d\b)"
)

_BUILT_IN = [
    Mask(
        "email",
        (
            rf"(?a)(?<!{_MAILBOX})(?!git@[\w.-]++[:/]\w)"
            rf"(?:{_MAILBOX}++@(?!{_NO_DOMAIN})(?:[{_LETTERS}\d-]++\.)+[A-Za-z]{{2,}})+",
        ),
    ),
    Mask(
        "phone",
        (
            *_numbers(
                # A Chinese mobile, but not the end of a coordinate and a year: "39.1381234 2024".
                r"(?!(?<=\d\.)\d{5,10} )(?:(?:\+|00)86[ .-]?|86[ -]?)?"
                r"1[3-9]\d(?:[ -]?\d{4}[ -]?|\.\d{4}\.)\d{4}",
                # A Chinese landline.
                r"(?:\(0\d{2,3}\)[ -]?|(?:0|(?:00)?86[ -]0?)\d{2,3}[ —-])[2-9]\d{2,3}[ -]?\d{4}",
                # North America. The looser the form, the less may stand beside it.
                r"(?:1[ -]?)?\([2-9]\d\d\)[ .-]?\d{3}[ .-]?\d{4}"
                r"|(?:1-)?(?:[2-9]\d\d[./-][2-9]\d\d[.-]|555-\d{3}-)\d{4}"
                r"|[2-9]\d\d [2-9]\d\d[ -]\d{4}(?!\.\d)",
                # Any country, with its code. Where the length is known, the next number is spared.
                r"\+(?:1[ -]?(?:\(\d{3}\)|\d{3})[ -]?\d{3}|86[ -]?1[3-9]\d[ -]?\d{4})[ -]?\d{4}"
                r"|\+[1-9]\d \d{2,5}/\d{5,8}"
                r"|(?:\+[1-9]|\(\+[1-9]\d{0,2}\))(?:[ -]?(?:\d|\(\d{1,4}\))){7,14}(?!\.\d)"
                r"|\+[1-9]\d{0,2}[ .]\d{1,3}(?:\.\d{2,4}){1,3}\.(?:\d\d){1,2}(?!\.\d)",
                beside="0-9A-Za-z",  # With no check digit, only a letter tells "SO13812345678" from a number.
            ),
            _CALLED_A_PHONE,
        ),
        is_number=True,
    ),
    Mask(
        "card",
        _numbers(
            r"\d{13,19}|\d{4}(?:[ -]\d{4}){3}|\d{4}(?:\.\d{4}){3}|\d{4}[ -]\d{6}[ -]\d{4,5}|\d{6} \d{13}",
            r"\d{4}(?:[ -]\d{4}){3}[ -]\d{1,3}",
        ),
        _is_card,
        is_number=True,
    ),
    Mask(
        "cn_id",
        _numbers(r"[1-8]\d{5}[ -]?(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])[ -]?\d{3}[\dXx]"),
        _is_cn_id,
        is_number=True,
    ),
]
KINDS = {mask.name: mask for mask in _BUILT_IN}


def phone_length(key: str, value: str) -> int:
    """How much of a JSON value's start is a phone number by its key, as after the same word in text."""
    match = _compiled(_CALLED_A_PHONE).search(f"{key[-30:]}:{value[:60]}".translate(FULL_WIDTH))
    return len(match[1]) if match and match.start(1) == len(key[-30:]) + 1 else 0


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
