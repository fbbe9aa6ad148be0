"""What a transport knows of a request: who asks, for which tools, and where approvals are decided."""

from collections.abc import Callable
from typing import Any, NamedTuple

from mcp.server.context import ServerRequestContext

from toolcrib.calls import Principal
from toolcrib.store.durable_call import DurableCall

Request = ServerRequestContext[Any, Any]


class Client(NamedTuple):
    caller: Principal
    scene: str | None
    on_demand: bool
    where: Callable[[DurableCall], str]
    """A sentence that tells the model where a person decides this call."""
    session: str | None = None
    """The HTTP session of a client with the older handshake."""
