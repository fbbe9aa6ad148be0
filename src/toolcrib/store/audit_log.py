"""The audit log: what is committed, together with what the writer still holds."""

import sys
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, TypedDict

from toolcrib.base import clock, reasons
from toolcrib.base.calls import Principal, Status, identity
from toolcrib.base.checks import expect
from toolcrib.base.errors import StoreError, ToolcribError
from toolcrib.base.messages import Reason
from toolcrib.store import erasing, leases
from toolcrib.store.calls.tickets import Tickets
from toolcrib.store.db.database import Database, row_limit
from toolcrib.store.history import conversations, spending, transcripts
from toolcrib.store.log.call_rows import read_row, save_row
from toolcrib.store.log.chains import Checkpoint
from toolcrib.store.log.events import AuditEvent, add_event, read_events
from toolcrib.store.log.late_outcomes import late_record
from toolcrib.store.log.records import CallRow, Record, first_id_at, with_told
from toolcrib.store.log.searching import UNSETTLED, Search, with_statuses
from toolcrib.store.retention import prune
from toolcrib.store.targets import check_known, person_named
from toolcrib.store.verifying import Progress, verify
from toolcrib.store.writer import Writer

if TYPE_CHECKING:
    from toolcrib.store.feed import Changes


class Filters(TypedDict, total=False):
    tool: str | None
    principal: Principal | str | None
    status: Status | str | None
    conversation: str | None
    tenant: str | None
    since: datetime | timedelta | None
    until: datetime | timedelta | None


class AuditLog:
    def __init__(self, database: Database, writer: Writer, calls: Tickets) -> None:
        self.database = database
        self._writer = writer
        self._calls = calls

    def query(
        self, filters: Filters, before: str | None, limit: int, *, has_lookups: bool = True
    ) -> list[Record]:
        return [row.record() for row in self._rows(filters, before, row_limit(limit), has_lookups)]

    def conversation(self, owner: Principal, id: str) -> list[Record]:
        """Oldest first. With the calls that handlers made in it as other callers."""
        rows = self._rows({"conversation": id}, None, row_limit(sys.maxsize), False)
        return [row.record() for row in rows[::-1] if identity(row.conversation_owner()) == identity(owner)]

    def get(self, id: str) -> CallRow | None:
        self._calls.sweep_if_possible()
        return self._writer.find(id) or self.committed(id)

    def committed(self, id: str) -> CallRow | None:
        return read_row(self.database, id)

    def events(self, call_id: str | None, tool: str | None, limit: int) -> list[AuditEvent]:
        return read_events(self.database, call_id=call_id, tool=tool, limit=row_limit(limit))

    def count(self, filters: Filters) -> Counter[str]:
        search = _search(filters, None)
        self._calls.sweep_if_possible()
        self._writer.flush()
        return search.totals(self.database)

    def prune(self, older_than: datetime | timedelta, actor: str) -> int:
        self._writer.flush()
        return prune(self.database, _moment(older_than), actor)

    def changes(self, after: str | None, limit: int, tenant: str | None) -> "Changes":
        from toolcrib.store.feed import read_changes  # Few programs follow the log.

        self._calls.sweep_if_possible()
        with suppress(StoreError):
            self._writer.flush()
        return read_changes(self.database, after, row_limit(limit), tenant)

    def erase(self, principal: Principal | str, tenant: str | None, by: Principal | None) -> int:
        self._writer.flush()
        check_known(self.database, person := person_named(principal, tenant, by), by)
        return erasing.erase(self.database, person, by)

    def checkpoint(self) -> str:
        self._writer.flush()
        return str(Checkpoint.of(self.database))

    def verify(self, checkpoint: str | None, progress: Progress | None = None) -> list[Reason]:
        parsed = None if checkpoint is None else Checkpoint.parse(checkpoint)
        with suppress(StoreError):  # A store that takes no writes can still be checked.
            self._writer.flush()
        return verify(self.database, parsed, progress)

    def settle(self, id: str, status: Status, finding: Reason, actor: str) -> None:
        """Raises unless the call is `unknown`, and no process says that its handler still runs."""
        self._writer.flush()
        with self.database.transaction() as session:
            session.lock(id)
            row = read_row(session, id)
            if row is None or row.status != Status.UNKNOWN:
                raise ToolcribError(reasons.NOT_UNKNOWN(id=id, status=row.status if row else "not on record"))
            if leases.is_late(session, id):
                raise ToolcribError(reasons.STILL_RUNNING(id=id))
            save_row(session, with_told(row.with_outcome(status, finding), row))
            conversations.settle(session, id)
            transcripts.settle(session, row, took_effect=status is Status.OK)
            if status is Status.ERROR:
                spending.give_back(session, [id])
            add_event(session, "settled", tool=row.tool, call_id=id, actor=actor, detail=finding)

    def add_late(self, row: CallRow) -> None:
        """Replace a plain call's record with what its handler did in the end."""
        self._writer.flush()
        with self.database.transaction(durable=False) as session:
            session.lock(row.id)
            save_row(session, late_record(session, read_row(session, row.id), row))
        erasing.catch_up(self.database, [row.id])

    def _rows(self, filters: Filters, before: str | None, limit: int, has_lookups: bool) -> list[CallRow]:
        search = _search(filters, before)
        search = search if has_lookups else search._replace(values={**search.values, "lookup_for": [""]})
        self._calls.sweep_if_possible()
        waiting = self._writer.waiting()  # Read first: a row may be committed while we query.
        rows = {row.id: row for row in (*search.newest(self.database, limit), *waiting)}
        return sorted(filter(search.matches, rows.values()), reverse=True)[:limit]


def _search(filters: Filters, before: str | None) -> Search:
    wanted, since, until = _columns(filters), filters.get("since"), filters.get("until")
    low = "" if since is None else first_id_at(_moment(since))
    high = min(before or "g", "g" if until is None else first_id_at(_moment(until)))
    values = {column: [value] for column, value in wanted.items()}
    return Search({**with_statuses(values.pop("status", ())), **values}, low, high)


def _columns(filters: Filters) -> dict[str, str]:
    """The values that the filters ask of columns."""
    for name in filters.keys() - Filters.__annotations__.keys():
        expect(False, "a filter", f"one of {', '.join(Filters.__annotations__)}", name)
    status, caller, tenant = filters.get("status"), filters.get("principal"), filters.get("tenant")
    if status is not None and status not in (choices := [*Status, UNSETTLED]):
        raise ToolcribError(f"There is no status {status!r}. Choose from: {', '.join(choices)}.")
    if isinstance(caller, Principal):
        tenant = caller.tenant if tenant is None else tenant
        caller = caller.id
    given = {"status": status, "principal": caller, "tool": filters.get("tool")}
    given |= {"conversation": filters.get("conversation"), "tenant": tenant}
    return {column: str(value) for column, value in given.items() if value is not None}


def _moment(when: datetime | timedelta) -> datetime:
    if isinstance(when, timedelta):
        return clock.moment() - when
    if not isinstance(when, datetime):
        raise ToolcribError(f"A time is a datetime, or a timedelta back from now, not {when!r}.")
    return when
