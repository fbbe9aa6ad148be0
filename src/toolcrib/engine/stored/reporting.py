"""The end of a call that its caller has run: its report enters at `finish`."""

import time
from collections.abc import Callable

from toolcrib.base import clock, reasons
from toolcrib.base.calls import Result, Status
from toolcrib.base.drivers import Driver
from toolcrib.base.serialization import report_text
from toolcrib.engine import prepare
from toolcrib.engine.call.execution import Execution, Permit
from toolcrib.engine.call.request import Request
from toolcrib.engine.call.results import Outcome, shape
from toolcrib.engine.call.terms import Terms
from toolcrib.engine.decide import proposed_call
from toolcrib.engine.flow import Engine
from toolcrib.engine.middleware import shown
from toolcrib.store.calls.ticket import Ticket
from toolcrib.tools.definitions.tool import ToolVersion, stand_in

_REPORTED = ("status", "duration_ms", "text", "whole", "kind", "detail", "reason")
"""The columns that a report gives. The others stay as the call was judged."""


class Reporter:
    def __init__(self, engine: Engine, find: Callable[[str], ToolVersion | None]) -> None:
        self._engine, self._find = engine, find

    async def report(self, ticket: Ticket, value: object, error: str | None, driver: Driver) -> None:
        """Of two reports at once, the ledger takes one."""
        terms, tool = Terms.read(ticket.permit), self._find(ticket.row.tool)
        has_arguments = bool(ticket.payload) and not ticket.is_locked
        execution = self._execution(ticket, terms, tool, has_arguments, driver)
        call, recorder = execution.call, self._engine.recorder
        # Its text may repeat a secret, which only the tool's options and its arguments could tell.
        is_blind = (ticket.has_secrets and not (tool and has_arguments)) or (terms.is_masked and not tool)
        own = execution.outcome = _outcome(call, value, error, is_blind=is_blind)
        outcome = await shown(execution, call, own)
        if outcome.result.status is not Status.OK:  # It has run, whatever a middleware makes of it.
            outcome.result.status = Status.ERROR
        made = recorder.close(call, execution.prepared, outcome, execution)
        row = ticket.row._replace(**{name: getattr(made, name) for name in _REPORTED})
        try:
            await recorder.keep_result(execution, row, outcome.result, driver)
        finally:
            await recorder.commit(execution, row, outcome, driver)

    def _execution(
        self, ticket: Ticket, terms: Terms, tool: ToolVersion | None, has_arguments: bool, driver: Driver
    ) -> Execution:
        plan = self._engine.plans.of(tool or stand_in(ticket.row.tool)).for_permits
        text = ticket.payload if has_arguments else ticket.row.arguments
        began = time.perf_counter() - max(clock.now() - terms.started_at, 0)
        call = Request(ticket.id, plan, text, ticket.caller.principal(), ticket.scope(), driver, began)
        prepared = prepare.as_stored(plan, text)
        judgement = terms.judgement(proposed_call(call, prepared, clock.moment()))
        permit = Permit(judgement, terms.began, ticket.runner)
        return Execution(call, prepared, judgement, permit, started=True)


def _outcome(call: Request, value: object, error: str | None, *, is_blind: bool) -> Outcome:
    masker = call.plan.masker
    if is_blind:
        why = reasons.REPORT_NOT_KEPT()
        return Outcome(Result(Status.OK if error is None else Status.ERROR, str(why), reason=why), kind="")
    if error is None:
        return shape(masker, value, report_text)
    failure = Result(Status.ERROR, error, reason=reasons.REPORTED_ERROR())
    return Outcome(masker.failure(failure) if masker else failure)
