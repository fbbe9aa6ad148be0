"""What a transport knows of a request: who asks, for which tools, and where approvals are decided."""

from collections.abc import Callable
from typing import Any, NamedTuple

from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS

from toolcrib.calls import Principal
from toolcrib.errors import ToolcribError
from toolcrib.scope import Scope, conversation_id
from toolcrib.store.durable_call import DurableCall

Request = ServerRequestContext[Any, Any]

_CONVERSATION = "toolcrib/conversation"


class Client(NamedTuple):
    caller: Principal
    scene: str | None
    on_demand: bool
    where: Callable[[DurableCall], str]
    """A sentence that tells the model where a person decides this call."""
    session: str | None = None
    """The HTTP session of a client with the older handshake."""
    conversation: str = ""
    """From this request's header. A session is no conversation: clients reconnect."""

    def scope_of(self, request: Request) -> Scope:
        given = dict(request.meta or {}).get(_CONVERSATION)
        try:
            return Scope(self.caller, self.conversation if given is None else conversation_id(given))
        except ToolcribError as error:
            raise MCPError(INVALID_PARAMS, f"_meta[{_CONVERSATION!r}]: {error}") from None
