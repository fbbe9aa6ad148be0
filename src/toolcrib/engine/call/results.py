"""From what a handler returned to what the model reads."""

import json
from base64 import b64encode
from dataclasses import dataclass
from typing import Any

from toolcrib.base.calls import Media, Result, Status
from toolcrib.base.messages import reason_data
from toolcrib.base.parts import Relayed, read
from toolcrib.base.questions import question_data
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


def result_data(result: Result) -> dict[str, Any]:
    """A result as JSON data, as the command line and the REST API give it."""
    value = result.value
    if isinstance(value, str):
        value = value.encode(errors="replace").decode()
    elif value is not None:
        try:
            value = json.loads(to_text(value))
        except ValueError:
            value = None
    data = {"id": result.id, "status": result.status.value, "value": value, "text": result.text}
    media = [
        {"data": b64encode(m.data).decode(), "mime_type": m.mime_type, "uri": m.uri} for m in result.media
    ]
    data |= {"repairs": list(result.repairs), "media": media, "reason": reason_data(result.reason)}
    return data | {"question": question_data(result.question)} if result.question else data


def cut(id: str, whole: str, offset: int, size: int) -> str:
    """One page of a result, which says how to read on."""
    end = offset + size
    if end >= len(whole):
        return whole[offset:]
    return (
        f"{whole[offset:end]}\n[Result truncated: cut at character {end} of {len(whole)}. "
        f'To read on, call {RESULT_TOOL} with {{"id": "{id}", "offset": {end}}}.]'
    )
