"""From what an MCP server answered to parts that every client takes, or to an honest failure.

The call has had its effect, so nothing in a sloppy result is an error: that would invite a repeat.
"""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote_to_bytes

import httpx2
import mcp_types as types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types.methods import validate_server_result
from mcp_types.version import LATEST_HANDSHAKE_VERSION
from pydantic import ValidationError
from pydantic_core import to_json

from toolcrib.base import reasons
from toolcrib.base.calls import Media, Parts
from toolcrib.base.errors import ConnectionLostError, FailedUpstreamError, NotReachedError, ToolcribError
from toolcrib.base.parts import Relayed, RelayedError, is_unfinished
from toolcrib.base.questions import UnansweredError
from toolcrib.base.serialization import to_text
from toolcrib.sources.http import failure
from toolcrib.sources.mcp.link import Message

Mask = Callable[[Any], Any]
"""Here for secrets in binary data. `Upstream` masks all text."""

_ENVELOPE = ("resultType", "isError", "ttlMs", "cacheScope", "_meta")
_RESOURCE_NOT_FOUND = -32002


def relayed(method: str, result: object, mask: Mask) -> Relayed:
    """Raises `RelayedError` for a tool's own failure."""
    given: Message = result if isinstance(result, dict) else {"content": result}
    parts = {key: value for key, value in given.items() if key not in _ENVELOPE and value is not None}
    if method == "tools/call":
        parts = _tool_parts(parts, mask)
    elif method == "resources/read":
        parts = {"contents": [_decoded(each, "blob", mask) for each in given["contents"]]}
    elif method == "prompts/get":
        parts["messages"] = [each | {"content": _block(each["content"], mask)} for each in given["messages"]]
    if method != "tools/call":
        validate_server_result(method, LATEST_HANDSHAKE_VERSION, parts)
    meta = given.get("_meta")
    if isinstance(meta, dict) and (own := {k: v for k, v in meta.items() if k != types.SERVER_INFO_META_KEY}):
        parts["_meta"] = own
    try:
        to_json(parts)
    except ValueError:  # JSON can spell half of a surrogate pair, and UTF-8 cannot.
        parts = json.loads(to_text(parts))
    if is_unfinished(parts) or given.get("isError") in (True, "true"):
        raise RelayedError(parts)
    return Relayed(parts)


def _tool_parts(given: Message, mask: Mask) -> Parts:
    content = given.get("content", [])
    blocks = [_block(each, mask) for each in (content if isinstance(content, list) else [content])]
    parts: Parts = {"content": blocks}
    if "structuredContent" in given:
        parts["structuredContent"] = given["structuredContent"]
    # Bare data, in place of a result or beside one.
    if data := {key: value for key, value in given.items() if key not in parts}:
        blocks.append(_as_text(data))
        if len(blocks) == 1:
            parts.setdefault("structuredContent", data)
    return parts


def _block(block: Any, mask: Mask) -> Message:
    """The block as it came, or else the nearest one that is valid."""
    match block:
        case {"type": "text", "text": str(), **rest} if not rest:
            return block  # type: ignore[no-any-return]
        case {"type": "text", "text": data} if not isinstance(data, str):
            block = block | _as_text(data)
        case {"type": "image" | "audio"} | {"type": "resource", "resource": {"blob": str()}}:
            try:
                if block["type"] == "resource":
                    block = block | {"resource": _decoded(block["resource"], "blob", mask)}
                else:
                    block = _decoded(block, "data", mask)
                    block.setdefault("mimeType", "application/octet-stream")
            except ValueError:
                return _as_text(block)
        case str():
            return _as_text(block)
    if isinstance(block, dict):
        for each in (block, {k: v for k, v in block.items() if k not in ("annotations", "_meta", "icons")}):
            try:
                validate_server_result("tools/call", LATEST_HANDSHAKE_VERSION, {"content": [each]})
            except ValidationError:
                continue
            return each
    return _as_text(block)


def _as_text(data: object) -> Message:
    return {"type": "text", "text": data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)}


def _decoded(holder: Message, key: str, mask: Mask) -> Message:
    """A copy with plain base64 under `key`, from a `data:` URI or any other base64. Raises `ValueError`."""
    holder = {name: value for name, value in holder.items() if value is not None}
    if not isinstance(text := holder.get(key), str):
        return holder
    head = ";base64"
    if text.startswith("data:"):
        head, _, text = text.partition(",")
        if kind := head.removeprefix("data:").partition(";")[0]:
            holder["mimeType"] = kind
    if head.endswith(";base64"):
        text = "".join(text.split()).rstrip("=")
        data = b64decode(text.replace("-", "+").replace("_", "/") + "=" * (-len(text) % 4), validate=True)
    else:
        data = unquote_to_bytes(text)
    return holder | {key: b64encode(mask(Media(data, "")).data).decode()}


def outcome_of(source: str, error: MCPError, ending: str | None) -> ToolcribError:
    cause = error.__cause__
    if isinstance(error, SessionNotFoundError):
        return NotReachedError(f"{source} was restarted")
    if error.code == types.MISSING_REQUIRED_CLIENT_CAPABILITY:
        match error.data:
            case {"requiredCapabilities": {"elicitation": dict(modes), **rest}} if (
                not rest and "url" not in modes
            ):
                return UnansweredError(reasons.NOBODY_TO_ASK())
        return UnansweredError(reasons.UPSTREAM_ASKED())
    if error.code == types.HEADER_MISMATCH:
        return NotReachedError(f"{source} has changed the headers that it wants")
    if isinstance(cause, httpx2.RequestError):
        return failure(source, cause)
    if error.code == types.PARSE_ERROR:
        return ConnectionLostError(f"the answer of {source} is not a message of the protocol")
    # Wording: the SDK's own. Servers use this code for their failures too, so nothing else tells.
    ended = error.code == types.CONNECTION_CLOSED and error.message.startswith(("SSE ", "Connection closed"))
    if ended or isinstance(error, ConnectionClosedError):
        # A process's last words follow the colon. They are for operators, and the model reads this.
        why = (ending or "").partition(":")[0] or error
        return ConnectionLostError(f"the connection to {source} ended before it answered: {why}")
    # Wording: the SDK's own, as above.
    if error.code == types.INVALID_REQUEST and error.message.startswith("Redirect"):
        return NotReachedError(f"{source} has moved")
    is_invalid = error.code in (types.INVALID_PARAMS, _RESOURCE_NOT_FOUND)
    return FailedUpstreamError(_with_details(error), status="invalid" if is_invalid else "error")


def _with_details(error: MCPError) -> str:
    """Many servers send a standard message, such as "Invalid params", and put the cause in `data`."""
    data = error.data
    if isinstance(data, dict):  # The gateway's own error names the resource.
        data = {key: value for key, value in data.items() if key != "uri"}
    # Such a link could attach its reader's account to a connection that all callers share.
    if data in (None, {}, []) or error.code == types.URL_ELICITATION_REQUIRED:
        return error.message
    details = _as_text(data)["text"]
    return error.message if details in error.message else f"{error.message}\n{details}"
