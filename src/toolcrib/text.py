"""Text on its way in from files, and out to people."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from toolcrib.errors import ToolcribError

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "gb18030", "cp1252"]
_MOST_COMPARED = 40
_SHORTLIST = 5
_PIECES = 8


def read_text(path: str | Path) -> str:
    """A file's text with plain line ends, however an editor saved it."""
    try:
        return decode(Path(path).read_bytes(), str(path))
    except OSError as error:
        raise ToolcribError(f"Cannot read {path}: {error.strerror}.") from error


def decode(data: bytes, source: str) -> str:
    try:
        text = data.decode(encoding_of(data))
    except UnicodeError as error:
        raise ToolcribError(
            f"Cannot read {source}: it is not in a known encoding. Save it as UTF-8."
        ) from error
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def encoding_of(data: bytes) -> str:
    """The first of `_ENCODINGS` in which `data` is valid. Raises `UnicodeError` if it is not text.

    UTF-16 and UTF-32 need their byte order mark. Decoding as UTF-8 leaves the mark in the text.
    """
    from charset_normalizer import from_bytes

    # With no sample to score, validity alone decides. Scores misread short texts, even in UTF-8 ("25°C").
    best = from_bytes(data, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if best is None or "\0" in str(best):
        raise UnicodeError("not text in a known encoding")
    return best.encoding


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
    from difflib import get_close_matches

    name, names = name[:200], list(known)
    near = get_close_matches(name, names if len(names) <= _MOST_COMPARED else _shortlist(name, names), n=3)
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""


def _shortlist(name: str, names: list[str]) -> list[str]:
    """The few that have most in common with `name`. A full comparison costs a hundred times as much."""
    word, words = _bare(name), _all_bare(tuple(names))
    width = max(len(word) // 4, 2 if len(word) > 3 else 1)
    starts = (max(len(word) - width, 0) * step // (_PIECES - 1) for step in range(_PIECES))
    shared: Counter[str] = Counter()
    for piece in dict.fromkeys(word[start : start + width] for start in starts):
        shared.update([each for each in words if piece in each])
    pairs = set(pairwise(f" {word} "))

    def distance(other: str) -> int:
        return len(pairs.symmetric_difference(pairwise(f" {other} "))) + abs(len(other) - len(word))

    likely = sorted(shared, key=shared.__getitem__, reverse=True)[:_MOST_COMPARED]
    nearest = set(sorted(likely, key=distance)[:_SHORTLIST])
    return [each for each, bare in zip(names, words, strict=True) if bare in nearest][:_MOST_COMPARED]


def _bare(name: str) -> str:
    """Without case or separators, which is how names are most often got wrong."""
    return name.lower().replace("_", "").replace("-", "")


@lru_cache(4)
def _all_bare(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(_bare, names))
