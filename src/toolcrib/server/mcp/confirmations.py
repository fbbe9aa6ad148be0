"""Asking the caller's own user about a call that waits, through elicitation.

The call is in the queue before anyone is asked, and an answer is an ordinary decision on it. So it holds for
those arguments, once, and on any replica; and without an answer the call simply goes on waiting.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Any

from toolcrib.api.host import RESULT_TOOL, Host, Pause, StoredCall, pause_of, store_unreachable
from toolcrib.approvals.access import Via
from toolcrib.approvals.terminal import describe
from toolcrib.base.calls import Principal, Progress, Result, Status
from toolcrib.base.errors import ApprovalError, StoreError, log
from toolcrib.server.mcp.client import Client, Exchange, Request
from toolcrib.server.mcp.elicitation import Dialogs, input_required

_KEY = "confirm"
_NO_FIELDS: dict[str, Any] = {"type": "object", "properties": {}}
_LONGEST_QUESTION = 20_000
"""Nobody reads more in a dialog, and to shorten it would hide what is being confirmed."""
_REASON = "Answered in the MCP client."

Outcome = Result | dict[str, Any]
"""A result, or else an `InputRequiredResult` as JSON data."""


class Confirmations:
    def __init__(self, host: Host, dialogs: Dialogs) -> None:
        self._host, self._calls, self._driver = host, host.runtime.calls, host.runtime.threads.awaiting
        self._dialogs = dialogs

    async def ask(self, exchange: Exchange, pending: Result, report: Progress | None) -> Outcome:
        """Take a call that has just turned out `pending` as far as its caller can."""
        client, request = exchange.client, exchange.session_request
        try:
            call = await self.stored(pending.id, client.caller)
        except StoreError as error:
            log.error("%s", error)
            return pending
        if call is None or not call.awaits_decision:
            return pending
        if (question := _question(exchange, call)) is None:
            return _waiting(pending, client, call)
        if request is None:
            return input_required(_KEY, _form(question), call.id)
        return await self._act(client, call, await self._elicit(request, call, question), report)

    async def answered(self, exchange: Exchange, call: StoredCall, report: Progress | None) -> Outcome:
        """Go on with a call that comes again with its user's decision."""
        client = exchange.client
        action = (exchange.params.get("inputResponses") or {}).get(_KEY, {}).get("action")
        if action is None and (question := _question(exchange, call)):
            return input_required(_KEY, _form(question), call.id)
        return await self._act(client, call, action, report)

    async def stored(self, id: str, caller: Principal) -> StoredCall | None:
        found = await self._driver.call(self._host.reach(caller, Via.DIALOG).own_call, id)
        return found if isinstance(found, StoredCall) else None

    async def _elicit(self, request: Request, call: StoredCall, question: str) -> str | None:
        try:
            reply = await self._dialogs.show(request, call.id, _form(question), call.deadline)
        except asyncio.CancelledError:  # The caller has left, and would never hear that it had run.
            await self._driver.call(self._calls.cancel, call.id, call.approval.principal)
            raise
        return reply.action if reply else None

    async def _act(
        self, client: Client, call: StoredCall, action: str | None, report: Progress | None
    ) -> Result:
        id, caller = call.id, client.caller
        if action in ("accept", "decline") and call.objection(proven=False) is None:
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
            self._host.reach(caller, Via.DIALOG).decide(id, approved=approved, reason=_REASON)


def _question(exchange: Exchange, call: StoredCall) -> str | None:
    """What to ask, or None if this client cannot ask or its user may not answer."""
    if not exchange.takes_forms or call.objection(proven=False):
        return None
    question = f"{describe(call.approval)}\nRun it? 是否执行？"
    return question if len(question) <= _LONGEST_QUESTION else None


def _form(question: str) -> dict[str, Any]:
    return {"mode": "form", "message": question, "requestedSchema": _NO_FIELDS}


def _waiting(result: Result, client: Client, call: StoredCall) -> Result:
    then = f'Once it is decided, call {RESULT_TOOL} with {{"id": "{call.id}"}} for its result.'
    return replace(result, text=f"{result.text} {client.where(call.approval)} {then}")
