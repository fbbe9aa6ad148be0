"""What is known of a word, and of a command, before the shell runs."""

from typing import NamedTuple

from toolcrib.policy.cel.values import UndecidedError

GAP = "\0"
"""In a shape, any text. No shell line holds this character."""
MOST_CHARS, MOST_WORDS, MOST_DEPTH = 500_000, 50_000, 32
"""A word counts each time that it is read or listed, so about 10,000 fit."""

UNREAD = "the shell line cannot be read for certain. Write plain commands, joined by &&, | or new lines"
COMPUTED = "the shell line computes a command, or may. Write each program's name and options out"
EVALUATED = "the shell line may run a value as code. Leave out arithmetic on variables, subscripts and traps"
TOO_LARGE = "the shell line is too long or too deeply nested. Split it into several calls"


class Word(NamedTuple):
    written: str
    """Without its quotes."""
    shape: str
    """Its value, with a `GAP` for each part that is computed."""
    is_open: bool = False
    """It may become no word, or several. Each of those has the shape."""

    @property
    def is_known(self) -> bool:
        return GAP not in self.shape

    @property
    def is_number(self) -> bool:
        return self.shape.isdecimal() or (self.shape == GAP and self.written in ("$?", "$#", "$$", "$!"))

    @property
    def base_name(self) -> str:
        if GAP in (name := self.shape.rpartition("/")[2]) or self.is_open:
            raise UndecidedError(COMPUTED)
        return name

    def may_be(self, *texts: str) -> bool:
        if self.is_known:
            return self.shape in texts
        start, *_, end = self.shape.split(GAP)
        return not self.is_number and any(each.startswith(start) and each.endswith(end) for each in texts)


class Command(NamedTuple):
    words: list[Word]
    files: list[Word]
    stdin: Word | None = None
    """Its own heredoc or here-string."""


class Budget:
    """For a line and all the scripts within it, since each wrapper lists its words again."""

    def __init__(self) -> None:
        self._chars = self._words = 0

    def spend(self, depth: int, *, chars: int = 0, words: int = 0) -> None:
        self._chars += chars
        self._words += words
        if self._chars > MOST_CHARS or self._words > MOST_WORDS or depth > MOST_DEPTH:
            raise UndecidedError(TOO_LARGE)


def need(holds: object, cause: str = UNREAD) -> None:
    if not holds:
        raise UndecidedError(cause)
