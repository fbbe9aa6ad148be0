"""What both sandboxes share: the limits on a run, and what it prints."""

import ast
from dataclasses import dataclass

from toolcrib.toolkits.folder.root import Root
from toolcrib.toolkits.results import PAGE_CHARS

WORKSPACE = "/workspace"
UNPARSABLE = (SyntaxError, ValueError, RecursionError, MemoryError)
_KEPT_CHARS = PAGE_CHARS // 2
_OUTPUT_CHARS = 1_000_000


@dataclass(frozen=True)
class Confines:
    timeout_seconds: float
    memory_mb: int
    root: Root | None
    packages: Root | None


class RunError(Exception):
    """The code failed, or met a limit. The message follows what it printed."""


def out_of_time(confines: Confines) -> RunError:
    return RunError(f"Stopped at the time limit of {confines.timeout_seconds:g} s.")


class Output:
    """The start and the end of what was printed, since errors come last."""

    def __init__(self) -> None:
        self._start = self._end = ""
        self._count = 0

    def add(self, text: str) -> None:
        self._count += len(text)
        room = _KEPT_CHARS - len(self._start)
        self._start += text[:room]
        self._end = (self._end + text[room:])[-_KEPT_CHARS:]

    def check(self) -> None:
        if self._count > _OUTPUT_CHARS:
            raise RunError(f"Stopped at the output limit of {_OUTPUT_CHARS:,} characters.")

    def __str__(self) -> str:
        dropped = self._count - len(self._start) - len(self._end)
        gap = f"\n[{dropped} characters left out]\n" if dropped else ""
        return f"{self._start}{gap}{self._end}".rstrip()


def echoing(code: str) -> str:
    """`code`, changed to print the value of a last expression as a notebook would. Lines keep their numbers.

    The value becomes text inside the sandbox: a small structure can have an enormous `repr`.
    """
    code = code.replace("\r\n", "\n").replace("\r", "\n")
    try:
        *_, last = ast.parse(code).body
    except UNPARSABLE:
        # Monty may know newer syntax, and must return no value. An unclosed bracket is reported on this line.
        return f"{code}\nNone  # The code ends above this line."
    if not isinstance(last, ast.Expr):
        return code
    lines = code.encode().split(b"\n")
    line = lines[last.lineno - 1]
    lines[last.lineno - 1] = line[: last.col_offset] + b"_ = " + line[last.col_offset :]
    return b"\n".join([*lines, b"if _ is not None: print(repr(_))"]).decode()
