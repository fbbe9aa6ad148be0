"""The durable calls that this process runs: claiming them, keeping them alive, and ending them."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from toolcrib.base.calls import Result, Status
from toolcrib.base.deadlines import LEASE_SECONDS
from toolcrib.base.errors import NotFoundError, StoreError, log
from toolcrib.base.threads import ForkAware
from toolcrib.engine.call.identity import fingerprint
from toolcrib.engine.call.state import CallState
from toolcrib.store.audit_log import beside_settlement
from toolcrib.store.calls import late_handlers
from toolcrib.store.calls.durable_call import ENDED_EARLY, DurableCall, State
from toolcrib.store.calls.durable_calls import Key
from toolcrib.store.db.database import Session, UnconfirmedError
from toolcrib.store.log.records import CallRow, load_reason, new_id
from toolcrib.store.store import Store

StartCheck = Callable[[Session, DurableCall, CallState], None]
"""Joins the transaction that starts a call. To stop the call, it moves it out of `State.READY`."""
EndHook = Callable[[Session, DurableCall, CallState], None]
"""Joins the transaction in which a call's runner reports on it, before the call is changed."""


class RefusedError(Exception):
    """A start check ended a new call. Nothing of it is stored, so that its key can be used again."""

    def __init__(self, result: Result) -> None:
        self.result = result


class _Ending(NamedTuple):
    call: CallState
    row: CallRow
    result: Result


class _Unconfirmed(NamedTuple):
    """A claim during whose commit the store was lost. If it landed, it is undone when the store is back."""

    call: CallState
    claimed: DurableCall
    keep: bool


