"""The step that commits a call to the store before it runs, and holds it there until it is approved."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from toolcrib.approvals.approval import Approver, approval_of
from toolcrib.approvals.decisions import Approvals, is_met, requirement_of
from toolcrib.approvals.policy import Policy, Requirement
from toolcrib.calls import Principal, Result, RiskLevel, Status
from toolcrib.definitions.tool import Tool
from toolcrib.errors import ApprovalError, StoreError, log
from toolcrib.execution.call import frozen
from toolcrib.execution.identity import fingerprint, key_of
from toolcrib.execution.leases import Leases
from toolcrib.execution.outcomes import cut_short, store_is_down
from toolcrib.execution.results import RESULT_TOOL
from toolcrib.execution.rows import row_of
from toolcrib.execution.state import CallState, Step, unavailable
from toolcrib.limits import Limits
from toolcrib.store.database import UnconfirmedError
from toolcrib.store.durable_call import DurableCall, ended_early
from toolcrib.store.durable_calls import DurableCalls, KeyReusedError
from toolcrib.store.records import CallRow, new_id
from toolcrib.threads import Workers

KEY_REUSED = "This idempotency key was already used for another call. Send the same call, or a new key."


class Gate:
    def __init__(
        self,
        tickets: DurableCalls,
        leases: Leases,
        approvals: Approvals,
        *,
        policy: Policy,
        approver: Approver | None,
        limits: Limits,
        on_ticket: Callable[[DurableCall], object],
    ) -> None:
        self.approver = approver
        self._tickets = tickets
        self._leases = leases
        self._approvals = approvals
        self._policy = policy
        self._limits = limits
        self._on_ticket = on_ticket
        self._askers = Workers("approver", 256)

    def step(self, tool: Tool, next: Step) -> Step:
        always = tool.risk is not RiskLevel.LOW or tool._options.background
        # Asking after a call must not need an approval of its own.
        concerned = tool.name != RESULT_TOOL and self._policy._concerns(tool)

        async def step(call: CallState) -> Result:
            if not call.runner and not call.cancelled:
                requirement = self._requirement(call) if concerned else None
                if (always or requirement or call.key) and (result := await self._admit(call, requirement)):
                    return result
            if call.cancelled:
                return cut_short(call, "The call was cancelled", Status.CANCELLED)
            if call.runner and (why := tool.outage):  # A person may have taken minutes to decide.
                call.put_back = True
                return unavailable(tool.name, why)
            return await next(call)

        return step if always or concerned else lambda call: step(call) if call.key else next(call)

    def claim(self, call: CallState) -> DurableCall:
        """Take a ready ticket, if today's policy is content with its approvals. Only one taker succeeds."""
        requirement, runner = self._requirement(call), new_id()
        try:
            with self._tickets.editing(call.id) as ticket:
                if ticket.state == "ready":
                    _claim_if_allowed(ticket, call, requirement, runner)
        except UnconfirmedError:
            if ticket.runner == runner:
                self._leases.doubt(call, ticket, keep=True)
            raise
        if ticket.runner == runner:
            self._hold(call, ticket)
        return ticket

    def _requirement(self, call: CallState) -> Requirement | None:
        return self._policy._requirement(call.tool, frozen(call.fresh_arguments()))

    async def _admit(self, call: CallState, requirement: Requirement | None) -> Result | None:
        """None if this call now holds its ticket and may run; otherwise how it stands."""
        try:
            ticket = await call.driver.call(self._open, call, requirement)
            if ticket.row.version != call.tool.version:  # Found by its key. Only its own version may run it.
                return call.stored
            if ticket.state == "pending" and self.approver:
                ticket = await self._ask(self.approver, call, ticket)
            if ticket.state == "ready" and not ticket.background:
                ticket = await call.driver.call(self.claim, call)
        except KeyReusedError:
            return Result(Status.INVALID, KEY_REUSED)
        except StoreError as error:
            log.error("%s Call %s to %s was not started.", error, call.id, call.tool.name)
            if call.stored:  # It is on record, and may yet be approved and run.
                return call.stored
            # A commit may have landed without our hearing so. This refusal must not overwrite it.
            sent, call.id, call.detail = call.id, new_id(), str(error)
            if isinstance(error, UnconfirmedError) and call.tool._options.background and not requirement:
                why = f"The record store was lost while this call was being queued under the id {sent}"
                return Result(*ended_early(why, Status.TIMEOUT, safe=call.tool._options.idempotent))
            return store_is_down()
        if call.runner:
            return None
        call.stored = ticket.result()
        return call.stored

    def _open(self, call: CallState, requirement: Requirement | None) -> DurableCall:
        options = call.tool._options
        row = CallRow._make(row_of(call, Result(Status.PENDING), self._limits))
        note = self._note(call, row)
        new = DurableCall(
            row._replace(detail=note),
            "pending",
            call.principal,
            call.arguments_json,
            note=note,
            background=options.background,
            idempotent=options.idempotent,
            has_secrets=call.secrets is not None,
        )
        same = fingerprint(call) if requirement else ""
        if requirement:
            new.ask(asdict(requirement))
            # While the approver is deciding on the spot, each call is its own question.
            new.fingerprint = "" if self.approver else same
        else:
            new.log("requested", call.principal.id, new.note)
            if options.background:
                new.make_ready()
            else:
                new.claim(new_id())
        try:
            ticket = self._tickets.open(new, key_of(call, call.fresh_arguments()) if call.key else None, same)
        except UnconfirmedError:
            if new.runner:  # Its caller is told to try again, and only a key makes that the same call.
                self._leases.doubt(call, new, keep=bool(call.key))
            raise
        call.id, call.stored = ticket.id, ticket.result()
        if ticket is new and ticket.state == "running":
            self._hold(call, ticket)
        self._on_ticket(ticket)
        return ticket

    def _hold(self, call: CallState, ticket: DurableCall) -> None:
        call.stored = None
        self._leases.hold(call, ticket)

    def _note(self, call: CallState, row: CallRow) -> str:
        write = call.tool._options.approval_note
        try:
            return str(write(json.loads(row.arguments)))[:20_000] if write else ""
        except Exception:
            log.exception("The approval_note of %s failed", call.tool.name)
            return "The note on this call could not be made."

    async def _ask(self, approver: Approver, call: CallState, ticket: DurableCall) -> DurableCall:
        answer: Any = None
        try:
            if call.driver.blocking:
                answer = approver(approval_of(ticket))
            else:
                asked = self._askers.submit(approver, approval_of(ticket))
                await call.driver.wait(asked)
                answer = asked.result()
            if isinstance(answer, Awaitable):
                answer = await call.driver.run(_awaited(answer))
        except Exception:
            log.exception("The approver failed, so call %s stays pending", call.id)
        return await call.driver.call(self._take_answer, call, ticket, answer)

    def _take_answer(self, call: CallState, ticket: DurableCall, answer: object) -> DurableCall:
        if isinstance(answer, bool):  # Not "no", which is true.
            by = Principal("approver callback", requirement_of(ticket).roles)
            with suppress(
                ApprovalError
            ):  # Decided elsewhere meanwhile, expired, or in need of a second factor.
                self._approvals._decide(ticket.id, by, approved=answer)
        with self._tickets.editing(ticket.id) as latest:
            if latest.state == "pending":
                latest.fingerprint = fingerprint(call)
        return latest


def _claim_if_allowed(
    ticket: DurableCall, call: CallState, requirement: Requirement | None, runner: str
) -> None:
    # A version does not cover options, which a deployment may have changed since.
    ticket.idempotent &= call.tool._options.idempotent
    if ticket.attempts and not ticket.idempotent:
        ticket.give_up()
    elif requirement and not is_met(requirement, ticket):
        ticket.fingerprint = fingerprint(call)
        ticket.ask(asdict(requirement))
    else:
        ticket.claim(runner)


async def _awaited(answer: Awaitable[Any]) -> Any:
    return await answer
