"""The last phase: whatever happened, the call ends with one outcome, on record."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import Any

from toolcrib.base import clock, reasons
from toolcrib.base.calls import Result, Status, ended_early
from toolcrib.base.decimals import Path, decimal_paths
from toolcrib.base.drivers import Driver, Work, run_sync
from toolcrib.base.errors import StoreError
from toolcrib.base.parts import read
from toolcrib.base.relay import Signal
from toolcrib.base.scope import Observed
from toolcrib.base.serialization import dump_json, members_of
from toolcrib.base.threads import ForkAware, Workers
from toolcrib.engine.call.execution import Execution, Permit
from toolcrib.engine.call.outcomes import explain
from toolcrib.engine.call.prepared import Prepared
from toolcrib.engine.call.request import Request
from toolcrib.engine.call.results import Outcome, because, shape
from toolcrib.engine.call.rows import row_of
from toolcrib.engine.decide import proposed_call
from toolcrib.engine.ledger.jobs import Finish
from toolcrib.engine.ledger.ledger import Ledger
from toolcrib.engine.middleware import shown
from toolcrib.policy.stored_values import UNKNOWN_RESULT, as_data
from toolcrib.policy.traces import Trace, trace_of
from toolcrib.store.history import transcripts, trusted
from toolcrib.store.history.conversations import Entry, Kind
from toolcrib.store.history.transcripts import Line
from toolcrib.store.log.records import CallRow
from toolcrib.store.store import Store

_OK = Status.OK
_MAY_HAVE_RUN = (_OK, Status.UNKNOWN)
_FAILED = (Status.ERROR, Status.INVALID, Status.DENIED, Status.UNAVAILABLE)
_DID_NOTHING = (reasons.TOOL_ERROR, reasons.UNAVAILABLE, reasons.NOT_CONNECTED)
"""The handler said so itself, or never reached its upstream. After any other failure it may have paid."""
_LATE_NOTICE_SECONDS = 0.5
"""How long a caller waits for other processes to be told that its handler goes on."""

Observer = Callable[[Observed], None]
"""Told of each call, with its status and seconds. Must be quick, and never raise."""


class Recorder(ForkAware):
    def __init__(self, store: Store, ledger: Ledger, blocking: Driver) -> None:
        self.observers: list[Observer] = []
        self._writer = store.writer
        self._audit, self._database = store.audit, store.database
        self._ledger = ledger
        self._blocking = blocking
        self._late = Workers("late", 4)
        super().__init__()

    def _reset(self) -> None:
        self._counting = threading.Lock()

    def close(
        self, call: Request, prepared: Prepared | None, outcome: Outcome, execution: Execution | None
    ) -> CallRow:
        """Complete the result, count the call, and make its record."""
        row = row_of(call, prepared, outcome, execution)
        stats, latency_ms, status = call.plan.tool.shared.stats, row.duration_ms, outcome.result.status
        with self._counting:
            if execution and execution.started:
                stats.calls += 1
                stats.total_latency_ms += latency_ms
                if latency_ms > stats.max_latency_ms:
                    stats.max_latency_ms = latency_ms
                if status is not _OK and not outcome.signal:
                    stats.errors += 1
            else:
                stats.refusals += 1
        if execution:
            execution.is_over = True
        is_gap = (scope := call.scope) and scope.id and call.plan.leaves_gaps and status in _MAY_HAVE_RUN
        if is_gap and scope and not (execution and execution.runner):
            self._writer.add_gap(scope, row.tool)
        if self.observers and not call.lookup:
            self.observe(call, call.id, status, latency_ms / 1000)
        return row

    def observe(self, call: Request, id: str, status: Status, seconds: float) -> None:
        tool = call.plan.tool
        for observer in self.observers:
            observer(Observed(id, tool.name, tool.version, call.principal, call.scope, status, seconds))

    async def commit(self, execution: Execution, row: CallRow, outcome: Outcome, driver: Driver) -> None:
        """For a call that has a permit, or whose handler goes on. Others need only the writer."""
        permit, late = execution.permit, execution.late
        held = self._late.submit(self._ledger.running.hold_late, row.id) if late and not late.done() else None
        try:
            try:
                if held:
                    await driver.wait(held, _LATE_NOTICE_SECONDS)
            finally:
                if not execution.runner:
                    self._writer.add(row)
                if permit:
                    await self._ledger.finish(_finish(execution, permit, row, outcome), driver)
        finally:
            if late:
                late.add_done_callback(
                    lambda ended: self._late.submit(self._end_late, execution, ended, held)
                )

    async def keep_result(self, execution: Execution, row: CallRow, result: Result, driver: Driver) -> None:
        """What later calls may read of it, and the ledger does not commit. First, so no reader is ahead."""
        own, plan = execution.outcome, execution.call.plan
        if not (execution.scope and execution.scope.id):
            return
        # Not if a middleware has made an answer of a failure, whose text may be anyone's.
        is_ok = row.status == _OK and (own.result.status is _OK if own else not execution.judgement)
        if plan.bears_on_trust:
            await self.keep_trust(execution, _as_recorded(row, result)[0] if is_ok else None, driver)
        # A middleware has answered in the handler's place, as a cache does. That is among `calls` too.
        if plan.coverage.is_kept and row.status == _OK and not (execution.started or execution.permit):
            trace = trace_of(proposed_call(execution.call, execution.prepared, clock.moment()), ())
            try:
                if trace and (line := _as_said(trace, row, result)):
                    await driver.call(transcripts.add, self._database, line)
            except StoreError:
                self._writer.add_gap(execution.scope, row.tool)

    async def keep_trust(self, execution: Execution, result: str | None, driver: Driver) -> None:
        """With no `ok` result, only its secrets are seen to."""
        if execution.scope and execution.scope.id:
            with suppress(StoreError):  # The policy then asks more.
                await driver.call(self._keep_trust, execution, result)

    def _keep_trust(self, execution: Execution, result: str | None) -> None:
        from toolcrib.policy.trust.checking import forget_secrets
        from toolcrib.policy.trust.keeping import of_result

        # As they were sent, since the handler may have changed its own.
        sent = Prepared(execution.call.plan, {}, execution.prepared.text, (), is_as_sent=True)
        call = proposed_call(execution.call, sent, clock.moment())
        if result is not None and call.coverage.gives_trust:
            trusted.add(self._database, of_result(call, result))
        if sent.plan.secrets:
            forget_secrets(self._database, call)

    async def record_rest(self, execution: Execution, rest: Work[Outcome], driver: Driver) -> None:
        """Record the outcome of a call that was `pending` with a question, as the middleware leaves it."""
        outcome = because(*ended_early(reasons.CANCELLED(), Status.CANCELLED, safe=False))
        try:
            outcome = await shown(execution, replace(execution.call, driver=driver), await rest)
        except GeneratorExit:  # A coroutine that is being closed may not await.
            driver = self._blocking
            raise
        finally:
            if not execution.given_up:
                row = self.close(execution.call, execution.prepared, outcome, execution)
                try:
                    await self.keep_result(execution, row, outcome.result, driver)
                finally:
                    await self.commit(execution, row, outcome, driver)

    def _end_late(self, execution: Execution, ended: Future[Any], held: Future[None] | None) -> None:
        try:
            if not ended.cancelled():
                self._record_late(execution, ended)
            elif permit := execution.permit:  # It has stopped, and has nothing to add to its record.
                self._release_things(execution, permit)
        finally:
            if held:
                held.result()
                self._ledger.running.release_late(execution.id)

    def _release_things(self, execution: Execution, permit: Permit) -> None:
        if (trace := permit.judgement and permit.judgement.trace) and (trace.things or trace.line):
            call = execution.call
            outcome = because(
                *ended_early(reasons.CANCELLED(), Status.CANCELLED, safe=call.plan.options.idempotent)
            )
            row = row_of(call, execution.prepared, outcome, execution)
            run_sync(
                self._ledger.finish(_finish(execution, permit, row, outcome, is_late=True), self._blocking)
            )

    def _record_late(self, execution: Execution, ended: Future[Any]) -> None:
        call, error = replace(execution.call, driver=self._blocking), ended.exception()
        own = execution.outcome = (
            explain(call, execution.prepared, error, started=True)
            if error
            else shape(call.plan.masker, ended.result())
        )
        outcome = run_sync(shown(execution, call, own))
        outcome.result.status = own.result.status
        outcome.detail = (
            f"The handler finished after its caller had stopped waiting.\n{outcome.detail}".strip()
        )
        row = row_of(call, execution.prepared, outcome, execution)
        if permit := execution.permit:
            run_sync(
                self._ledger.finish(_finish(execution, permit, row, outcome, is_late=True), self._blocking)
            )
        try:
            if not execution.runner:
                self._audit.add_late(row)
        except StoreError:
            self._writer.add(row)


def _finish(
    execution: Execution, permit: Permit, row: CallRow, outcome: Outcome, *, is_late: bool = False
) -> Finish:
    job = Finish(execution, permit, row, outcome.result, put_back=outcome.put_back, is_late=is_late)
    job.has_ticket = execution.is_kept
    if (judgement := permit.judgement) is None:
        return job
    own = execution.outcome.result if execution.outcome else None
    is_only_try = permit.attempt == 1 and not execution.was_retried
    if own and reasons.PAUSED.matches(own.reason):  # Like any call that waits, it holds nothing.
        job.gives_back = bool(judgement.charges) and is_only_try and execution.signal is Signal.PAUSE_BEFORE
        if (trace := judgement.trace) and job.has_ticket and execution.signal is not Signal.PAUSE_BEFORE:
            # It may have acted first. When it goes on, it passes over what it has left itself.
            job.entries = [*trace.used_up(clock.now()), *trace.no_read(clock.now(), Kind.UNSURE)]
            job.line = trace.said(transcripts.FAILED, ())
        return job
    did_nothing = bool(
        is_only_try and own and own.reason and any(each.matches(own.reason) for each in _DID_NOTHING)
    )
    never_ran = is_only_try and not execution.started
    job.gives_back = bool(judgement.charges) and (never_ran or did_nothing)
    # Its own `ToolError` says that what it relied on is as it was.
    has_declined = did_nothing and own and reasons.TOOL_ERROR.matches(own.reason)
    if (trace := judgement.trace) and not never_ran and not (has_declined and trace.things):
        job.keeps_things = row.status == Status.UNKNOWN or execution.is_running
        now, is_ok = clock.now(), own is not None and own.status is _OK
        # After a failure, a middleware's answer may be the data or an apology. Neither may be counted on.
        is_fallback = own is not None and not is_ok and row.status == _OK
        if is_ok and row.status == _OK:
            job.line = _as_said(trace, row, outcome.result)
        elif is_fallback:
            job.line = trace.line
        elif not execution.call.plan.options.read_only:
            if job.keeps_things or not execution.started:
                job.line = trace.line
            elif not did_nothing:  # If only a middleware failed, it was made, though nobody got its result.
                job.line = trace.said(UNKNOWN_RESULT if is_ok else transcripts.FAILED, ())
        if is_ok and row.status == _OK and not is_late:
            job.entries = _as_read(trace, now, permit.began, row, outcome.result)
        elif is_fallback:
            job.entries = trace.no_read(now, Kind.UNSURE)
        elif own and own.status in _FAILED and not execution.call.plan.is_risky:
            job.entries = trace.no_read(now, Kind.FAILED)
        else:  # A risky tool that crashed may have changed things first.
            job.entries = trace.no_read(now, Kind.DECLINED if did_nothing else Kind.UNSURE)
        if not job.keeps_things:
            job.entries = [*trace.used_up(now), *job.entries]
    elif trace and row.status == _OK:  # A middleware has answered.
        job.line = _as_said(trace, row, outcome.result)
    return job


def _as_read(trace: Trace, now: float, began: int, row: CallRow, result: Result) -> list[Entry]:
    if not (trace.arguments and trace.subjects):
        return trace.read(now, began, "", ())
    text, _, decimals = _as_recorded(row, result)
    return trace.read(now, began, text, decimals)


def _as_said(trace: Trace, row: CallRow, result: Result) -> Line | None:
    if not trace.line:
        return None
    text, is_json, decimals = _as_recorded(row, result)
    return trace.said(text if is_json else dump_json(as_data(text)), decimals)


def _as_recorded(row: CallRow, result: Result) -> tuple[str, bool, Iterable[Path]]:
    """The whole result without its secrets, whether that is JSON, and where it had a `Decimal`."""
    # An upstream's structured content may have text beside it, which the record's text has too.
    if result.parts and not (reading := read(result.parts)).media:
        return (
            (reading.value, False, ())
            if isinstance(reading.value, str)
            else (dump_json(reading.value), True, ())
        )
    if not row.kind:
        return UNKNOWN_RESULT, True, ()
    is_json = row.kind.endswith("json")
    return row.value_text, is_json, decimal_paths(result.value, members_of) if is_json else ()
