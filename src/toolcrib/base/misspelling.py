"""Whether a name that matches nothing was meant for one that exists."""

import re
import unicodedata
from fnmatch import fnmatchcase
from itertools import combinations_with_replacement

_WILDCARD = re.compile(r"(\*|\?|\[.+?\])")
_SEPARATOR = re.compile(r"[\s_./-]")
_WORD = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z]+|[^\s_./-]")


def is_pattern(name: str) -> bool:
    return _WILDCARD.search(name) is not None


def literal_start(pattern: str) -> str:
    """What every name that it matches starts with."""
    return re.split(r"[*?[]", pattern)[0]


def looks_like(written: str, name: str) -> bool:
    """But for case, separators, a source's prefix and a slip or two. `written` may be a pattern."""
    if len(several := re.split(r"[,|，、]", written)) > 1:  # A list, written as one name.
        return any(looks_like(each.strip(), name) for each in several)
    if "__" in written and "__" not in name and fnmatchcase(name, written.partition("__")[2]):
        return written.partition("__")[2].strip("*") != ""
    if "__" in name and "__" not in written and looks_like(written, name.partition("__")[2]):
        return True
    if is_pattern(written):
        return _nearly_matches(written, name)
    first, second = _bare(written), _bare(name)
    # Any two very short names are one slip apart. Two Chinese characters make a word.
    slips = 0 if len(first) < (3 if first.isascii() else 2) else 1 if len(first) < 10 else 2
    return _distance(first, second) <= slips


def _nearly_matches(pattern: str, name: str) -> bool:
    """Whether it would match with one of its pieces mended to whole words of the name."""
    pieces, words = _WILDCARD.split(pattern.casefold()), list(_WORD.finditer(name))[:12]
    for first, last in combinations_with_replacement(words, 2):
        span = name[first.start() : last.end()].casefold()
        for place in range(0, len(pieces), 2):
            mended = "".join([*pieces[:place], span, *pieces[place + 1 :]])
            if fnmatchcase(name.casefold(), mended) and _is_slip(_bare(pieces[place]), _bare(span)):
                return True
    return fnmatchcase(name.casefold(), pattern.casefold())


def _is_slip(piece: str, words: str) -> bool:
    """In a short word only swapped letters count: `set_*` is no misspelling of `get_*`."""
    is_telling = max(len(piece), len(words)) >= 5 or sorted(piece) == sorted(words)
    return is_telling and _distance(piece, words) <= 1


def _bare(name: str) -> str:
    return _SEPARATOR.sub("", unicodedata.normalize("NFKC", name).casefold())


def _distance(first: str, second: str) -> int:
    from rapidfuzz.distance import OSA

    return OSA.distance(first, second)
