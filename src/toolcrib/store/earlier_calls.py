"""The started calls that an entry's `after` can find."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from toolcrib.calls import Status
from toolcrib.decimals import Path, with_decimals
from toolcrib.parts import read
from toolcrib.store.call_rows import read_row
from toolcrib.store.database import Reader, Session
from toolcrib.store.records import parsed


class EarlierCall(NamedTuple):
    started_at: float
    ended_at: float
    id: str
    status: str

    @property
    def is_ok(self) -> bool:
        """With its own result, which one that was settled as `ok` has not."""
        return self.status == Status.OK and bool(self.ended_at)


def add(
    session: Session,
    id: str,
    subject: str,
    conversation: str,
    now: float,
    arguments: str,
    decimals: Sequence[Path],
) -> None:
    session.execute(
        "INSERT INTO toolcrib_earlier_calls VALUES (?, ?, ?, ?, 0, ?, ?)"
        " ON CONFLICT (call_id, subject) DO UPDATE SET started_at = excluded.started_at",
        *(id, subject, conversation, now, arguments, json.dumps([("args", *path) for path in decimals])),
    )


def succeed(session: Session, id: str, now: float, decimals: Sequence[Path]) -> None:
    """The call has a result, with Decimals at these paths. It replaces those that started before it."""
    sql = "SELECT subject, conversation, started_at, decimals FROM toolcrib_earlier_calls WHERE call_id = ?"
    for subject, conversation, started_at, known in session.query(sql, id):
        session.execute(
            "UPDATE toolcrib_earlier_calls SET ended_at = ?, decimals = ? WHERE call_id = ? AND subject = ?",
            *(now, json.dumps(json.loads(known) + [("result", *path) for path in decimals]), id, subject),
        )
        session.execute(
            "DELETE FROM toolcrib_earlier_calls WHERE subject = ? AND conversation = ? AND started_at < ?",
            *(subject, conversation, started_at),
        )


def forget(session: Session, id: str) -> None:
    """The call failed, so it says nothing, and changed nothing that an earlier one said."""
    session.execute("DELETE FROM toolcrib_earlier_calls WHERE call_id = ?", id)


def latest(
    reader: Reader, subject: str, conversation: str, since: float, other_than: str
) -> EarlierCall | None:
    """In a conversation; or with none, in any of them from `since` on."""
    rows = reader.query(
        "SELECT started_at, ended_at, call_id, (SELECT status FROM toolcrib_calls WHERE id = call_id)"
        f" FROM toolcrib_earlier_calls WHERE subject = ?"
        f" AND {'conversation = ?' if conversation else 'started_at > ?'}"
        " AND call_id <> ? ORDER BY started_at DESC LIMIT 1",
        *(subject, conversation or since, other_than),
    )
    return EarlierCall(*rows[0]) if rows else None


def contents(reader: Reader, id: str) -> dict[str, Any] | None:
    """Its `args` and `result`. None if it has just been replaced or pruned."""
    sql = "SELECT arguments, decimals FROM toolcrib_earlier_calls WHERE call_id = ? LIMIT 1"
    for arguments, decimals in reader.query(sql, id):
        if row := read_row(reader, id):
            value = row.result().value
            # An upstream's structured content may have text beside it, which the record's text has too.
            sql = "SELECT media FROM toolcrib_tickets WHERE id = ? AND substr(media, 1, 1) = '{'"
            for (parts,) in reader.query(sql, id):
                value = value if (reading := read(json.loads(parts))).media else reading.value
            data = {
                "args": json.loads(arguments),
                "result": parsed(value) if isinstance(value, str) else value,
            }
            return dict(with_decimals(data, json.loads(decimals)))
    return None
