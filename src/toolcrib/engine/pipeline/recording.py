"""The outermost step: whatever happens inside, the call ends with one outcome, on record."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from copy import copy
from typing import Any

from toolcrib.base import reasons
from toolcrib.base.calls import Result, Status, ended_early, outcome
from toolcrib.base.drivers import Driver, Work, run_sync
from toolcrib.base.errors import StoreError
from toolcrib.base.limits import Limits
from toolcrib.base.scope import Observed
from toolcrib.base.threads import ForkAware, Workers
from toolcrib.engine.call.leases import Leases
from toolcrib.engine.call.outcomes import cut_short, explain, store_unreachable
from toolcrib.engine.call.results import shape
from toolcrib.engine.call.rows import row_of
from toolcrib.engine.call.state import CallState, Step
from toolcrib.engine.call.view import Middleware
from toolcrib.engine.pipeline.middleware import middleware
from toolcrib.store.log.records import CallRow
from toolcrib.store.store import Store

_OK = Status.OK
_LATE_NOTICE_SECONDS = 0.5
"""How long a caller waits for other processes to be told that its handler goes on."""

Observer = Callable[[Observed], None]
"""Told of each call, with its status and seconds. Must be quick, and never raise."""


class Recorder(ForkAware):
    def __init__(self, store: Store, leases: Leases, limits: Limits, blocking: Driver) -> None:
        self.observers: list[Observer] = []
        self.layers: list[Middleware] = []
        self._writer = store.writer
        self._audit = store.audit
        self._leases = leases
        self._limits = limits
        self._blocking = blocking
        self._late = Workers("late", 4)
        super().__init__()

    def _reset(self) -> None:
        self._counting = threading.Lock()

    async def record(self, call: CallState, steps: Step) -> Result:
        if self._writer.full:
            self._writer.turn_away(call.tool.name)
            result = (
                store_unreachable(call.id)
                if call.stored
                else outcome(Status.UNAVAILABLE, reasons.STORE_DOWN())
            )
            result.id = call.id
            return result
        try:
            if self._writer.is_behind:
                await self._writer.pause(call.driver)
            result = await steps(call)
        except Exception as error:  # noqa: BLE001 - an outcome is returned, not raised
            result = explain(call, error)
        except BaseException as error:
            if call.paused:
                raise
            if isinstance(error, GeneratorExit):  # A coroutine that is being closed may not await.
                call.driver = self._blocking
            await self._commit(call, cut_short(call, reasons.CANCELLED(), Status.CANCELLED))
            raise
        if call.paused:
            self._observe(call, Status.PENDING, time.perf_counter() - call.began)
            return result if result.question else call.paused  # Whatever a middleware says, it does wait.
        if call.runner or call.stored or call.late:
            return await self._commit(call, result)
        if self._writer.add(self._close(call, result)):
            await self._writer.catch_up(call.driver)
        return result

    async def record_rest(self, call: CallState, rest: Work[Result], driver: Driver) -> None:
        """Record the outcome of a call that was `pending` with a question, as the middleware leaves it."""
        was_shown = False

        async def replay(_: CallState) -> Result:
            nonlocal was_shown
            was_shown = True
            return ended

        try:
            ended = await rest
            call = copy(call)  # Its first caller may still be on the way out, with another driver.
            call.driver = driver
            result = await middleware(self.layers, replay)(call)
            if not was_shown:  # It is too late to refuse the call.
                result.status = ended.status
        except BaseException as error:
            call = copy(call)
            call.driver = self._blocking if isinstance(error, GeneratorExit) else driver
            why = ended_early(reasons.CANCELLED(), Status.CANCELLED, safe=False)
            await self._commit(call, outcome(*why))
            raise
        await self._commit(call, result)

    async def _commit(self, call: CallState, result: Result) -> Result:
        if stored := call.stored:
            if stored.status not in (Status.PENDING, Status.RUNNING):
                return stored  # As recorded: middleware must not work on its own output.
            result.id, result.repairs = stored.id, stored.repairs
            self._observe(call, result.status, time.perf_counter() - call.began)
            return result
        row, late = self._close(call, result), call.late
        held = self._late.submit(self._leases.hold_late, call.id) if late and not late.done() else None
        try:
            try:
                if held:
                    await call.driver.wait(held, _LATE_NOTICE_SECONDS)
            finally:
                if call.runner:
                    await call.driver.call(self._leases.finish, call, row, result)
                else:
                    self._writer.add(row)
        finally:
            if late:
                late.add_done_callback(lambda ended: self._late.submit(self._end_late, call, ended, held))
        return result

    def _close(self, call: CallState, result: Result) -> CallRow:
        """Complete the result, count the call, and make its record."""
        result.id, result.repairs = call.id, tuple(map(str, call.repairs)) if call.repairs else ()
        row = call.row = row_of(call, result, self._limits)
        stats, latency_ms = call.tool.shared.stats, row.duration_ms
        with self._counting:
            if call.started:
                stats.calls += 1
                stats.total_latency_ms += latency_ms
                if latency_ms > stats.max_latency_ms:
                    stats.max_latency_ms = latency_ms
                if result.status is not _OK:
                    stats.errors += 1
            else:
                stats.refusals += 1
        if self.observers:
            self._observe(call, result.status, latency_ms / 1000)
        return row

    def _observe(self, call: CallState, status: Status, seconds: float) -> None:
        for observer in self.observers:
            id = call.stored.id if call.stored else call.id
            observer(
                Observed(id, call.tool.name, call.tool.version, call.principal, call.scope, status, seconds)
            )

    def _end_late(self, call: CallState, ended: Future[Any], held: Future[None] | None) -> None:
        try:
            if not ended.cancelled():
                self._record_late(call, ended)
        finally:
            if held:
                held.result()
                self._leases.release_late(call.id)

    def _record_late(self, call: CallState, ended: Future[Any]) -> None:
        error = ended.exception()
        call.driver, call.detail = self._blocking, ""
        late = call.outcome = explain(call, error) if error else shape(call, ended.result())

        async def replay(_: CallState) -> Result:
            return late

        # The caller can read this result by id, so it passes the middleware like any other.
        result = run_sync(middleware(self.layers, replay)(call))
        result.status = late.status
        call.detail = f"The handler finished after its caller had stopped waiting.\n{call.detail}".strip()
        row = row_of(call, result, self._limits)
        if call.runner:
            self._leases.finish(call, row, result)
            return
        try:
            self._audit.add_late(row)
        except StoreError:
            self._writer.add(row)
