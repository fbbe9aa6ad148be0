"""From what an MCP server answered to a tool's value, or to an honest failure."""

import json
from base64 import b64decode
from contextlib import suppress
from typing import Any

import httpx2
import mcp_types as types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from toolcrib.calls import Media
from toolcrib.errors import ConnectionLostError, NotReachedError, ToolcribError, ToolError
from toolcrib.sources.http import failure


def value_of(result: types.CallToolResult) -> Any:
    """Structured content if there is some, else the text. With media, a list of the parts."""
    parts = [_part(block) for block in result.content]
    texts = [part for part in parts if isinstance(part, str)]
    structured = result.structured_content
    if result.is_error:
        details = "\n".join(texts) or (structured and json.dumps(structured, ensure_ascii=False))
        raise ToolError(details or "The tool failed, and did not say why.")
    if not any(isinstance(part, Media) for part in parts):
        if structured is not None:
            return _unwrapped(structured, "\n".join(texts))
        return "\n".join(texts) if len(texts) == len(parts) else parts
    # Structured content is not added: servers repeat the media in it, as base64 that no model can read.
    return parts[0] if len(parts) == 1 else parts


def _unwrapped(structured: Any, text: str) -> Any:
    """The older protocol takes only objects, so servers wrap other values. Their text shows that they did."""
    if not (isinstance(structured, dict) and len(structured) == 1 and text):
        return structured
    ((key, inner),) = structured.items()
    with suppress(ValueError, RecursionError):
        if json.loads(text) == structured:
            return structured
    return inner if key == "result" or inner == text else structured


def _part(block: types.ContentBlock) -> Any:
    match block:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case types.ImageContent() | types.AudioContent():
            return Media(b64decode(block.data), block.mime_type)
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            return Media(b64decode(blob.blob), blob.mime_type or "application/octet-stream", str(blob.uri))
    return block.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"meta", "icons"})


def outcome_of(source: str, error: MCPError) -> ToolcribError:
    cause = error.__cause__
    if isinstance(error, SessionNotFoundError):
        return NotReachedError(f"{source} was restarted")
    if isinstance(cause, httpx2.RequestError):
        return failure(source, cause)
    if error.code == types.PARSE_ERROR:
        return ConnectionLostError(f"the answer of {source} is not a message of the protocol")
    # Wording: the SDK's own. Servers use this code for their failures too, so nothing else tells.
    ended = error.code == types.CONNECTION_CLOSED and error.message.startswith(("SSE ", "Connection closed"))
    if ended or isinstance(error, ConnectionClosedError):
        return ConnectionLostError(f"the connection to {source} ended before it answered: {error}")
    return ToolError(error.message, status="invalid" if error.code == types.INVALID_PARAMS else "error")
