"""The end of a call that its caller has run: its report enters at `finish`."""

import time
from contextlib import suppress

from toolcrib.base import clock, reasons
from toolcrib.base.calls import Result, Status
from toolcrib.base.drivers import Driver
from toolcrib.base.errors import StoreError
from toolcrib.base.serialization import load_json, report_text
from toolcrib.engine import prepare
from toolcrib.engine.call.execution import Execution, Permit
from toolcrib.engine.call.prepared import Prepared
from toolcrib.engine.call.request import Request
from toolcrib.engine.call.results import Outcome, shape
from toolcrib.engine.call.terms import Terms
from toolcrib.engine.catalog.agent_tools import GUESSED_FROM, SUBJECTS
from toolcrib.engine.decide import proposed_call
from toolcrib.engine.flow import Engine
from toolcrib.engine.middleware import shown
from toolcrib.store.calls.ticket import Ticket
from toolcrib.store.log.records import load_repairs
from toolcrib.tools.definitions.tool import ToolVersion, stand_in

_REPORTED = ("status", "duration_ms", "text", "whole", "kind", "detail", "reason")
"""The columns that a report gives. The others stay as the call was judged."""


class Reporter:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def report(self, ticket: Ticket, value: object, error: str | None, driver: Driver) -> None:
        """Of two reports at once, the ledger takes one."""
        terms, tool = Terms.read(ticket.permit), self._engine.catalog.for_permits(ticket.row.tool)
        prepared, knows_secrets = self._prepared(ticket, tool or stand_in(ticket.row.tool))
        execution = _execution(ticket, terms, prepared, driver)
        call, recorder = execution.call, self._engine.recorder
        # Its text may repeat a secret, which only the tool's options and its arguments could tell.
        is_blind = not knows_secrets or (terms.is_masked and not tool)
        own = execution.outcome = _outcome(call, value, error, is_blind=is_blind)
        outcome = await shown(execution, call, own)
        if outcome.result.status is not Status.OK:  # It has run, whatever a middleware makes of it.
            outcome.result.status = Status.ERROR
        made = recorder.close(call, prepared, outcome, execution)
        row = ticket.row._replace(**{name: getattr(made, name) for name in _REPORTED})
        if not await self._is_own_result(ticket, prepared, driver):
            execution.outcome = None  # It was made, but is no read, gives no trust and is not among `calls`.
        try:
            await recorder.keep_result(execution, row, outcome.result, driver)
        finally:
            await recorder.commit(execution, row, outcome, driver)

    def _prepared(self, ticket: Ticket, tool: ToolVersion) -> tuple[Prepared, bool]:
        """With its real arguments only if the tool, as it is here and now, has the same secrets in them."""

        def of(text: str) -> Prepared:
            plan, repairs = self._engine.plans.for_permit(tool, text), load_repairs(ticket.row.repairs)
            return prepare.as_stored(plan, text, repairs, ticket.revision)

        if ticket.payload and not ticket.is_locked:
            real = of(ticket.payload)
            if not ticket.has_secrets or real.masked_sent() == load_json(ticket.row.arguments):
                return real, True
        return of(ticket.row.arguments), not ticket.has_secrets

    async def _is_own_result(self, ticket: Ticket, prepared: Prepared, driver: Driver) -> bool:
        """Not if it is a lookup's or another tool's, or the tool has since been given a handler."""
        if ticket.row.lookup_for or (ticket.row.tool in SUBJECTS and GUESSED_FROM in prepared.sent):
            return False
        with suppress(StoreError):
            return not await driver.call(self._engine.catalog.has_handler, ticket.row.tool)
        return False


def _execution(ticket: Ticket, terms: Terms, prepared: Prepared, driver: Driver) -> Execution:
    began, caller = time.perf_counter() - max(clock.now() - terms.started_at, 0), ticket.caller.principal()
    call = Request(ticket.id, prepared.plan, prepared.text, caller, ticket.scope(), driver, began)
    judgement = terms.judgement(proposed_call(call, prepared, clock.moment()))
    return Execution(call, prepared, judgement, Permit(judgement, terms.began, ticket.runner), started=True)


def _outcome(call: Request, value: object, error: str | None, *, is_blind: bool) -> Outcome:
    masker = call.plan.masker
    if is_blind:
        why = reasons.REPORT_NOT_KEPT()
        return Outcome(Result(Status.OK if error is None else Status.ERROR, str(why), reason=why), kind="")
    if error is None:
        return shape(masker, value, report_text)
    failure = Result(Status.ERROR, error, reason=reasons.REPORTED_ERROR())
    return Outcome(masker.failure(failure) if masker else failure)
