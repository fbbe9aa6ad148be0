"""A cheaper way through the SDK for the commonest request: a 2026-07-28 call that wants no progress.

The SDK's streaming mode starts two tasks for each call, a third of its cost, to see the client leave and to
keep a slow call's connection open. Its JSON mode does neither. Here both begin once a call has proved slow.
"""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SLOW_SECONDS = 0.05
PING_SECONDS = 15.0
"""Proxies close a connection that is silent for long, which would cancel the call."""
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]


class FastPathCall:
    """One request, whose body has been read."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self._limit = asyncio.timeout(None)
        self._watching: asyncio.Task[None] | None = None
        self._has_answered = self._is_streaming = False

    async def serve(self, json_mode: ASGIApp, scope: Scope, body: Receive) -> None:
        slow = asyncio.get_running_loop().call_later(_SLOW_SECONDS, self._start_watching)
        try:
            async with self._limit:
                try:
                    await json_mode(scope, body, self._answer)
                finally:
                    slow.cancel()
                    if self._watching:
                        self._watching.cancel()
        except TimeoutError:
            if not self._limit.expired():
                raise
            if not (self._has_answered or self._is_streaming):
                # Nobody reads this, but the middleware of an app that mounts us may insist on a reply.
                await self._send({"type": "http.response.start", "status": 400, "headers": []})
            await self._send({"type": "http.response.body"})

    def _start_watching(self) -> None:
        self._watching = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        leaving = asyncio.ensure_future(self._receive())  # After the body, only a disconnect can come.
        try:
            while not (await asyncio.wait([leaving], timeout=PING_SECONDS))[0]:
                if not (self._has_answered or self._is_streaming):
                    self._is_streaming = True
                    await self._send(
                        {"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS}
                    )
                if not self._has_answered:
                    await self._send({"type": "http.response.body", "body": b": ping\n\n", "more_body": True})
        finally:
            leaving.cancel()
        if not self._has_answered:
            self._limit.reschedule(0)

    async def _answer(self, message: Message) -> None:
        self._has_answered = True
        if not self._is_streaming:
            await self._send(message)
        elif message["type"] == "http.response.body":  # The SDK writes it whole, and on one line.
            await self._send({**message, "body": b"event: message\ndata: %s\n\n" % message["body"]})
