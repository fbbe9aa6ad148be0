"""From what a handler returned to what the model reads."""

import json
from base64 import b64encode
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

from toolcrib.calls import Media, Result, Status
from toolcrib.pipeline.state import CallState

RESULT_TOOL = "get_call_result"
_OK = Status.OK


def shape(call: CallState, value: Any) -> Result:
    if type(value) is str:
        return Result(_OK, value, value)
    parts = value if isinstance(value, list | tuple) else (value,)
    if Media in map(type, parts):
        media = tuple(part for part in parts if isinstance(part, Media))
        lines = (part if isinstance(part, str) else to_text(part) for part in parts)
        return Result(_OK, "\n".join(lines), value, media=media)
    text = call.json_text = to_text(value)
    return Result(_OK, text, value)


def to_text(value: Any) -> str:
    """JSON in plain UTF-8 wherever that can be had. The handler has run, so this never fails."""
    if isinstance(value, Media):
        return _plain(value)  # type: ignore[no-any-return]
    try:
        return _encoder()(value).decode()
    except Exception:  # noqa: BLE001 - cycles, bytes that are not text, lone surrogates
        pass
    try:
        return _encoder()(_mended(value), bytes_mode="base64").decode()
    except Exception:  # noqa: BLE001
        return f"The tool ran, but its result (a {type(value).__name__}) cannot be shown as text."


def result_data(result: Result) -> dict[str, Any]:
    """A result as JSON data, as the command line and the REST API give it."""
    value = result.value
    if isinstance(value, str):
        value = _mended(value)
    elif value is not None:
        try:
            value = json.loads(to_text(value))
        except ValueError:
            value = None
    data = {"id": result.id, "status": result.status.value, "value": value, "text": result.text}
    media = [
        {"data": b64encode(m.data).decode(), "mime_type": m.mime_type, "uri": m.uri} for m in result.media
    ]
    return data | {"repairs": list(result.repairs), "media": media}


def cut(id: str, whole: str, offset: int, size: int) -> str:
    """One page of a result, which says how to read on."""
    end = offset + size
    if end >= len(whole):
        return whole[offset:]
    return (
        f"{whole[offset:end]}\n[Result truncated: cut at character {end} of {len(whole)}. "
        f'To read on, call {RESULT_TOOL} with {{"id": "{id}", "offset": {end}}}.]'
    )


@cache
def _encoder() -> Callable[..., bytes]:
    from pydantic_core import to_json

    return partial(to_json, inf_nan_mode="strings", fallback=_plain)


def _plain(value: Any) -> Any:
    if isinstance(value, Media):
        return f"[{value.uri or 'attached'}: {value.mime_type}, {len(value.data)} bytes]"
    if isinstance(value, Mapping) or (hasattr(value, "keys") and hasattr(value, "__getitem__")):
        return {str(key): value[key] for key in value.keys()}  # noqa: SIM118 - a database row iterates its values
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _mended(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {_mended(key): _mended(each) for key, each in value.items()}
    return list(map(_mended, value)) if isinstance(value, list | tuple) else value
