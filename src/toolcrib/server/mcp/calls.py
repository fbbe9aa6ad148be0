"""From a client's request to a call through the pipeline, and back."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any

import mcp_types as types
from mcp.shared.exceptions import MCPError

from toolcrib.api.dispatch import SEARCH_HINT, inner_call, unusable
from toolcrib.api.host import Host, Pause, StoredCall, not_found, pause_of, store_unreachable
from toolcrib.base import reasons
from toolcrib.base.calls import Progress, Result, Status
from toolcrib.base.errors import StoreError, log
from toolcrib.base.questions import nobody_to_ask
from toolcrib.base.scope import entered
from toolcrib.server.mcp.client import Client, Exchange
from toolcrib.server.mcp.confirmations import Confirmations, Outcome
from toolcrib.server.mcp.elicitation import Dialogs
from toolcrib.server.mcp.listings import Listing, mcp_sources
from toolcrib.server.mcp.outputs import output_of
from toolcrib.server.mcp.questions import Questions, read_state
from toolcrib.server.mcp.results import FOR_A_PAGE, FOR_AN_APP, call_result, with_left_out, with_wrapped_value
from toolcrib.sources.mcp.apps import page_of
from toolcrib.sources.mcp.passing import Given, giving
from toolcrib.tools.definitions.tool import ToolVersion


class Calls:
    def __init__(self, host: Host, listing: Callable[[Client], Listing]) -> None:
        self._runtime = runtime = host.runtime
        self._listing = listing
        self._driver = runtime.threads.awaiting
        self.dialogs = Dialogs()
        self._confirmations = Confirmations(host, self.dialogs)
        self._questions = Questions(runtime, self.dialogs)

    async def call_tool(self, exchange: Exchange, report: Progress | None = None) -> dict[str, Any]:
        """The result of a `tools/call`. Raises `MCPError`."""
        with entered(exchange.scope):
            return await self._call_tool(exchange, report)

    async def _call_tool(self, exchange: Exchange, report: Progress | None) -> dict[str, Any]:
        runtime, client = self._runtime, exchange.client
        listing, caller, driver = self._listing(client), client.caller, self._driver
        name, arguments = exchange.params["name"], exchange.params.get("arguments") or {}

        tool = listing.find(name)
        is_apps_name = client.shows_apps and not (name in listing.own or listing.reach(name))
        if is_apps_name:
            await self._refuse_if_shared(exchange, listing, name)
        if tool is None:
            listed = [*(listing.aliases.get(each, each) for each in sorted(listing.for_model)), *listing.own]
            result = await not_found(runtime, name, arguments, caller, driver, listed)
            raise MCPError(types.INVALID_PARAMS, result.text + (SEARCH_HINT if listing.fixed else ""))

        outcome: Outcome
        left_out: list[str] = []
        if listing.fixed and tool is listing.fixed.call_tool:
            inner = await inner_call(runtime, listing.fixed, listing.reach, arguments, caller, driver)
            if isinstance(inner, Result):
                outcome = inner
            else:  # The client shows the page of the tool that it calls, and this one has none.
                plain = exchange._replace(client=client._replace(shows_apps=False))
                outcome, left_out = await self.run(plain, *inner, report)
        else:
            outcome, left_out = await self.run(exchange, tool, arguments, report)
        if isinstance(outcome, Result):
            modern, has_page = exchange.is_modern, client.shows_apps and page_of(tool.spec.definition.details)
            whole = FOR_AN_APP if is_apps_name else FOR_A_PAGE if has_page else ()
            outcome = call_result(outcome, output_of(runtime, tool, modern=modern), whole, modern=modern)
            if exchange.parses_text:
                outcome = with_wrapped_value(outcome)
        return with_left_out(outcome, left_out)

    async def _refuse_if_shared(self, exchange: Exchange, listing: Listing, name: str) -> None:
        """An app's name for a tool, if another app may mean its own. That one's source may be down."""
        runtime, sources = self._runtime, listing.apps.claimants(name)
        for other in mcp_sources(runtime) if sources else ():
            if other.may_have_more and other not in sources:
                with suppress(StoreError):  # Then it counts.
                    if not await self._driver.call(runtime.catalog.has_had, f"{other.name}__{name}"):
                        continue
                sources.append(other)
        if len(sources) > 1:
            why = reasons.AMBIGUOUS_TOOL(name=name, sources=", ".join(source.name for source in sources))
            refusal = Result(Status.NOT_FOUND, str(why), reason=why)
            await runtime.refuse(name, {}, exchange.client.caller, self._driver, refusal)
            raise MCPError(types.INVALID_PARAMS, refusal.text)

    async def run(
        self, exchange: Exchange, tool: ToolVersion, arguments: object, report: Progress | None = None
    ) -> tuple[Outcome, list[str]]:
        """Make a call, or go on with one that has asked its caller something.

        Also gives the keys of the request's `_meta` that have not been sent to an MCP server.
        """
        given = Given(tool, exchange.meta, shows_apps=exchange.client.shows_apps)
        with giving(given), nullcontext() if exchange.takes_forms else nobody_to_ask():
            outcome = await self._run(exchange, given, arguments, report)
        return outcome, given.left_out

    async def _run(
        self, exchange: Exchange, given: Given, arguments: object, report: Progress | None
    ) -> Outcome:
        runtime, caller, tool = self._runtime, exchange.client.caller, given.tool
        state = exchange.params.get("requestState") if exchange.is_modern else None
        id, answered = (None, 1) if state is None else read_state(state)
        if tool is runtime.result_tool:
            return await self._fetch(exchange, arguments, id, answered)
        outcome: Outcome
        if id is None:
            outcome = await runtime.call(tool, arguments, caller, self._driver, None, report)
            if pause_of(outcome) is Pause.APPROVAL:
                outcome = await self._confirmations.ask(exchange, outcome, report)
        else:
            try:
                call = await self._confirmations.stored(id, caller)
            except StoreError as error:
                log.error("%s", error)
                return store_unreachable(id)
            # All but the id is read from the store, so altering the state can only make this fail.
            if not (call and _goes_on(call, answered, tool, arguments)):
                why = "This requestState belongs to no such call of yours. Send the call again without it."
                await runtime.refuse(tool, arguments, caller, self._driver, unusable(why))
                raise MCPError(types.INVALID_PARAMS, why)
            if not call.has_approval:
                given.take_meta()  # It went with the request that this one repeats.
            if answered is None:
                outcome = await self._confirmations.answered(exchange, call, report)
            else:
                outcome = await runtime.calls.finish(id, caller, self._driver)
        if isinstance(outcome, Result) and outcome.question:
            return await self._questions.follow(exchange, outcome, answered)
        return outcome

    async def _fetch(
        self, exchange: Exchange, arguments: object, asked: str | None, answered: int | None
    ) -> Outcome:
        """`get_call_result`, which also brings the questions of a call that runs from the queue."""
        runtime, caller = self._runtime, exchange.client.caller
        result = await runtime.call(runtime.result_tool, arguments, caller, self._driver)
        if result.status is not Status.OK or not isinstance(arguments, dict):
            return result
        status = await self._driver.call(runtime.calls.result, str(arguments.get("id")), caller)
        if status.question is None:
            return result
        outcome = await self._questions.follow(exchange, status, answered if asked == status.id else None)
        if isinstance(outcome, Result):
            return await runtime.call(runtime.result_tool, arguments, caller, self._driver)
        return outcome


def _goes_on(call: StoredCall, answered: int | None, tool: ToolVersion, arguments: object) -> bool:
    """Whether a request that brings this call's `requestState` is that call again."""
    has_asked = call.has_approval if answered is None else call.has_started
    return has_asked and call.is_repeated_by(tool, arguments)
