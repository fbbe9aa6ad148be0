"""The audit log: what is committed, together with what the writer still holds."""

import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import TypedDict

from toolcrib import reasons
from toolcrib.calls import Principal, Status, identity
from toolcrib.checks import expect
from toolcrib.errors import ToolcribError
from toolcrib.messages import Reason
from toolcrib.store import earlier_calls, late_handlers, spending
from toolcrib.store.database import Database, Session, row_limit
from toolcrib.store.durable_calls import DurableCalls
from toolcrib.store.events import AuditEvent, add_event, read_events
from toolcrib.store.records import COLUMNS, CallRow, Record, first_id_at, read_row, save_row
from toolcrib.store.retention import prune
from toolcrib.store.writer import Writer

# A page of records has no use for uncut results, which may be megabytes each.
_LISTED = COLUMNS.replace("whole", "''")


class Filters(TypedDict, total=False):
    tool: str | None
    principal: Principal | str | None
    status: Status | str | None
    conversation: str | None
    tenant: str | None
    since: datetime | timedelta | None
    until: datetime | timedelta | None


class AuditLog:
    def __init__(self, database: Database, writer: Writer, calls: DurableCalls) -> None:
        self._database = database
        self._writer = writer
        self._calls = calls

    def query(self, filters: Filters, before: str | None, limit: int) -> list[Record]:
        return [row.record() for row in self._rows(filters, before, row_limit(limit))]

    def conversation(self, owner: Principal, id: str) -> list[Record]:
        """Oldest first. With the calls that handlers made in it as other callers."""
        rows = self._rows({"conversation": id}, None, row_limit(sys.maxsize))
        return [row.record() for row in rows[::-1] if identity(row.conversation_owner()) == identity(owner)]

    def get(self, id: str) -> CallRow | None:
        self._calls.sweep_if_possible()
        return self._writer.find(id) or self.committed(id)

    def committed(self, id: str) -> CallRow | None:
        with self._database.session() as session:
            return read_row(session, id)

    def events(self, call_id: str | None, tool: str | None, limit: int) -> list[AuditEvent]:
        return read_events(self._database, call_id=call_id, tool=tool, limit=row_limit(limit))

    def prune(self, older_than: datetime | timedelta) -> int:
        self._writer.flush()
        return prune(self._database, first_id_at(_moment(older_than)))

    def settle(self, id: str, status: Status, finding: Reason, actor: str) -> None:
        """Raises unless the call is `unknown`, and no process says that its handler still runs."""
        self._writer.flush()
        with self._database.transaction() as session:
            session.lock(id)
            row = read_row(session, id)
            if row is None or row.status != Status.UNKNOWN:
                raise ToolcribError(reasons.NOT_UNKNOWN(id=id, status=row.status if row else "not on record"))
            if late_handlers.is_alive(session, id):
                raise ToolcribError(reasons.STILL_RUNNING(id=id))
            save_row(session, row.with_outcome(status, finding))
            if status is Status.ERROR:
                earlier_calls.forget(session, id)
                spending.give_back(session, id)
            add_event(session, "settled", tool=row.tool, call_id=id, actor=actor, detail=finding)

    def add_late(self, row: CallRow) -> None:
        """Replace a plain call's record with what its handler did in the end."""
        self._writer.flush()
        with self._database.transaction(durable=False) as session:
            session.lock(row.id)
            save_row(session, beside_settlement(session, read_row(session, row.id), row))

    def _rows(self, filters: Filters, before: str | None, limit: int) -> list[CallRow]:
        wanted, since, until = _columns(filters), filters.get("since"), filters.get("until")
        low = "" if since is None else first_id_at(_moment(since))
        high = min(before or "g", "g" if until is None else first_id_at(_moment(until)))

        self._calls.sweep_if_possible()
        waiting = self._writer.waiting()  # Read first: a row may be committed while we query.
        rows = {row.id: row for row in self._stored(wanted, low, high, limit)}
        rows |= {row.id: row for row in waiting if low <= row.id < high}
        found = (row for row in rows.values() if all(getattr(row, c) == v for c, v in wanted.items()))
        return sorted(found, reverse=True)[:limit]

    def _stored(self, wanted: dict[str, str], low: str, high: str, limit: int) -> Iterator[CallRow]:
        where = [f"{column} = ?" for column in wanted]
        by = "_".join(column for column in ("principal", "tool") if column in wanted)
        for column, usual in (("conversation", ""), ("status", "ok"), ("tenant", "")):
            if wanted.get(column, usual) != usual and not (by and column == "tenant"):
                where.append(
                    f"{column} <> '{usual}'"
                )  # A partial index is used only if its condition is spelt out.
                by = column
                break
        where.append("id >= ? AND id < ?")
        index = self._database.indexed_by(f"toolcrib_calls_by_{by}") if by else ""
        rows = self._database.query(
            f"SELECT {_LISTED} FROM toolcrib_calls {index} WHERE {' AND '.join(where)}"
            " ORDER BY id DESC LIMIT ?",
            *(*wanted.values(), low, high, limit),
        )
        return map(CallRow._make, rows)


def _columns(filters: Filters) -> dict[str, str]:
    """The values that the filters ask of columns."""
    for name in filters.keys() - Filters.__annotations__.keys():
        expect(False, "a filter", f"one of {', '.join(Filters.__annotations__)}", name)
    status, caller, tenant = filters.get("status"), filters.get("principal"), filters.get("tenant")
    if status is not None and status not in list(Status):
        raise ToolcribError(f"There is no status {status!r}. Choose from: {', '.join(Status)}.")
    if isinstance(caller, Principal):
        tenant = caller.tenant if tenant is None else tenant
        caller = caller.id
    given = {"status": status, "principal": caller, "tool": filters.get("tool")}
    given |= {"conversation": filters.get("conversation"), "tenant": tenant}
    return {column: str(value) for column, value in given.items() if value is not None}


def beside_settlement(session: Session, stored: CallRow | None, late: CallRow) -> CallRow:
    """The record of a late outcome. Where an operator had found otherwise, it and the timeline say both."""
    if stored is None or not stored.is_settled or stored.status == late.status:
        return late
    if late.status == Status.UNKNOWN:  # It adds nothing to what they found.
        return stored
    conflict = reasons.CONTRADICTS_SETTLEMENT(status=late.status, settled=stored.status)
    add_event(session, "settlement contradicted", tool=late.tool, call_id=late.id, detail=conflict)
    return late._replace(detail=f"{late.detail}\n{conflict} {stored.text}".strip())


def _moment(when: datetime | timedelta) -> datetime:
    if isinstance(when, timedelta):
        return datetime.now(UTC) - when
    if not isinstance(when, datetime):
        raise ToolcribError(f"A time is a datetime, or a timedelta back from now, not {when!r}.")
    return when
