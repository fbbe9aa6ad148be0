"""The SDK's server, with the registry behind its methods. It speaks both protocols, on any transport."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import mcp_types as types
from mcp.server import NotificationOptions, Server
from mcp.server.context import CallNext, HandlerResult
from mcp.server.models import InitializationOptions
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from toolcrib.backend import not_found
from toolcrib.calls import Progress, Result, Status
from toolcrib.dispatch import SEARCH_HINT, inner_call
from toolcrib.registry import ToolRegistry, runtime_of
from toolcrib.scope import entered
from toolcrib.server.mcp.client import Client, Request
from toolcrib.server.mcp.confirming import Confirmations, Outcome
from toolcrib.server.mcp.listings import listings
from toolcrib.server.mcp.notices import Notices
from toolcrib.server.mcp.pages import page
from toolcrib.server.mcp.progress import relayed
from toolcrib.server.mcp.results import call_result
from toolcrib.tracing import tracer

_INITIALIZED = "notifications/initialized"


class ToolServer(Server[Any]):
    """Made on the loop that it will serve on."""

    def __init__(self, registry: ToolRegistry, client_of: Callable[[Request], Client]) -> None:
        super().__init__("toolcrib", version=version("toolcrib"), on_subscriptions_listen=self._listen)
        self._runtime = runtime_of(registry)
        self._runtime.queue.loop.adopt()
        self.listing = listings(self._runtime)
        self._client_of = client_of
        self._identity = self.server_info_stamp
        self._notices = Notices(self._runtime.catalog, self.listing)
        self._confirmations = Confirmations(self._runtime)
        self.add_request_handler("tools/list", types.PaginatedRequestParams, self._list)
        self.add_request_handler("tools/call", types.CallToolRequestParams, self._call)
        self.add_notification_handler(_INITIALIZED, types.NotificationParams, self._initialized)
        (self._spans,) = self.middleware
        self.middleware = [self._traced]

    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        return super().create_initialization_options(NotificationOptions(tools_changed=True))

    def drain(self) -> None:
        """End what would otherwise wait for ever. Running calls go on."""
        self._notices.end_streams()
        self._confirmations.end_dialogs()

    async def _traced(self, ctx: Request, call_next: CallNext) -> HandlerResult:
        # Spans cost even when nobody collects them, and `_initialized` lasts as long as its session.
        if tracer() and ctx.method != _INITIALIZED:
            return await self._spans(ctx, call_next)
        return await call_next(ctx)

    async def _initialized(self, request: Request, _: types.NotificationParams) -> None:
        await self._notices.accompany(request, self._client_of(request))

    async def _listen(
        self, request: Request, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        return await self._notices.listen(request, self._client_of(request), params)

    async def _list(self, request: Request, params: types.PaginatedRequestParams) -> HandlerResult:
        return await self._runtime.threads.awaiting.offload(
            page, self.listing(self._client_of(request)), params.cursor
        )

    async def _call(self, request: Request, params: types.CallToolRequestParams) -> HandlerResult:
        with entered(self._client_of(request).scope_of(request)):
            if request.meta and request.meta.get("progress_token") is not None:
                async with relayed(request) as report:
                    outcome = await self._run(request, params, report)
            else:
                outcome = await self._run(request, params, None)
        if isinstance(outcome, types.InputRequiredResult):
            return outcome
        modern = request.protocol_version in MODERN_PROTOCOL_VERSIONS
        answer = call_result(outcome, modern=modern)
        if modern:  # The SDK would add it, with a deep copy for each call.
            answer["_meta"][types.SERVER_INFO_META_KEY] = self._identity
        return answer

    async def _run(
        self, request: Request, params: types.CallToolRequestParams, report: Progress | None
    ) -> Outcome:
        runtime, client = self._runtime, self._client_of(request)
        listing, caller, driver = self.listing(client), client.caller, runtime.threads.awaiting
        name, arguments = params.name, params.arguments or {}

        if (tool := listing.find(name)) is None:
            listed = [*(each.name for each in listing.listed), *listing.own]
            result = await not_found(runtime, name, arguments, caller, driver, listed)
            raise MCPError(types.INVALID_PARAMS, result.text + (SEARCH_HINT if listing.fixed else ""))

        if listing.fixed and tool is listing.fixed.call_tool:
            inner = await inner_call(runtime, listing.fixed, listing.reach, arguments, caller, driver)
            if isinstance(inner, Result):
                return inner
            tool, arguments = inner

        if params.request_state is not None and request.protocol_version in MODERN_PROTOCOL_VERSIONS:
            return await self._confirmations.answered(request, client, params, tool, arguments, report)
        result = await runtime.call(tool, arguments, caller, driver, None, report)
        if result.status is Status.PENDING:
            return await self._confirmations.ask(request, client, result, report)
        return result
