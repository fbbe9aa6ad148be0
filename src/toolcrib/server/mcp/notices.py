"""Telling each client when its own list has changed, and of no other change."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
import mcp_types as types
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

from toolcrib.catalog.catalog import Catalog
from toolcrib.server.mcp.client import Client, Request
from toolcrib.server.mcp.listings import Listing

_SETTLE_SECONDS = 0.05
"""An upstream's hundred tools arrive one by one, and make one notice."""


class Notices:
    def __init__(self, catalog: Catalog, listing: Callable[[Client], Listing]) -> None:
        self._listing = listing
        self._loop = asyncio.get_running_loop()
        self._changed = asyncio.Event()
        self._is_due = False
        self._streams: set[ListenHandler] = set()
        self._sessions: set[str | None] = set()
        catalog.subscribe(self._hear)

    async def listen(
        self, request: Request, client: Client, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        """Serve one `subscriptions/listen` stream."""
        bus = InMemorySubscriptionBus()
        stream = ListenHandler(bus)
        wanted = types.SubscriptionFilter(tools_list_changed=params.notifications.tools_list_changed)
        watching = asyncio.create_task(
            self._watch(client, self._listing(client).stamp, lambda: bus.publish(ToolsListChanged()))
        )
        self._streams.add(stream)
        try:
            return await stream(request, params.model_copy(update={"notifications": wanted}))
        finally:
            self._streams.discard(stream)
            watching.cancel()

    async def accompany(self, request: Request, client: Client) -> None:
        """Notify a session of the older handshake, until its end cancels this."""
        if client.session in self._sessions:
            return
        self._sessions.add(client.session)
        try:
            with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
                await self._watch(client, self._listing(client).stamp, request.session.send_tool_list_changed)
        finally:
            self._sessions.discard(client.session)

    def end_streams(self) -> None:
        for stream in self._streams:
            stream.close()

    async def _watch(self, client: Client, seen: int, notify: Callable[[], Awaitable[None]]) -> None:
        while True:
            changed = self._changed  # Taken first, or a change during `notify` would be missed.
            if (stamp := self._listing(client).stamp) != seen:
                seen = stamp
                await notify()
            await changed.wait()

    def _hear(self, *_: object) -> None:
        """On any thread."""
        if not self._is_due:
            self._is_due = True
            with suppress(RuntimeError):  # The registry may outlive the server's loop.
                self._loop.call_soon_threadsafe(self._loop.call_later, _SETTLE_SECONDS, self._wake)

    def _wake(self) -> None:
        self._is_due = False
        changed, self._changed = self._changed, asyncio.Event()
        changed.set()
