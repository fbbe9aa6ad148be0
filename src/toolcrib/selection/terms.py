"""From English or Chinese text to the terms that an index matches."""

import re
import threading
import unicodedata
from functools import lru_cache
from itertools import chain

import snowballstemmer

# Scripts written without spaces: kana, Han, Hangul.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
_RUN = re.compile(f"[{_UNSPACED}]+|[^\\W_{_UNSPACED}]+")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")

# Grammar and courtesy. They are rare in definitions, so rarity alone would take them for key words.
_STOP = frozenset(
    """a about also am an and any are as at be been being but by can could d did do does for from had has have
    he hello her here hey hi him his how i if in into is it its just kindly like ll m may me might my need of
    on or our please re s shall she should so some t than thank thanks that the their them then there these
    they this those to us ve very want was we were what when where which while who why will with would you
    your""".split()  # noqa: SIM905
)
_STOP_CHARACTERS = frozenset("的了吗呢吧啊我你您请帮们是和与把这那个一下些想要")

_stemmer = snowballstemmer.stemmer("english")
_stemming = threading.Lock()


def terms(text: str) -> list[str]:
    """Word stems, the parts of identifiers, and Chinese characters singly and in pairs."""
    runs = _RUN.findall(unicodedata.normalize("NFKC", text))
    return list(chain.from_iterable(_word(run) if len(run) < 24 else _split(run) for run in runs))


def words(text: str) -> list[str]:
    """The words of an identifier or a phrase, as written: `getHTTPStatus` gives get, HTTP and Status."""
    return [part for run in _RUN.findall(text) for part in (_PART.findall(run) if run.isascii() else [run])]


def stems(words: list[str]) -> list[str]:
    with _stemming:
        return list(_stemmer.stemWords(words))


def _split(run: str) -> tuple[str, ...]:
    if _IS_UNSPACED(run):
        pairs = map(str.__add__, run, run[1:])
        return (*(character for character in run if character not in _STOP_CHARACTERS), *pairs)
    parts = words(run)
    # The whole stays beside its parts, so that "github" finds "GitHub".
    folded = map(str.casefold, parts if len(parts) == 1 else [*parts, run])
    return tuple(stems([word for word in folded if word not in _STOP]))


_word = lru_cache(maxsize=50_000)(_split)
