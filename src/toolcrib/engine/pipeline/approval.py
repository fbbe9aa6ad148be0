"""The step that commits a call to the store before it runs, and holds it there until it is approved."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from toolcrib.approvals.approval import Approver, approval_of
from toolcrib.approvals.requirements import is_met
from toolcrib.approvals.service import ApprovalService
from toolcrib.base import reasons
from toolcrib.base.attributes import UnstorableError
from toolcrib.base.calls import Principal, Result, RiskLevel, Status, ended_early, outcome
from toolcrib.base.errors import ApprovalError, StoreError, log
from toolcrib.base.limits import Limits
from toolcrib.base.threads import Workers
from toolcrib.engine.call.identity import fingerprint, key_of
from toolcrib.engine.call.leases import Leases, RefusedError
from toolcrib.engine.call.outcomes import cut_short, out_of_service, store_unreachable
from toolcrib.engine.call.preparing import rebuild_values
from toolcrib.engine.call.rows import row_of
from toolcrib.engine.call.state import CallState, Step
from toolcrib.engine.pipeline.policy import PolicyStep
from toolcrib.store.calls.durable_call import DurableCall, State
from toolcrib.store.calls.durable_calls import DurableCalls, KeyReusedError
from toolcrib.store.db.database import Session, UnconfirmedError
from toolcrib.store.log.records import dump_verdicts, new_id
from toolcrib.store.principals import StoredPrincipal
from toolcrib.tools.definitions.tool import ToolVersion


class ApprovalStep:
    def __init__(
        self,
        calls: DurableCalls,
        leases: Leases,
        approvals: ApprovalService,
        *,
        policy: PolicyStep,
        approver: Approver | None,
        limits: Limits,
        on_stored: Callable[[DurableCall], object],
    ) -> None:
        self.approver = approver
        self._calls = calls
        self._leases = leases
        self._approvals = approvals
        self._policy = policy
        self._limits = limits
        self._on_stored = on_stored
        self._askers = Workers("approver", 256)
        leases.start_checks.insert(0, self._check_approvals)  # The policy's takes quotas, so it comes last.

    def __call__(self, tool: ToolVersion, next: Step) -> Step:
        coverage = self._policy.coverage(tool)
        always = tool.risk is not RiskLevel.LOW or tool.spec.options.background or coverage.writes_store

        async def step(call: CallState) -> Result:
            is_durable = always or call.requirement or call.key or call.is_repeat
            if is_durable and not call.runner and not call.cancelled and (result := await self._admit(call)):
                return result
            if call.cancelled:
                return cut_short(call, reasons.CANCELLED(), Status.CANCELLED)
            if call.runner and (why := tool.outage(call.principal)):  # A person may have taken minutes.
                return out_of_service(call, why)
            return await next(call)

        return step if always or coverage.may_pause else lambda call: step(call) if call.key else next(call)

    async def claim(self, call: CallState, durable: DurableCall) -> Result | None:
        """Take a stored call that is ready, as it was approved. None if it may now run."""
        call.principal, call.scope = durable.caller.resumed_by(call.principal), durable.scope(call.scope)
        if durable.needs_deps and call.deps is None:
            why = reasons.CANNOT_RUN_YET(name=call.tool.name, why=reasons.DEPS_NOT_BROUGHT())
            return outcome(Status.UNAVAILABLE, why, durable.id)
        refusal = rebuild_values(call, durable.resolved)
        call.id, call.judgement, call.requirement = durable.id, None, None
        call.revision = durable.revision
        if refusal is None:
            await self._policy.judge_again(call, durable)
        await call.in_store(self._leases.claim, call)
        return refusal if call.runner else call.stored

    def resuming(self, next: Step, durable: DurableCall) -> Step:
        """Goes before a resumed call's steps, so that middleware runs only for the one who takes it."""

        async def step(call: CallState) -> Result:
            try:
                result = await self.claim(call, durable)
            except StoreError:
                return store_unreachable(call.id)
            return result or await next(call)

        return step

    def _check_approvals(self, session: Session, durable: DurableCall, call: CallState) -> None:
        """Today's policy must be content with the approvals, from people who still have access."""
        if call.requirement:
            self._approvals.drop_lapsed(session, durable)
            if not is_met(call.requirement, durable):
                durable.fingerprint = fingerprint(call)
                if not durable.resolved_masked:  # Whoever is asked now must see what will run.
                    durable.resolved, durable.resolved_masked = (
                        json.dumps(call.resolved),
                        json.dumps(call.masked_changes()),
                    )
                durable.row = durable.row._replace(policy=dump_verdicts(call.verdicts))
                durable.ask(call.requirement)

    async def _admit(self, call: CallState) -> Result | None:
        """None if this call now holds its lease and may run; otherwise its status."""
        try:
            new = await self._new(call)
            durable = await call.in_store(self._open, call, new)
            self._on_stored(durable)
            if durable.row.version != call.tool.version:  # Found by its key. Only its own version may run it.
                return call.stored
            if durable.state is State.PENDING and self.approver:
                durable = await self._ask(self.approver, call, durable)
            # One that was edited on the way here waits for `resume`: middleware saw other arguments.
            if durable.state is State.READY and not durable.background and not durable.revision:
                if durable.id != new.id:
                    return await self.claim(call, durable)
                await self._policy.judge_again(call, durable)  # The approver may have taken minutes.
                durable = await call.in_store(self._leases.claim, call)
        except UnstorableError as error:
            return outcome(Status.DENIED, error.reason)
        except RefusedError as error:
            return error.result
        except KeyReusedError:
            return outcome(Status.INVALID, reasons.KEY_REUSED())
        except StoreError as error:
            log.error("%s Call %s to %s was not started.", error, call.id, call.tool.name)
            return call.stored or _not_stored(call, error)  # One on record may yet be approved and run.
        if call.runner:
            return None
        call.stored = durable.result()
        return call.stored

    async def _new(self, call: CallState) -> DurableCall:
        options, requirement = call.tool.spec.options, call.requirement
        # A call that runs at once keeps its caller in memory, so that one may have any attributes.
        caller = StoredPrincipal.of(call.principal, strict=bool(requirement or options.background))
        row = row_of(call, Result(Status.PENDING), self._limits)
        call.effective_arguments()
        masked = json.dumps(call.masked_changes()) if requirement or options.approval_note else ""
        note = (
            await approval_note(call, json.loads(row.arguments) | json.loads(masked))
            if options.approval_note
            else ""
        )
        new = DurableCall(
            row._replace(detail=note),
            State.PENDING,
            caller,
            call.arguments_json,
            json.dumps(call.resolved),
            masked,
            note=note,
            background=options.background,
            idempotent=options.idempotent and caller.is_complete,
            has_secrets=call.secrets is not None,
            editable=json.dumps(options.editable) if options.editable else "",
            run_id=call.scope.run_id if call.scope else "",
            needs_deps=call.deps is not None,
        )
        if call.judgement and call.judgement.refusal:  # It stands unless there is a call to join.
            new.end(*call.judgement.refusal)
        elif requirement:
            new.ask(requirement)
            # While the approver function is deciding, each call is its own question.
            new.fingerprint = "" if self.approver else fingerprint(call)
        else:
            new.log("requested", call.principal.id, new.note)
            new.make_ready()
        return new

    def _open(self, call: CallState, new: DurableCall) -> DurableCall:
        key = key_of(call, call.sent_arguments()) if call.key else None
        return self._leases.open(
            call, new, key, fingerprint(call) if call.requirement or call.is_repeat else ""
        )

    async def _ask(self, approver: Approver, call: CallState, durable: DurableCall) -> DurableCall:
        answer: Any = None
        try:
            if call.driver.blocking:
                answer = approver(approval_of(durable))
            else:
                asked = self._askers.submit(approver, approval_of(durable))
                await call.driver.wait(asked)
                answer = asked.result()
            answer = await _awaited(call, answer)
        except Exception:
            log.exception("The approver failed, so call %s stays pending", call.id)
        return await call.in_store(self._take_answer, call, durable, answer)

    def _take_answer(self, call: CallState, durable: DurableCall, answer: object) -> DurableCall:
        if isinstance(answer, bool) and durable.requirement:  # Not "no", which is true.
            # It may be decided elsewhere meanwhile, expired, or in need of a second factor.
            with suppress(ApprovalError):
                by = Principal("approver callback", durable.requirement.roles)
                self._approvals.decide(durable.id, by, approved=answer, revision=durable.revision)
        with self._calls.editing(durable.id) as latest:
            if latest.state is State.PENDING and not latest.revision:
                latest.fingerprint = fingerprint(call)
        return latest


async def approval_note(call: CallState, arguments: dict[str, Any]) -> str:
    write: Any = call.tool.spec.options.approval_note
    try:
        return str(await _awaited(call, await call.driver.offload(write, arguments)))[:20_000]
    except Exception:
        log.exception("The approval_note of %s failed", call.tool.name)
        return "The note on this call could not be made."


async def _awaited(call: CallState, answer: Any) -> Any:
    """What a user's function gave, whether it is sync or async."""

    async def wait() -> Any:
        return await answer

    return await call.driver.run(wait()) if isinstance(answer, Awaitable) else answer


def _not_stored(call: CallState, error: StoreError) -> Result:
    # A commit may have landed without our hearing so. This refusal must not overwrite it.
    sent, call.id, call.detail = call.id, new_id(), str(error)
    options = call.tool.spec.options
    if isinstance(error, UnconfirmedError) and options.background and not call.requirement:
        why = reasons.STORE_LOST_AT_QUEUEING(id=sent)
        return outcome(*ended_early(why, Status.TIMEOUT, safe=options.idempotent))
    return outcome(Status.UNAVAILABLE, reasons.STORE_DOWN())
