"""The way to one MCP server."""

import json
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

Message = dict[str, Any]


class Link(Protocol):
    ending: str | None
    """Why the server is gone, once it is known to be."""

    def open(self) -> AbstractAsyncContextManager[Any]:
        """A transport for the SDK's client."""


def decode(text: str) -> Message | None:
    try:
        message = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return message if isinstance(message, dict) and "jsonrpc" in message else None
