"""Where a heredoc's text is."""

import re
from typing import NamedTuple

from toolcrib.policy.shell.words import Budget

_OPERATOR = re.compile(
    r"""(?<!<)<<(?P<dash>-?)[ \t]*+
        (?: (?P<quote>['"])(?P<quoted>[\w .!-]+)(?P=quote) | (?P<escape>\\?)(?P<bare>\w[\w.-]*+) )
        (?=[ \t\n;&|<>])""",
    re.VERBOSE,
)
_REST_OF_LINE = re.compile(r"(?:[^\\\n]++|\\.)*+\n", re.DOTALL)
_CHARS_PER_WORD = 200


class Heredoc(NamedTuple):
    operator_end: int
    start: int
    end: int
    after: int
    """Past the line that ends it."""
    is_quoted: bool
    is_indented: bool


def heredoc_at(text: str, place: int) -> Heredoc | None:
    """None if there is none, or if where it ends is in doubt."""
    if not (found := _OPERATOR.match(text, place)) or not (line := _REST_OF_LINE.match(text, found.end())):
        return None
    name, indent = re.escape(found["quoted"] or found["bare"]), "\t*" * len(found["dash"])
    # Within $(), bash also ends it at a line such as `EOF)`.
    ending = re.compile(rf"^{indent}{name}(.*\).*)?\n", re.MULTILINE)
    if not (last := ending.search(text, line.end())) or last[1]:
        return None
    body, is_quoted = text[line.end() : last.start()], bool(found["quote"] or found["escape"])
    # Continued lines are joined before the end is looked for, and before tabs are taken off.
    is_joined = not is_quoted and "\\\n" in body
    if is_joined and (indent or body.endswith("\\\n") or ending.search(body.replace("\\\n", ""))):
        return None
    return Heredoc(found.end(), line.end(), last.start(), last.end(), is_quoted, bool(indent))


def without_heredocs(text: str, budget: Budget) -> str:
    """Of the same length, with a plain redirection for each.

    tree-sitter fails on `<<EOF 2>&1 | tail`, ends one at `EOFError`, and takes quadratic time on long lines.
    """
    pieces, done = [], 0
    for found in _OPERATOR.finditer(text):
        if (place := found.start()) < done:
            continue
        if heredoc := heredoc_at(text, place):
            redirect = "<x".ljust(heredoc.operator_end - place)
            rest, blank = text[heredoc.operator_end : heredoc.start], " " * (heredoc.after - heredoc.start)
            pieces += [text[done:place], redirect, rest, blank]
            done = heredoc.after
        budget.spend(0, words=1 if heredoc else len(text) // _CHARS_PER_WORD)
    return "".join(pieces) + text[done:]
