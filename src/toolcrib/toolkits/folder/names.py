"""Names that look the same, and a spelling that tells them apart."""

import re
import unicodedata
from collections.abc import Callable, Iterable

from toolcrib.base.text import is_hidden

_PLAIN = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011", "''\"\"--")
_RADICALS = range(0x2E80, 0x2FE0)
"""Text from a PDF often has these in place of the Chinese characters that they look like."""
_ESCAPE = re.compile(r"\\u\{((?:10|[0-9A-F])?[0-9A-F]{4})\}", re.I)


def look(name: str) -> str:
    """The same for names that differ only in how accents, spaces, quotes and invisible marks are written."""
    return name if name.isascii() else unicodedata.normalize("NFC", "".join(map(_plain, name)))


def _plain(character: str) -> str:
    kind = unicodedata.category(character)
    if kind == "Zs" or ord(character) in _RADICALS:
        return " " if kind == "Zs" else unicodedata.normalize("NFKC", character)
    return "" if kind in ("Cf", "Mn") and is_hidden(character) else character.translate(_PLAIN)


def spelt(name: str, twins: Callable[[str], Iterable[str]]) -> str:
    """With `\\u{202F}` for what cannot be seen, and for whatever tells it from a name that looks the same."""
    if name.isascii() and name.isprintable() and "\\" not in name:
        return name
    plain = look(name)
    has_twin = plain != name and any(other != name for other in twins(plain))

    def is_unclear(at: int, character: str) -> bool:
        if character.isascii():
            return not character.isprintable() or bool(_ESCAPE.match(name, at))
        is_odd_space = (
            character.isspace() and character != "\u3000"
        )  # That one is wide, and usual in Chinese.
        differs = character not in plain or _plain(character) != character or unicodedata.combining(character)
        return is_hidden(character) or is_odd_space or bool(has_twin and differs)

    return "".join(f"\\u{{{ord(c):04X}}}" if is_unclear(at, c) else c for at, c in enumerate(name))


def unspelt(path: str) -> str:
    path = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), path)
    if re.search("[\ud800-\udfff]", path):  # Bytes, which could spell any name past the policy.
        raise ValueError("a name that is not valid UTF-8 cannot be used until someone renames it")
    return path
