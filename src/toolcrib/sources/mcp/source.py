"""A kept connection to an MCP server, made again whenever it fails."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import version
from math import inf
from typing import Any

import anyio
import mcp_types as types
from mcp import Client
from mcp.client.extension import advertise
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from toolcrib.base.calls import Context
from toolcrib.base.errors import (
    ConnectionLostError,
    FailedUpstreamError,
    NotReachedError,
    ToolcribError,
    ToolError,
    log,
)
from toolcrib.engine.runtime import Runtime
from toolcrib.sources.imported_tools import UpstreamTool
from toolcrib.sources.mcp.apps import CAPABILITY, page_of
from toolcrib.sources.mcp.eliciting import User, Users
from toolcrib.sources.mcp.endpoint import EndpointLink, either_transport
from toolcrib.sources.mcp.features import INSTRUCTIONS, SUBSCRIBE, Features, feature_offers, list_features
from toolcrib.sources.mcp.link import Link
from toolcrib.sources.mcp.listening import Listener, Watcher
from toolcrib.sources.mcp.listing import Lister
from toolcrib.sources.mcp.passing import passed
from toolcrib.sources.mcp.process import ProcessLink
from toolcrib.sources.mcp.requester import Requester, declaring, unchecked
from toolcrib.sources.mcp.results import outcome_of, relayed
from toolcrib.sources.settings import Settings
from toolcrib.sources.upstream import Upstream, first_error
from toolcrib.tools.definitions.tool import ToolVersion

# A server that sends change notices without end, or fails every call, costs no more than a list this often.
LIST_GAP_SECONDS = 0.1
_FEATURES_SECONDS = 2
"""How long a server's tools wait for its other lists."""