class Leases(ForkAware):
    def __init__(self, store: Store) -> None:
        self.start_checks: list[StartCheck] = []
        self.end_hooks: list[EndHook] = []
        self._database = store.database
        self._calls = store.calls
        self._writer = store.writer
        super().__init__()

    def _reset(self) -> None:
        self._held: dict[str, CallState] = {}  # By runner.
        self._late: set[str] = set()
        self._unwritten: list[_Ending] = []
        self._unconfirmed: list[_Unconfirmed] = []
        self._retrying = threading.Lock()
        self._renewed_at = 0.0
        self._reported: dict[str, str] = {}

    def __len__(self) -> int:
        """How many are at work. One that waits for an answer is not worth waiting for."""
        return sum(call.question is None for call in list(self._held.values()))

    def open(self, call: CallState, new: DurableCall, key: Key | None, fingerprint: str) -> DurableCall:
        """Store a call, and start it if nothing has to wait. A repeat gets the earlier call."""

        def start(session: Session) -> None:
            if new.state is State.READY and not new.background:
                self._start(session, new, call, new_id())
            if new.state is State.DONE:
                raise RefusedError(new.result())

        try:
            durable = self._calls.open(new, key, fingerprint, start)
        except UnconfirmedError:
            if new.runner:  # Its caller is told to try again, and only a key makes that the same call.
                self._unconfirmed.append(_Unconfirmed(call, new, keep=key is not None))
            raise
        self._writer.count_durable_call()
        call.id, call.stored = durable.id, durable.result()
        if durable is new and durable.state is State.RUNNING:
            self._hold(call, durable)
        return durable

    def adopt(self, call: CallState, new: DurableCall, change: Callable[[], None]) -> None:
        """Store a call that is already running, with a first change to it, and hold its lease."""
        new.claim(new_id())
        change()
        try:
            self._calls.open(new, None, "", lambda _: None)
        except UnconfirmedError:
            call.id = new_id()  # If the commit landed, that one lapses. It must not overwrite the outcome.
            raise
        self._writer.count_durable_call()
        self._hold(call, new)

    def claim(self, call: CallState) -> DurableCall:
        """Start a stored call that is ready. Only one taker succeeds, and that one gets `call.runner`."""
        runner = new_id()
        try:
            with self._calls.transaction(call.id) as (session, durable):
                if durable.state is State.READY and durable.revision == call.revision:
                    self._start(session, durable, call, runner)
        except UnconfirmedError:
            if durable.runner == runner:
                self._unconfirmed.append(_Unconfirmed(call, durable, keep=True))
            raise
        call.stored = durable.result()
        if durable.runner == runner:
            self._hold(call, durable)
        return durable

    def finish(self, call: CallState, row: CallRow, result: Result) -> None:
        """Commit the outcome. If the store is down, it is kept and committed when the store is back."""
        try:
            self._write(call, row, result)
        except StoreError as error:
            log.error("%s The outcome of call %s is held in memory until it is back.", error, call.id)
            self._unwritten.append(_Ending(call, row, result))

    def waiting(self, id: str) -> CallRow | None:
        """An outcome that is not committed yet."""
        return next((each.row for each in reversed(self._unwritten[:]) if each.row.id == id), None)

    def cancel(self, id: str) -> None:
        for call in list(self._held.values()):
            if call.id == id and not call.cancelled:
                call.cancel()

    def is_running(self, id: str) -> bool:
        """Whether this process knows the call's handler to be at work."""
        held = (call for call in list(self._held.values()) if call.outcome is None)
        return id in self._late or any(call.id == id for call in held)

    def hold_late(self, id: str) -> None:
        """Tell every process that this call's handler goes on after its caller has stopped waiting."""
        self._late.add(id)
        with suppress(StoreError), self._database.transaction(durable=False) as session:
            late_handlers.add(session, id)

    def release_late(self, id: str) -> None:
        self._late.discard(id)
        with suppress(StoreError), self._database.transaction(durable=False) as session:
            late_handlers.remove(session, id)

    def heartbeat(self) -> None:
        self._retry()
        held = sorted(self._held.copy().items())
        late = self._late.copy() | {call.id for _, call in held if call.cancelled}
        if not held and not late:
            self._renewed_at = time.monotonic()
            return
        progress = {runner: call.progress for runner, call in held if call.progress}
        if progress != self._reported or time.monotonic() > self._renewed_at + LEASE_SECONDS / 6:
            with self._database.transaction(durable=False) as session:
                for runner, call in held:
                    self._calls.renew(session, call.id, runner, call.progress)
                late_handlers.renew(session, late)
            self._renewed_at, self._reported = time.monotonic(), progress
        for id in self._calls.cancelled_among([call.id for _, call in held]) if held else ():
            self.cancel(id)

    def close(self) -> None:
        """Give up on what still runs, so that nobody has to wait for its lease to lapse."""
        self._retry()
        for runner, call in list(self._held.items()):
            with self._calls.editing(call.id) as durable:
                if durable.state is State.RUNNING and durable.runner == runner:
                    durable.lapse()
            self._held.pop(runner, None)
            call.runner, call.stored = "", durable.result()  # Whatever it does from now on goes unheard.
            call.cancel()

    def _start(self, session: Session, durable: DurableCall, call: CallState, runner: str) -> None:
        # A version does not cover options, which a deployment may have changed since.
        durable.idempotent &= call.tool.spec.options.idempotent
        if durable.attempts and not durable.idempotent:
            durable.give_up()
        for check in self.start_checks:
            if durable.state is State.READY:
                check(session, durable, call)
        if durable.state is State.READY:
            durable.claim(runner)

    def _end(self, session: Session, durable: DurableCall, call: CallState) -> None:
        for hook in self.end_hooks:
            hook(session, durable, call)

    def _hold(self, call: CallState, durable: DurableCall) -> None:
        call.id, call.runner, call.stored = durable.id, durable.runner, None
        self._held[durable.runner] = call

    def _retry(self) -> None:
        with self._retrying:
            while self._unwritten:
                self._write(*self._unwritten[0])
                del self._unwritten[0]
            while self._unconfirmed:
                call, claimed, keep = self._unconfirmed[0]
                with suppress(NotFoundError), self._calls.transaction(claimed.id) as (session, durable):
                    if durable.runner == claimed.runner:
                        self._end(session, durable, call)
                        durable.undo_unconfirmed_claim(fingerprint(call), keep=keep)
                del self._unconfirmed[0]

    def _write(self, call: CallState, row: CallRow, result: Result) -> None:
        with suppress(NotFoundError), self._calls.transaction(call.id) as (session, durable):
            if durable.runner == call.runner:
                self._end(session, durable, call)
            if durable.runner == call.runner and durable.state is State.RUNNING:
                _end_own(durable, call, row, result)
            else:
                _end_late(session, durable, call, row, result)
                if durable.runner == call.runner and call.id not in self._late:
                    late_handlers.remove(session, call.id)
        self._held.pop(call.runner, None)


def _end_own(durable: DurableCall, call: CallState, row: CallRow, result: Result) -> None:
    is_cancelled = row.status == Status.CANCELLED
    if not call.started and (call.put_back or is_cancelled):
        durable.release(fingerprint(call), load_reason(row.reason) or row.text)
    elif is_cancelled and durable.background and not call.cancelled:
        durable.lapse()  # Nobody asked for that: the loop that it ran on has ended.
    else:
        durable.finish(row, result)


def _end_late(session: Session, durable: DurableCall, call: CallState, row: CallRow, result: Result) -> None:
    """The call was cancelled, timed out or given up for lost while its runner went on."""
    is_ours, stored = durable.runner == call.runner, durable.row
    if is_ours and not call.started and stored.status == Status.UNKNOWN:
        durable.finish(row, result)  # Only its runner knows that it never started.
    elif row.status not in ENDED_EARLY and row != stored:
        durable.log("finished late", detail=row.status)
        if is_ours and (durable.state is State.READY or stored.status in ENDED_EARLY or stored.is_settled):
            durable.finish(beside_settlement(session, stored, row), result)
