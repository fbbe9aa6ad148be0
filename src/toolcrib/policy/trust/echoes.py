"""A result may only repeat what the model sent, and that gains no trust."""

import html
import re
import unicodedata
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from toolcrib.policy.trust.words import APART, leaves, number_in, words

_SHORT = 4
"""Fewer letters than this are in any long text by chance, so they must be a whole word of the arguments."""
_HOST = re.compile(r"(?i)(?:[a-z]+://)?[\w.-]+\.[a-z]{2,}(?:/|$)")
_PHONE = re.compile(r"\d{7,15}")
_PUNYCODE = re.compile(r"xn--([a-z0-9-]{1,59})")
_DRESSING = re.compile(r"^(?:[a-z]+://|mailto:)?(?:www\.)?|[\W_]+")


class Echoes:
    """What stood in a call's arguments. Tools tidy what they repeat, so only letters and digits count."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        texts = [str(each) for _, each in leaves([*arguments, *arguments.values()])]
        self._joined = "".join(map(_bare, texts))
        found = words(APART.join(texts))
        self._words = {number_in(word) or _bare(word) for word in found}
        self._hosts = tuple(_bare(word) for word in found if _HOST.match(word))
        self._phones = tuple(bare for each in texts if _PHONE.fullmatch(bare := _bare(each).lstrip("0")))

    def __contains__(self, value: Any) -> bool:
        """Also if an address or a number within it did, as in "Name <address>"."""
        text = str(value)
        parts = () if text.isalnum() else (each for each in words(text) if not each.isalpha())
        return any(map(self._has, {text, *parts}))

    def _has(self, text: str) -> bool:
        bare = "".join(pieces := _pieces(text))
        is_distinct = len(bare) >= _SHORT or not (text.isascii() and text.isalnum())
        # A tool may give a host its path, and a phone number its country.
        if ("/" in text and bare.startswith(self._hosts)) or (bare.isdigit() and bare.endswith(self._phones)):
            return True
        return (number_in(text) or bare) in self._words or (
            is_distinct and all(e in self._joined for e in pieces)
        )


def _pieces(text: str) -> list[str]:
    text = html.unescape(unquote(text)).casefold()
    with suppress(UnicodeError):
        text = _PUNYCODE.sub(lambda label: label[1].encode().decode("punycode"), text)
    return _DRESSING.split(unicodedata.normalize("NFKD", text).casefold())


def _bare(text: str) -> str:
    return "".join(_pieces(text))
