"""The started calls that an entry's `after` can find."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from toolcrib.base.calls import Status
from toolcrib.base.decimals import Path, with_decimals
from toolcrib.base.parts import read
from toolcrib.store.db.database import Reader, Session
from toolcrib.store.log.call_rows import read_row
from toolcrib.store.log.records import parsed

_STATUS = "(SELECT status FROM toolcrib_calls WHERE id = call_id)"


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
        " ON CONFLICT (call_id, subject, conversation) DO UPDATE SET started_at = excluded.started_at",
        *(id, subject, conversation, now, arguments, json.dumps([("args", *path) for path in decimals])),
    )


def succeed(session: Session, id: str, now: float, decimals: Sequence[Path]) -> None:
    """The call has a result, with Decimals at these paths. It replaces those that ended before it."""
    sql = "SELECT subject, conversation, started_at, decimals FROM toolcrib_earlier_calls WHERE call_id = ?"
    for subject, conversation, started_at, known in session.query(sql, id):
        session.execute(
            "UPDATE toolcrib_earlier_calls SET ended_at = ?, decimals = ? WHERE call_id = ? AND subject = ?",
            *(now, json.dumps(json.loads(known) + [("result", *path) for path in decimals]), id, subject),
        )
        session.execute(
            "DELETE FROM toolcrib_earlier_calls WHERE subject = ? AND conversation = ?"
            " AND started_at < ? AND ended_at > 0 AND ended_at <= ?",
            *(subject, conversation, started_at, started_at),
        )


def join(session: Session, id: str, conversation: str) -> None:
    """This call answered another conversation. It outdates what was read there, but is no read itself."""
    session.execute(
        "INSERT INTO toolcrib_earlier_calls SELECT call_id, subject, ?,"
        " CASE WHEN ended_at > 0 THEN ended_at ELSE started_at END, 0, arguments, decimals"
        " FROM toolcrib_earlier_calls WHERE call_id = ? ON CONFLICT DO NOTHING",
        *(conversation, id),
    )


def forget(session: Session, id: str) -> None:
    """The call failed, so it says nothing, and changed nothing that an earlier one said."""
    session.execute("DELETE FROM toolcrib_earlier_calls WHERE call_id = ?", id)


def outdate_all(session: Session) -> None:
    """After a restore, anything may have changed since it was read."""
    session.execute("UPDATE toolcrib_earlier_calls SET ended_at = 0")


def latest(
    reader: Reader, subject: str, conversation: str, since: float, other_than: str
) -> EarlierCall | None:
    """In a conversation; or with none, in any of them from `since` on."""
    rows = reader.query(
        f"SELECT started_at, ended_at, call_id, {_STATUS} FROM toolcrib_earlier_calls WHERE subject = ?"
        f" AND {'conversation = ?' if conversation else 'started_at > ?'}"
        " AND call_id <> ? ORDER BY started_at DESC LIMIT 1",
        *(subject, conversation or since, other_than),
    )
    return EarlierCall(*rows[0]) if rows else None


def is_overlapped(
    reader: Reader, call: EarlierCall, subject: str, conversation: str, other_than: str
) -> bool:
    """Whether another call is still running, or ended after this one started."""
    others = "SELECT 1 FROM toolcrib_earlier_calls WHERE subject = ? AND call_id NOT IN (?, ?)"
    values, is_running = (subject, call.id, other_than), f"ended_at = 0 AND {_STATUS} = 'running'"
    if conversation:  # It has few rows. `+ 0` keeps the database from reading every conversation's, by time.
        sql = f"{others} AND conversation = ? AND (ended_at + 0 > ? OR {is_running}) LIMIT 1"
        return bool(reader.query(sql, *values, conversation, call.started_at))
    sql = f"{others} AND ended_at > ? UNION ALL {others} AND {is_running} LIMIT 1"
    return bool(reader.query(sql, *values, call.started_at, *values))


def contents(reader: Reader, id: str) -> dict[str, Any] | None:
    """Its `args` and `result`. None if it has just been replaced or pruned."""
    sql = "SELECT arguments, decimals FROM toolcrib_earlier_calls WHERE call_id = ? AND ended_at > 0 LIMIT 1"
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
