"""What the loop needs of a model API. Everything that crosses this line is plain JSON."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar, Literal, Protocol

from toolcrib.agent.run import AgentError, Usage
from toolcrib.tools.arguments.parsing import encode, parse
from toolcrib.tools.arguments.refusals import InvalidArguments
from toolcrib.tools.providers.formats.common import Json, get, is_refusal
from toolcrib.tools.providers.names import unmarked

_DEEPEST = 100  # Levels of arguments. SDKs recurse through the history as they send it.


class Ending(Enum):
    """How a turn ended."""

    WHOLE = auto()
    CUT_OFF = auto()
    REFUSED = auto()
    """The model, or a filter, declined to answer. Asking again would get the same."""
    PAUSED = auto()
    """The API goes on when it is sent the turn back."""
    BAD_CALL = auto()
    """The API could not read the model's call, and left it out."""


_ENDINGS = (
    dict.fromkeys((None, "completed", "end_turn", "stop_sequence", "tool_use", "STOP"), Ending.WHOLE)
    | dict.fromkeys(("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL"), Ending.BAD_CALL)
    | {"schema_enforcement_failed": Ending.BAD_CALL, "pause_turn": Ending.PAUSED}
)


class RejectedCallError(AgentError):
    """The API answered with an error because of the model's call. The message is the API's."""


@dataclass(frozen=True, slots=True)
class Choice:
    """A `tool_choice`. `name` is the wire name of the one tool that is required."""

    mode: Literal["auto", "none", "required"] = "auto"
    name: str | None = None


@dataclass(frozen=True, slots=True)
class Turn:
    """The model's part of one exchange."""

    messages: list[Json]
    """What to replay: all that came, less what the API itself would refuse."""
    text: str
    usage: Usage
    finish_reason: str | None
    id: str | None


class Assembler(Protocol):
    """Puts a streamed reply together."""

    def add(self, chunk: Json) -> str:
        """Take a chunk, and return the text in it."""

    def reply(self) -> Json:
        """The reply as it would have come whole. One that never finished says that it was cut off."""


class Api(ABC):
    format: ClassVar[str]
    provider: ClassVar[str]
    """As OpenTelemetry's `gen_ai.provider.name` spells it."""
    operation: ClassVar[str] = "chat"
    server: ClassVar[str | None] = None
    """Set where the server has schema rules of its own."""
    id_key: ClassVar[str] = "id"
    """Where a call keeps the id that must be unique."""
    assembler: ClassVar[type[Assembler]]

    def __init__(self, model: str, settings: Mapping[str, Any]) -> None:
        self.model = model
        self.settings = dict(settings)
        self.server_tools = list(self.settings.pop("tools", None) or ())
        """Those that the API runs itself, such as its web search. They are listed after ours."""

    @abstractmethod
    def connect(self, is_async: bool) -> Any:
        """A new SDK client, set up from the environment."""

    @abstractmethod
    def request(self, system: str | None, messages: list[Json], tools: list[Json], choice: Choice) -> Json:
        """The keyword arguments of the SDK's method."""

    @abstractmethod
    def method(self, client: Any, *, stream: bool, is_async: bool) -> Callable[..., Any]: ...

    @abstractmethod
    def turn(self, reply: Json) -> Turn: ...

    @abstractmethod
    def calls_in(self, messages: list[Json]) -> list[Json]:
        """The calls in these messages, as the very dicts that they hold."""

    @abstractmethod
    def said(self, reply: Json) -> list[Json]:
        """The messages in a reply, as the very dicts that it holds."""

    def ending(self, finish_reason: str | None) -> Ending:
        return Ending.REFUSED if is_refusal(finish_reason) else _ENDINGS.get(finish_reason, Ending.CUT_OFF)

    def advice(self, status: int, error: object) -> str | None:
        """What the user can do about an HTTP error, whose body is `error`."""
        return "check the API key" if status in (401, 403) else None

    def user(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def close(self, client: Any, is_async: bool) -> Any:
        return client.close()

    def plain(self, value: Any) -> Json:
        """An SDK object as JSON, with the fields that the SDK does not know."""
        dumped: Json = value.model_dump(mode="json", by_alias=True, exclude_none=True, warnings=False)
        return dumped

    def mend(self, messages: list[Json], error: AgentError) -> list[Json] | None:
        """A history to ask again with, if the API refused this one for a reason that can be removed."""
        return None

    def cannot_force(self) -> str | None:
        """Why this model takes neither `tool_choice="required"` nor a tool's name."""
        return None


def check_rejected_call(error: object) -> None:
    """Raise if this body of an API's error blames the model's call, and not our request."""
    said = str(get(error, "message") or "")
    # Ollama and llama.cpp have no code for it.
    is_unread = said.startswith(("error parsing tool call", "Failed to parse tool call"))
    if is_unread or get(error, "code") in ("tool_use_failed", "output_parse_failed"):
        raise RejectedCallError(" ".join(said.split())[:500] or "it is malformed")


def missing_key(variable: str, more: str = "") -> AgentError:
    return AgentError(f"There is no API key: set {variable}{more}, or pass a client.")


def as_object(arguments: object) -> Json | None:
    """The arguments as the checker reads them, if they are an object."""
    return _read(arguments)[0]


def replayed(call: Json) -> Json:
    """A call's name and arguments, as a server will take them back."""
    name, arguments = unmarked(call.get("name") or "unnamed", call.get("arguments"))
    return {"name": name, "arguments": _as_text(arguments)}


def _as_text(arguments: object) -> str:
    """Servers refuse a history with any that are not JSON; the record keeps those."""
    value, repaired = _read(arguments)
    if value is not None and isinstance(arguments, str) and not repaired:
        return arguments
    return json.dumps(value or {}, ensure_ascii=False)


def _read(arguments: object) -> tuple[Json | None, bool]:
    try:
        value, repairs = parse(encode(arguments), _DEEPEST)
    except InvalidArguments:
        return None, False
    return value if isinstance(value, dict) else None, bool(repairs)
