"""The tickets that this process holds: keeping them alive, and giving them back with their outcome."""

import threading
import time
from contextlib import suppress

from toolcrib.calls import Media, Status
from toolcrib.errors import NotFoundError, StoreError, log
from toolcrib.execution.identity import fingerprint
from toolcrib.execution.state import CallState
from toolcrib.store.durable_call import ENDED_EARLY, LEASE_SECONDS, DurableCall
from toolcrib.store.durable_calls import DurableCalls
from toolcrib.store.records import CallRow
from toolcrib.threads import ForkAware

_Ending = tuple[CallState, CallRow, tuple[Media, ...]]


class Leases(ForkAware):
    def __init__(self, tickets: DurableCalls) -> None:
        self._tickets = tickets
        super().__init__()

    def _reset(self) -> None:
        self._held: dict[str, CallState] = {}  # By runner.
        self._unwritten: list[_Ending] = []
        self._doubtful: list[tuple[CallState, DurableCall, bool]] = []
        self._retrying = threading.Lock()
        self._renewed_at = 0.0
        self._reported: dict[str, tuple[str, str]] = {}

    def __len__(self) -> int:
        return len(self._held)

    def hold(self, call: CallState, ticket: DurableCall) -> None:
        call.id, call.runner = ticket.id, ticket.runner
        self._held[ticket.runner] = call

    def doubt(self, call: CallState, ticket: DurableCall, *, keep: bool) -> None:
        """The store was lost as this claim was committing. If it landed, undo it when the store is back."""
        self._doubtful.append((call, ticket, keep))

    def finish(self, call: CallState, row: CallRow, media: tuple[Media, ...]) -> None:
        """Commit the outcome. If the store is down, it is kept and committed when the store is back."""
        try:
            self._write(call, row, media)
        except StoreError as error:
            log.error("%s The outcome of call %s is held in memory until it is back.", error, call.id)
            self._unwritten.append((call, row, media))

    def waiting(self, id: str) -> CallRow | None:
        """An outcome that is not committed yet."""
        return next((row for _, row, _ in reversed(self._unwritten[:]) if row.id == id), None)

    def cancel(self, id: str) -> None:
        for call in list(self._held.values()):
            if call.id == id and not call.cancelled:
                call.cancel()

    def tend(self) -> None:
        self._retry()
        running = {runner: (call.id, call.progress) for runner, call in list(self._held.items())}
        if not running:
            self._renewed_at = time.monotonic()
            return
        progress = {runner: entry for runner, entry in running.items() if entry[1]}
        if progress != self._reported or time.monotonic() > self._renewed_at + LEASE_SECONDS / 6:
            self._tickets.renew(running)
            self._renewed_at, self._reported = time.monotonic(), progress
        for id in self._tickets.cancelled_among([id for id, _ in running.values()]):
            self.cancel(id)

    def close(self) -> None:
        """Give up on what still runs, so that nobody has to wait for its lease to lapse."""
        self._retry()
        for runner, call in list(self._held.items()):
            with self._tickets.editing(call.id) as ticket:
                if ticket.state == "running" and ticket.runner == runner:
                    ticket.lapse()
            self._held.pop(runner, None)
            call.runner, call.stored = "", ticket.result()  # Whatever it does from now on goes unheard.
            call.cancel()

    def _retry(self) -> None:
        with self._retrying:
            while self._unwritten:
                self._write(*self._unwritten[0])
                del self._unwritten[0]
            while self._doubtful:
                call, claimed, keep = self._doubtful[0]
                with suppress(NotFoundError), self._tickets.editing(claimed.id) as ticket:
                    if ticket.runner == claimed.runner:
                        ticket.disclaim(fingerprint(call) if ticket.requirement else "", keep=keep)
                del self._doubtful[0]

    def _write(self, call: CallState, row: CallRow, media: tuple[Media, ...]) -> None:
        with suppress(NotFoundError), self._tickets.editing(call.id) as ticket:
            is_ours = ticket.runner == call.runner
            if is_ours and ticket.state == "running":
                if not call.started and (call.put_back or row.status == Status.CANCELLED):
                    ticket.release(fingerprint(call) if ticket.requirement else "", row.text)
                else:
                    ticket.finish(row, media)
            elif is_ours and not call.started and ticket.row.status == Status.UNKNOWN:
                ticket.finish(row, media)  # Only its runner knows that it never started.
            elif row.status not in ENDED_EARLY and row != ticket.row:
                ticket.log("finished late", detail=row.status)
                if is_ours and (ticket.state == "ready" or ticket.row.status in ENDED_EARLY):
                    ticket.finish(row, media)
        self._held.pop(call.runner, None)
