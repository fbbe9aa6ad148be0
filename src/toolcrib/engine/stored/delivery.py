"""A stored result brings its labels to whichever conversation reads it, and outdates its `earlier`.

It is none of that conversation's `calls`, so those have a gap.
"""

import json
from collections.abc import Callable

from toolcrib.base import clock
from toolcrib.base.calls import Result, Status
from toolcrib.base.drivers import Work
from toolcrib.base.errors import StoreError, log
from toolcrib.base.scope import Scope, current_scope
from toolcrib.engine.call.outcomes import store_unreachable
from toolcrib.engine.call.request import Request
from toolcrib.engine.catalog.catalog import Catalog
from toolcrib.engine.plans import Plans
from toolcrib.store.db.database import Database
from toolcrib.store.history import conversations, labels, transcripts
from toolcrib.store.log.records import CallRow

_WITH_HANDLERS_WORDS = (Status.OK, Status.ERROR, Status.RUNNING)


class Delivery:
    def __init__(
        self, database: Database, catalog: Catalog, plans: Plans, read: Callable[[str], CallRow | None]
    ) -> None:
        self._database = database
        self._catalog = catalog
        self._plans = plans
        self._read = read

    @property
    def is_needed(self) -> bool:
        return self._plans.policy.reads_history or bool(self._plans.policy.recalled)

    def by_id(self, result: Result) -> Result:
        """Outside any conversation or handler, the reader is taken to be the call's own conversation."""
        scope = current_scope()
        return self._deliver(result, scope if scope and (scope.id or scope.within) else None)

    async def to_repeat(self, call: Request, work: Work[Result]) -> Result:
        """For a new call, which a key or a waiting twin may answer with another's result."""
        id, reader = call.id, call.scope or Scope(call.principal)
        result = await work
        return result if result.id == id else await call.driver.call(self._deliver, result, reader)

    def _deliver(self, result: Result, reader: Scope | None) -> Result:
        """The result, unless its labels cannot be stored."""
        if not self.is_needed or result.status in (Status.PENDING, Status.NOT_FOUND, Status.UNAVAILABLE):
            return result
        try:
            if row := self._read(result.id):
                self._leave_in(reader or Scope(row.conversation_owner(), row.conversation), row)
        except StoreError as error:
            log.error("%s The result of call %s is withheld.", error, result.id)
            return store_unreachable(result.id)
        return result

    def _leave_in(self, reader: Scope, row: CallRow) -> None:
        carried, is_joined = self._carried(row), reader.id not in ("", row.conversation)
        if carried or is_joined:
            with self._database.transaction() as session:
                labels.take(session, [(reader, carried, labels.Bringer(row.id, row.tool))], clock.now())
                if is_joined:
                    conversations.join(session, row.id, reader.id)
                if is_joined and row.status in (Status.OK, Status.UNKNOWN):
                    transcripts.note_gaps(session, [(transcripts.key_of(reader), row.tool)], clock.now())
        if carried and reader.within:
            reader.within.carry(carried)

    def _carried(self, row: CallRow) -> frozenset[str]:
        carried = json.loads(row.labels or "[]")
        # The call may be older than the entry that names a label.
        if row.status in _WITH_HANDLERS_WORDS and (tool := self._catalog.find(row.tool)):
            carried += tool.spec.options.labels
        return self._plans.policy.watched.intersection(carried)


def is_at_home(row: CallRow) -> bool:
    """Whether it is being read in its own conversation, and by no handler."""
    scope = current_scope()
    if scope is None or not (scope.id or scope.within):
        return True
    return not scope.within and scope.is_same_conversation(row.scope())
