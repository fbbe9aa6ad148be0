"""An upstream's whole result, as the JSON data that MCP gives it in, and what a model reads of it.

Parts are the result of a tool (`content`, `structuredContent`), a resource (`contents`), a prompt
(`messages`) or a completion, each with any `_meta`. They are never changed in place.
"""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from toolcrib.base.calls import Media, Parts
from toolcrib.base.errors import FailedUpstreamError, ToolError
from toolcrib.base.serialization import to_text

_GRAMMAR = frozenset({"type", "mimeType", "role", "audience", "priority", "size", "total", "theme"})
"""Keys whose values are the protocol's own words or counts."""
_FREE_FORM = frozenset({"structuredContent", "_meta"})
_BASE64 = frozenset({"data", "blob"})
_REPEAT_CHARS = 80
"""Shorter text is cheaper to read again than to refer to."""


@dataclass(frozen=True, slots=True)
class Relayed:
    """What a handler returns in order to pass parts on."""

    parts: Parts


class RelayedError(ToolError):
    """What a handler raises in order to pass on the parts of a failure."""

    def __init__(self, parts: Parts, *, had_no_effect: bool = False) -> None:
        reading = read(parts)
        super().__init__(reading.text or "The tool failed, and did not say why.")
        did_nothing = had_no_effect and not is_unfinished(parts)
        self.reason = (ToolError if did_nothing else FailedUpstreamError).reason
        self.parts, self.media = parts, reading.media


def is_unfinished(parts: Parts) -> bool:
    """Another toolcrib says that the call may yet run, or may have run. A policy has no result to go by."""
    return parts.get("_meta", {}).get("toolcrib/status") in ("pending", "running", "unknown")


class Reading(NamedTuple):
    value: Any
    text: str
    """All of the payload, once."""
    media: tuple[Media, ...] = ()
    is_json: bool = False
    """Whether the text is the value as JSON."""


def rewritten(parts: Parts, change: Callable[[str], str], *, numbers: bool = True) -> Parts:
    """A copy with `change` applied to all text: in blocks, URIs, text files, structured content and `_meta`.

    With `numbers`, a number in the last two whose digits it would change becomes that text.
    """

    def free(value: Any) -> Any:
        if isinstance(value, str):
            return change(value)
        if isinstance(value, dict):
            return {change(key): free(member) for key, member in value.items()}
        if isinstance(value, list):
            return list(map(free, value))
        if numbers and type(value) in (int, float) and (changed := change(str(value))) != str(value):
            return changed
        return value

    def fixed(value: Any, key: str = "") -> Any:
        if key in _FREE_FORM:
            return free(value)
        if isinstance(value, dict):
            return {name: fixed(member, name) for name, member in value.items()}
        if isinstance(value, list):
            return [fixed(item, key) for item in value]
        if not isinstance(value, str) or key in _GRAMMAR:
            return value
        if key not in _BASE64:
            return change(value)
        try:
            return b64encode(change(b64decode(value, validate=True).decode()).encode()).decode()
        except UnicodeError:  # Not text.
            return value
        except ValueError:  # Not base64, so the key is an upstream's own.
            return change(value)

    return fixed(parts)  # type: ignore[no-any-return]


def read(parts: Parts) -> Reading:
    """The value is the structured content, else the text; with media or links, a list of the pieces."""
    blocks = _blocks(parts)
    pieces = list(map(_piece, blocks))
    texts = [piece for piece in pieces if isinstance(piece, str)]
    media = tuple(piece for piece in pieces if isinstance(piece, Media))
    lines = list(map(_line, blocks, pieces))
    structured = parts.get("structuredContent", parts.get("completion"))
    value: Any
    if media:
        value = pieces[0] if len(pieces) == 1 else pieces
    elif structured is not None:
        value = _unwrapped(structured, "\n".join(texts))
    else:
        value = "\n".join(texts) if len(texts) == len(pieces) else pieces
    if structured is None:
        return Reading(value, "\n".join(lines), media)
    repeats = _is_repeated(structured, texts, blocks)
    if not media and not isinstance(value, str) and (not blocks or (repeats and lines == texts == texts[:1])):
        return Reading(value, to_text(value), is_json=True)
    if structured not in ({}, []) and not (repeats or any(_is_repeated(structured, [t], []) for t in texts)):
        said = {*texts, *(block["data"] for block in blocks if "data" in block)}
        said |= {block["resource"].get("blob", "") for block in blocks if block["type"] == "resource"}
        lines.append(to_text(_without(structured, said)))
    return Reading(value, "\n".join(lines), media)


def _blocks(parts: Parts) -> list[dict[str, Any]]:
    if "content" in parts:
        return parts["content"]  # type: ignore[no-any-return]
    resources = [{"type": "resource", "resource": each} for each in parts.get("contents", ())]
    return resources + [message["content"] for message in parts.get("messages", ())]


def _piece(block: dict[str, Any]) -> Any:
    match block:
        case {"type": "text", "text": text} | {"type": "resource", "resource": {"text": str(text)}}:
            return text
        case {"type": "image" | "audio"}:
            return Media(b64decode(block["data"]), block["mimeType"])
        case {"type": "resource", "resource": file}:
            kind = file.get("mimeType") or "application/octet-stream"
            return Media(b64decode(file["blob"]), kind, file["uri"])
    return {key: value for key, value in block.items() if key not in ("_meta", "icons")}


def _line(block: dict[str, Any], piece: Any) -> str:
    if not isinstance(piece, str):
        return to_text(piece)
    return f"[{block['resource']['uri']}]\n{piece}" if block["type"] == "resource" else piece


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _unwrapped(structured: Any, text: str) -> Any:
    """The older protocol takes only objects, so servers wrap other values. Their text shows that they did."""
    if not (isinstance(structured, dict) and len(structured) == 1 and text) or _parsed(text) == structured:
        return structured
    ((key, inner),) = structured.items()
    return inner if key == "result" or inner == text else structured


def _is_repeated(structured: Any, texts: list[str], blocks: list[dict[str, Any]]) -> bool:
    """Whether the blocks say the same, as they are or as JSON: whole, unwrapped, or one item each."""
    whole = "\n".join(texts)
    if _parsed(whole) == structured:
        return True
    if isinstance(structured, dict) and len(structured) == 1:
        ((key, inner),) = structured.items()
        if key != "result":  # Any other name says something, unless it only labels the same text.
            return bool(blocks) and inner in (whole, blocks)
        structured = inner
    return bool(blocks) and structured in (whole, _parsed(whole), texts, list(map(_parsed, texts)))


def _without(value: Any, said: set[str]) -> Any:
    if isinstance(value, dict):
        return {key: _without(member, said) for key, member in value.items()}
    if isinstance(value, list):
        return [_without(item, said) for item in value]
    return "[as above]" if isinstance(value, str) and len(value) > _REPEAT_CHARS and value in said else value
