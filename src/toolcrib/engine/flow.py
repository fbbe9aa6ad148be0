"""One call's way through the phases.

    prepare -> decide -> start -> run -> finish

A new call passes admission first, and the middleware surrounds the three in the middle. A resumed call is
started before either, so that they run only for the one who takes it. One that its caller runs stops after
`start`, and its report enters at `finish`.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from toolcrib.base import reasons
from toolcrib.base.attributes import UnstorableError
from toolcrib.base.calls import Result, Status
from toolcrib.base.deadlines import StoreBudget
from toolcrib.base.drivers import Driver, Work
from toolcrib.base.errors import StoreError, UnconfirmedError
from toolcrib.base.in_call import in_call
from toolcrib.base.tracing import tracer
from toolcrib.engine import middleware, prepare
from toolcrib.engine.admission import Admission
from toolcrib.engine.call.execution import Execution
from toolcrib.engine.call.outcomes import cut_short, explain, out_of_service, store_down, store_unreachable
from toolcrib.engine.call.prepared import Prepared
from toolcrib.engine.call.request import Request
from toolcrib.engine.call.results import Outcome, because
from toolcrib.engine.carried import CarriedLabels
from toolcrib.engine.catalog.catalog import Catalog
from toolcrib.engine.decide import WAIT_SECONDS, Decider
from toolcrib.engine.finish import Recorder
from toolcrib.engine.ledger.jobs import Answer, Claim, Open, Start
from toolcrib.engine.ledger.ledger import Ledger
from toolcrib.engine.lookups import as_made_within
from toolcrib.engine.plans import Plans
from toolcrib.engine.run.runner import Runner
from toolcrib.engine.start import Starter, granted, sameness
from toolcrib.engine.tracing import traced
from toolcrib.store.calls.ticket import State, Ticket
from toolcrib.store.calls.tickets import KeyReusedError
from toolcrib.store.log.records import CallRow, load_repairs, new_id
from toolcrib.store.store import Store
from toolcrib.tools.arguments.refusals import InvalidArguments


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Engine:
    """What all the calls of one registry share."""

    store: Store
    catalog: Catalog
    plans: Plans
    admission: Admission
    decider: Decider
    starter: Starter
    ledger: Ledger
    runner: Runner
    recorder: Recorder
    carried: CarriedLabels
    blocking: Driver
    on_stored: Callable[[Ticket], object]
    """Called on the caller's own thread, once its call has a ticket."""

    def run(
        self,
        call: Request,
        ticket: Ticket | None = None,
        refusal: Outcome | None = None,
        budget: StoreBudget | None = None,
    ) -> Work[Result]:
        """Take a call to its outcome: a new one, a stored one that is ready, or one already refused."""
        writer, listener = self.store.writer, tracer()
        is_usual = not (ticket or refusal or call.key or listener or writer.is_behind or writer.full)
        if is_usual and call.plan.is_direct:
            return self._run_plain(call)
        flow = Flow(self, call, budget)
        work = in_call(flow.run(ticket, refusal))
        return traced(listener, call.plan.tool, work, flow.record) if listener else work

    async def _run_plain(self, call: Request) -> Result:
        """It has nothing to decide or start, and needs a `Flow` only if it ends in an unusual way."""
        prepared = execution = None
        try:
            admission = self.admission
            if not (
                outcome := admission.of_caller(call)
                or admission.of_suspension(call)
                or admission.of_tool(call)
            ):
                prepared = prepare.check(call)
                prepared = prepare.build(call, prepared)
                outcome = await self.runner.run(execution := Execution(call, prepared))
        except BaseException as error:  # noqa: BLE001 - `fail` raises what is no outcome
            return await Flow(self, call, None, prepared, execution).fail(error)
        if execution and (execution.permit or execution.late or execution.given_up):
            return await Flow(self, call, None, prepared, execution).finish(outcome, call.driver)
        if self.store.writer.add(self.recorder.close(call, prepared, outcome, execution)):
            await self.store.writer.catch_up(call.driver)
        return outcome.result


