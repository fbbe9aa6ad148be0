"""A kept connection to an MCP server, made again whenever it fails."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import version
from math import inf
from pathlib import Path
from typing import Any

import anyio
import mcp_types as types
from mcp import Client
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from toolcrib.calls import Context
from toolcrib.errors import ConnectionLostError, NotReachedError, ToolError
from toolcrib.runtime import Runtime
from toolcrib.sources.mcp.calling import Caller
from toolcrib.sources.mcp.link import Link
from toolcrib.sources.mcp.listing import Lister
from toolcrib.sources.mcp.process import ProcessLink
from toolcrib.sources.mcp.results import outcome_of, value_of
from toolcrib.sources.settings import Settings
from toolcrib.sources.upstream import Upstream

# A server that sends change notices without end, or fails every call, costs no more than a list this often.
_LIST_GAP_SECONDS = 0.1


class McpSource(Upstream):
    def __init__(
        self,
        runtime: Runtime,
        name: str,
        settings: Settings,
        overrides: Mapping[str, Mapping[str, Any]],
        folder: Path,
    ) -> None:
        super().__init__(runtime, name, settings, overrides)
        self._folder = folder
        self._link = self._new_link()
        self._lister = Lister()
        self._caller: Caller | None = None
        self._calls = 0
        self._stale = asyncio.Event()
        self._patience = settings.connect_timeout_seconds

    def _new_link(self) -> Link:
        if "command" in self._settings.own:
            return ProcessLink(self.name, self._settings, self._folder, self._on_end)
        from toolcrib.sources.mcp.endpoint import EndpointLink

        return EndpointLink(self.name, self._settings)

    async def _serve(self) -> None:
        try:
            await self._connect("auto")
        except Exception:
            if not self._link.ending:
                raise
            # Some older servers exit on any first request but the handshake.
            await self._connect("legacy")

    async def _connect(self, mode: str) -> None:
        """Returns when the connection has failed, and raises if it could not be made."""
        self._link = self._new_link()
        identity = types.Implementation(name="toolcrib", version=version("toolcrib"))
        client = Client(
            self._link.open(),
            mode=mode,
            client_info=identity,
            message_handler=self._on_message,
            middleware=[self._lister],
            cache=None,
            validate_tool_results=False,
        )
        connected = False
        with anyio.move_on_after(self._patience) as scope:
            async with client, anyio.create_task_group() as tasks:
                connected, scope.deadline = True, inf
                tasks.start_soon(self._listen, client)
                try:
                    await self._watch(client, Caller(client, self._link, identity))
                except Exception as error:  # noqa: BLE001 - reported now, since closing can take seconds
                    self._report(self._explain(error))
                finally:
                    self._caller = None
                    scope.deadline = anyio.current_time() + 2  # A hung server may not take our goodbye.
                    tasks.cancel_scope.cancel()
        if not connected:
            # A first start may have much to download. Ending it at the same point each time would never do.
            self._patience = min(2 * self._patience, 8 * self._settings.connect_timeout_seconds)
            raise TimeoutError

    async def _watch(self, client: Client, caller: Caller) -> None:
        """List the tools after each notice and each interval. That is also the health check."""
        while True:
            self._stale.clear()
            try:
                with anyio.fail_after(self._patience):
                    offers, unreadable = await self._lister.list(client)
            except (TimeoutError, MCPError) as error:
                if self._link.ending or not self._calls:
                    raise
                # It may only be busy. New calls are kept away, and those at work get their time.
                self._report(self._explain(error))
                self._stale.set()
            else:
                await asyncio.to_thread(self._offer, offers, unreadable)
                if not self._link.ending:
                    caller.learn(offers)
                    self._caller = caller
                    self._report(None)
            await asyncio.sleep(_LIST_GAP_SECONDS)
            with anyio.move_on_after(self._health_seconds):
                await self._stale.wait()

    async def _listen(self, client: Client) -> None:
        """In the stateless protocol, change notices come only to those who ask."""
        tools = client.server_capabilities.tools
        pause = _LIST_GAP_SECONDS
        while client.protocol_version in MODERN_PROTOCOL_VERSIONS and tools and tools.list_changed:
            opened = anyio.current_time()
            with suppress(MCPError, SubscriptionLost):
                async with client.listen(tools_list_changed=True) as notices:
                    self._stale.set()  # For what changed while nobody listened.
                    try:
                        async for _ in notices:
                            self._stale.set()
                    finally:
                        self._stale.set()
            lasted = anyio.current_time() - opened > self._health_seconds
            pause = _LIST_GAP_SECONDS if lasted else min(2 * pause, self._health_seconds)
            await asyncio.sleep(pause)

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._stale.set()

    def _on_end(self) -> None:
        self._caller = None
        self._stale.set()

    async def _call(self, name: str, arguments: dict[str, Any], context: Context) -> Any:
        if (caller := self._caller) is None:
            raise NotReachedError(f"{self.name} is not connected")

        def relay(progress: float, total: float | None, message: str | None) -> None:
            context.progress(progress, total, self._settings.secrets.mask(message))

        self._calls += 1
        try:
            return value_of(await caller.call(name, arguments, relay))
        except MCPError as error:
            outcome = outcome_of(self.name, error)
            if not isinstance(outcome, ToolError):
                self._stale.set()
            raise outcome from None
        except (NotReachedError, ConnectionLostError):
            self._stale.set()
            raise
        except (ValueError, RuntimeError) as error:
            raise ToolError(
                f"The tool was called, but gave no usable result: {self._explain(error)}"
            ) from None
        finally:
            self._calls -= 1

    def _explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, MCPError) and self._link.ending:
            return self._link.ending
        if isinstance(error, MCPError) and error.code == types.PARSE_ERROR:
            return "its answer is not a message of the protocol"
        return super()._explain(error.__cause__ or error if isinstance(error, MCPError) else error)
