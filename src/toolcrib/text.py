"""Text on its way in from files, and out to people."""

import codecs
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from toolcrib.errors import ToolcribError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_BEYOND_ASCII = re.compile(r"(?P<in_word>(?<=[A-Za-z])[^\0-\x7f](?=[A-Za-z]))|[^\0-\x7f]")
_EVERYDAY = re.compile(rb"[\xa1-\xa3\xb0-\xd7][\xa1-\xfe]")
# Control characters, or whole words of another script.
_NOT_WESTERN = re.compile(rb"[\x01-\x08\x0e-\x19]|[\x80-\xff]{4}")


def read_text(path: str | Path) -> str:
    """A file's text with plain line ends, however an editor saved it."""
    try:
        return decode(Path(path).read_bytes(), str(path))
    except OSError as error:
        raise ToolcribError(f"Cannot read {path}: {error.strerror}.") from error


def decode(data: bytes, source: str) -> str:
    try:
        return data.decode(encoding_of(data)).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeError as error:
        raise ToolcribError(
            f"Cannot read {source}: it is not in a known encoding. Save it as UTF-8."
        ) from error


def encoding_of(data: bytes) -> str:
    """The codec that reads `data`. Raises `UnicodeError` if none does."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if b"\0" not in data:
        with suppress(UnicodeError):
            data.decode()
            return "utf-8"
        # The detector needs a few sentences. On a word or two among ASCII, it is wrong as often as right.
        with suppress(UnicodeError):
            if _is_chinese(data.decode("gb18030")):
                return "gb18030"
        with suppress(UnicodeError):
            if not _NOT_WESTERN.search(data):
                data.decode("cp1252")
                return "cp1252"
    from charset_normalizer import from_bytes

    best = from_bytes(data, cp_isolation=["gb18030", "utf_16_le", "utf_16_be", "cp1252"]).best()
    if best is None:
        raise UnicodeError("not text in a known encoding")
    return best.encoding


def _is_chinese(text: str) -> bool:
    """Whether a good share is GB 2312's punctuation and everyday characters.

    Western text read as GBK gives rare characters, or ones in the middle of a word, as in AÇÃO.
    """
    found = list(islice(_BEYOND_ASCII.finditer(text), 1000))
    everyday = [m for m in found if not m["in_word"] and _EVERYDAY.fullmatch(m[0].encode("gb18030"))]
    return 3 * len(everyday) >= len(found)


def visible(text: str) -> str:
    """Spell out control, invisible and direction-changing characters, which could mislead a reader."""
    return "".join(f"\\u{{{ord(c):04X}}}" if is_hidden(c) else c for c in text)


def is_hidden(character: str) -> bool:
    """Whether a character draws nothing, or changes how its neighbours are drawn."""
    if character in "\n\t":
        return False
    code = ord(character)
    return (
        unicodedata.category(character) in ("Cc", "Cf", "Cs", "Co", "Zl", "Zp")
        or code in (0x034F, 0x115F, 0x1160, 0x2800, 0x3164, 0xFFA0)  # Letters and marks that draw as blanks.
        or 0xFE00 <= code <= 0xFE0E  # Variation selectors can carry data. U+FE0F is left to emoji.
        or code in (0x17B4, 0x17B5, 0x180B, 0x180C, 0x180D, 0x180F)
        or 0xE0000 <= code <= 0xE0FFF
    )


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers near names, with a leading space; empty if there are none."""
    from difflib import get_close_matches

    near = get_close_matches(name[:200], list(known), n=3)
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
