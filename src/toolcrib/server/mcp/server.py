"""The SDK's server, with the registry behind its methods. It speaks both protocols, on any transport."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any

import mcp_types as types
from mcp.server import NotificationOptions, Server
from mcp.server.apps import EXTENSION_ID
from mcp.server.context import CallNext, HandlerResult
from mcp.server.models import InitializationOptions

from toolcrib.api.host import Host
from toolcrib.api.registry import ToolRegistry
from toolcrib.base.scope import entered
from toolcrib.base.tracing import tracer
from toolcrib.server.mcp.calls import Calls
from toolcrib.server.mcp.client import Client, Exchange, Request
from toolcrib.server.mcp.listings import listings, mcp_sources
from toolcrib.server.mcp.notifications import Notifications
from toolcrib.server.mcp.pagination import PRIVATE, entries_page, tools_page
from toolcrib.server.mcp.progress import relayed
from toolcrib.server.mcp.reading import Reading

_INITIALIZED = "notifications/initialized"


class ToolServer(Server[Any]):
    """Made on the loop that it will serve on."""

    def __init__(self, registry: ToolRegistry, client_of: Callable[[Request], Client]) -> None:
        super().__init__("toolcrib", version=version("toolcrib"), on_subscriptions_listen=self._listen)
        host = Host(registry)
        self._runtime = runtime = host.runtime
        runtime.queue.loop.adopt()
        self.listing = listings(runtime)
        self.calls = Calls(host, self.listing)
        self._connected = client_of
        self._reading = Reading(runtime, self.listing, self.calls)
        self._notifications = Notifications(runtime.catalog, self.listing, self._reading)
        self._serve("tools/list", types.PaginatedRequestParams, self._list_tools)
        self.add_request_handler("tools/call", types.CallToolRequestParams, self._call)
        self.add_notification_handler(_INITIALIZED, types.NotificationParams, self._initialized)
        self._has_features = False
        self._serve_features()
        runtime.catalog.subscribe(self._serve_features)  # A reload may bring the first MCP source.
        (self._spans,) = self.middleware
        self.middleware = [self._traced, self._instructing]

    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        notices = NotificationOptions(tools_changed=True, resources_changed=True, prompts_changed=True)
        return super().create_initialization_options(notices)

    def drain(self) -> None:
        """End what would otherwise wait for ever. Running calls go on."""
        self._notifications.end_streams()
        self.calls.dialogs.end()

    def _client_of(self, request: Request) -> Client:
        return self._connected(request).declaring(request.params, request)

    def _serve_features(self, *_: object) -> None:
        """Once there is an MCP source, whatever it has now: one that is down may come up with more."""
        if self._has_features or not mcp_sources(self._runtime):
            return
        self._has_features = True
        self.extensions[EXTENSION_ID] = {}
        self._serve_list("resources/list", "resources", "resources")
        self._serve_list("resources/templates/list", "resourceTemplates", "templates")
        self._serve_list("prompts/list", "prompts", "prompts")
        self._serve("resources/read", types.ReadResourceRequestParams, self._reading.read)
        self._serve("resources/subscribe", types.SubscribeRequestParams, self._notifications.subscribe)
        self._serve("resources/unsubscribe", types.UnsubscribeRequestParams, self._notifications.unsubscribe)
        self._serve("prompts/get", types.GetPromptRequestParams, self._reading.prompt)
        self._serve("completion/complete", types.CompleteRequestParams, self._reading.complete)

    def _serve(self, method: str, params: Any, answer: Callable[[Exchange], Awaitable[Any]]) -> None:
        async def handle(request: Request, _: object) -> Any:
            exchange = Exchange.of(request, self._client_of(request))
            with entered(exchange.scope):
                return await answer(exchange)

        self.add_request_handler(method, params, handle)

    def _serve_list(self, method: str, key: str, kind: str) -> None:
        async def answer(exchange: Exchange) -> dict[str, Any]:
            entries = getattr(self.listing(exchange.client).offerings, kind)
            return entries_page(key, entries, exchange.params.get("cursor"))

        self._serve(method, types.PaginatedRequestParams, answer)

    async def _traced(self, ctx: Request, call_next: CallNext) -> HandlerResult:
        # Spans cost even when nobody collects them, and `_initialized` lasts as long as its session.
        if tracer() and ctx.method != _INITIALIZED:
            return await self._spans(ctx, call_next)
        return await call_next(ctx)

    async def _instructing(self, ctx: Request, call_next: CallNext) -> HandlerResult:
        """The SDK has one text for all, but a caller is told only of the sources that it may use."""
        result = await call_next(ctx)
        if ctx.method not in ("initialize", "server/discover") or not isinstance(result, dict):
            return result
        text = self.listing(self._client_of(ctx)).offerings.instructions
        return result | ({"instructions": text} if text else {}) | (PRIVATE if "cacheScope" in result else {})

    async def _initialized(self, request: Request, _: types.NotificationParams) -> None:
        await self._notifications.accompany(request, self._client_of(request))

    async def _listen(
        self, request: Request, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        return await self._notifications.listen(request, self._client_of(request), params)

    async def _list_tools(self, exchange: Exchange) -> HandlerResult:
        listing, cursor = self.listing(exchange.client), exchange.params.get("cursor")
        return await self._runtime.threads.awaiting.offload(
            tools_page, self._runtime, listing, cursor, exchange.is_modern
        )

    async def _call(self, request: Request, _: types.CallToolRequestParams) -> HandlerResult:
        exchange = Exchange.of(request, self._client_of(request))
        if exchange.meta.get("progressToken") is None:
            return await self.calls.call_tool(exchange)
        async with relayed(request) as report:
            return await self.calls.call_tool(exchange, report)
