"""Which conversation a request belongs to, for REST and MCP alike."""

from collections.abc import Mapping
from urllib.parse import unquote_to_bytes

from toolcrib.base.calls import Principal, checked_id
from toolcrib.base.errors import ToolcribError
from toolcrib.base.scope import Scope, conversation_id
from toolcrib.server.replies import Refusal


def requested_scope(caller: Principal, headers: Mapping[bytes, bytes]) -> Scope:
    """Every request enters one, so that none is left in the context of the request before it."""
    id, run = headers.get(b"toolcrib-conversation"), headers.get(b"toolcrib-run")
    try:
        return Scope(
            caller,
            "" if id is None else conversation_id(unquote_to_bytes(id).decode()),
            "" if run is None else checked_id("A run's id", unquote_to_bytes(run).decode(), 200),
        )
    except (UnicodeError, ToolcribError) as error:
        raise Refusal(
            400, f"Toolcrib-Conversation and Toolcrib-Run each take an id in percent-encoded UTF-8. {error}"
        ) from None
