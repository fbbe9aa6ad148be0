"""The labels that conversations have taken. Nothing prunes them."""

from collections.abc import Iterable

from toolcrib.base.calls import identity
from toolcrib.base.scope import Scope
from toolcrib.store.db.database import Reader, Session, digest


def take(session: Session, scope: Scope, labels: Iterable[str], now: float) -> None:
    for label in sorted(labels):
        session.execute(
            "INSERT INTO toolcrib_labels VALUES (?, ?, ?)"
            " ON CONFLICT (subject, conversation) DO UPDATE SET at = excluded.at",
            *(_subject(scope, label), scope.id, now),
        )


def has_taken(reader: Reader, scope: Scope, label: str, since: float) -> bool:
    """What was taken with no conversation counts in all of them, and the reverse, from `since` on."""
    sql, subject = "SELECT 1 FROM toolcrib_labels WHERE subject = ? AND ", _subject(scope, label)
    if not scope.id:
        return bool(reader.query(f"{sql} at > ? LIMIT 1", subject, since))
    where = "conversation IN (?, '') AND (conversation <> '' OR at > ?)"
    return bool(reader.query(sql + where, subject, scope.id, since))


def _subject(scope: Scope, label: str) -> str:
    return digest(identity(scope.owner), label)
