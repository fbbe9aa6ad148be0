"""Names that look the same, and a spelling that tells them apart."""

import re
import unicodedata

from toolcrib.base.text import is_hidden

_PLAIN = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011", "''\"\"--")
_RADICALS = range(0x2E80, 0x2FE0)
"""Text from a PDF often has these in place of the Chinese characters that they look like."""
_ESCAPE = re.compile(r"\\u\{((?:10|[0-9A-F])?[0-9A-F]{4})\}", re.I)


def look(name: str) -> str:
    """The same for names that differ only in how accents, spaces, quotes and invisible marks are written."""
    return name if name.isascii() else unicodedata.normalize("NFC", "".join(map(_plain, name)))


def look_of_pattern(pattern: str) -> str:
    """Unchanged if its wildcards could come to mean more, as without an invisible mark, or in a class."""
    return look(pattern) if "[" not in pattern and all(map(_plain, pattern)) else pattern


def _plain(character: str) -> str:
    kind = unicodedata.category(character)
    if kind == "Zs" or ord(character) in _RADICALS:
        return " " if kind == "Zs" else unicodedata.normalize("NFKC", character)
    return "" if kind in ("Cf", "Mn") and is_hidden(character) else character.translate(_PLAIN)


def spelt(path: str, but: str = "\u201c\u201d") -> str:
    """With `\\u{202F}` for what cannot be seen, or is not as it looks. Curly quotes are usual in Chinese."""
    if path.isascii() and path.isprintable() and "\\" not in path:
        return path
    is_plain = look(path) == path

    def is_unclear(at: int, character: str) -> bool:
        if character.isascii():
            return not character.isprintable() or bool(_ESCAPE.match(path, at))
        before = path[max(at - 3, 0) : at]  # An accent may join these.
        differs = not is_plain and look(before + character) != look(before) + character
        return is_hidden(character) or (differs and character not in but)

    return "".join(f"\\u{{{ord(c):04X}}}" if is_unclear(at, c) else c for at, c in enumerate(path))


def unspelt(path: str) -> str:
    path = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), path)
    if re.search("[\ud800-\udfff]", path):  # Bytes, which could spell any name past the policy.
        raise ValueError("a name that is not valid UTF-8 cannot be used until someone renames it")
    return path
