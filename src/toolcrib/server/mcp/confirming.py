"""Asking the caller's own user about a call that waits, through elicitation.

The call is in the queue before anyone is asked, and an answer is an ordinary decision on it. So it holds for
those arguments, once, and on any replica; and without an answer the call simply goes on waiting.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Any

from toolcrib.approvals.access import Via, objection
from toolcrib.approvals.approval import approval_of
from toolcrib.approvals.terminal import describe
from toolcrib.base.calls import Principal, Progress, Result, Status
from toolcrib.base.errors import ApprovalError, StoreError, log
from toolcrib.engine.call.outcomes import store_unreachable
from toolcrib.engine.call.results import RESULT_TOOL
from toolcrib.engine.runtime import Runtime
from toolcrib.engine.stored.calls import Pause, pause_of
from toolcrib.server.mcp.client import Client, Exchange, Request
from toolcrib.server.mcp.dialogs import Dialogs
from toolcrib.server.mcp.forms import input_required
from toolcrib.store.calls.durable_call import DurableCall, State

_KEY = "confirm"
_NO_FIELDS: dict[str, Any] = {"type": "object", "properties": {}}
_LONGEST_QUESTION = 20_000
"""Nobody reads more in a dialog, and to shorten it would hide what is being confirmed."""
_REASON = "Answered in the MCP client."

Outcome = Result | dict[str, Any]
"""A result, or else an `InputRequiredResult` as JSON data."""


class Confirmations:
    def __init__(self, runtime: Runtime, dialogs: Dialogs) -> None:
        self._runtime, self._calls, self._driver = runtime, runtime.calls, runtime.threads.awaiting
        self._dialogs = dialogs

    async def ask(self, exchange: Exchange, pending: Result, report: Progress | None) -> Outcome:
        """Take a call that has just turned out `pending` as far as its caller can."""
        client, request = exchange.client, exchange.session_request
        try:
            call = await self._stored(pending.id, client.caller)
        except StoreError as error:
            log.error("%s", error)
            return pending
        if call is None or call.state is not State.PENDING:
            return pending
        if (question := _question(exchange, call)) is None:
            return _waiting(pending, client, call)
        if request is None:
            return _input_required(call, question)
        return await self._act(client, call, await self._elicit(request, call, question), report)

    async def answered(self, exchange: Exchange, call: DurableCall, report: Progress | None) -> Outcome:
        """Go on with a call that comes again with its user's decision."""
        client = exchange.client
        action = (exchange.params.get("inputResponses") or {}).get(_KEY, {}).get("action")
        if action is None and (question := _question(exchange, call)):
            return _input_required(call, question)
        return await self._act(client, call, action, report)

    async def _stored(self, id: str, caller: Principal) -> DurableCall | None:
        found = await self._driver.call(self._calls.read, id, caller)
        return found if isinstance(found, DurableCall) else None

    async def _elicit(self, request: Request, call: DurableCall, question: str) -> str | None:
        try:
            reply = await self._dialogs.show(request, call.id, _form(question), call.deadline)
        except asyncio.CancelledError:  # The caller has left, and would never hear that it had run.
            await self._driver.call(self._calls.cancel, call.id, call.caller.principal())
            raise
        return reply.action if reply else None

    async def _act(
        self, client: Client, call: DurableCall, action: str | None, report: Progress | None
    ) -> Result:
        id, caller = call.id, client.caller
        if action in ("accept", "decline") and _is_callers_to_confirm(client, call):
            try:
                await self._driver.call(self._decide, id, caller, action == "accept")
            except StoreError as error:
                log.error("%s", error)
                return store_unreachable(id)
        if action == "decline":
            result = await self._driver.call(self._calls.result, id, caller)
            if result.status is Status.PENDING:  # Another person approved it meanwhile, but it has not run.
                result = await self._driver.call(self._calls.cancel, id, caller)
            return result
        result = await self._calls.finish(id, caller, self._driver, None, report)
        return _waiting(result, client, call) if pause_of(result) is Pause.APPROVAL else result

    def _decide(self, id: str, caller: Principal, approved: bool) -> None:
        with suppress(ApprovalError):  # Decided or expired meanwhile, which its result will say.
            self._calls.approvals.decide(id, caller, Via.DIALOG, approved=approved, reason=_REASON)


def _is_callers_to_confirm(client: Client, call: DurableCall) -> bool:
    return objection(call, client.caller, Via.DIALOG, proven=False) is None


def _question(exchange: Exchange, call: DurableCall) -> str | None:
    """What to ask, or None if this client cannot ask or its user may not answer."""
    if not exchange.takes_forms or not _is_callers_to_confirm(exchange.client, call):
        return None
    question = f"{describe(approval_of(call))}\nRun it? 是否执行？"
    return question if len(question) <= _LONGEST_QUESTION else None


def _form(question: str) -> dict[str, Any]:
    return {"mode": "form", "message": question, "requestedSchema": _NO_FIELDS}


def _input_required(call: DurableCall, question: str) -> dict[str, Any]:
    return input_required(_KEY, _form(question), call.id)


def _waiting(result: Result, client: Client, call: DurableCall) -> Result:
    then = f'Once it is decided, call {RESULT_TOOL} with {{"id": "{call.id}"}} for its result.'
    return replace(result, text=f"{result.text} {client.where(call)} {then}")
