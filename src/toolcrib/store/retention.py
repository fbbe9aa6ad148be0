"""Forgetting old calls. One that is unfinished, or `unknown` and not yet settled, is never pruned."""

from toolcrib.limits import MIB
from toolcrib.store.database import Database, Session

_MEMORY_BYTES = 256 * MIB
_PAGE_PRAGMAS = ("page_count", "freelist_count", "page_size")
_DURABLE = "EXISTS (SELECT 1 FROM toolcrib_tickets t WHERE t.id = c.id)"
_UNFINISHED = "EXISTS (SELECT 1 FROM toolcrib_tickets t WHERE t.id = c.id AND t.state <> 'done')"


def prune(database: Database, before_id: str) -> int:
    """Delete calls older than an id, in small steps that let other writers in. Returns how many."""
    count, after = 0, ""
    while True:
        with database.transaction(durable=False) as session:
            rows = session.query(
                f"SELECT id FROM toolcrib_calls c WHERE id > ? AND id < ? AND status <> 'unknown'"
                f" AND NOT {_UNFINISHED} ORDER BY id LIMIT 2000",
                *(after, before_id),
            )
            if not rows:
                return count
            _delete(session, [id for (id,) in rows])
        count, after = count + len(rows), rows[-1][0]


def trim(database: Database, keep: int) -> None:
    """Hold an in-memory store to about its newest `keep` calls, and to fewer if they are very large.

    Durable calls are counted apart, so that a flood of plain calls cannot evict an idempotency key.
    """
    with database.transaction(durable=False) as session:
        _drop_plain(session, keep)
        finished = session.query(
            "SELECT id FROM toolcrib_tickets WHERE rowid <= (SELECT max(rowid) FROM toolcrib_tickets) - ?"
            " AND state = 'done' LIMIT 2000",
            keep,
        )
        if finished:
            _delete(session, [id for (id,) in finished])


def _drop_plain(session: Session, keep: int) -> None:
    def used() -> int:
        pages, free, size = (session.query(f"PRAGMA {name}")[0][0] for name in _PAGE_PRAGMAS)
        return int((pages - free) * size)

    while True:
        session.execute(
            "DELETE FROM toolcrib_calls AS c WHERE rowid <= (SELECT max(rowid) FROM toolcrib_calls) - ?"
            f" AND NOT {_DURABLE}",
            keep,
        )
        if keep <= 100 or used() < _MEMORY_BYTES:
            return
        keep //= 2


def _delete(session: Session, ids: list[str]) -> None:
    marks = ",".join("?" * len(ids))
    for table, column in (
        ("calls", "id"),
        ("tickets", "id"),
        ("idempotency_keys", "call_id"),
        ("events", "call_id"),
        ("earlier_calls", "call_id"),
    ):
        session.execute(f"DELETE FROM toolcrib_{table} WHERE {column} IN ({marks})", *ids)
