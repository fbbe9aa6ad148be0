"""Text on its way in from files, and out to people."""

import codecs
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from toolcrib.base.errors import ToolcribError

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32", "gb18030", "cp1252")
# What senders mean by these labels, as browsers and mail programs read them.
_SUPERSETS = {"gb2312": "gb18030", "gbk": "gb18030", "iso8859-1": "cp1252"}
_ASCII_RUN = re.compile(rb"([\t-~]{2})[\t-~]+([\t-~]{2})")


def read_text(path: str | Path) -> str:
    """A file's text with plain line ends, however an editor saved it."""
    try:
        return file_text(Path(path).read_bytes(), str(path))
    except OSError as error:
        raise ToolcribError(f"Cannot read {path}: {error.strerror}.") from error


def file_text(data: bytes, source: str) -> str:
    with suppress(UnicodeError):
        if "\0" not in (text := decode(data)):
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise ToolcribError(f"Cannot read {source}: it is not in a known encoding. Save it as UTF-8.")


def decode(data: bytes, declared: str | None = None, *, errors: str = "strict") -> str:
    """Raises `UnicodeError`."""
    return data.decode(encoding_of(data, declared), errors).removeprefix("\ufeff")


def encoding_of(data: bytes, declared: str | None = None) -> str:
    """The charset that came with the bytes, if it names one; or else the one that they appear to be in."""
    with suppress(LookupError, ValueError):
        b" ".decode(name := codecs.lookup(declared or "").name, "replace")  # Not every codec is for text.
        if name != "ascii":  # Mail's default, which says nothing of any other byte.
            return _SUPERSETS.get(name, name)
    with suppress(UnicodeError):  # Only other text pays for chardet's models, which are slow to load.
        if "\0" not in (text := data.decode()):
            return "utf-8-sig" if text.startswith("\ufeff") else "utf-8"
    import chardet

    # Runs of ASCII are shortened, because they outvote a few Chinese words among them.
    sample = _ASCII_RUN.sub(rb"\1\2", data)
    found = chardet.detect(
        sample,
        max_bytes=len(sample) + 1,
        include_encodings=_ENCODINGS,
        compat_names=False,
        no_match_encoding=None,
    )
    return "utf-8" if found["encoding"] in (None, "ascii") else str(found["encoding"])


def visible(text: str) -> str:
    """Spell out control, invisible and direction-changing characters, which could mislead a reader."""
    if not any(map(is_hidden, set(text))):
        return text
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
    from rapidfuzz import fuzz, process  # Only a mistake pays for the import.

    near = process.extract(
        name[:200], list(known), scorer=fuzz.ratio, processor=str.lower, score_cutoff=60, limit=3
    )
    return f" Did you mean {' or '.join(repr(found) for found, *_ in near)}?" if near else ""
