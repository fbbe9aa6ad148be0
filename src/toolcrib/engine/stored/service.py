"""The one owner of a stored call's life: who reaches it, and resuming, cancelling and settling it."""

import time
from collections.abc import Callable
from dataclasses import replace

from toolcrib.approvals.access import acts_for, is_delegate, oversees, reaches, reads_all_calls
from toolcrib.approvals.decisions import ApprovalBackend
from toolcrib.approvals.service import ApprovalService
from toolcrib.base import reasons
from toolcrib.base.calls import Principal, Progress, Result, Status, outcome
from toolcrib.base.deadlines import StoreBudget
from toolcrib.base.drivers import Driver
from toolcrib.base.errors import NotFoundError, StoreError, ToolcribError, log
from toolcrib.base.limits import Limits
from toolcrib.base.messages import Reason
from toolcrib.base.questions import Answer
from toolcrib.base.scope import Scope, current_scope
from toolcrib.engine.call.outcomes import store_unreachable
from toolcrib.engine.call.plan import Plan
from toolcrib.engine.call.request import Request
from toolcrib.engine.flow import Engine
from toolcrib.engine.run.asking import Asking
from toolcrib.engine.stored.calls import Calls, Decider, ends_waiting
from toolcrib.engine.stored.decider import LocalApprovals, LocalDecider
from toolcrib.engine.stored.delivery import Delivery, is_at_home
from toolcrib.engine.stored.reporting import Reporter
from toolcrib.store import leases
from toolcrib.store.calls.ticket import State, Ticket
from toolcrib.store.db.database import digest
from toolcrib.store.log.records import CallRow, Record
from toolcrib.store.principals import current_principal
from toolcrib.tools.arguments.refusals import InvalidArguments

Found = Ticket | CallRow

_LONGEST_SLEEP_SECONDS = 3600  # A lock's timeout must be finite.


