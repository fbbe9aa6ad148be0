"""A middleware may answer in a handler's place, as a cache does. Its answer brings the same labels.

For `after`, the call was made, but is no read to go by: nobody knows how old the answer is.
"""

from contextlib import suppress

from toolcrib.base import clock
from toolcrib.base.errors import StoreError
from toolcrib.base.scope import Scope
from toolcrib.engine.call.execution import Execution
from toolcrib.engine.decide import proposed_call
from toolcrib.engine.plans import Plans
from toolcrib.policy.traces import trace_of
from toolcrib.store.db.database import Database
from toolcrib.store.history import conversations, labels


class CarriedLabels:
    def __init__(self, database: Database, plans: Plans) -> None:
        self._database, self._plans = database, plans
        self._noted: set[tuple[str, frozenset[str]]] = set()

    async def through_middleware(self, execution: Execution) -> None:
        """Note what a handler's own calls have brought; or if it never ran, bring all that is noted."""
        call, nested = execution.call, execution.labels - execution.call.plan.labels
        if not execution.started:
            execution.carry(call.plan.labels)
            if self._plans.policy.watched:
                await call.driver.call(self._bring, execution)
            if call.plan.coverage.sames:
                await call.driver.call(self._note_made, execution)
        elif nested and (call.name, nested) not in self._noted:
            with suppress(StoreError):
                await call.driver.call(labels.note_carried, self._database, call.name, nested)
                self._noted.add((call.name, nested))

    def _note_made(self, execution: Execution) -> None:
        if trace := trace_of(proposed_call(execution.call, execution.prepared, clock.moment()), ()):
            with self._database.transaction() as session:
                conversations.append(session, trace.no_read(clock.now(), conversations.Kind.UNSURE))

    def _bring(self, execution: Execution) -> None:
        execution.carry(labels.carried_by(self._database, execution.call.name))
        if execution.labels & self._plans.policy.watched:
            scope, by = (
                execution.scope or Scope(execution.principal),
                labels.Bringer(execution.id, execution.call.name),
            )
            labels.take_now(self._database, scope, execution.labels, by)
