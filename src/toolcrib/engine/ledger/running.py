"""The calls that this process runs under its lease: keeping that alive, and hearing of cancellations."""

import time
from contextlib import suppress

from toolcrib.base.errors import NotFoundError, StoreError
from toolcrib.base.threads import ForkAware
from toolcrib.engine.call.execution import Execution, Permit
from toolcrib.store import leases
from toolcrib.store.calls.ticket import Ticket
from toolcrib.store.store import Store

_REPORTING_SECONDS = 0.25
"""Of each heartbeat, so that writing progress never makes the lease lapse."""


class RunningCalls(ForkAware):
    def __init__(self, store: Store) -> None:
        self._database = store.database
        self._calls = store.calls
        super().__init__()

    def _reset(self) -> None:
        self._held: dict[Execution, str] = {}
        """Each with the progress that the store has."""
        self._late: set[str] = set()

    def __len__(self) -> int:
        """How many are at work. One that waits for an answer is not worth waiting for."""
        return sum(each.question is None for each in list(self._held))

    def add(self, execution: Execution, permit: Permit) -> None:
        execution.permit = permit
        self._held[execution] = ""

    def remove(self, execution: Execution) -> None:
        self._held.pop(execution, None)

    def cancel(self, *ids: str) -> None:
        for each in list(self._held):
            if each.id in ids and not each.cancelled:
                each.cancel()

    def is_running(self, id: str) -> bool:
        """Whether this process knows the call's handler to be at work."""
        return id in self._late or any(each.id == id and each.outcome is None for each in list(self._held))

    def hold_late(self, id: str) -> None:
        """Tell every process that this call's handler goes on after its caller has stopped waiting."""
        self._late.add(id)
        with suppress(StoreError), self._database.transaction(durable=False) as session:
            self._calls.lease.renew(session)
            leases.add_late(session, id, self._calls.lease.id)

    def release_late(self, id: str) -> None:
        self._late.discard(id)
        with suppress(StoreError), self._database.transaction(durable=False) as session:
            leases.remove_late(session, id)

    def heartbeat(self) -> None:
        lease = self._calls.lease
        if (self._held or self._late) and lease.is_due:
            with self._database.transaction(durable=False) as session:
                lease.renew(session)
        if self._held:
            self.cancel(*set(leases.late_under(self._database, lease)) - self._late)
        end = time.monotonic() + _REPORTING_SECONDS
        for execution, reported in list(self._held.items()):
            if (progress := execution.progress) != reported and execution.runner and time.monotonic() < end:
                with suppress(NotFoundError), self._calls.editing(execution.id, durable=False) as ticket:
                    if is_runner_of(execution, ticket):
                        ticket.progress = progress
                if execution in self._held:
                    self._held[execution] = progress

    def give_up(self) -> None:
        """On what still runs, so that nobody has to wait for the lease to lapse."""
        for execution in list(self._held):
            if execution.runner:
                with suppress(NotFoundError), self._calls.transaction(execution.id) as (session, ticket):
                    if is_runner_of(execution, ticket):
                        ticket.lapse()
                    if execution.started and not execution.interrupt:  # A thread cannot be stopped.
                        leases.add_late(session, execution.id, execution.runner)
                    execution.given_up = ticket  # Whatever it does from now on goes unheard.
            self.remove(execution)
            execution.permit = None
            execution.cancel()


def is_runner_of(execution: Execution, ticket: Ticket) -> bool:
    return ticket.has_runner and ticket.runner == execution.runner
