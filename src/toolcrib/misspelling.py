"""Whether a name that matches nothing was meant for one that exists."""

import re
import unicodedata
from fnmatch import fnmatchcase

_WILDCARD = re.compile(r"(\*|\?|\[.+?\])")


def is_pattern(name: str) -> bool:
    return _WILDCARD.search(name) is not None


def looks_like(written: str, name: str) -> bool:
    """But for case, separators, a source's prefix and a slip or two. `written` may be a pattern."""
    if "__" in name and "__" not in written and looks_like(written, name.partition("__")[2]):
        return True
    pattern, bare = _bare(written), _bare(name)
    if not is_pattern(pattern):
        return _are_near(pattern, bare, 1 if len(pattern) < 8 else 2) or written.partition("__")[2] == name
    head, *middle, tail = _WILDCARD.split(pattern)
    # Either end may have the slip, and so be one character longer or shorter than the name's.
    heads = (bare[: len(head) + extra] for extra in (-1, 0, 1))
    tails = (bare[-(len(tail) + extra) :] for extra in (-1, 0, 1))
    return any(
        fnmatchcase(bare, "".join(parts))
        for parts in (
            *((each, *middle, tail) for each in heads if _are_near(head, each, 1)),
            *((head, *middle, each) for each in tails if _are_near(tail, each, 1)),
        )
    ) or fnmatchcase(bare, pattern)


def _bare(name: str) -> str:
    return re.sub(r"[\s_./-]", "", unicodedata.normalize("NFKC", name).casefold())


def _are_near(first: str, second: str, most_slips: int) -> bool:
    from rapidfuzz.distance import OSA

    # Any two very short names are one slip apart. A Chinese character counts as a short word.
    return first == second or (len(first.encode()) > 2 and OSA.distance(first, second) <= most_slips)
