"""Telling each client when one of its own lists or watched resources has changed, and of no other change."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
import mcp_types as types
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared import subscriptions as events
from mcp.shared.exceptions import MCPError

from toolcrib.api.host import Catalog
from toolcrib.base import reasons
from toolcrib.base.scope import entered
from toolcrib.server.mcp.client import Client, Exchange, Request
from toolcrib.server.mcp.listings import Listing
from toolcrib.server.mcp.reading import Reading

_SETTLE_SECONDS = 0.05
"""An upstream's hundred tools arrive one by one, and make one notice."""
_MOST_SUBSCRIPTIONS = 1000


class _Audience:
    """One stream or session, with what it has yet to be told."""

    def __init__(self, client: Client, listing: Callable[[Client], Listing]) -> None:
        self._client, self._listing = client, listing
        self._loop = asyncio.get_running_loop()
        self._seen = self._lists()
        self._updated: dict[str, None] = {}
        self._releases: dict[str, Callable[[], object]] = {}
        self.woken = asyncio.Event()

    async def subscribe(self, reading: Reading, exchange: Exchange, uri: str) -> bool:
        def note() -> None:
            self._updated[uri] = None
            self.woken.set()

        def hear() -> None:
            with suppress(RuntimeError):  # The registry may outlive the server's loop.
                self._loop.call_soon_threadsafe(note)

        if uri not in self._releases and len(self._releases) >= _MOST_SUBSCRIPTIONS:
            raise MCPError(
                types.INVALID_PARAMS, str(reasons.TOO_MANY_SUBSCRIPTIONS(most=_MOST_SUBSCRIPTIONS))
            )
        if (place := await reading.subscribe(exchange, uri)) and uri not in self._releases:
            self._releases[uri] = place.source.watch(place.name, hear)
        return place is not None

    def unsubscribe(self, uri: str) -> None:
        if release := self._releases.pop(uri, None):
            release()

    def close(self) -> None:
        for uri in list(self._releases):
            self.unsubscribe(uri)

    async def keep_told(self, tell: Callable[[events.ServerEvent], Awaitable[object]]) -> None:
        while True:
            self.woken.clear()  # First, or a change during `tell` would be missed.
            before, self._seen, updated, self._updated = self._seen, self._lists(), self._updated, {}
            for event, stamp in self._seen.items():
                if stamp != before[event]:
                    await tell(event)
            for uri in updated:
                await tell(events.ResourceUpdated(uri))
            await self.woken.wait()

    def _lists(self) -> dict[events.ServerEvent, object]:
        listing = self._listing(self._client)
        return {
            events.ToolsListChanged(): listing.stamp,
            events.ResourcesListChanged(): (listing.offerings.resources, listing.offerings.templates),
            events.PromptsListChanged(): listing.offerings.prompts,
        }


class Notifications:
    def __init__(self, catalog: Catalog, listing: Callable[[Client], Listing], reading: Reading) -> None:
        self._listing, self._reading = listing, reading
        self._loop = asyncio.get_running_loop()
        self._is_due = False
        self._streams: dict[ListenHandler, _Audience] = {}
        self._sessions: dict[str | None, _Audience] = {}
        catalog.subscribe(self._hear)

    async def listen(
        self, request: Request, client: Client, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        """Serve one `subscriptions/listen` stream."""
        bus = InMemorySubscriptionBus()
        stream = ListenHandler(bus)
        audience = self._streams[stream] = _Audience(client, self._listing)
        telling, uris, exchange = None, [], Exchange.of(request, client)
        try:
            for uri in (params.notifications.resource_subscriptions or [])[:_MOST_SUBSCRIPTIONS]:
                with entered(exchange.scope), suppress(MCPError):  # The client is told which are honoured.
                    if await audience.subscribe(self._reading, exchange, uri):
                        uris.append(uri)
            wanted = params.notifications.model_copy(update={"resource_subscriptions": uris})
            if not self._listing(client).offerings.has_sources:
                wanted = types.SubscriptionFilter(tools_list_changed=wanted.tools_list_changed)
            telling = asyncio.create_task(audience.keep_told(bus.publish))
            return await stream(request, params.model_copy(update={"notifications": wanted}))
        finally:
            self._streams.pop(stream).close()
            if telling:
                telling.cancel()

    async def accompany(self, request: Request, client: Client) -> None:
        """Notify a session of the older handshake, until its end cancels this."""

        async def tell(event: events.ServerEvent) -> None:
            await request.session.send_notification(events.event_to_notification(event, {}))

        if client.session in self._sessions:
            return
        audience = self._sessions[client.session] = _Audience(client, self._listing)
        try:
            with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
                await audience.keep_told(tell)
        finally:
            self._sessions.pop(client.session).close()

    async def subscribe(self, exchange: Exchange) -> dict[str, object]:
        """`resources/subscribe`, of the older protocol."""
        if audience := self._sessions.get(exchange.client.session):
            await audience.subscribe(self._reading, exchange, exchange.params["uri"])
        return {}

    async def unsubscribe(self, exchange: Exchange) -> dict[str, object]:
        if audience := self._sessions.get(exchange.client.session):
            audience.unsubscribe(exchange.params["uri"])
        return {}

    def end_streams(self) -> None:
        for stream in self._streams:
            stream.close()

    def _hear(self, *_: object) -> None:
        """On any thread."""
        if not self._is_due:
            self._is_due = True
            with suppress(RuntimeError):  # The registry may outlive the server's loop.
                self._loop.call_soon_threadsafe(self._loop.call_later, _SETTLE_SECONDS, self._wake)

    def _wake(self) -> None:
        self._is_due = False
        for audience in (*self._streams.values(), *self._sessions.values()):
            audience.woken.set()
