"""Reading and writing the rows of `toolcrib_calls`."""

from collections.abc import Sequence
from itertools import accumulate
from operator import attrgetter, itemgetter
from typing import Any

from toolcrib.base.errors import StoreError
from toolcrib.base.limits import MIB
from toolcrib.store.db.database import Database, Reader, Session, among
from toolcrib.store.log import segments
from toolcrib.store.log.records import COLUMN_NAMES, COLUMNS, CallRow
from toolcrib.store.log.seals import CALLS, call_entries, call_entry, plain_entries, unsealed_entry

_PAGE_ROWS = 1000
_PAGE_BYTES = 16 * MIB
_INSERTS = [
    f"INSERT INTO {CALLS} ({', '.join(names)}) VALUES ({','.join('?' * len(names))}) ON CONFLICT DO NOTHING"
    for names in (COLUMN_NAMES, (*COLUMN_NAMES, "segment"))
]
_OUTCOME = ("id", "status", "duration_ms", "text", "whole", "kind", "detail", "reason", "labels", "runner")
_OUTCOME_COLUMNS = tuple(COLUMN_NAMES[CallRow._fields.index(name)] for name in _OUTCOME)
_outcome = attrgetter(*_OUTCOME)
_with_outcome = itemgetter(
    *(
        len(CallRow._fields) + _OUTCOME.index(name) if name in _OUTCOME else place
        for place, name in enumerate(CallRow._fields)
    )
)
"""Given a row's columns and then an outcome's, the row with that outcome."""


class TakenError(StoreError):
    """A batch has a call that is on record already."""


def read_row(reader: Reader, id: str, lock: str = "") -> CallRow | None:
    return next(
        map(CallRow._make, reader.query(f"SELECT {COLUMNS} FROM {CALLS} WHERE id = ? {lock}", id)), None
    )


def page_of_ids(session: Session, where: str, *parameters: Any) -> list[str]:
    """The first ids that match: as many as it is safe to read the whole rows of."""
    size = " + ".join(f"{session.database.size_of}({name})" for name in ("arguments", "text", "whole"))
    sql = f"SELECT id, {size} FROM {CALLS} c WHERE {where} ORDER BY id LIMIT {_PAGE_ROWS}"
    rows = session.query(sql, *parameters)
    fitting = sum(total < _PAGE_BYTES for total in accumulate(size or 0 for _, size in rows))
    return [id for id, _ in rows[: fitting + 1]]


def save_row(session: Session, row: CallRow) -> None:
    """Add or replace the record of a call that has no ticket, or has ended, and seal it."""
    found = read_row(session, row.id, session.database.for_update)
    row = stored_form(session.database, row.erased() if found and found.is_erased else row, found)
    if found:
        update_row(session, found, row)
        session.removed.append(call_entry(found))
    else:
        insert_row(session, row)
    session.added.append(call_entry(row))


def read_rows(reader: Reader, ids: Sequence[str]) -> dict[str, CallRow]:
    rows = reader.query(f"SELECT {COLUMNS} FROM {CALLS} WHERE id {among(ids)}", *ids) if ids else ()
    return {row[0]: CallRow._make(row) for row in rows}


def add_rows(session: Session, rows: Sequence[CallRow]) -> None:
    """Add the records of new calls, and seal them."""
    if len(rows) == 1:  # Going by columns pays only for many.
        insert_row(session, row := stored_form(session.database, rows[0], None))
        return session.added.append(call_entry(row))
    database, columns = session.database, list(zip(*rows, strict=True))
    entries = plain_entries(columns) if database.shared else list(map(unsealed_entry, columns[0]))
    if entries is None:
        stored = [stored_form(database, row, None) for row in rows]
        columns, entries = list(zip(*stored, strict=True)), call_entries(stored)
    named: dict[str, Sequence[Any]] = dict(zip(COLUMN_NAMES, columns, strict=True))
    if database.has_segments:
        named["segment"] = segments.assign(session, named["id"])
    if database.insert_many(session, CALLS, named) < len(rows):
        raise TakenError("The call is on record already.")
    return session.added.extend(entries)


def end_rows(session: Session, changes: Sequence[tuple[CallRow, CallRow]]) -> set[str]:
    """Put their outcomes into the records of calls that run with no ticket, given as they were added.

    Returns the ids of those that still had none. The others are left as they are.
    """
    database = session.database
    outcomes = [tuple(database.as_stored(_outcome(new))) for _, new in changes]
    ended = session.update_rows(CALLS, _OUTCOME_COLUMNS, outcomes, f"{CALLS}.runner <> ''")
    for (row, _), outcome in zip(changes, outcomes, strict=True):
        if row.id in ended and not database.shared:
            session.added.append(unsealed_entry(row.id))
        elif row.id in ended:
            old = tuple(database.as_stored(row))
            session.removed.append(call_entry(old))
            session.added.append(call_entry(_with_outcome(old + outcome)))
    return ended


def stored_form(database: Database, row: CallRow, found: CallRow | None) -> CallRow:
    """As it will be read back, once it has replaced `found`."""
    if found and found.origin != row.origin:
        row = row._replace(origin=found.origin)
    values = database.as_stored(row)
    return row if values is row else CallRow._make(values)


def insert_row(session: Session, row: CallRow) -> None:
    """Whoever calls this or `update_row` seals the row."""
    segment = segments.assign(session, [row.id]) if session.database.has_segments else ()
    if not session.execute(_INSERTS[len(segment)], *row, *segment):
        raise TakenError("The call is on record already.")


def update_row(session: Session, old: CallRow, new: CallRow) -> None:
    if old != new:
        session.update(CALLS, _named(old), _named(new))


def _named(row: CallRow) -> dict[str, Any]:
    return dict(zip(COLUMN_NAMES, row, strict=True))