class McpSource(Upstream):
    _link: Link

    def __init__(self, runtime: Runtime, name: str, settings: Settings) -> None:
        super().__init__(runtime, name, settings)
        self.features = Features()
        self.app_names: frozenset[str] = frozenset()
        """If it has an app, its own names for all its tools, even those that we leave out."""
        self._lister = Lister()
        self._requester: Requester | None = None
        self._methods: frozenset[str] = frozenset()
        self._calls = 0
        self._stale = asyncio.Event()
        self._listener = Listener(self._stale.set, self._health_seconds)
        self._patience = settings.connect_timeout_seconds
        self._identity = types.Implementation(name="toolcrib", version=version("toolcrib"))

    def method(self, name: str) -> ToolVersion | None:
        """The unlisted tool for a method in `features.py`, if the server has it and we want it."""
        return self.tool(name) if name in self._methods else None

    def tool(self, name: str) -> ToolVersion | None:
        """By the server's own name for it."""
        return self._imported.tool(name)

    def watch(self, uri: str, watcher: Watcher) -> Callable[[], object]:
        """Call `watcher`, on the source's loop, whenever a resource changes. Returns what ends that."""
        self._loop.submit(self._listener.watch(uri, watcher))
        return lambda: self._closed or self._loop.submit(self._listener.unwatch(uri, watcher))

    def _offer(self, offers: Iterable[UpstreamTool], unreadable: Mapping[str, str]) -> None:
        offers = list(offers)
        tools = [offer for offer in offers if offer.details is not None]
        has_app = any(page_of(tool.details) or not tool.is_listed for tool in tools)
        self.app_names = frozenset([*(tool.name for tool in tools), *unreadable] if has_app else ())
        super()._offer(offers, unreadable)

    async def _serve(self) -> None:
        if "command" in self._settings.own:
            await self._serve_process()
        else:
            auth = self.oauth.service if self.oauth else None
            await either_transport(self._settings, self._on_end, auth, self._connect)

    async def _serve_process(self) -> None:
        try:
            await self._connect(ProcessLink(self.name, self._settings, self._on_end), "auto")
        except Exception:
            if not self._link.ending:
                raise
            # Some older servers exit on any first request but the handshake.
            await self._connect(ProcessLink(self.name, self._settings, self._on_end), "legacy")

    def _new_client(self, link: Link, mode: str, users: Users) -> Client:
        # The older protocol declares once for all callers, and a server may then wait for a click.
        extensions = CAPABILITY if self._settings.own.get("apps") else {}
        return Client(
            link.open(),
            mode=mode,
            client_info=self._identity,
            message_handler=self._listener.on_message,
            elicitation_callback=users.elicit,
            elicitation_capabilities=types.ElicitationCapability(form=types.FormElicitationCapability()),
            extensions=[advertise(*each) for each in extensions.items()],
            middleware=[declaring, self._lister, unchecked],
            cache=None,
        )

    async def _connect(self, link: Link, mode: str) -> None:
        """Returns when the connection has failed, and raises if it could not be made."""
        self._link = link
        users = Users()
        client = self._new_client(link, mode, users)
        connected = False
        with anyio.move_on_after(self._patience) as scope:
            async with client, anyio.create_task_group() as tasks:
                connected, scope.deadline = True, inf
                requester = Requester(client, users)
                tasks.start_soon(self._listener.run, client, requester)
                try:
                    await self._watch(client, requester)
                except Exception as error:  # noqa: BLE001 - reported now, since closing can take seconds
                    self._report(self._explain(error))
                finally:
                    self._requester = None
                    scope.deadline = anyio.current_time() + 2  # A hung server may not take our goodbye.
                    tasks.cancel_scope.cancel()
                    if requester.direct:
                        with anyio.CancelScope(shield=True):
                            await requester.direct.close()
        if not connected:
            # A first start may have much to download. Ending it at the same point each time would never do.
            self._patience = min(2 * self._patience, 8 * self._settings.connect_timeout_seconds)
            raise TimeoutError

    async def _watch(self, client: Client, requester: Requester) -> None:
        """List everything after each notice and each interval. That is also the health check."""
        others: asyncio.Task[None] | None = None
        try:
            while True:
                self._stale.clear()
                if offers := await self._list_tools(client):
                    if others is None or others.done():
                        others = asyncio.create_task(self._list_features(client, requester))
                    await asyncio.wait([others], timeout=_FEATURES_SECONDS)
                    if not self._link.ending:
                        self._go_direct(client, requester, offers)
                        self._requester = requester
                        self._report(None)
                await asyncio.sleep(LIST_GAP_SECONDS)
                with anyio.move_on_after(self._health_seconds):
                    await self._stale.wait()
        finally:
            if others:
                others.cancel()

    async def _list_tools(self, client: Client) -> list[UpstreamTool] | None:
        """Import them. None if the server may only be busy."""
        if self._link.ending:
            raise ToolcribError(self._link.ending)
        try:
            with anyio.fail_after(self._patience):
                offers, unreadable = await self._lister.list(client)
        except (TimeoutError, MCPError) as error:
            if self._link.ending or not self._calls:
                raise
            # New calls are kept away, and those at work get their time.
            self._report(self._explain(error))
            self._stale.set()
            return None
        methods = feature_offers(client)
        self._methods = frozenset(offer.name for offer in methods)
        offers = methods + offers  # First, so that no tool can take one's name.
        await asyncio.to_thread(self._offer, offers, unreadable)
        return offers

    async def _list_features(self, client: Client, requester: Requester) -> None:
        try:
            async with asyncio.timeout(self._patience):
                found = await list_features(self.name, client, requester)
        except Exception as error:  # noqa: BLE001 - its tools may work all the same
            why = self._settings.secrets.mask(self._explain(error))
            log.warning("Source %r did not list its resources and prompts: %s", self.name, why)
            return
        found = Features(*(tuple(map(self._settings.secrets.mask, entries)) for entries in found))
        if found != self.features:
            self.features = found
            await asyncio.to_thread(self._runtime.catalog.changed, f"{self.name}__{INSTRUCTIONS}")

    def _go_direct(self, client: Client, requester: Requester, offers: list[UpstreamTool]) -> None:
        listing = self._link.listing if isinstance(self._link, EndpointLink) else None
        if listing is None or self.oauth or client.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            return
        from toolcrib.sources.mcp.direct import Direct, is_proxied

        if requester.direct is None and not is_proxied(self._settings.own["url"]):
            envelope = {
                types.PROTOCOL_VERSION_META_KEY: client.protocol_version,
                types.CLIENT_INFO_META_KEY: self._identity.model_dump(by_alias=True, exclude_none=True),
            }
            requester.direct = Direct(self.name, self._settings, envelope)
        if requester.direct:
            requester.direct.follow(listing, offers)

    def _on_end(self) -> None:
        self._requester = None
        self._stale.set()

    async def _call(self, name: str, arguments: dict[str, Any], context: Context) -> Any:
        if (requester := self._requester) is None:
            raise NotReachedError(f"{self.name} is not connected")
        if name == SUBSCRIBE and name in self._methods:
            return ""  # The call only asks leave. Clients share one subscription, which `watch` keeps.
        return await self._request(requester, self._link, name, arguments, context)

    async def _request(
        self, requester: Requester, link: Link, name: str, arguments: dict[str, Any], context: Context
    ) -> Any:
        is_method, mask = name in self._methods, self._settings.secrets.mask
        method, params = (
            (name, arguments) if is_method else ("tools/call", {"name": name, "arguments": arguments})
        )

        meta, shows_apps = passed()
        params = params | {"_meta": meta} if meta else params

        def relay(progress: float, total: float | None, message: str | None) -> None:
            context.progress(progress, total, mask(message))

        self._calls += 1
        try:
            result = await requester.request(
                method, params, relay, User(context, mask), shows_apps=shows_apps
            )
            return relayed(method, result, mask)
        except MCPError as error:
            outcome = outcome_of(self.name, error, link.ending)
            if not isinstance(outcome, ToolError):
                self._stale.set()
            raise outcome from None
        except (NotReachedError, ConnectionLostError):
            self._stale.set()
            raise
        except (ValueError, RuntimeError, KeyError, TypeError) as error:
            raise FailedUpstreamError(
                f"The tool was called, but gave no usable result: {self._explain(error)}"
            ) from None
        finally:
            self._calls -= 1

    @property
    def _ending(self) -> str | None:
        return self._link.ending

    def _explain(self, error: BaseException) -> str:
        error = first_error(error)
        if isinstance(error, MCPError) and self._ending:
            return self._ending
        if isinstance(error, MCPError) and error.code == types.PARSE_ERROR:
            return "its answer is not a message of the protocol"
        return super()._explain(error.__cause__ or error if isinstance(error, MCPError) else error)
