"""The way to one MCP server.

The SDK's client agrees on a protocol, lists tools and listens for changes. Calls go round it wherever a
call is one request and its answer, because its layers cost more CPU than all the rest of a guarded call.
"""

import json
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

Message = dict[str, Any]
OnProgress = Callable[[Message], None]
"""Takes the parameters of a progress notice."""


class Link(Protocol):
    ending: str | None
    """Why the server is gone, once it is known to be."""

    def open(self) -> AbstractAsyncContextManager[Any]:
        """A transport for the SDK's client."""

    def carries_calls(self, *, stateless: bool) -> bool:
        """Whether `exchange` can be used. If not, calls go through the SDK's client too."""

    async def exchange(
        self, request: Message, headers: Mapping[str, str], on_progress: OnProgress
    ) -> Message:
        """The reply to a request whose id is also its progress token. Cancelling this cancels that.

        Raises `NotReachedError` or `ConnectionLostError`.
        """


def encode(message: Message) -> bytes:
    return json.dumps(message, ensure_ascii=False, separators=(",", ":")).encode()


def decode(text: str) -> Message | None:
    try:
        message = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return message if isinstance(message, dict) and "jsonrpc" in message else None


def progress_in(message: Message) -> Message | None:
    params = message.get("params")
    return params if message.get("method") == "notifications/progress" and isinstance(params, dict) else None
