"""What a handler and another agent framework say to each other, past the pipeline."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any

from toolcrib.base.errors import ToolcribError

_TOOL_ERRORS = {
    ("langchain_core", "ToolException"),
    ("pydantic_ai", "ModelRetry"),
    ("pydantic_ai", "ToolFailed"),
}


class Signal(Enum):
    """What a framework's own exception means for the call."""

    PAUSE = auto()
    """The framework will run the handler again. It may have done part of its work."""
    PAUSE_BEFORE = auto()
    """The same, from a handler that says that it may not act yet."""
    DEFERRAL = auto()
    """The work goes on elsewhere, and its result is given to the framework."""
    HANDOFF = auto()
    """The work is done, and the run goes on somewhere else."""


class PausedError(Exception):
    """For a framework that has no exception of its own for that."""

    def __init__(self, signal: Signal) -> None:
        self.signal = signal


class Relay:
    """For one call to `tool`, and none that its handler or a middleware makes."""

    framework = ""
    tool = ""
    pauses = False
    """Whether the run pauses while the call waits. No queue then runs the call without it."""
    has_started = has_returned = False
    signal: BaseException | None = None
    """What the handler raised for the framework, to be raised again once the call is on record."""
    kept = ""
    """Stored with the call's ticket: a paused handler's answers, or what a finished one left for its run."""

    def __init__(self, context: Any = None) -> None:
        self.context = context
        """The framework's own `ToolRuntime`, `RunContext` or `ToolContext`."""

    def starting(self, *, is_approved: bool, scrub: Callable[[str], str]) -> None:
        """`is_approved` if the call last waited for an approval of ours. `scrub` takes out its secrets."""
        self.has_started = True

    def for_handler(self, injected: Any) -> Any:
        """What the handler gets in place of a value that the framework has made for it."""
        return injected

    def returned(self, value: Any) -> Any:
        """The part of it that is the call's result."""
        return value

    def raised(self, error: BaseException) -> Signal | None:
        """None for an ordinary failure."""
        return None


def is_tool_error(error: BaseException) -> bool:
    """Whether it is a framework's form of `ToolError`. A refusal of ours in that guise is none."""
    return not (isinstance(error, ToolcribError) or _TOOL_ERRORS.isdisjoint(kinds_of(error)))


def kinds_of(value: object) -> list[tuple[str, str]]:
    """The package and the name of its class, and of each base. So no framework need be imported."""
    return [(str(kind.__module__).partition(".")[0], kind.__name__) for kind in type(value).__mro__]
