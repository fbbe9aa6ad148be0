"""Cutting a document into passages that make sense alone."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# In UTF-8 bytes, so that a Chinese passage says about as much as an English one.
_PASSAGE_BYTES = 1200
_HEADING = re.compile(r"(#{1,6}) +(.*\S)")
# Up to the end of a sentence if there is one in reach, or else of a word.
_PIECE = re.compile(r".{1,400}$|.{100,400}(?:[。！？；]|[.!?] )|.{100,400} |.{1,400}")


class Passage(NamedTuple):
    line: int
    heading: str
    text: str


def passages(document: str, *, markdown: bool) -> Iterator[Passage]:
    """Break at headings, at a blank line once half full, and anywhere once full."""
    headings: dict[int, str] = {}
    text, first, size, fenced = "", 1, 0, False

    def finished() -> list[Passage]:
        return [Passage(first, " > ".join(headings.values()), text.strip())] if text.strip() else []

    for number, line in enumerate(document.split("\n"), 1):
        fenced ^= line.startswith(("```", "~~~"))
        heading = _HEADING.match(line) if markdown and not fenced else None
        if heading or (not line.strip() and size > _PASSAGE_BYTES // 2):
            yield from finished()
            text, size = "", 0
        if heading:
            level = len(heading[1])
            headings = {above: title for above, title in headings.items() if above < level}
            headings[level] = heading[2][:100]
        for piece in _PIECE.findall(line.rstrip()):
            if size + len(piece.encode()) > _PASSAGE_BYTES:
                yield from finished()
                text, size = "", 0
            first = first if size else number
            text, size = text + piece, size + len(piece.encode())
        text += "" if text.endswith("\n\n") else "\n"
    yield from finished()
