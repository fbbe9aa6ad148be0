"""The third phase: what must be in the store before a call runs, and asking the approver function."""

import json
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

from toolcrib.approvals.access import may_confirm_alone
from toolcrib.approvals.approval import Approver, approval_of
from toolcrib.approvals.service import ApprovalService
from toolcrib.approvals.terminal import describe_why
from toolcrib.base import reasons
from toolcrib.base.calls import Principal, Result, Status, identity
from toolcrib.base.deadlines import StoreBudget
from toolcrib.base.errors import ApprovalError, log
from toolcrib.base.serialization import dump_json, load_json
from toolcrib.base.threads import Workers
from toolcrib.engine.call.execution import Execution
from toolcrib.engine.call.prepared import Prepared
from toolcrib.engine.call.request import Request
from toolcrib.engine.call.results import Outcome, because
from toolcrib.engine.call.rows import row_of
from toolcrib.engine.call.terms import NOT_STARTED
from toolcrib.engine.ledger.jobs import Open, Start
from toolcrib.policy.judgement import Judgement
from toolcrib.store.calls.ticket import State, Ticket
from toolcrib.store.calls.tickets import Sameness, Tickets
from toolcrib.store.db.database import digest
from toolcrib.store.principals import StoredPrincipal

_SHOWN_BY_PROMPT = (reasons.HELD_BY_CONDITION, reasons.HELD_ALWAYS, reasons.ARGUMENT_IS)
"""A program's own prompt has the call, and the rule's name says the rest."""


class Starter:
    def __init__(self, calls: Tickets, approvals: ApprovalService, approver: Approver | None) -> None:
        self.approver = approver
        self._calls = calls
        self._approvals = approvals
        self._askers = Workers("approver", 256)

    def needs_ticket(self, call: Request, judgement: Judgement) -> bool:
        """Only a call that can be resumed has one."""
        plan = call.plan
        may_run_again = plan.is_risky and plan.options.idempotent and not call.lookup
        is_followed = call.key or plan.options.background or plan.runs_elsewhere
        return bool(judgement.requirement or is_followed or may_run_again)

    def without_ticket(self, execution: Execution, judgement: Judgement) -> Start | None:
        """None if the store need not hear of the call before it runs."""
        call, trace = execution.call, judgement.trace
        options = call.plan.options
        # Whatever may leave something undecided needs a record by which to settle it.
        may_leave_doubt = trace and (
            trace.things or (trace.line and not (options.read_only or options.idempotent))
        )
        is_committed = call.plan.is_risky or judgement.charges or may_leave_doubt
        if not (is_committed or trace or call.plan.coverage.labels):
            return None
        execution.context_text = context_of(
            execution.prepared, StoredPrincipal.of(call.principal, strict=False)
        )
        if not is_committed:
            return Start(execution, judgement, None)
        running = because(Status.RUNNING, reasons.RUNNING(id=call.id))
        return Start(
            execution, judgement, row_of(call, execution.prepared, running, execution, self._calls.lease.id)
        )

    async def with_ticket(self, execution: Execution, judgement: Judgement, *, has_twin: bool) -> Open:
        """Raises `UnstorableError` for a caller who could not be brought back."""
        call, prepared, requirement = execution.call, execution.prepared, judgement.requirement
        options, relay = call.plan.options, call.relay
        # A call that runs at once keeps its caller in memory, so that one may have any attributes.
        caller = StoredPrincipal.of(call.principal, strict=bool(requirement or options.background))
        note = await approval_note(call, prepared) if options.approval_note else ""
        execution.context_text = context_of(prepared, None)
        ticket = Ticket(
            row_of(call, prepared, Outcome(Result(Status.PENDING), detail=note), execution),
            State.PENDING,
            caller,
            prepared.text,
            dump_json(prepared.resolved),
            dump_json(prepared.masked_changes()) if requirement or options.approval_note else "",
            note=note,
            background=options.background,
            idempotent=options.idempotent and caller.is_complete,
            has_secrets=call.plan.secrets is not None,
            editable=json.dumps(options.editable) if options.editable else "",
            run_id=call.scope.run_id if call.scope else "",
            needs_deps=call.has_deps,
            framework=relay.framework if relay and relay.pauses and not options.background else "",
            permit=NOT_STARTED if call.plan.runs_elsewhere else "",
        )
        same = sameness(call, prepared, may_join=bool(requirement or has_twin))
        # Joining another conversation's call gets past nothing that this one's history calls for.
        same = same._replace(stays=same.stays or bool(judgement.refusal), requirement=requirement)
        if requirement:
            ticket.ask(requirement)
            # While the approver function is deciding, each call is its own question.
            ticket.fingerprint = "" if self.approver else same.fingerprint
            if call.elsewhere.asks_user and not self.approver and may_confirm_alone(ticket, call.principal):
                ticket.requirement = None  # Until the report shows that they did.
                ticket.make_ready()
        else:
            ticket.log("requested", call.principal.id, note)
            ticket.make_ready()
        return Open(execution, judgement, ticket, same)

    async def ask(self, call: Request, prepared: Prepared, ticket: Ticket, budget: StoreBudget) -> Ticket:
        """The call as the approver function leaves it."""
        approver, answer = self.approver, None
        if approver is None or ticket.state is not State.PENDING:
            return ticket
        try:
            if call.driver.blocking:
                answer = await _awaited(call, approver(approval_of(ticket)))
            else:
                asked = self._askers.submit(approver, approval_of(ticket))
                await call.driver.wait(asked)
                answer = await _awaited(call, asked.result())
        except Exception:
            log.exception("The approver failed, so call %s stays pending", ticket.id)
        fingerprint = prepared.fingerprint(call.principal)
        return await call.driver.call(self._take_answer, ticket, answer, fingerprint, budget=budget)

    def _take_answer(self, ticket: Ticket, answer: object, fingerprint: str) -> Ticket:
        if isinstance(answer, bool) and ticket.requirement:  # Not "no", which is true.
            # It may be decided elsewhere meanwhile, expired, or in need of a second factor.
            with suppress(ApprovalError):
                by = Principal("approver callback", ticket.requirement.roles)
                self._approvals.decide(ticket.id, by, approved=answer, revision=ticket.revision)
        with self._calls.editing(ticket.id) as latest:
            if latest.state is State.PENDING and not latest.revision:
                latest.fingerprint = fingerprint
        return latest


