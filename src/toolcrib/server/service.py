"""What the front ends of one server share, and its life from start to drain."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from contextvars import Context

from toolcrib.api.host import Host
from toolcrib.api.registry import ToolRegistry
from toolcrib.base.errors import log
from toolcrib.server.access import Access
from toolcrib.server.settings import Settings


class Service:
    def __init__(self, registry: ToolRegistry, settings: Settings) -> None:
        self.registry = registry
        self.host = Host(registry)
        self.runtime = runtime = self.host.runtime
        self.settings = settings
        self.access = Access(self.host, settings)
        self.url = settings.public_url.rstrip("/") if settings.public_url else None
        """For links. Without `public_url`, `serve` sets it once it listens; a mounted app has none."""
        self.console_url = self.url
        """The same for links that people open: passkeys work at localhost, but not at its addresses."""
        self.lifespans: list[Callable[[], AbstractAsyncContextManager[object]]] = []
        """Entered before the first request and left at the end, all in one task."""
        self.on_drain: list[Callable[[], object]] = []
        """Called on the loop when the server begins to stop: the moment to end streams."""
        self.draining = False
        self.started = False
        self._life: tuple[asyncio.Task[None], asyncio.Event, asyncio.Event] | None = None

        runtime.queue.runs_approved = True
        runtime.threads.ticker.start()
        if runtime.shared_rates is None and self.host.may_have_replicas:
            log.warning("No Redis is configured, so each replica keeps rate limits by itself.")

    async def start(self) -> None:
        """At the lifespan's start, or, since a mounted app is told of none, at the first request."""
        if self._life is None or self._life[0].done():
            ready, ended = asyncio.Event(), asyncio.Event()
            self.draining = False
            # With no context, or the first request's would reach every later one.
            self._life = asyncio.create_task(self._live(ready, ended), context=Context()), ready, ended
        task, ready, _ = self._life
        await ready.wait()
        if not self.started:
            await task  # Raises what went wrong.

    def drain(self) -> None:
        """Refuse new requests, and let those under way end."""
        if not self.draining:
            self.draining = True
            self.runtime.calls.stop_waiting()
            for listener in self.on_drain:
                listener()

    async def stop(self) -> None:
        self.drain()
        if self._life:
            task, _, ended = self._life
            ended.set()
            await task

    async def _live(self, ready: asyncio.Event, ended: asyncio.Event) -> None:
        self.runtime.queue.loop.adopt()
        try:
            async with AsyncExitStack() as stack:
                for lifespan in self.lifespans:
                    await stack.enter_async_context(lifespan())
                self.started = True
                ready.set()
                await ended.wait()
        finally:
            self.started = self.runtime.calls.is_draining = False
            ready.set()