class CallService(Calls):
    def __init__(
        self,
        engine: Engine,
        approvals: ApprovalService,
        asking: Asking,
        limits: Limits,
        catch_up: Callable[[], None],
    ) -> None:
        self.approvals = approvals
        self.is_draining = False
        """A server is stopping, so no wait may hold it up."""
        self._engine = engine
        self._store = engine.store
        self._catalog = catalog = engine.catalog
        self._asking = asking
        self._limits = limits
        self._catch_up = catch_up
        self._reporter = Reporter(engine)
        self.delivery = Delivery(engine.store.database, catalog, engine.plans, self._row)

    # Who reaches a call

    def read(self, id: str, principal: Principal | None) -> Found | None:
        id, store = str(id), self._store
        found = (
            self._engine.ledger.waiting(id)
            or store.writer.find(id)
            or store.calls.get(id)
            or store.audit.committed(id)
        )
        if found is None or principal is None:
            return found
        return found if (row := row_in(found)).is_from(principal) and not row.lookup_for else None

    def scope(self, viewer: Principal, id: str) -> Principal | None:
        """The `principal` with which a server's caller reaches this call: None for one that they oversee."""
        found = self.read(id, None) if is_delegate(viewer) or reads_all_calls(viewer) else None
        return None if found and oversees(viewer, row_in(found)) else viewer

    def answerer(self, viewer: Principal, id: str) -> Principal | None:
        """Like `scope`, for an answer or a report. No administrator speaks for another caller."""
        found = self.read(id, None) if is_delegate(viewer) else None
        return None if found and acts_for(viewer, row_in(found)) else viewer

    def current(self, caller: Principal) -> Principal | None:
        with self._store.database.session() as session:
            return current_principal(session, caller)

    def approval_backend(self) -> ApprovalBackend:
        return LocalApprovals(self.approvals)

    def decider(self, caller: Principal, approver: Principal | None) -> Decider:
        return LocalDecider(self.approvals, caller, approver or caller)

    def records(self, scope: Scope) -> list[Record]:
        return self._store.audit.conversation(scope.owner, scope.id)

    def unreported(self, scope: Scope, reference: str) -> list[str]:
        found = self._store.calls.permits(scope, digest(reference))
        rows = [each.row for each in found if each.awaits_report]
        return [*{(row.tool, row.id if row.is_erased else row.arguments): row.id for row in rows}.values()]

    def kept(self, id: str) -> str:
        found = self._store.calls.get(id)
        return found.kept if found else ""

    # Following it

    def result(self, id: str, principal: Principal | None) -> Result:
        return self.delivery.by_id(_result(self._look(id, principal)))

    async def resume(
        self, id: str, principal: Principal | None, driver: Driver, on_progress: Progress | None = None
    ) -> Result:
        result, ticket = await self._run_if_ready(id, principal, driver, on_progress, StoreBudget())
        # A call takes its labels as it starts, which is enough if it is read where it was made.
        return result if ticket and is_at_home(ticket.row) else await self._delivered(result, driver)

    async def run_if_ready(
        self, id: str, principal: Principal | None, driver: Driver, *, as_worker: bool = False
    ) -> Result:
        """Only a worker takes a call from the background queue."""
        return (await self._run_if_ready(id, principal, driver, None, StoreBudget(), as_worker))[0]

    async def _run_if_ready(
        self,
        id: str,
        principal: Principal | None,
        driver: Driver,
        on_progress: Progress | None,
        budget: StoreBudget,
        as_worker: bool = False,
    ) -> tuple[Result, Ticket | None]:
        """With its ticket, if it was ready."""
        ready = await driver.call(self._to_run, id, principal, as_worker, budget=budget)
        if isinstance(ready, Result):
            return ready, None
        ticket, plan, caller = ready
        call = Request(
            ticket.id,
            plan,
            ticket.payload,
            caller,
            current_scope(),
            driver,
            time.perf_counter(),
            None,
            on_progress,
        )
        return await self._engine.run(call, ticket, budget=budget), ticket

    async def wait(
        self,
        id: str,
        principal: Principal | None,
        driver: Driver,
        seconds: float | None,
        on_progress: Progress | None = None,
    ) -> Result:
        deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
        while True:
            with self._store.calls.watchers.watching(str(id)) as watch:
                budget = StoreBudget()
                found = await driver.call(self._look, id, principal, budget=budget)
                if isinstance(found, Ticket) and found.state is State.CLEARED:
                    result, _ = await self._run_if_ready(id, principal, driver, on_progress, budget)
                else:
                    result = _result(found)
                left = deadline - time.monotonic()
                if ends_waiting(result) or left <= 0:
                    break
                if self.is_draining and seconds is not None:
                    break
                watch.seen = found.state if isinstance(found, Ticket) else ()
                await driver.wait(watch.changed, min(left, _LONGEST_SLEEP_SECONDS))
        return await self._delivered(result, driver)

    def stop_waiting(self) -> None:
        """Let every wait that has a time limit return now."""
        self.is_draining = True
        self._store.calls.watchers.wake_all()

    # Answering its questions

    async def reply(self, id: str, principal: Principal | None, answer: Answer, driver: Driver) -> Result:
        return await driver.call(self._reply, id, principal, answer)

    def needs_this_thread(self, id: str) -> bool:
        return self._asking.runs_here(id)

    def _reply(self, id: str, principal: Principal | None, answer: Answer) -> Result:
        from toolcrib.engine.call.answers import checked_answer

        found = self._look(id, principal)
        if not isinstance(found, Ticket) or found.state is State.DONE:
            return self.delivery.by_id(_result(found))
        if not found.question:
            return outcome(Status.INVALID, reasons.NO_QUESTION(id=id), id)
        question, shown = found.open_question, ""
        if question is None or answer.number not in (None, question.number):
            return self.delivery.by_id(found.result())
        if waiting := self._while_suspended(found):
            return waiting  # Without its question, or it would be asked at once again.
        if answer.action == "accept":
            try:
                data, shown = checked_answer(answer.data, question.schema, self._limits)
            except InvalidArguments as error:
                refusal = outcome(Status.INVALID, reasons.BAD_ANSWER(problem=str(error)), id)
                return replace(refusal, question=question)
            answer = answer._replace(data=data)
        try:
            with self._store.calls.editing(id) as call:
                if call.open_question == question:
                    call.take_answer(answer, principal.id if principal else "", shown)
        except StoreError as error:
            return _down(id, error)
        return self.delivery.by_id(call.result())

    # Ending it

    def cancel(self, id: str, principal: Principal | None, by: Principal | None = None) -> Result:
        found = self._look(id, principal)
        if not isinstance(found, Ticket) or found.state is State.DONE:
            return self.delivery.by_id(_result(found))
        try:
            with self._store.calls.transaction(id) as (session, call):
                if call.has_runner:
                    leases.add_late(session, id, call.runner)
                if call.state is not State.DONE:
                    call.cancel(actor.id if (actor := by or principal) else "")
        except StoreError as error:
            return _down(id, error)
        except NotFoundError:  # It had no ticket, and has just ended.
            return self.result(id, principal)
        self._engine.ledger.running.cancel(id)
        return self.delivery.by_id(call.result())

    async def report(
        self, id: str, principal: Principal | None, value: object, error: str | None, driver: Driver
    ) -> Result:
        found = await driver.call(self._look, id, principal)
        if isinstance(found, Result):
            return found
        if not (isinstance(found, Ticket) and found.permit and found.runner):
            return outcome(Status.INVALID, reasons.NOTHING_TO_REPORT(id=id), id)
        if found.awaits_report:
            await self._reporter.report(found, value, error, driver)
            if self._engine.ledger.waiting(id):  # Its caller is to report again, in case this process ends.
                return store_unreachable(id)
        return await driver.call(self.result, id, principal)

    def settle(self, id: str, status: str, by: Principal | None, note: str) -> Result:
        if status not in (Status.OK, Status.ERROR):
            raise ToolcribError(
                f"Settle a call as 'ok' (it took effect) or 'error' (it did not), not {status!r}."
            )
        found = self.read(id, None)
        if found is None or (by and not reaches(by, row_in(found).tenant)):
            raise NotFoundError(reasons.NO_SUCH_CALL(id=str(id)))
        if row_in(found).status == Status.UNKNOWN and self._engine.ledger.running.is_running(id):
            raise ToolcribError(reasons.STILL_RUNNING(id=id))
        finding = reasons.SETTLED_OK if status == Status.OK else reasons.SETTLED_ERROR
        note = str(note).rstrip()
        self._store.audit.settle(
            id, Status(status), finding(note=note and reasons.NOTE(text=note)), by.id if by else ""
        )
        return self.result(id, None)

    async def _delivered(self, result: Result, driver: Driver) -> Result:
        return await driver.call(self.delivery.by_id, result) if self.delivery.is_needed else result

    def _row(self, id: str) -> CallRow | None:
        found = self.read(id, None)
        return row_in(found) if found else None

    def _look(self, id: str, principal: Principal | None) -> Found | Result:
        try:
            return self.read(id, principal) or outcome(
                Status.NOT_FOUND, reasons.NO_SUCH_CALL(id=str(id)[:100]), id
            )
        except StoreError as error:
            return _down(id, error)

    def _to_run(
        self, id: str, principal: Principal | None, as_worker: bool
    ) -> tuple[Ticket, Plan, Principal] | Result:
        """What it takes to run the call, or why it does not run now."""
        found = self._look(id, principal)
        if not isinstance(found, Ticket) or found.permit:
            return _result(found)
        if not (found.is_ready if as_worker else found.state is State.CLEARED):
            return found.result()
        try:
            return self._runnable(found, principal)
        except StoreError as error:
            return _down(id, error)

    def _runnable(
        self, ticket: Ticket, principal: Principal | None
    ) -> tuple[Ticket, Plan, Principal] | Result:
        # Another process's rollback, disable or suspension must count now, not within the second.
        self._catch_up()
        self._catalog.refresh()
        self._store.suspensions.refresh()
        if waiting := self._while_suspended(ticket):
            return waiting
        if (caller := principal or self.current(ticket.caller.principal())) is None:
            with self._store.calls.editing(ticket.id) as ticket:
                if ticket.is_ready:
                    ticket.end(Status.DENIED, reasons.CALLER_GONE())
            return ticket.result()
        tool = self._catalog.runnable(ticket.row.tool, ticket.row.version)
        if not isinstance(tool, Reason):
            tool = tool.outage(caller) or tool
        if principal is None and not ticket.caller.is_complete:
            tool = reasons.ATTRIBUTES_NOT_KEPT()
        if ticket.is_locked:
            tool = reasons.NO_ENCRYPTION_KEY()
        if isinstance(tool, Reason):
            return outcome(
                Status.UNAVAILABLE, reasons.CANNOT_RUN_YET(name=ticket.row.tool, why=tool), ticket.id
            )
        return ticket, self._engine.plans.of(tool), caller

    def _while_suspended(self, ticket: Ticket) -> Result | None:
        who = self._store.suspensions.stopping(*ticket.row.callers())
        return outcome(Status.PENDING, reasons.WAITS_SUSPENDED(who=who), ticket.id) if who else None


def row_in(found: Found) -> CallRow:
    return found.row if isinstance(found, Ticket) else found


def _result(found: Found | Result) -> Result:
    return found if isinstance(found, Result) else found.result()


def _down(id: str, error: StoreError) -> Result:
    log.error("%s", error)
    return store_unreachable(id)