def granted(execution: Execution) -> Result:
    """The go-ahead for a call that its caller runs, with the arguments to run it with."""
    permit, why = execution.permit, reasons.GO_AHEAD(id=execution.id)
    if permit and permit.is_unconfirmed and (judgement := execution.judgement):
        rules = ", ".join(
            each.entry for each in judgement.verdicts if each.effect == "held" and each.enforced
        )
        told = [each for each in judgement.why if not any(kind.matches(each) for kind in _SHOWN_BY_PROMPT)]
        why = reasons.ASK_USER_FIRST(
            rules=rules or execution.call.plan.risk, why="\n".join(["", *describe_why(told)])
        )
    arguments = load_json(dump_json(execution.prepared.effective()))
    repairs = tuple(map(str, execution.prepared.repairs))
    return Result(Status.RUNNING, str(why), arguments, execution.id, repairs, reason=why)


def context_of(prepared: Prepared, caller: StoredPrincipal | None) -> str:
    """See `CallRow.context`. A ticket has the caller itself."""
    context = {"caller": caller.data, "idempotent": prepared.plan.options.idempotent} if caller else {}
    if changes := prepared.masked_changes():
        context["resolved"] = changes
    return dump_json(context) if context else ""


def sameness(call: Request, prepared: Prepared, *, may_join: bool) -> Sameness:
    """A key belongs to one caller. It leaves out the version, so that a retry survives a deployment."""
    key = (
        (
            digest(identity(call.principal), call.key),
            digest(call.key, call.name, prepared.sent, *prepared.manner),
        )
        if call.key
        else ("", "")
    )
    # What its framework gives such a handler, such as a graph's state, is as much a part of the call.
    handler = call.plan.handler
    sees_run = call.relay and (call.plan.tool.takes_deps or (handler and handler.is_direct_only))
    # The result of a call that runs elsewhere stays with its program, in the conversation that asked.
    stays = bool(call.plan.runs_elsewhere or (call.scope and sees_run))
    fingerprint = prepared.fingerprint(call.principal) if may_join else ""
    return Sameness(call.principal, *key, fingerprint, call.scope, stays)


async def approval_note(call: Request, prepared: Prepared) -> str:
    write: Any = call.plan.options.approval_note
    try:
        arguments = json.loads(json.dumps(prepared.masked()))  # Its own, to change as it likes.
        return str(await _awaited(call, await call.driver.offload(write, arguments)))[:20_000]
    except Exception:
        log.exception("The approval_note of %s failed", call.name)
        return "The note on this call could not be made."


async def _awaited(call: Request, answer: Any) -> Any:
    """What a user's function gave, whether it is sync or async."""

    async def wait() -> Any:
        return await answer

    return await call.driver.run(wait()) if isinstance(answer, Awaitable) else answer
