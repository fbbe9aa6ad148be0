"""On SQLite, the log's indexes are led by a segment: a range of ids that holds a few thousand calls.

Led by the caller, an index would have a page written for every call. Led by the segment, a whole batch
falls on a few pages, and a search asks each segment in turn.
"""

from bisect import bisect_right
from collections.abc import Sequence

from toolcrib.store.db.database import Reader, Session

_ROWS = 2048
_LAST = (
    "SELECT first_id, number, first_row, (SELECT coalesce(max(rowid), 0) FROM toolcrib_calls)"
    " FROM toolcrib_segments ORDER BY first_id DESC LIMIT 1"
)
_START = "(SELECT coalesce(max(first_id), '') FROM toolcrib_segments WHERE first_id <= ?)"

AMONG = f"segment IN (SELECT number FROM toolcrib_segments WHERE first_id >= {_START} AND first_id < ?)"
"""The segments for a range of ids."""


def assign(session: Session, ids: Sequence[str]) -> Sequence[int]:
    """The segment of each new call. It follows from the id, so segments sort as ids do."""
    first_id, number, first_row, last_row = next(iter(session.query(_LAST)), ("", 0, 0, 0))
    if abs(last_row - first_row) >= _ROWS:  # Pruning and restoring can take row numbers back.
        ((last_id,),) = session.query("SELECT coalesce(max(id), '') FROM toolcrib_calls")
        first_id, number = max(first_id, last_id) + "0", number + 1
        session.execute("INSERT INTO toolcrib_segments VALUES (?, ?, ?)", first_id, number, last_row)
    if (lowest := min(ids)) >= first_id:
        return (number,) * len(ids)
    sql = f"SELECT first_id, number FROM toolcrib_segments WHERE first_id >= {_START} ORDER BY first_id"
    starts, numbers = zip(("", 0), *session.query(sql, lowest), strict=True)
    return [numbers[bisect_right(starts, id) - 1] for id in ids]


def drop_empty(session: Session) -> None:
    session.execute(
        "DELETE FROM toolcrib_segments WHERE first_id <> ''"
        " AND NOT EXISTS (SELECT 1 FROM toolcrib_calls WHERE segment = number)"
    )


def misfiled(reader: Reader) -> list[str]:
    """Calls that a search would miss, or put out of order."""
    found: list[str] = []
    segments = reader.query("SELECT first_id, number FROM toolcrib_segments ORDER BY first_id")
    ends = [start for start, _ in segments] + [b""]  # A blob sorts after every text.
    highest = -1
    for (start, number), end in zip([("", None), *segments], ends, strict=True):
        if is_in_order := type(number) is int and number > highest:
            highest = number
        sql = "SELECT id FROM toolcrib_calls WHERE id >= ? AND id < ? AND segment IS NOT ?"
        found += (str(id) for (id,) in reader.query(sql, start, end, number if is_in_order else None))
    return found
