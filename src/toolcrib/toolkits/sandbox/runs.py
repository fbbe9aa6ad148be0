"""What both sandboxes share: the limits on a run, and what it prints."""

from dataclasses import dataclass

from toolcrib.toolkits.folder.root import Root
from toolcrib.toolkits.results import PAGE_CHARS

WORKSPACE = "/workspace"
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
