"""`commands(text)`: every command that a shell line may run, as conditions see it."""

from collections.abc import Iterator
from typing import Any

from toolcrib.policy.cel.values import OpenList, UndecidedError, Unreadable
from toolcrib.policy.shell.builtins import check_builtin
from toolcrib.policy.shell.syntax import read
from toolcrib.policy.shell.words import EVALUATED, Budget, Command, Word, need
from toolcrib.policy.shell.wrappers import APPENDED, inner

_CAUSE = "an argument or a file in the shell line is computed. Write it out, with no variable, ~ or pattern"
_UNKNOWN = Unreadable(UndecidedError, _CAUSE)
# As a command's name, one of these means that bash reads the line otherwise than we did.
_KEYWORDS = "! { } [[ case coproc do done elif else esac fi for function if repeat select then until while"
_RESERVED = frozenset(_KEYWORDS.split())


def commands(text: str) -> list[dict[str, Any]]:
    """Raises `UndecidedError` if a command could be hidden or computed."""
    return list(_listed(text, [], Budget(), 0))


def _listed(source: Command | str, outer: list[Word], budget: Budget, depth: int) -> Iterator[dict[str, Any]]:
    for command in read(source, budget, depth) if isinstance(source, str) else [source]:
        program, *args = command.words or [Word("", "")]
        name, files = program.base_name, command.files + outer
        budget.spend(depth, words=1 + len(args) + len(files))
        need(name not in _RESERVED and not name.startswith(("-", "=")))
        need("[" not in program.shape[1:], EVALUATED)  # `a[ i ]=1` is one word, and an assignment.
        check_builtin(name, args)
        yield {
            "name": name,
            "args": _values(args),
            "redirects": _values(files),
            "words": [each.written for each in (program, *args, *files) if each != APPENDED],
        }
        for each in inner(name.lower(), command):  # macOS finds `ENV` too.
            yield from _listed(each, files, budget, depth + 1)


def _values(words: list[Word]) -> Any:
    values = [each.shape if each.is_known else _UNKNOWN for each in words]
    is_open = [each.is_open for each in words]
    if not any(is_open):
        return values
    return _UNKNOWN if all(is_open) else OpenList(values, is_open.index(True), _CAUSE)
