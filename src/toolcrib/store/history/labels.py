"""The labels that conversations have taken. Nothing prunes them."""

from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from toolcrib.base import clock
from toolcrib.base.calls import identity
from toolcrib.base.misspelling import is_pattern
from toolcrib.base.scope import Scope
from toolcrib.store.db.database import Database, Reader, Row, Session, among, digest
from toolcrib.store.log.records import load_owner, seconds_of

_COLUMNS = ("subject", "conversation", "at", "call_id", "tool")
_KEEPS_CALL = "excluded.call_id = '' OR (old.call_id <> '' AND old.conversation <> '')"
_AGAIN = (
    "ON CONFLICT (subject, conversation) DO UPDATE SET"
    " at = CASE WHEN excluded.at > old.at THEN excluded.at ELSE old.at END, "
    + ", ".join(f"{e} = CASE WHEN {_KEEPS_CALL} THEN old.{e} ELSE excluded.{e} END" for e in _COLUMNS[3:])
    + " WHERE excluded.at > old.at OR (old.call_id = '' AND excluded.call_id <> '')"
).replace("old.", "toolcrib_labels.")
"""The latest time, and a conversation's first call. With no conversation, older calls cease to count."""


class Bringer(NamedTuple):
    """The call that brought a label. Empty if the application said so itself."""

    call_id: str = ""
    tool: str = ""


Taken = tuple[Scope, Iterable[str], Bringer]


def take(session: Session, taken: Sequence[Taken], now: float) -> None:
    first = {(_subject(scope, e), scope.id): by for scope, labels, by in reversed(taken) for e in labels}
    _save(session, [(*key, now, *by) for key, by in first.items()])


def take_now(database: Database, scope: Scope, labels: Iterable[str], by: Bringer) -> None:
    with database.transaction() as session:
        take(session, [(scope, labels, by)], clock.now())


def note_carried(database: Database, tool: str, labels: Iterable[str]) -> None:
    """This tool's results have carried them, and a cache may give those out again, in any process."""
    with database.transaction() as session:
        _save(session, [(digest("carried", tool), label, 0, "", "") for label in labels])


def carried_by(reader: Reader, tool: str) -> frozenset[str]:
    rows = reader.query("SELECT conversation FROM toolcrib_labels WHERE subject = ?", digest("carried", tool))
    return frozenset(label for (label,) in rows)


def take_from_records(database: Database, labelled: Collection[tuple[str, str]]) -> None:
    """Once for each tool and label: its calls may be older than the label. A row of its own notes that.

    A pattern in a tool's place stands for the names on record that it matches.
    """
    notes = {digest("tool", *each): each for each in labelled}
    done = database.query(f"SELECT subject FROM toolcrib_labels WHERE subject {among(notes)}", *notes)
    if not (new := {note: each for note, each in notes.items() if (note,) not in done}):
        return
    tools, rows = {tool for tool, _ in new.values()}, {(note, ""): (0.0, "", "") for note in new}
    with database.snapshot() as session:
        if any(map(is_pattern, tools)):
            names = session.query("SELECT DISTINCT tool FROM toolcrib_calls")
            tools |= {name for (name,) in names if any(fnmatchcase(name, each) for each in tools)}
        calls = session.query(
            "SELECT tool, principal, tenant, owner, conversation, max(id) FROM toolcrib_calls"
            f" WHERE tool {among(tools)} AND status IN ('ok', 'error', 'running', 'unknown', 'timeout')"
            " AND lookup_for = '' GROUP BY 1, 2, 3, 4, 5",
            *tools,
        )
    for tool, principal, tenant, owner, conversation, id in calls:
        scope = Scope(load_owner(owner, principal, tenant), conversation)
        for label in {label for name, label in new.values() if fnmatchcase(tool, name)}:
            key = (_subject(scope, label), conversation)
            rows[key] = max(rows.get(key, (0, "", "")), (seconds_of(id), id, tool))
    with database.transaction(unhurried=True) as session:
        _save(session, [(*key, *rest) for key, rest in rows.items()])


def bringer_of(reader: Reader, scope: Scope, label: str, since: float) -> Bringer | None:
    """What was taken with no conversation counts in all of them, and the reverse, from `since` on."""
    sql, subject = "SELECT call_id, tool FROM toolcrib_labels WHERE subject = ? AND ", _subject(scope, label)
    if scope.id:
        where = "conversation IN (?, '') AND (conversation <> '' OR at > ?)"
        rows = reader.query(sql + where, subject, scope.id, since)
    else:
        rows = reader.query(f"{sql} at > ? ORDER BY at DESC LIMIT 1", subject, since)
    return Bringer._make(max(rows)) if rows else None


def carry_over(old: Reader, new: Session) -> None:
    _save(new, old.query(f"SELECT {', '.join(_COLUMNS)} FROM toolcrib_labels"))


def _save(session: Session, rows: Iterable[Row]) -> None:
    # In one order, so that two transactions never wait for each other.
    session.insert_rows("toolcrib_labels", _COLUMNS, sorted(rows), _AGAIN)


def _subject(scope: Scope, label: str) -> str:
    return digest(identity(scope.owner), label)
