"""Asking the caller's own user about a call that waits, through elicitation.

The call is in the queue before anyone is asked, and an answer is an ordinary decision on it. So it holds for
those arguments, once, and on any replica; and without an answer the call simply goes on waiting.
"""

import json
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import anyio
import mcp_types as types
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from toolcrib.approvals.approval import approval_of
from toolcrib.approvals.decisions import Approvals, objection
from toolcrib.approvals.terminal import describe
from toolcrib.arguments.checking import Checker
from toolcrib.arguments.refusals import InvalidArguments
from toolcrib.arguments.secrets import find_secrets
from toolcrib.calls import Principal, Progress, Result, RiskLevel, Status
from toolcrib.definitions.tool import Tool
from toolcrib.errors import ApprovalError, StoreError, log
from toolcrib.execution.outcomes import out_of_reach
from toolcrib.execution.results import RESULT_TOOL
from toolcrib.runtime import Runtime
from toolcrib.server.mcp.client import Client, Request
from toolcrib.store.durable_call import DurableCall

_KEY = "confirm"
_NO_FIELDS: dict[str, Any] = {"type": "object", "properties": {}}
_LONGEST_QUESTION = 20_000
"""Nobody reads more in a dialog, and to shorten it would hide what is being confirmed."""
_REASON = "Answered in the MCP client."

Outcome = Result | types.InputRequiredResult


class Confirmations:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._calls, self._driver = runtime, runtime.calls, runtime.awaiting
        # It wakes no worker: a confirmed call runs in its request, where it can report and be cancelled.
        self._approvals = Approvals(runtime.tickets, on_ready=lambda: None)
        self._dialogs: set[anyio.CancelScope] = set()

    async def ask(
        self, request: Request, client: Client, pending: Result, report: Progress | None
    ) -> Outcome:
        """Take a call that has just turned out `pending` as far as its caller can."""
        try:
            ticket = await self._ticket(pending.id, client.caller)
        except StoreError as error:
            log.error("%s", error)
            return pending
        if ticket is None or ticket.state != "pending":
            return pending
        if (question := _question(request, client, ticket)) is None:
            return _waiting(pending, client, ticket)
        if request.protocol_version in MODERN_PROTOCOL_VERSIONS:
            return _input_required(ticket, question)
        return await self._act(client, ticket, await self._elicit(request, ticket, question), report)

    async def answered(
        self,
        request: Request,
        client: Client,
        params: types.CallToolRequestParams,
        tool: Tool,
        arguments: object,
        report: Progress | None,
    ) -> Outcome:
        """Go on with a call that comes again with its `requestState`.

        That is only the call's id. All else is read from the store, so altering it can only make this fail.
        """
        try:
            ticket = await self._ticket(params.request_state or "", client.caller)
        except StoreError as error:
            log.error("%s", error)
            return out_of_reach(params.request_state or "")
        if ticket is None or ticket.requirement is None or not self._is_same_call(ticket, tool, arguments):
            why = "This requestState belongs to no such call of yours. Send the call again without it."
            await self._runtime.refuse(tool, arguments, client.caller, self._driver, why)
            raise MCPError(types.INVALID_PARAMS, why)
        answer = (params.input_responses or {}).get(_KEY)
        action = answer.action if isinstance(answer, types.ElicitResult) else None
        if action is None and (question := _question(request, client, ticket)):
            return _input_required(ticket, question)
        return await self._act(client, ticket, action, report)

    def end_dialogs(self) -> None:
        """Stop waiting for answers. Their calls stay in the queue."""
        for dialog in self._dialogs:
            dialog.cancel()

    async def _ticket(self, id: str, caller: Principal) -> DurableCall | None:
        found = await self._driver.call(self._calls.read, id, caller)
        return found if isinstance(found, DurableCall) else None

    def _is_same_call(self, ticket: DurableCall, tool: Tool, arguments: object) -> bool:
        secrets = find_secrets(tool._definition.parameters, tool._options.redact)
        try:
            given = json.loads(Checker(tool._definition, self._runtime.limits, secrets).check(arguments)[1])
        except InvalidArguments:
            return False
        if secrets and not ticket.payload:  # Of a call that has ended, only the masked record is left.
            given = secrets.mask(given)
        return ticket.row.tool == tool.name and given == json.loads(ticket.payload or ticket.row.arguments)

    async def _elicit(self, request: Request, ticket: DurableCall, question: str) -> str | None:
        with anyio.move_on_after(ticket.deadline - time.time()) as dialog:
            self._dialogs.add(dialog)
            try:
                return (await request.session.elicit_form(question, _NO_FIELDS, request.request_id)).action
            except (MCPError, ValidationError) as error:
                log.info("The client could not ask about call %s: %s", ticket.id, error)
            except anyio.get_cancelled_exc_class():
                if not dialog.cancel_called:  # The caller has left, and would never hear that it had run.
                    await self._driver.call(self._calls.cancel, ticket.id, ticket.caller)
                raise
            finally:
                self._dialogs.discard(dialog)
        return None

    async def _act(
        self, client: Client, ticket: DurableCall, action: str | None, report: Progress | None
    ) -> Result:
        id, caller = ticket.id, client.caller
        if action in ("accept", "decline") and _is_callers_to_confirm(client, ticket):
            try:
                await self._driver.call(self._decide, id, caller, action == "accept")
            except StoreError as error:
                log.error("%s", error)
                return out_of_reach(id)
        if action == "decline":
            result = await self._driver.call(self._calls.result, id, caller)
            if result.status is Status.PENDING:  # Another person approved it meanwhile, but it has not run.
                result = await self._driver.call(self._calls.cancel, id, caller)
            return result
        result = await self._calls.resume(id, caller, self._driver, report)
        if ticket.background:
            self._runtime.background.poke()
        elif result.status is Status.RUNNING:  # A worker was quicker.
            result = await self._calls.wait(id, caller, self._driver, None, report)
        return _waiting(result, client, ticket) if result.status is Status.PENDING else result

    def _decide(self, id: str, caller: Principal, approved: bool) -> None:
        with suppress(ApprovalError):  # Decided or expired meanwhile, which its result will say.
            self._approvals._decide(id, caller, approved=approved, reason=_REASON)


def _is_callers_to_confirm(client: Client, ticket: DurableCall) -> bool:
    """An answer is only the client's word, so it never does for high risk or a second factor."""
    return (
        client.may_confirm
        and ticket.row.risk != RiskLevel.HIGH
        and objection(ticket, client.caller, proven=False) is None
    )


def _question(request: Request, client: Client, ticket: DurableCall) -> str | None:
    """What to ask, or None if this client cannot ask or its user may not answer."""
    capabilities = request.session.client_capabilities
    modes = capabilities.elicitation if capabilities else None
    has_forms = modes is not None and (modes.form is not None or modes.url is None)
    if not has_forms or not _is_callers_to_confirm(client, ticket):
        return None
    question = f"{describe(approval_of(ticket))}\nRun it? 是否执行？"
    return question if len(question) <= _LONGEST_QUESTION else None


def _input_required(ticket: DurableCall, question: str) -> types.InputRequiredResult:
    form = types.ElicitRequestFormParams(message=question, requested_schema=_NO_FIELDS)
    return types.InputRequiredResult(
        input_requests={_KEY: types.ElicitRequest(params=form)}, request_state=ticket.id
    )


def _waiting(result: Result, client: Client, ticket: DurableCall) -> Result:
    then = f'Once it is decided, call {RESULT_TOOL} with {{"id": "{ticket.id}"}} for its result.'
    return replace(result, text=f"{result.text} {client.where(ticket)} {then}")
