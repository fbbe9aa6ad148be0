"""What an Agent hands to its caller."""

from dataclasses import dataclass, field
from typing import Any, Literal

from toolcrib.base import reasons
from toolcrib.base.calls import Result
from toolcrib.base.errors import ToolcribError

RunStatus = Literal["done", "paused", "limit", "running", "stopped"]


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens as the API counted them. Input includes what was cached, and output includes reasoning."""

    input_tokens: int = 0
    output_tokens: int = 0
    requests: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.requests + other.requests,
        )


@dataclass(slots=True)
class Run:
    """One request of the user's, and all that followed from it."""

    id: str
    """What `Agent.resume` takes."""
    status: RunStatus = "running"
    """`done`, `paused` or `limit`. An event's run may be `running`, and an exception's is `stopped`."""
    output: str = ""
    """The text of the model's last turn."""
    messages: list[dict[str, Any]] = field(default_factory=list, repr=False)
    """The conversation in the API's own format, without the system prompt. Always valid as `history`."""
    pending: list[Result] = field(default_factory=list)
    """The calls that wait for a person. Each has a `question`, or else the `id` of its approval."""
    usage: Usage = Usage()
    """`input_tokens`, `output_tokens`, `total_tokens` and `requests`, over all its turns."""
    reason: str = ""
    """Why the status is `limit`, or why a `resume` could not go on."""
    value: Any = None
    """The validated answer, once the run of an Agent with an `output_type` is `done`."""
    conversation_id: str | None = None
    """None for a run on messages that no run gave, as from JSON, and for those that follow it."""


@dataclass(frozen=True, slots=True)
class Event:
    """One step of a streamed run: a piece of `text`, a `call`, its `result`, or the `end`."""

    type: Literal["text", "call", "result", "end"]
    run: Run = field(repr=False)
    """The run so far."""
    text: str = ""
    """A piece of the model's words, or what the model reads of a result."""
    call_id: str = ""
    """The same on a call and its result."""
    name: str = ""
    """The tool's, on a call and its result."""
    arguments: str = ""
    """For showing: unchecked, cut short if they are long, and with secrets masked."""
    result: Result | None = None


class AgentError(ToolcribError):
    """The model could not be asked. The SDK's own exception is the `__cause__`."""

    reason = reasons.MODEL_ERROR()
    run: Run
    """The run as far as it came."""
