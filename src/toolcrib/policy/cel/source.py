"""The text of each part of a condition. The syntax tree has only one place for each node."""

import re
from bisect import bisect
from collections.abc import Iterator
from typing import Any

from toolcrib.policy.cel.library import children

_TOKEN = re.compile(
    r"""//[^\n]*|[bB]?[rR]('''|\"\"\"|'|").*?\1|[bB]?('''|\"\"\"|'|")(?:\\.|.)*?\2"""
    r"|\d*\.?\d+(?:[eE][-+]?\d+)?\w*|\w+|\.\??|\S",
    re.DOTALL,
)
_DEPTH = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)
_DOTS = (".", ".?")
_MOST_CHARS = 300


class Source:
    def __init__(self, text: str, positions: dict[int, int]) -> None:
        self._text = _TOKEN.sub(
            lambda each: " " * len(each[0]) if each[0].startswith("//") else each[0], text
        )
        self._positions, tokens = positions, list(_TOKEN.finditer(self._text))
        self._starts, self._words = [each.start() for each in tokens], [each[0] for each in tokens]

    def text_of(self, node: Any) -> str:
        """On one line."""
        words, places = self._words, list(self._places(node))
        first, last = min(places, default=0), max(places, default=len(words) - 1)
        last += words[last] in (*_DOTS, "-")
        if words[first] in ("(", *_DOTS) and first and words[first - 1].isidentifier():
            first -= 1
        while first > 1 and words[first - 1] == "." and words[first - 2].isidentifier():
            first -= 2
        depth = lowest = 0
        for word in words[first : last + 1]:
            lowest = min(lowest, depth := depth + _DEPTH.get(word, 0))
        first, depth = max(first + lowest, 0), depth - lowest
        while depth > 0 and last + 1 < len(words):
            depth += _DEPTH.get(words[last := last + 1], 0)
        text = re.sub(
            r"\s*\n\s*", " ", self._text[self._starts[first] : self._starts[last] + len(words[last])]
        )
        return text if len(text) <= _MOST_CHARS else f"{text[:_MOST_CHARS]}…"

    def _places(self, node: Any) -> Iterator[int]:
        if node.id in self._positions:
            yield max(bisect(self._starts, self._positions[node.id]) - 1, 0)
        for child in children(node):
            yield from self._places(child)