@dataclass(slots=True, eq=False, repr=False)
class Flow:
    """Keeps what the phases have returned, so that the call can be put on record wherever it ends."""

    engine: Engine
    call: Request
    _budget: StoreBudget | None
    prepared: Prepared | None = None
    execution: Execution | None = None
    stored: Ticket | None = None
    """The call's ticket, unless it runs here."""
    row: CallRow | None = None
    _has_twin: bool = False
    _is_abandoned: bool = False
    _go_ahead: Result | None = None

    @property
    def budget(self) -> StoreBudget:
        """All that the call waits for the store on its way to the handler."""
        self._budget = self._budget or StoreBudget()
        return self._budget

    def record(self) -> CallRow | None:
        return self.row

    async def run(self, ticket: Ticket | None, outcome: Outcome | None) -> Result:
        call, writer, driver = self.call, self.engine.store.writer, self.call.driver
        if writer.full:
            writer.turn_away(call.name)
            refusal = because(Status.UNAVAILABLE, reasons.STORE_DOWN(), call.id)
            return store_unreachable(call.id) if ticket else refusal.result
        self.stored = ticket
        try:
            if writer.is_behind:
                await writer.pause(driver)
            outcome = outcome or await (self._resumed(ticket) if ticket else self._new())
        except BaseException as error:  # noqa: BLE001 - `fail` raises what is no outcome
            return await self.fail(error)
        return await self.finish(outcome, driver)

    async def _new(self) -> Outcome:
        call, admission = self.call, self.engine.admission
        if answer := (
            admission.of_caller(call)
            or (call.key and await self._repeated_key())
            or admission.of_suspension(call)
            or admission.of_tool(call)
            or (call.plan.asks_store and await admission.of_store(call, self.budget))
        ):
            return answer
        # Before approval, so that nobody is asked about a call that its validators refuse.
        self.prepared = prepare.check(call)
        self.prepared = prepared = prepare.build(call, self.prepared)
        if call.lookup:
            call.lookup.arguments = prepared.effective()
        if call.plan.coverage.may_pause and (answer := await self._repeated_edit(prepared)):
            return answer
        self.execution = Execution(call, prepared)
        return await self._in_middleware(self.execution, self._start_and_run)

    async def _resumed(self, ticket: Ticket) -> Outcome:
        admission = self.engine.admission
        if answer := admission.of_suspension(self.call, is_kept=True) or await self._claim(ticket):
            return answer
        assert self.execution is not None
        call = self.call
        return (
            admission.of_caller(call, is_resumed=True)
            or admission.of_tool(call, is_resumed=True)
            or (call.plan.asks_store and await admission.of_store(call, self.budget, is_resumed=True))
            or await self._in_middleware(self.execution, self._run)
        )

    # Repeats. The ledger looks again, under a lock, as it stores a ticket.

    async def _repeated_key(self) -> Outcome | None:
        """A key is answered even past a rate limit, an outage or a suspension."""
        call, calls = self.call, self.engine.store.calls
        try:
            same = sameness(call, prepare.check(call), may_join=False)
            ticket = await call.driver.call(calls.find, same, budget=self.budget)
            if ticket is None or ticket.is_overdue:
                return None
            ticket = await call.driver.call(calls.join, same, budget=self.budget) or ticket
        except InvalidArguments:
            return None
        except (KeyReusedError, StoreError) as error:
            return self._explain(error)
        return await self._as_repeat(ticket)

    async def _repeated_edit(self, prepared: Prepared) -> Outcome | None:
        """Before the middleware and the policy, so that they see the arguments that will run."""
        call, calls = self.call, self.engine.store.calls
        coverage = call.plan.coverage
        # Its twin may wait in another conversation, where the policy said otherwise.
        if not (call.plan.options.editable or coverage.looks_back or coverage.quotas):
            return None
        same = sameness(call, prepared, may_join=True)
        twin = await call.driver.call(calls.find, same, budget=self.budget)
        self._has_twin = twin is not None
        if not (twin and twin.revision and not twin.is_overdue):
            return None
        if coverage.reads_history:  # In another conversation, it must be judged first.
            same = same._replace(stays=True)
        twin = await call.driver.call(calls.join, same, budget=self.budget)
        return await self._as_repeat(twin) if twin else None

    async def _as_repeat(self, ticket: Ticket) -> Outcome:
        is_runnable = ticket.state is State.CLEARED and ticket.row.version == self.call.plan.tool.version
        stored = self._as_stored(ticket)
        return await self._resumed(ticket) if is_runnable else stored

    # Starting

    async def _start_and_run(self) -> Outcome:
        try:
            answer = None if self.call.plan.is_plain and not self.call.key else await self._start()
        except (KeyReusedError, StoreError, UnstorableError) as error:
            answer = self._explain(error)
        outcome = answer or await self._run()
        outcome.result.id = outcome.result.id or self.call.id
        return outcome

    async def _start(self) -> Outcome | None:
        """None if the call may now run. One that another call overtakes is decided again."""
        execution, deadline, tries = self.execution, time.monotonic() + WAIT_SECONDS, 3
        assert execution is not None
        while isinstance(answer := await self._decide_and_commit(execution, deadline), Answer):
            judgement = answer.judgement
            if judgement and judgement.is_contested and time.monotonic() < deadline:
                continue
            if judgement and judgement.is_overtaken and (tries := tries - 1):
                continue
            if answer.ticket:
                self.engine.on_stored(answer.ticket)
                return None if answer.permit else await self._follow(execution, answer.ticket)
            return because(*refusal) if judgement and (refusal := judgement.refusal) else None
        return answer

    async def _decide_and_commit(self, execution: Execution, deadline: float) -> Answer | Outcome | None:
        """The ledger's answer, or what becomes of a call that it need not hear of."""
        engine, call = self.engine, self.call
        judgement = await engine.decider.decide(call, execution.prepared, self.budget, deadline)
        execution.judgement, refusal = judgement, judgement.refusal
        if self._is_abandoned:
            return self._cancelled()
        job: Start | Open | None = None
        # While it waited, a call with its key may have changed what it looked up. That call is its answer.
        may_repeat = self._has_twin or (call.key and judgement.may_be_overtaken)
        if may_repeat or (not refusal and engine.starter.needs_ticket(call, judgement)):
            job = await engine.starter.with_ticket(execution, judgement, has_twin=self._has_twin)
        elif not refusal:
            job = engine.starter.without_ticket(execution, judgement)
        if job is None:
            return because(*refusal) if refusal else None
        return await self._commit(job)

    async def _follow(self, execution: Execution, ticket: Ticket) -> Outcome | None:
        """A call that was stored and not started, or the one that it repeats, may be ready by now."""
        engine, call = self.engine, self.call
        if ticket.is_overdue:
            lapsed = await call.driver.call(engine.store.calls.get, ticket.id, budget=self.budget)
            ticket = lapsed or ticket
        if ticket.row.version != call.plan.tool.version:  # Found by its key. Only its own version may run it.
            return self._as_stored(ticket)
        ticket = await engine.starter.ask(call, execution.prepared, ticket, self.budget)
        # One that was edited on the way here waits for `resume`: middleware saw other arguments.
        if ticket.state is not State.CLEARED or ticket.revision:
            return self._as_stored(ticket)
        # The approver may have taken minutes, so it is judged again, by today's policy.
        tool, self.stored = call.plan.tool, ticket
        if (pinned := engine.catalog.pinned(tool.name)) not in (None, tool.version):
            why = reasons.ROLLED_BACK(version=tool.version, pinned=pinned)
            return out_of_service(call, why, is_kept=True)
        if not engine.plans.is_current(call.plan):
            plan = engine.plans.for_permit(tool, call.raw) if ticket.permit else engine.plans.of(tool)
            self.call = as_made_within(replace(call, plan=plan)) if call.lookup else replace(call, plan=plan)
            return await self._claim(ticket) or engine.admission.of_caller(self.call, is_resumed=True)
        return await (self._take(execution, ticket) if ticket.id == call.id else self._claim(ticket))

    async def _claim(self, ticket: Ticket) -> Outcome | None:
        """Take a stored call that is ready, as it was approved. None if it may now run."""
        call = self.call
        caller = ticket.caller.resumed_by(call.principal)
        call = self.call = replace(call, id=ticket.id, principal=caller, scope=ticket.scope(call.scope))
        if ticket.needs_deps and not call.has_deps:
            return out_of_service(call, reasons.DEPS_NOT_BROUGHT(), is_kept=True)
        if ticket.framework and not call.relay and (ticket.is_paused or call.plan.tool.takes_deps):
            return out_of_service(call, reasons.RUN_NOT_BROUGHT(framework=ticket.framework), is_kept=True)
        if call.relay:
            call.relay.kept = ticket.kept
        prepared = prepare.as_stored(
            call.plan, ticket.payload, load_repairs(ticket.row.repairs), ticket.revision
        )
        refusal = None
        try:
            prepared = prepare.build(call, prepared, ticket.resolved)
        except Exception as error:  # noqa: BLE001 - the user's validators may raise anything
            refusal = explain(call, prepared, error, started=False)
        self.prepared = prepared
        self.execution = Execution(call, prepared, has_paused_before=ticket.is_paused)
        try:
            return await self._take(self.execution, ticket, is_judged=not refusal) or refusal
        except StoreError:
            return Outcome(store_unreachable(call.id))

    async def _take(self, execution: Execution, ticket: Ticket, *, is_judged: bool = True) -> Outcome | None:
        call, decide, deadline = self.call, self.engine.decider.decide, time.monotonic() + WAIT_SECONDS
        while True:
            judgement = None
            if is_judged:
                judgement = await decide(
                    call, execution.prepared, self.budget, deadline, has_spent=bool(ticket.attempts)
                )
            answer = await self._commit(Claim(execution, judgement))
            is_contested = answer.judgement and answer.judgement.is_contested
            if not (is_contested and answer.ticket and answer.ticket.is_ready):
                return None if answer.permit else self._as_stored(answer.ticket or ticket)
            if time.monotonic() >= deadline:
                return out_of_service(call, reasons.THING_BUSY(), is_kept=True)

    async def _commit(self, job: Start | Open | Claim) -> Answer:
        try:
            await self.engine.ledger.start(job, self.budget)
        finally:  # If the caller is cancelled meanwhile, what was committed must still be known.
            if answer := job.answer:
                job.execution.judgement = answer.judgement
                self.stored = None if answer.permit else answer.ticket
                if answer.permit and self.row:  # A middleware gave up on it, and it is on record already.
                    await self.finish(self._cancelled(), job.execution.call.driver)
        assert answer is not None
        return answer

    def _as_stored(self, ticket: Ticket) -> Outcome:
        self.stored = ticket
        return Outcome(ticket.result())

    # Running

    async def _run(self) -> Outcome:
        execution = self.execution
        assert execution is not None
        if execution.cancelled or self._is_abandoned:
            return self._cancelled()
        # A person may have taken minutes.
        if refusal := self.engine.admission.of_suspension(self.call, is_kept=execution.is_kept):
            return refusal
        if execution.runner and (why := self.call.plan.tool.outage(self.call.principal)):
            return out_of_service(self.call, why, is_kept=execution.is_kept)
        if self.call.plan.runs_elsewhere:
            self._go_ahead = granted(execution)
            return Outcome(replace(self._go_ahead))
        return await self.engine.runner.run(execution)

    async def _in_middleware(self, execution: Execution, inner: middleware.Inner) -> Outcome:
        if not self.call.plan.layers:
            return await inner()
        passage = await middleware.pass_through(self.call, execution.prepared, inner, self._abandon)
        execution = self.execution or execution
        outcome = middleware.outcome_of(passage, execution, self.stored.result() if self.stored else None)
        given = passage.inner
        is_passed_on = execution.started or (given and given.result.status is Status.OK)
        is_in_handlers_place = not is_passed_on and outcome.result.status is Status.OK
        if is_in_handlers_place and (refusal := await self._judge_answer(execution, given)):
            return refusal
        if execution.started or is_in_handlers_place:
            await self.engine.carried.through_middleware(self.execution or execution)
        return outcome

    async def _judge_answer(self, execution: Execution, given: Outcome | None) -> Outcome | None:
        """A cache or a fallback gives out nothing that a requirement denies, or that a rule holds."""
        coverage, judgement = self.call.plan.coverage, execution.judgement
        if not (coverage.require or coverage.rules or coverage.mistakes):
            return None
        if not judgement:
            judgement = await self.engine.decider.preview(self.call, execution.prepared, may_look_up=True)
            if judgement.is_held and not self.stored and (answer := await self._start()):
                return answer
        if judgement.is_held:
            return await self._unless_approved(given)
        if judgement.refusal and judgement.refusal[0] is not Status.RATE_LIMITED:
            execution.judgement = judgement
            return because(*judgement.refusal)
        return None

    async def _unless_approved(self, given: Outcome | None) -> Outcome | None:
        """What a held call gets instead of a middleware's answer. None if it may have that answer."""
        permit = self.execution and self.execution.permit
        if not permit:
            return Outcome(self.stored.result()) if self.stored else given or self._cancelled()
        if permit.is_unconfirmed:  # Its program has yet to ask the user.
            return given or await self._run()
        return self.engine.admission.of_suspension(self.call, is_kept=True)

    def _abandon(self) -> None:
        self._is_abandoned = True
        if self.execution:
            self.execution.cancel()

    # Finishing

    async def fail(self, error: BaseException) -> Result:
        """An error becomes the outcome. A cancellation is put on record, and raised again."""
        if isinstance(error, Exception):
            return await self.finish(self._explain(error), self.call.driver)
        if not (self.execution and self.execution.paused):
            is_closed = isinstance(error, GeneratorExit)  # Such a coroutine may not await.
            await self.finish(self._cancelled(), self.engine.blocking if is_closed else self.call.driver)
        raise error

    async def finish(self, outcome: Outcome, driver: Driver) -> Result:
        call, execution, recorder = self.call, self.execution, self.engine.recorder
        if execution and execution.outcome and execution.signal:  # No middleware can make an answer of it.
            outcome = execution.outcome
        if call.plan.runs_elsewhere and outcome.result.status is Status.RUNNING:
            if execution and self._go_ahead:
                return await self._hand_over(execution, self._go_ahead, driver)
            # It is a repeat's status, or a middleware's answer. Its caller would take either for a permit.
            outcome = because(Status.UNKNOWN if self.stored else Status.DENIED, reasons.GO_AHEAD_GIVEN())
        result = outcome.result
        if execution and execution.paused:  # Whatever a middleware says, it does wait.
            recorder.observe(call, call.id, Status.PENDING, time.perf_counter() - call.began)
            return result if result.question else execution.paused
        if stored := self.stored or (execution and execution.given_up):
            if execution and call.plan.secrets and call.plan.bears_on_trust:  # It may never come back here.
                await recorder.keep_trust(execution, None, driver)
            if stored.state is State.DONE:
                return stored.result()  # As recorded: middleware must not work on its own output.
            result.id, result.repairs = stored.id, tuple(map(str, load_repairs(stored.row.repairs)))
            recorder.observe(call, stored.id, result.status, time.perf_counter() - call.began)
            return result
        row = self.row = recorder.close(call, self.prepared, outcome, execution)
        try:
            if execution and (call.plan.coverage.is_kept or call.plan.bears_on_trust):
                await recorder.keep_result(execution, row, result, driver)
        finally:
            if execution and (execution.permit or execution.late):
                await recorder.commit(execution, row, outcome, driver)
            elif self.engine.store.writer.add(row) and result.status is not Status.CANCELLED:
                await self.engine.store.writer.catch_up(driver)
        return result

    async def _hand_over(self, execution: Execution, go_ahead: Result, driver: Driver) -> Result:
        """From here on, the call outlives this process."""
        self.engine.ledger.running.remove(execution)
        if self.call.plan.secrets and self.call.plan.bears_on_trust:
            await self.engine.recorder.keep_trust(execution, None, driver)
        return go_ahead

    @property
    def _has_started(self) -> bool:
        return bool(self.execution and self.execution.started)

    def _cancelled(self) -> Outcome:
        return cut_short(self.call, reasons.CANCELLED(), Status.CANCELLED, started=self._has_started)

    def _explain(self, error: Exception) -> Outcome:
        call = self.call
        if isinstance(error, KeyReusedError):
            return because(Status.INVALID, reasons.KEY_REUSED())
        if isinstance(error, UnstorableError):
            return because(Status.DENIED, error.reason)
        if not isinstance(error, StoreError):
            return explain(call, self.prepared, error, started=self._has_started)
        outcome = store_down(call, error)
        if self.stored:  # One on record may yet be approved and run.
            return Outcome(self.stored.result())
        if isinstance(error, UnconfirmedError):  # It may have landed. This refusal must not overwrite it.
            self.call = replace(call, id=new_id())
            if call.plan.options.background and not (self.execution and self.execution.needs_approval):
                why = reasons.STORE_LOST_AT_QUEUEING(id=call.id)
                outcome.result = cut_short(call, why, Status.TIMEOUT, started=True).result
        return outcome
