"""Other words for what a task says, in English and Chinese, so that "删除" finds `remove_file`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from itertools import pairwise

from toolcrib.selection.terms import stems, terms

_SYNONYM = 0.5
_TRANSLATION = 0.7
"""For the first English word of a line. The others count half of it."""


def related(text: str) -> Iterator[tuple[str, float]]:
    """Terms that mean what a word of `text` means, each with less weight than the word itself."""
    table, chinese = _load()
    english = stems(re.findall("[a-z]+", text.lower()))
    for phrase in dict.fromkeys((*english, *map(" ".join, pairwise(english)), *chinese.findall(text))):
        yield from table.get(phrase, ())


@cache
def _load() -> tuple[dict[str, list[tuple[str, float]]], re.Pattern[str]]:
    table: dict[str, list[tuple[str, float]]] = defaultdict(list)
    for line in files(__package__).joinpath("thesaurus.txt").read_text("utf-8").splitlines():
        entries = line.partition("#")[0].split()
        english = [entry for entry in entries if entry.isascii()]
        chinese = [entry for entry in entries if not entry.isascii()]
        # A single character has too many meanings to stand for a word.
        pairs = [term for entry in chinese for term in terms(entry) if len(term) > 1]
        for_english = [(term, _SYNONYM) for entry in english for term in terms(entry)]
        for_english += [(term, _SYNONYM / 2) for term in pairs]
        for_chinese = [(term, _SYNONYM) for term in pairs]
        for place, entry in enumerate(english):
            for_chinese += [(term, _TRANSLATION / (2 if place else 1)) for term in terms(entry)]
            table[" ".join(stems(entry.split("_")))] += for_english
        for entry in chinese:
            table[entry] += for_chinese
    longest_first = sorted((entry for entry in table if not entry.isascii()), key=len, reverse=True)
    return dict(table), re.compile("|".join(longest_first))
