"""Calls by id: reading, resuming, waiting for, cancelling and settling them."""

import time
from collections.abc import Callable

from toolcrib.calls import Principal, Progress, Result, Status
from toolcrib.definitions.tool import Tool
from toolcrib.drivers import Driver
from toolcrib.errors import NotFoundError, StoreError, ToolcribError, log
from toolcrib.execution.leases import Leases
from toolcrib.execution.outcomes import out_of_reach
from toolcrib.execution.state import CallState, unavailable
from toolcrib.pipeline.pipeline import Pipeline
from toolcrib.store.audit import Audit
from toolcrib.store.durable_call import DurableCall
from toolcrib.store.durable_calls import DurableCalls
from toolcrib.store.records import CallRow

Runnable = Callable[[str, str], Tool | str]
"""Finds a tool by name and version, or says why it cannot run here."""


class StoredCalls:
    def __init__(
        self,
        pipeline: Pipeline,
        tickets: DurableCalls,
        leases: Leases,
        audit: Audit,
        *,
        runnable: Runnable,
        refresh: Callable[[], None],
    ) -> None:
        self.current: Callable[[Principal], Principal | None] = lambda caller: caller
        """A stored caller with today's roles, or None if they are gone. A server knows better than this."""
        self._pipeline = pipeline
        self._tickets = tickets
        self._leases = leases
        self._audit = audit
        self._runnable = runnable
        self._refresh = refresh

    def read(self, id: str, principal: Principal | None) -> DurableCall | CallRow | None:
        """The call, if it is this caller's. Another's looks just like one that does not exist."""
        id = str(id)
        found = (
            self._leases.waiting(id)
            or self._audit._waiting(id)
            or self._tickets.get(id)
            or self._audit._row(id)
        )
        row = found.row if isinstance(found, DurableCall) else found
        return found if row and (principal is None or principal.id == row.principal) else None

    def result(self, id: str, principal: Principal | None) -> Result:
        return _result(self._look(id, principal))

    async def resume(
        self,
        id: str,
        principal: Principal | None,
        driver: Driver,
        on_progress: Progress | None = None,
        *,
        as_worker: bool = False,
    ) -> Result:
        ticket = await driver.call(self._look, id, principal)
        if (
            not isinstance(ticket, DurableCall)
            or ticket.state != "ready"
            or (ticket.background and not as_worker)
        ):
            return _result(ticket)
        try:
            # Another process's rollback or disable must count now, not within the second.
            await driver.call(self._refresh)
            caller = principal or await driver.call(self.current, ticket.caller)
            if caller is None:
                return await driver.call(self._deny, id)
        except StoreError as error:
            return _down(id, error)
        tool = self._runnable(ticket.row.tool, ticket.row.version)
        if isinstance(tool, str):
            result = unavailable(ticket.row.tool, tool)
            result.id = id
            return result
        call = CallState(tool, ticket.payload, caller, driver, on_progress=on_progress)
        call.id, call.arguments_json, call.stored = id, ticket.payload, ticket.result()
        call.repairs = call.stored.repairs
        return await self._pipeline.run(call, resumed=True)

    async def wait(
        self,
        id: str,
        principal: Principal | None,
        driver: Driver,
        seconds: float | None,
        on_progress: Progress | None = None,
    ) -> Result:
        deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
        pause = 0.1
        while True:
            with self._tickets.watching(id) as changed:
                result = await self.resume(id, principal, driver, on_progress)
                left = deadline - time.monotonic()
                if result.status not in (Status.PENDING, Status.RUNNING) or left <= 0:
                    return result
                # This process's changes wake us at once; another's are found by looking.
                await driver.wait(changed, min(pause, left))
            pause = min(0.5, pause * 1.5)

    def cancel(self, id: str, principal: Principal | None, by: Principal | None = None) -> Result:
        found = self._look(id, principal)
        if not isinstance(found, DurableCall) or found.state == "done":
            return _result(found)
        try:
            with self._tickets.editing(id) as ticket:
                if ticket.state != "done":
                    ticket.log("cancelled", actor.id if (actor := by or principal) else "")
                    if ticket.attempts:
                        ticket.interrupt("The call was cancelled after it had started", Status.CANCELLED)
                    else:
                        ticket.end(Status.CANCELLED, "The call was cancelled before it started.")
        except StoreError as error:
            return _down(id, error)
        self._leases.cancel(id)
        return ticket.result()

    def settle(self, id: str, status: str, by: Principal | None, note: str) -> Result:
        if status not in (Status.OK, Status.ERROR):
            raise ToolcribError(
                f"Settle a call as 'ok' (it took effect) or 'error' (it did not), not {status!r}."
            )
        if (found := self.read(id, None)) is None:
            raise NotFoundError(f"There is no call {id!r}.")
        finding = "took effect" if status == Status.OK else "did not take effect"
        text = f"An operator found that this call {finding}. {note}".strip()
        if not self._audit._settle(id, Status(status), text, by.id if by else ""):
            raise ToolcribError(f"Call {id} is {found.result().status}. Only an unknown call can be settled.")
        return self.result(id, None)

    def _look(self, id: str, principal: Principal | None) -> DurableCall | CallRow | Result:
        try:
            return self.read(id, principal) or Result(
                Status.NOT_FOUND, f"There is no call {id!r:.80}.", id=id
            )
        except StoreError as error:
            return _down(id, error)

    def _deny(self, id: str) -> Result:
        with self._tickets.editing(id) as ticket:
            if ticket.state == "ready":
                ticket.end(Status.DENIED, "The caller no longer has access, so the call did not run.")
        return ticket.result()


def _result(found: DurableCall | CallRow | Result) -> Result:
    return found if isinstance(found, Result) else found.result()


def _down(id: str, error: StoreError) -> Result:
    log.error("%s", error)
    return out_of_reach(id)
