"""What `calls` and `user_messages` read: the lines of each conversation, in the order of their numbers.

Only what some policy names is kept. Whatever else happened, and whatever is pruned, leaves a *gap* for its
tool. A conversation may always go on, so gaps stay, unless no policy of this store has read a transcript.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from toolcrib.base import clock
from toolcrib.base.calls import Principal, identity
from toolcrib.base.scope import Scope
from toolcrib.base.serialization import dump_json, load_json
from toolcrib.store.db.database import Database, Reader, Session, among, digest
from toolcrib.store.history.pruning import oldest
from toolcrib.store.leases import IS_LOST
from toolcrib.store.log.records import CallRow

MESSAGES = ""
"""In the place of a tool's name, for what the user said."""
EVERYTHING = "*"
"""The same, for a gap that could hide anything."""
FAILED = ""
"""In the place of a result, for a call that did not end `ok`, and may have taken effect."""

_TABLE = "toolcrib_transcripts"
_PAGE = 500

Gap = tuple[str, str]
"""A conversation's key, and a tool."""


class Line(NamedTuple):
    conversation: str
    """See `key_of`."""
    tool: str
    call_id: str
    at: float
    arguments: str = ""
    result: str = ""
    """JSON, as the arguments are. Of a message, its text. Or else `FAILED`."""
    decimals: str = ""
    """JSON: the paths to what was a `Decimal` in those two."""
    is_open: int = 0
    """The call is running, or `unknown`."""
    lease: str = ""
    """Of an open call that will not be `unknown` if its process is lost. It has then `FAILED`."""


_ENDING = "ON CONFLICT (conversation, tool, call_id) DO UPDATE SET " + ", ".join(
    f"{name} = excluded.{name}" for name in ("result", "decimals", "is_open", "lease")
)


def key_of(scope: Scope) -> str:
    """The id comes first, so that new conversations lie together in an index."""
    return f"{scope.id} {_short(identity(scope.owner))}"


@lru_cache(maxsize=4096)
def _short(owner: str) -> str:
    return digest(owner)[:16]


def save(session: Session, lines: Sequence[Line]) -> None:
    """A call that has a line keeps its place."""
    session.insert_rows(_TABLE, Line._fields, lines, _ENDING)


def add(database: Database, line: Line) -> None:
    with database.transaction() as session:
        save(session, [line])


def replace_in_messages(database: Database, key: str, old: str, new: str) -> None:
    where = "WHERE conversation = ? AND tool = ''"
    sql = f"SELECT call_id FROM {_TABLE} {where} AND {database.position_of}(result, ?) > 0"
    for (id,) in database.query(sql, key, dump_json(old)[1:-1]):
        with database.transaction(durable=False) as session:
            # As it is now, since another call may be taking its own secret out.
            sql = f"SELECT result FROM {_TABLE} {where} AND call_id = ? {database.for_update}"
            for (text,) in session.query(sql, key, id):
                changed = dump_json(load_json(text).replace(old, new))
                session.execute(f"UPDATE {_TABLE} SET result = ? {where} AND call_id = ?", changed, key, id)


def drop(session: Session, line: Line) -> None:
    session.execute(f"DELETE FROM {_TABLE} WHERE conversation = ? AND tool = ? AND call_id = ?", *line[:3])


def settle(session: Session, row: CallRow, *, took_effect: bool) -> None:
    change = f"UPDATE {_TABLE} SET is_open = 0, lease = ''" if took_effect else f"DELETE FROM {_TABLE}"
    key = key_of(row.scope())
    session.execute(f"{change} WHERE conversation = ? AND tool = ? AND call_id = ?", key, row.tool, row.id)


def note_gaps(session: Session, gaps: Iterable[Gap], at: float) -> None:
    # In one order, so that two transactions never wait for each other.
    rows = [(*gap, at, at) for gap in sorted(set(gaps))]
    again = "ON CONFLICT (conversation, tool) DO UPDATE SET latest = excluded.latest"
    session.insert_rows("toolcrib_gaps", ("conversation", "tool", "at", "latest"), rows, again)


def gaps_in(reader: Reader, key: str) -> dict[str, float]:
    """By tool, when the first was noted."""
    return dict(reader.query("SELECT tool, at FROM toolcrib_gaps WHERE conversation = ?", key))


