"""Reads words by bash's rules of quoting. Within a word, tree-sitter misses what runs and gives no value."""

import re
from abc import ABC, abstractmethod

from toolcrib.policy.cel.values import UndecidedError
from toolcrib.policy.shell.builtins import check_variable
from toolcrib.policy.shell.words import EVALUATED, GAP, UNREAD, Budget, Word, need

_BARE = re.compile(r"""[^ \t\n;&|()<>'"\\$`]+""")
_QUOTED, _IN_HEREDOC = re.compile(r'[^"\\$`]+'), re.compile(r"[^\\$`]+")
_SINGLE = re.compile(r"'([^']*)'")
# dash has no $'', so for it an escaped quote ends the text.
_ESCAPING = re.compile(r"\$'((?:[^'\\]|\\[^'])*+)'")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_BACKTICKS = re.compile(r"`([^`\\\n]*)`")
_SUM = re.compile(r"\$\(\((?:[\d \t+*/%<>=!&|^-]|\([\d \t+*/%-]*\))*+\)\)", re.ASCII)
_VARIABLE = re.compile(
    r"""\$(?: [A-Za-z_]\w*+(?!\\\n) | [\d@*#?$!-] | \{ \#? (?P<name>\w+|[@*#?]) (?:\[(?:\d+|[@*])\])?
        (?: :\ ?-?\d+(?::-?\d+)?
          | (?P<operator>:?[-+=?]|[#%/^,]) (?:[^$`'"\\{}()]|\\[^\n]|\$\w|\$\{\w+\}|"(?:[\w ./-]|\$\w)*+")*+
        )? \} )""",
    re.ASCII | re.VERBOSE,
)
_LONE_DOLLAR = re.compile(r"\$(?![\w{(\[=~^+]|\\\n)", re.ASCII)
_BRACES = re.compile(r",|\.\.")


class Scanner(ABC):
    def __init__(self, text: str, budget: Budget, depth: int) -> None:
        self.source, self.budget, self.depth, self.at = text, budget, depth, 0

    @abstractmethod
    def substitution(self) -> str:
        """Read the `$(`, `<(` or `>(` that starts here, to its end. Give the shape of its output."""

    @abstractmethod
    def backticks(self, script: str) -> None: ...

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.source, self.at):
            self.at = found.end()
        return found

    def sees(self, *starts: str) -> bool:
        return self.source.startswith(starts, self.at)

    def word(self) -> Word:
        need(not self.sees("\\\n"))
        parts: list[Word] = []
        bare: list[str] = []  # The shape, with all that is quoted or computed blanked out.
        while True:
            if found := self.take(_BARE):
                parts.append(Word(found[0], found[0]))
            elif part := self._part():
                parts.append(part)
            else:
                break
            bare.append(found[0] if found else " " * len(parts[-1].shape))
            self.budget.spend(self.depth, words=1)
        need(parts)
        return _expanded(self._joined(parts), "".join(bare))

    def quoted(self, end: int | None = None) -> Word:
        """Up to a double quote, or else to the `end` of a heredoc."""
        plain, escaped = (_QUOTED, '$`\\\n"') if end is None else (_IN_HEREDOC, "$`\\\n")
        limit, parts = len(self.source) if end is None else end, []
        while self.at < limit and not (end is None and self.sees('"')):
            if found := plain.match(self.source, self.at, limit):
                self.at = found.end()
                parts.append(Word(found[0], found[0]))
            elif found := self.take(_ESCAPE):
                value = found[1].strip("\n") if found[1] in escaped else found[0]
                parts.append(Word(value, value))
            else:
                parts.append(self._expansion())
        self.budget.spend(self.depth, words=len(parts) // 10)
        need(self.sees('"') if end is None else self.at == end)
        return self._joined(parts)

    def _joined(self, parts: list[Word]) -> Word:
        text, is_open = "".join(each.written for each in parts), any(each.is_open for each in parts)
        return Word(text, GAP if is_open else "".join(each.shape for each in parts), is_open)

    def _part(self) -> Word | None:
        start = self.at
        if found := self.take(_SINGLE):
            return Word(found[1], found[1])
        if found := self.take(_ESCAPE):
            need(found[1] != "\n" or self.source[self.at : self.at + 1] in " \t\n")
            return Word(value := found[1].strip("\n"), value)
        if found := self.take(_ESCAPING):
            return Word(found[1], GAP)
        if self.sees('"'):
            self.at += 1
            part = self.quoted()
            self.at += 1
            return part
        if self.sees("<(", ">("):
            self.substitution()
            return Word(self.source[start : self.at], f"/dev/fd/{GAP}")
        need(not self.sees("'", "\\", "$'", '$"'))
        if not self.sees("$", "`"):
            return None
        part = self._expansion()
        return part if part.written == "$" else Word(part.written, GAP, is_open=True)

    def _expansion(self) -> Word:
        """As it is between double quotes."""
        start, shape, is_open = self.at, GAP, False
        if found := self.take(_VARIABLE):
            is_open = "@" in found[0]
            if "=" in (found["operator"] or ""):
                check_variable(found["name"])
        elif found := self.take(_BACKTICKS):
            self.backticks(found[1])
        elif self.sees("$((", "$["):
            need(self.take(_SUM), EVALUATED)
        elif self.sees("$("):
            shape = self.substitution()
        elif self.take(_LONE_DOLLAR):
            shape = "$"
        else:
            raise UndecidedError(UNREAD)
        return Word(self.source[start : self.at], shape, is_open)


def _expanded(word: Word, bare: str) -> Word:
    """With a gap for braces, a glob or a tilde."""
    if word.is_open:
        return word
    shape, brace = word.shape, bare.find("{")
    places = [bare.find("*"), bare.find("?"), bare.find("[", 0, max(bare.rfind("]"), 0))]
    if brace >= 0 and _BRACES.search(bare, brace, max(bare.rfind("}"), 0)):
        places.append(brace)
    end = len(shape)
    if is_open := max(places) >= 0:
        end = min(each for each in places if each >= 0)
        ending = max(map(bare.rfind, "*?]}")) + 1
        shape = shape[:end] + GAP + shape[ending:] * ("~" not in bare)
    if tilde := re.search(r"(?:^|(?<=[=:]))~[^/]*", bare[: end + 1]):
        rest = GAP if "~" in bare[tilde.start() + 1 :] or is_open else shape[tilde.end() :]
        shape = shape[: tilde.start()] + GAP + rest
    return Word(word.written, shape, is_open)
