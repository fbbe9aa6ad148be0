"""`registry.audit`: reading, exporting and pruning the record."""

import json
from collections.abc import Iterator
from dataclasses import fields
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, TextIO, TypedDict, Unpack

from toolcrib.calls import Principal, Status
from toolcrib.errors import NotFoundError, ToolcribError
from toolcrib.store.database import Database, row_limit
from toolcrib.store.durable_calls import DurableCalls
from toolcrib.store.events import AuditEvent, add_event, read_events
from toolcrib.store.records import COLUMNS, CallRow, Record, first_id_at
from toolcrib.store.retention import prune
from toolcrib.store.writer import Writer

# A page of records has no use for uncut results, which may be megabytes each.
_LISTED = COLUMNS.replace("whole", "''")


class Filters(TypedDict, total=False):
    tool: str | None
    principal: Principal | str | None
    status: Status | str | None
    since: datetime | timedelta | None


class Audit:
    def __init__(self, database: Database, writer: Writer, tickets: DurableCalls) -> None:
        self._database = database
        self._writer = writer
        self._tickets = tickets

    def query(
        self,
        *,
        tool: str | None = None,
        principal: Principal | str | None = None,
        status: Status | str | None = None,
        since: datetime | timedelta | None = None,
        before: str | None = None,
        limit: int = 100,
    ) -> list[Record]:
        """Records, newest first. For the next page, pass the last one's id as `before`."""
        limit = row_limit(limit)
        if status is not None and status not in list(Status):
            raise ToolcribError(f"There is no status {status!r}. Choose from: {', '.join(Status)}.")
        caller = principal.id if isinstance(principal, Principal) else principal
        given = {"status": status, "principal": caller, "tool": tool}
        wanted = {column: str(value) for column, value in given.items() if value is not None}
        low, high = "" if since is None else first_id_at(_moment(since)), before or "g"

        self._tickets.sweep_if_possible()
        waiting = self._writer.waiting()  # Read first: a row may be committed while we query.
        rows = {row.id: row for row in self._stored(wanted, low, high, limit)}
        rows |= {row.id: row for row in waiting if low <= row.id < high}
        found = (row for row in rows.values() if all(getattr(row, c) == v for c, v in wanted.items()))
        return [row.record() for row in sorted(found, reverse=True)[:limit]]

    def get(self, id: str) -> Record:
        """One call's record. Raises if there is none."""
        self._tickets.sweep_if_possible()
        if (row := self._waiting(id) or self._row(id)) is None:
            raise NotFoundError(f"There is no call {id!r}.")
        return row.record()

    def events(
        self, *, call_id: str | None = None, tool: str | None = None, limit: int = 100
    ) -> list[AuditEvent]:
        """The latest requests, decisions, rollbacks and the like, in the order that they happened."""
        return read_events(self._database, call_id=call_id, tool=tool, limit=row_limit(limit))

    def export(
        self, file: TextIO, format: Literal["jsonl", "csv"] = "jsonl", **filters: Unpack[Filters]
    ) -> None:
        """Write every matching record, newest first, in bounded memory."""
        file.writelines(self._lines(format, **filters))

    def prune(self, older_than: datetime | timedelta) -> int:
        """Delete finished calls, with their events and idempotency keys. Returns how many."""
        self._writer.flush()
        return prune(self._database, first_id_at(_moment(older_than)))

    def _settle(self, id: str, status: Status, text: str, actor: str) -> bool:
        self._writer.flush()
        with self._database.transaction() as session:
            session.lock(id)
            rows = session.query("SELECT tool FROM toolcrib_calls WHERE id = ? AND status = 'unknown'", id)
            if rows:
                session.execute(
                    "UPDATE toolcrib_calls SET status = ?, text = ? WHERE id = ?", status.value, text, id
                )
                add_event(session, "settled", tool=rows[0][0], call_id=id, actor=actor, detail=text)
        return bool(rows)

    def _waiting(self, id: str) -> CallRow | None:
        return self._writer.find(id)

    def _row(self, id: str) -> CallRow | None:
        rows = self._database.query(f"SELECT {COLUMNS} FROM toolcrib_calls WHERE id = ?", id)
        return CallRow(*rows[0]) if rows else None

    def _stored(self, wanted: dict[str, str], low: str, high: str, limit: int) -> Iterator[CallRow]:
        where = [f"{column} = ?" for column in wanted]
        indexed = [column for column, value in wanted.items() if (column, value) != ("status", "ok")]
        if "status" in indexed:
            where.append("status <> 'ok'")  # The partial index is used only if its condition is spelt out.
        where.append("id >= ? AND id < ?")
        by = "status" if "status" in indexed else "_".join(indexed)
        index = self._database.indexed_by(f"toolcrib_calls_by_{by}") if by else ""
        rows = self._database.query(
            f"SELECT {_LISTED} FROM toolcrib_calls {index} WHERE {' AND '.join(where)}"
            " ORDER BY id DESC LIMIT ?",
            *(*wanted.values(), low, high, limit),
        )
        return map(CallRow._make, rows)

    def _lines(self, format: str, **filters: Unpack[Filters]) -> Iterator[str]:
        if format not in ("jsonl", "csv"):
            raise ToolcribError(f"The audit log exports as 'jsonl' or 'csv', not {format!r}.")
        if format == "csv":
            # Without the byte order mark, Excel reads Chinese as rubbish.
            yield "\ufeff" + ",".join(field.name for field in fields(Record)) + "\r\n"
        before = None
        while page := self.query(**filters, before=before, limit=1000):
            for data in map(record_data, page):
                if format == "csv":
                    yield ",".join(map(_cell, data.values())) + "\r\n"
                else:
                    yield json.dumps(data, ensure_ascii=False) + "\n"
            before = page[-1].id


def record_data(record: Record) -> dict[str, Any]:
    """A record as JSON data."""
    data = {field.name: getattr(record, field.name) for field in fields(Record)}
    return data | {"created_at": record.created_at.isoformat(), "duration_ms": round(record.duration_ms, 3)}


def _cell(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    # A spreadsheet would run a cell that starts so as a formula, in a Chinese locale in full width too.
    if text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(tuple("=+-@＝＋－＠")):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"'


def _moment(when: datetime | timedelta) -> datetime:
    if isinstance(when, timedelta):
        return datetime.now(UTC) - when
    if not isinstance(when, datetime):
        raise ToolcribError(f"A time is a datetime, or a timedelta back from now, not {when!r}.")
    return when
