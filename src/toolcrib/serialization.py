"""Any value as the JSON text that a model reads."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

from toolcrib.calls import Media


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
