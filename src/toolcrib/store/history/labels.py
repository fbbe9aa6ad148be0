"""The labels that conversations have taken. Nothing prunes them."""

from collections.abc import Iterable

from toolcrib.base import clock
from toolcrib.base.calls import identity
from toolcrib.base.scope import Scope
from toolcrib.store.db.database import Database, Reader, Row, Session, digest

_COLUMNS = ("subject", "conversation", "at")
_KEEP_LATEST = (
    "ON CONFLICT (subject, conversation) DO UPDATE SET at = excluded.at"
    " WHERE excluded.at > toolcrib_labels.at"
)


def take(session: Session, taken: Iterable[tuple[Scope, Iterable[str]]], now: float) -> None:
    _save(session, {(_subject(scope, label), scope.id, now) for scope, labels in taken for label in labels})


def take_now(database: Database, scope: Scope, labels: Iterable[str]) -> None:
    with database.transaction() as session:
        take(session, [(scope, labels)], clock.now())


def has_taken(reader: Reader, scope: Scope, label: str, since: float) -> bool:
    """What was taken with no conversation counts in all of them, and the reverse, from `since` on."""
    sql, subject = "SELECT 1 FROM toolcrib_labels WHERE subject = ? AND ", _subject(scope, label)
    if not scope.id:
        return bool(reader.query(f"{sql} at > ? LIMIT 1", subject, since))
    where = "conversation IN (?, '') AND (conversation <> '' OR at > ?)"
    return bool(reader.query(sql + where, subject, scope.id, since))


def carry_over(old: Reader, new: Session) -> None:
    _save(new, old.query("SELECT subject, conversation, at FROM toolcrib_labels"))


def _save(session: Session, rows: Iterable[Row]) -> None:
    # In one order, so that two transactions never wait for each other.
    session.insert_rows("toolcrib_labels", _COLUMNS, sorted(rows), _KEEP_LATEST)


def _subject(scope: Scope, label: str) -> str:
    return digest(identity(scope.owner), label)