def tools_in(reader: Reader, key: str) -> list[str]:
    """With one probe of the index for each, however many lines they have."""
    first = f"SELECT min(tool) FROM {_TABLE} WHERE conversation = ?"
    rows = reader.query(
        f"WITH RECURSIVE found (name) AS ({first} UNION ALL SELECT ({first} AND tool > name) FROM found"
        " WHERE name IS NOT NULL) SELECT name FROM found WHERE name IS NOT NULL",
        *(key, key),
    )
    return [tool for (tool,) in rows]


def lines_of(
    reader: Reader, key: str, tools: Collection[str], but: str = "", *, is_whole: bool = True
) -> list[Line]:
    """Oldest first. Unless `is_whole`, they have no contents."""
    contents = "arguments, result, decimals" if is_whole else "'', '', ''"
    sql = (
        f"SELECT lease <> '' AND {IS_LOST.format('lease')}, conversation, tool, call_id, at, {contents},"
        f" is_open FROM {_TABLE} WHERE conversation = ? AND tool {among(tools)} AND call_id <> ?"
        " ORDER BY number + 0"  # Or a planner may walk the whole table in that order.
    )
    rows = reader.query(sql, "", clock.now(), key, *tools, but) if tools else []
    return [
        Line(*row)._replace(result=FAILED, is_open=0) if is_lost else Line(*row) for is_lost, *row in rows
    ]


def prune(session: Session, before: float) -> bool:
    """Turn some of the oldest lines into gaps, and say whether there were any."""
    if old := oldest(session, _TABLE, before, _PAGE, "conversation", "tool"):
        note_gaps(session, (row[2:] for row in old), old[0][1])
        session.execute(f"DELETE FROM {_TABLE} WHERE number {among(old)}", *(row[0] for row in old))
    return bool(old)


def keys_of(reader: Reader, owner: Principal) -> list[str]:
    """Their conversations that have lines, or trust anything."""
    sql = "SELECT conversation FROM {} WHERE conversation LIKE ?"
    pattern = f"%{key_of(Scope(owner))}"
    rows = reader.query(f"{sql.format(_TABLE)} UNION {sql.format('toolcrib_trusted')}", pattern, pattern)
    return [key for (key,) in rows]


def erase(session: Session, key: str, call_ids: Sequence[str] = ()) -> None:
    """Turn a conversation's lines into gaps: all of them, or those of these calls."""
    where = "conversation = ?" + f" AND call_id {among(call_ids)}" * bool(call_ids)
    gone = session.query(f"DELETE FROM {_TABLE} WHERE {where} RETURNING conversation, tool", key, *call_ids)
    note_gaps(session, gone, clock.now())


def are_read(reader: Reader) -> bool:
    """By any policy that has been in force on this store."""
    return bool(reader.query("SELECT 1 FROM toolcrib_policies WHERE reads_transcripts = 1 LIMIT 1"))


def prune_gaps(session: Session, after: str, before: float) -> str:
    """Of some conversations that ended before then. Gives the key to go on from, if there are more."""
    if are_read(session):
        return ""
    sql = "SELECT conversation, max(latest) FROM toolcrib_gaps WHERE conversation > ? GROUP BY 1 ORDER BY 1"
    rows = session.query(f"{sql} LIMIT {_PAGE}", after)
    if old := [key for key, latest in rows if latest < before]:
        session.execute(
            f"DELETE FROM toolcrib_gaps WHERE conversation {among(old)} AND latest < ?", *old, before
        )
    return str(rows[-1][0]) if rows else ""


def trim(session: Session, keep: int) -> None:
    last = f"(SELECT max(number) FROM {_TABLE})"
    sql = f"SELECT at FROM {_TABLE} WHERE number <= {last} - ? ORDER BY number DESC LIMIT 1"
    for (at,) in session.query(sql, keep):
        while prune(session, at):
            pass


def doubt_all(session: Session) -> None:
    """After a restore, any conversation may have gone on since the backup."""
    keys = session.query(f"SELECT conversation FROM {_TABLE} UNION SELECT conversation FROM toolcrib_gaps")
    note_gaps(session, ((key, EVERYTHING) for (key,) in keys), clock.now())


def carry_over(old: Reader, new: Session, *, is_later: bool) -> None:
    """If the replaced store `is_later` than the backup, it tells what that lacks, so only that is a gap."""
    lines = f"SELECT conversation, tool, call_id, is_open FROM {_TABLE}"
    if is_later:
        new.execute("DELETE FROM toolcrib_gaps WHERE tool = ?", EVERYTHING)
    lacking = {row[:2] for row in set(old.query(lines)).symmetric_difference(new.query(lines))}
    note_gaps(new, [*lacking, *old.query("SELECT conversation, tool FROM toolcrib_gaps")], clock.now())
