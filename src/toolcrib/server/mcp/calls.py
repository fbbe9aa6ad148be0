"""From a client's request to a call through the pipeline, and back."""

from collections.abc import Callable
from typing import Any

import mcp_types as types
from mcp.shared.exceptions import MCPError

from toolcrib.backend import not_found
from toolcrib.calls import Progress, Result, Status
from toolcrib.definitions.tool import ToolVersion
from toolcrib.dispatch import SEARCH_HINT, inner_call
from toolcrib.runtime import Runtime
from toolcrib.scope import entered
from toolcrib.server.mcp.client import Client, Exchange
from toolcrib.server.mcp.confirming import Confirmations, Outcome
from toolcrib.server.mcp.listings import Listing
from toolcrib.server.mcp.outputs import output_of
from toolcrib.server.mcp.results import call_result


class Calls:
    def __init__(self, runtime: Runtime, listing: Callable[[Client], Listing]) -> None:
        self._runtime = runtime
        self._listing = listing
        self.confirmations = Confirmations(runtime)

    async def call_tool(self, exchange: Exchange, report: Progress | None = None) -> dict[str, Any]:
        """The result of a `tools/call`. Raises `MCPError`."""
        with entered(exchange.scope):
            return await self._call_tool(exchange, report)

    async def _call_tool(self, exchange: Exchange, report: Progress | None) -> dict[str, Any]:
        runtime, client = self._runtime, exchange.client
        listing, caller, driver = self._listing(client), client.caller, runtime.threads.awaiting
        name, arguments = exchange.params["name"], exchange.params.get("arguments") or {}

        if (tool := listing.find(name)) is None:
            listed = [*(each.name for each in listing.listed), *listing.own]
            result = await not_found(runtime, name, arguments, caller, driver, listed)
            raise MCPError(types.INVALID_PARAMS, result.text + (SEARCH_HINT if listing.fixed else ""))

        outcome: Outcome
        if listing.fixed and tool is listing.fixed.call_tool:
            inner = await inner_call(runtime, listing.fixed, listing.reach, arguments, caller, driver)
            outcome = inner if isinstance(inner, Result) else await self.run(exchange, *inner, report)
        else:
            outcome = await self.run(exchange, tool, arguments, report)
        if not isinstance(outcome, Result):
            return outcome
        modern = exchange.is_modern
        return call_result(outcome, output_of(runtime, tool, modern=modern), modern=modern)

    async def run(
        self, exchange: Exchange, tool: ToolVersion, arguments: object, report: Progress | None = None
    ) -> Outcome:
        """Make a call, or go on with one that has asked its caller something."""
        if exchange.is_modern and exchange.params.get("requestState") is not None:
            return await self.confirmations.answered(exchange, tool, arguments, report)
        runtime = self._runtime
        result = await runtime.call(
            tool, arguments, exchange.client.caller, runtime.threads.awaiting, None, report
        )
        if result.status is Status.PENDING:
            return await self.confirmations.ask(exchange, result, report)
        return result
