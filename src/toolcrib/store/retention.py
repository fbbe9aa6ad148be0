"""Forgetting old calls. One that is unfinished, or `unknown` and not yet settled, is never pruned.

What quotas have counted stays until its window ends, and the labels that conversations have taken stay.
"""

import time
from collections.abc import Callable
from concurrent.futures import Future
from datetime import UTC, datetime

from toolcrib.base import clock, reasons
from toolcrib.base.errors import ToolcribError, log
from toolcrib.base.limits import MIB
from toolcrib.base.threads import ForkAware, Workers
from toolcrib.store.compacting import compact
from toolcrib.store.db.database import Database, Session, among
from toolcrib.store.history import conversations, spending, transcripts, trusted
from toolcrib.store.log import chains, segments
from toolcrib.store.log.call_rows import page_of_ids
from toolcrib.store.log.events import add_event
from toolcrib.store.log.records import COLUMNS, first_id_at, seconds_of
from toolcrib.store.log.seals import CALLS, EVENTS, TICKETS, call_entries, event_entry, ticket_entry

_MEMORY_BYTES = 256 * MIB
_PAGE_PRAGMAS = ("page_count", "freelist_count", "page_size")
_DURABLE = "EXISTS (SELECT 1 FROM toolcrib_tickets t WHERE t.id = c.id)"
_UNFINISHED = "EXISTS (SELECT 1 FROM toolcrib_tickets t WHERE t.id = c.id AND t.state <> 'done')"
_PRUNABLE = f"id > ? AND id < ? AND status <> 'unknown' AND runner = '' AND NOT {_UNFINISHED}"
_VALUES_PER_CALL = 20
_HOUR = 3600


class Retention(ForkAware):
    """A periodic job that prunes. It does so on a thread of its own, so that leases are renewed meanwhile."""

    def __init__(self, database: Database, seconds: float) -> None:
        self._database = database
        self._seconds = seconds
        self._workers = Workers("retention", 1)
        self._due = 0.0
        super().__init__()

    def _reset(self) -> None:
        self._running: Future[None] | None = None

    def __call__(self) -> None:
        if time.monotonic() >= self._due and (self._running is None or self._running.done()):
            self._due = time.monotonic() + min(_HOUR, self._seconds / 10)
            self._running = self._workers.submit(self._prune)

    def _prune(self) -> None:
        try:
            prune(self._database, datetime.fromtimestamp(max(clock.now() - self._seconds, 0), UTC), "")
        except ToolcribError as error:
            if not self._database.is_closed:
                log.warning("Old calls were not pruned this time. %s", error)


def prune(database: Database, before: datetime, actor: str) -> int:
    """Delete older calls, in small steps that let other writers in. Returns how many."""
    count, event, after, end = 0, 0, "", first_id_at(before)
    while True:
        with database.transaction(durable=False) as session:
            head = chains.hold(session, chains.PRUNING)
            if not (ids := page_of_ids(session, _PRUNABLE, after, end)):
                break
            _delete(session, ids)
            count, after = count + len(ids), ids[-1]
            # Each step replaces the last one's event, so that it is true wherever pruning stops.
            sql = f"DELETE FROM {EVENTS} WHERE number = ? RETURNING *"
            session.removed += map(event_entry, session.mappings(sql, event))
            chains.seal_pruning(session, head, seconds_of(after))
            # Sealed like any other event, since the feed passes over the pruning chain.
            detail = reasons.PRUNED(count=count, before=before.isoformat(timespec="seconds"))
            event = add_event(session, "pruned", actor=actor, detail=detail)
        database.yield_to_writers()
    _prune_history(database, min(seconds_of(end), clock.now()))
    if count:
        if database.shared:
            compact(database, seconds_of(end))
        if database.has_segments:
            with database.transaction(durable=False) as session:
                segments.drop_empty(session)
        database.shrink(count)
    return count


def prune_spending(database: Database, before: float) -> None:
    _in_steps(database, spending.prune, before)


def _in_steps(database: Database, step: Callable[[Session, str, float], str], before: float) -> None:
    after: str | None = ""
    while after is not None:
        with database.transaction(durable=False) as session:
            after = step(session, after, before) or None
        database.yield_to_writers()


def _prune_history(database: Database, before: float) -> None:
    has_more = True
    while has_more:
        with database.transaction(durable=False) as session:
            has_more = sum(each.prune(session, before) for each in (conversations, transcripts, trusted)) > 0
        database.yield_to_writers()
    prune_spending(database, before)
    _in_steps(database, transcripts.prune_gaps, before)


def trim(database: Database, keep: int) -> None:
    """Hold an in-memory store to about its newest `keep` calls, and to fewer if they are very large.

    Calls with tickets are counted apart, so that a flood of plain calls cannot evict an idempotency key.
    """
    with database.transaction(durable=False) as session:
        _drop_plain(session, keep)
        finished = session.query(
            "SELECT id FROM toolcrib_tickets WHERE rowid <= (SELECT max(rowid) FROM toolcrib_tickets) - ?"
            " AND state = 'done' AND id NOT IN (SELECT call_id FROM toolcrib_claims) LIMIT 2000",
            keep,
        )
        if finished:
            _delete(session, [id for (id,) in finished])
            chains.forget(session, seconds_of(finished[-1][0]))
        segments.drop_empty(session)


def _drop_plain(session: Session, keep: int) -> None:
    def used() -> int:
        pages, free, size = (session.query(f"PRAGMA {name}")[0][0] for name in _PAGE_PRAGMAS)
        return int((pages - free) * size)

    while True:
        if session.execute(
            "DELETE FROM toolcrib_calls AS c WHERE rowid <= (SELECT max(rowid) FROM toolcrib_calls) - ?"
            f" AND runner = '' AND NOT {_DURABLE} AND id NOT IN (SELECT call_id FROM toolcrib_claims)",
            keep,
        ):
            oldest = "SELECT id FROM toolcrib_calls WHERE rowid > (SELECT max(rowid) FROM toolcrib_calls) - ?"
            chains.forget(session, seconds_of(session.query(f"{oldest} ORDER BY rowid LIMIT 1", keep)[0][0]))
        sql = "SELECT at FROM toolcrib_history WHERE number = (SELECT max(number) FROM toolcrib_history) - ?"
        for (at,) in session.query(sql, keep):
            while conversations.prune(session, at):
                pass
        transcripts.trim(session, keep)
        trusted.trim(session, keep * _VALUES_PER_CALL)
        if keep <= 100 or used() < _MEMORY_BYTES:
            return
        keep //= 2


def _delete(session: Session, ids: list[str]) -> None:
    tickets = session.mappings(f"DELETE FROM {TICKETS} WHERE id {among(ids)} RETURNING *", *ids)
    calls = session.query(f"DELETE FROM {CALLS} WHERE id {among(ids)} RETURNING {COLUMNS}", *ids)
    events = session.mappings(f"DELETE FROM {EVENTS} WHERE call_id {among(ids)} RETURNING *", *ids)
    if session.database.shared:
        session.removed += (*call_entries(calls), *map(ticket_entry, tickets), *map(event_entry, events))
    session.execute(f"DELETE FROM toolcrib_idempotency_keys WHERE ticket_id {among(ids)}", *ids)
