"""From what a handler returned to what the model reads."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from toolcrib.base.calls import Media, Result, Status, outcome
from toolcrib.base.messages import Reason
from toolcrib.base.parts import Relayed, read
from toolcrib.base.relay import Signal
from toolcrib.base.serialization import to_text
from toolcrib.tools.definitions.definition import Definition

if TYPE_CHECKING:
    from toolcrib.engine.call.masking import Masker

RESULT_TOOL = "get_call_result"
RESULT_DEFINITION = Definition(
    RESULT_TOOL,
    "Get the result of one of your earlier tool calls by its id: one that runs in the background, waits for "
    "approval, or whose result was truncated. It never starts a new call.",
    {
        "type": "object",
        "properties": {
            "id": {"type": "string", "description": "The id that the earlier call's answer gave."},
            "offset": {"type": "integer", "minimum": 0, "description": "The character to read on from."},
        },
        "required": ["id"],
        "additionalProperties": False,
    },
    fingerprint="",
)
_OK = Status.OK


@dataclass(slots=True)
class Outcome:
    """A result, with what only the engine and operators learn of it."""

    result: Result
    kind: str = "text"
    """How its text gives its value back: "text" or "json", after "noted" if the first line is a note."""
    detail: str = ""
    is_fault: bool = False
    """The tool itself failed, as opposed to refusing."""
    put_back: bool = False
    """A stored call goes back to the store, to run later."""
    signal: Signal | None = None


@dataclass(frozen=True, slots=True)
class Noted:
    """A value, and one line that a model reads before it, where cutting the result cannot lose it."""

    value: Any
    note: str


def because(status: Status, reason: Reason, id: str = "") -> Outcome:
    return Outcome(outcome(status, reason, id))


def shape(masker: "Masker | None", value: Any, write: Callable[[Any], str] = to_text) -> Outcome:
    if masker and type(value) is not Noted:
        value = masker.value(value)
    if type(value) is str:
        return Outcome(Result(_OK, value, value))
    if type(value) is Noted:
        inner = shape(masker, value.value)
        inner.result.text = f"{masker.text(value.note) if masker else value.note}\n{inner.result.text}"
        return Outcome(inner.result, "noted json" if inner.kind == "json" else "noted text")
    if type(value) is Relayed:
        reading = read(value.parts)
        result = Result(_OK, reading.text, reading.value, media=reading.media, parts=value.parts)
        return Outcome(result, "json" if reading.is_json else "text")
    parts = value if isinstance(value, list | tuple) else (value,)
    if Media in map(type, parts):
        media = tuple(part for part in parts if isinstance(part, Media))
        lines = (part if isinstance(part, str) else to_text(part) for part in parts)
        return Outcome(Result(_OK, "\n".join(lines), value, media=media))
    return Outcome(Result(_OK, write(value), value), "json")


def cut(id: str, whole: str, offset: int, size: int) -> str:
    """One page of a result, which says how to read on."""
    end = offset + size
    if end >= len(whole):
        return whole[offset:]
    return (
        f"{whole[offset:end]}\n[Result truncated: cut at character {end} of {len(whole)}. "
        f'To read on, call {RESULT_TOOL} with {{"id": "{id}", "offset": {end}}}.]'
    )
