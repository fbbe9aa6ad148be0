"""From what a handler returned to what the model reads."""

from dataclasses import dataclass
from typing import Any

from toolcrib.base.calls import Media, Result, Status
from toolcrib.base.parts import Relayed, read
from toolcrib.base.serialization import to_text
from toolcrib.engine.call.state import CallState

RESULT_TOOL = "get_call_result"
_OK = Status.OK


@dataclass(frozen=True, slots=True)
class Noted:
    """A value, and one line that a model reads before it, where cutting the result cannot lose it."""

    value: Any
    note: str


def shape(call: CallState, value: Any) -> Result:
    if call.masker and type(value) is not Noted:
        value = call.masker.value(value)
    if type(value) is str:
        return Result(_OK, value, value)
    if type(value) is Noted:
        result = shape(call, value.value)
        kind = "noted json" if result.text is call.json_text else "noted text"
        note = call.masker.text(value.note) if call.masker else value.note
        result.text = f"{note}\n{result.text}"
        call.noted = result.text, kind
        return result
    if type(value) is Relayed:
        reading = read(value.parts)
        call.json_text = reading.text if reading.is_json else None
        return Result(_OK, reading.text, reading.value, media=reading.media, parts=value.parts)
    parts = value if isinstance(value, list | tuple) else (value,)
    if Media in map(type, parts):
        media = tuple(part for part in parts if isinstance(part, Media))
        lines = (part if isinstance(part, str) else to_text(part) for part in parts)
        return Result(_OK, "\n".join(lines), value, media=media)
    text = call.json_text = to_text(value)
    call.json_value = value
    return Result(_OK, text, value)


def cut(id: str, whole: str, offset: int, size: int) -> str:
    """One page of a result, which says how to read on."""
    end = offset + size
    if end >= len(whole):
        return whole[offset:]
    return (
        f"{whole[offset:end]}\n[Result truncated: cut at character {end} of {len(whole)}. "
        f'To read on, call {RESULT_TOOL} with {{"id": "{id}", "offset": {end}}}.]'
    )
