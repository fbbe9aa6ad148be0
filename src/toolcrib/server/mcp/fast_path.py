"""The commonest request, a 2026-07-28 call that wants no progress, answered without the SDK's server.

Only a request that is plainly valid comes this way. The SDK takes all others, and words their refusals.
Watching for the client to leave, and keeping a slow call's connection open, begin once it has proved slow.
"""

import asyncio
from collections.abc import Awaitable
from typing import Any

import mcp_types as types
from mcp.shared import inbound
from mcp.shared.exceptions import MCPError
from mcp_types.methods import validate_client_request
from pydantic_core import from_json
from starlette.types import Receive, Scope, Send

from toolcrib.base.serialization import to_text
from toolcrib.server.replies import send_json

_SLOW_SECONDS = 0.05
PING_SECONDS = 15.0
"""Proxies close a connection that is silent for long, which would cancel the call."""
STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]


def as_event(message: bytes) -> bytes:
    """`message` is JSON on one line."""
    return b"event: message\ndata: %s\n\n" % message


def plain_call(scope: Scope, body: bytes) -> dict[str, Any] | None:
    """The request, if it can take this path."""
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
    is_json = headers.get("content-type", "").startswith("application/json")
    if not is_json or len(headers) < len(scope["headers"]):
        return None
    try:
        match request := from_json(body):
            case {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": dict(params)}:
                route = inbound.classify_inbound_request(request, headers=headers)
                if type(id) in (int, str) and isinstance(route, inbound.InboundModernRoute):
                    validate_client_request("tools/call", route.protocol_version, params)
                    return None if "progressToken" in params["_meta"] else request
    except ValueError:
        pass
    return None


class FastPathCall:
    """One request, whose body has been read."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self._limit = asyncio.timeout(None)
        self._watching: asyncio.Task[None] | None = None
        self._is_streaming = False

    async def serve(self, id: int | str, work: Awaitable[dict[str, Any]], server_info: object) -> None:
        reply: dict[str, Any] = {"jsonrpc": "2.0", "id": id}
        slow = asyncio.get_running_loop().call_later(_SLOW_SECONDS, self._start_watching)
        try:
            async with self._limit:
                result = reply["result"] = await work
            result.setdefault("_meta", {})[types.SERVER_INFO_META_KEY] = server_info
        except MCPError as error:
            reply["error"] = error.error.model_dump(exclude_none=True)
        except TimeoutError:
            if not self._limit.expired():
                raise
            # Nobody reads this, but the middleware of an app that mounts us may insist on a reply.
            reply["error"] = {"code": types.CONNECTION_CLOSED, "message": "The client has left."}
        finally:
            slow.cancel()
            if self._watching:
                self._watching.cancel()
        body = to_text(reply).encode()
        if self._is_streaming:
            await self._send({"type": "http.response.body", "body": as_event(body)})
        else:
            await send_json(self._send, 200, body)

    def _start_watching(self) -> None:
        self._watching = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        leaving = asyncio.ensure_future(self._receive())  # After the body, only a disconnect can come.
        try:
            while not (await asyncio.wait([leaving], timeout=PING_SECONDS))[0]:
                if not self._is_streaming:
                    self._is_streaming = True
                    await self._send(
                        {"type": "http.response.start", "status": 200, "headers": STREAM_HEADERS}
                    )
                await self._send({"type": "http.response.body", "body": b": ping\n\n", "more_body": True})
        finally:
            leaving.cancel()
        self._limit.reschedule(0)
