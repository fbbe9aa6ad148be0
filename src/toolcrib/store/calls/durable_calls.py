"""Durable calls in the store. Each change takes the call's lock, and commits with its record and events."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import NamedTuple

from toolcrib.base.calls import Principal
from toolcrib.base.deadlines import LEASE_SECONDS
from toolcrib.base.errors import NotFoundError, StoreError
from toolcrib.store.calls import tickets
from toolcrib.store.calls.durable_call import DurableCall, State
from toolcrib.store.calls.tickets import JOINED, OPEN
from toolcrib.store.calls.watchers import Watchers
from toolcrib.store.db.database import Database, Session, row_limit
from toolcrib.store.log.events import add_event

_QUEUED = "t.state = 'ready' AND (t.background = 1 OR t.requirement <> '')"  # As the partial index spells it.
_LANE = "t.queue_tool, t.queue_version, t.background"
_PENDING = f"{OPEN} AND t.state = 'pending' AND t.deadline >= ? AND ? IN ('', c.tenant)"
_JOINABLE = (
    "(t.fingerprint = ? AND t.fingerprint <> '')"
    " OR (t.first_fingerprint = ? AND t.first_fingerprint <> '' AND t.state <> 'running')"
)
_DECIDING = "kind IN ('approved', 'rejected', 'expired', 'cancelled')"


class Key(NamedTuple):
    """An idempotency key as stored: whose and which, and what call it stands for."""

    hash: str
    digest: str
    caller: Principal


class Lane(NamedTuple):
    """Queued calls that a process can run either all or none of."""

    tool: str
    version: str
    background: bool


class Decided(NamedTuple):
    at: datetime
    call: DurableCall


class KeyReusedError(Exception):
    """The key stands for another call."""


class DurableCalls:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.watchers = Watchers(self._stages)

    def open(
        self, call: DurableCall, key: Key | None, fingerprint: str, start: Callable[[Session], object]
    ) -> DurableCall:
        """Store a new call; or return the one with this key, or the identical one that has yet to run.

        `start` runs in the transaction that stores a new one, just before.
        """
        with self._database.transaction() as session:
            if key:
                session.lock(key.hash)
            earlier = self._by_key(session, key) if key else None
            is_new_key = key and not earlier
            if fingerprint and not earlier:
                earlier = _identical(session, call.caller.principal(), fingerprint)
            if earlier:
                _note_repeat(session, earlier)
            else:
                session.lock(call.id)  # If this commit goes unconfirmed, `editing` waits to see it land.
                start(session)
                tickets.save(session, call)
            if key and is_new_key:
                _add_key(session, key, earlier or call)
        if earlier and earlier.is_overdue:
            return self.get(earlier.id) or earlier
        return earlier or call

    def join_edited(self, caller: Principal, key: Key | None, fingerprint: str) -> DurableCall | None:
        """As `open` does for a repeat, but only if the earlier call was edited."""
        with self._database.transaction() as session:
            if key:
                session.lock(key.hash)
            keyed = self._by_key(session, key) if key else None
            call = keyed or _identical(session, caller, fingerprint)
            if call is None or not call.revision or call.is_overdue:
                return None
            _note_repeat(session, call)
            if key and not keyed:
                _add_key(session, key, call)
        return call

    def replay(self, key: Key) -> DurableCall | None:
        """The call that answers for this key as it stands, with the repeat put on its record."""
        with self._database.session() as session:
            call = self._by_key(session, key)
        if call is None or call.state is State.READY or call.is_overdue:
            return None
        with self._database.transaction(durable=False) as session:
            _note_repeat(session, call)
        return call

    def has_waiting(self, fingerprint: str) -> bool:
        sql = f"SELECT 1 FROM toolcrib_tickets t WHERE {_JOINABLE} LIMIT 1"
        return bool(self._database.query(sql, fingerprint, fingerprint))

    def get(self, id: str) -> DurableCall | None:
        with self._database.session() as session:
            call = next(iter(tickets.read(session, "t.id = ?", id)), None)
        if call and call.is_overdue:
            with self.editing(id) as call:
                pass
        return call

    @contextmanager
    def editing(self, id: str) -> Iterator[DurableCall]:
        """The call, locked and up to date. Changes commit when the block ends, unless it raises."""
        with self.transaction(id) as (_, call):
            yield call

    @contextmanager
    def transaction(self, id: str, *, lapse: bool = True) -> Iterator[tuple[Session, DurableCall]]:
        """`editing`, for a block that also reads or writes other tables."""
        with self._database.transaction() as session:
            session.lock(id)
            if not (rows := tickets.select(session, f"t.id = ? {self._database.for_update}", id)):
                raise NotFoundError(f"There is no call {id!r} that waits, runs or was approved.")
            call = rows[0].call(self._database)
            had_secrets = call.has_secrets and bool(call.payload)
            if lapse and call.is_overdue:
                call.lapse()
            yield session, call
            changed = tickets.save(session, call, rows[0])
        if had_secrets and not call.payload:
            with suppress(StoreError):
                self._database.purge()
        if changed:
            self.watchers.wake(id)

    def _stages(self, ids: Sequence[str]) -> dict[str, tuple[str, str]]:
        """`DurableCall.stage` of each. An overdue one is left out, so that its waiter reads and ends it."""
        rows = self._database.query(
            f"SELECT t.id, t.state, c.status FROM {JOINED}"
            f" WHERE t.id IN ({','.join('?' * len(ids))}) AND (t.deadline = 0 OR t.deadline >= ?)",
            *(*ids, time.time()),
        )
        return {id: (state, status) for id, state, status in rows}

    def pending(self, limit: int, tenant: str | None = None) -> list[DurableCall]:
        """Those that wait for a decision, soonest to expire first. None stands for every tenant."""
        where = f"{_PENDING} ORDER BY t.deadline LIMIT ?"
        with self._database.session() as session:
            found = tickets.read(session, where, time.time(), tenant or "", row_limit(limit))
        for call in found:
            if call.is_forged:
                self.get(call.id)  # Which ends it.
        return [call for call in found if not call.is_forged]

    def count_pending(self, tenant: str | None = None) -> int:
        sql = f"SELECT count(*) FROM {JOINED} WHERE {_PENDING}"
        return int(self._database.query(sql, time.time(), tenant or "")[0][0])

    def latest_decided(self, limit: int, tenant: str | None = None) -> list[Decided]:
        """The calls that needed approval and no longer wait for it, the last to be decided first."""
        index = self._database.indexed_by("toolcrib_events_deciding")
        later = f"FROM toolcrib_events WHERE call_id = e.call_id AND number > e.number AND {_DECIDING}"
        rows = self._database.query(
            f"SELECT at, call_id FROM toolcrib_events e {index} JOIN toolcrib_tickets t ON t.id = e.call_id"
            f" WHERE e.{_DECIDING} AND t.requirement <> '' AND t.state <> 'pending'"
            " AND ? IN ('', (SELECT tenant FROM toolcrib_calls WHERE id = e.call_id))"
            f" AND NOT EXISTS (SELECT 1 {later}) ORDER BY e.number DESC LIMIT ?",
            *(tenant or "", limit),
        )
        return [Decided(datetime.fromtimestamp(at, UTC), call) for at, id in rows if (call := self.get(id))]

    def lanes(self) -> list[Lane]:
        """Those with calls that are cleared to run, the longest waiting first. One index probe finds each."""
        queued = f"toolcrib_tickets t {self._database.indexed_by('toolcrib_tickets_queued')} WHERE {_QUEUED}"
        first = f"SELECT t.id, {_LANE} FROM {queued} AND {{}} ORDER BY {_LANE}, t.id LIMIT 1"
        # A comparison of whole rows would do, but SQLite steps through the equal ones to get past them.
        later_tool = first.format("t.queue_tool > ?")
        later_version = first.format("t.queue_tool = ? AND t.queue_version > ?")
        in_background = first.format("t.queue_tool = ? AND t.queue_version = ? AND t.background > ?")
        heads = []
        with self._database.session() as session:
            rows = session.query(later_tool, "")
            while rows:
                id, tool, version, background = rows[0]
                heads.append((id, Lane(tool, version, bool(background))))
                rows = (
                    ([] if background else session.query(in_background, tool, version, 0))
                    or session.query(later_version, tool, version)
                    or session.query(later_tool, tool)
                )
        return [lane for _, lane in sorted(heads)]

    def ready(self, lane: Lane, limit: int, *, but_for: Principal | None = None) -> list[str]:
        """The ids of a lane's oldest calls, leaving out those of one caller."""
        sql = (
            f"SELECT t.id FROM toolcrib_tickets t {self._database.indexed_by('toolcrib_tickets_queued')}"
            f" WHERE {_QUEUED} AND t.queue_tool = ? AND t.queue_version = ? AND t.background = ?"
        )
        values = [lane.tool, lane.version, int(lane.background)]
        if but_for:
            sql += " AND (SELECT c.principal <> ? OR c.tenant <> ? FROM toolcrib_calls c WHERE c.id = t.id)"
            values += [but_for.id, but_for.tenant or ""]
        return [id for (id,) in self._database.query(f"{sql} ORDER BY t.id LIMIT ?", *values, limit)]

    def renew(self, session: Session, id: str, runner: str, progress: str) -> None:
        """Extend a runner's lease, and say how far it has come."""
        where = f"t.id = ? AND t.runner = ? AND t.state = 'running' {self._database.for_update}"
        for found in tickets.select(session, where, id, runner):
            if not (call := found.call(self._database)).is_forged:
                call.deadline, call.progress = time.time() + LEASE_SECONDS, progress
                tickets.save(session, call, found)

    def cancelled_among(self, ids: Sequence[str]) -> list[str]:
        marks = ",".join("?" * len(ids))
        sql = f"SELECT call_id FROM toolcrib_events WHERE call_id IN ({marks}) AND kind = 'cancelled'"
        return [id for (id,) in self._database.query(sql, *ids)]

    def sweep(self) -> None:
        """Expire old approvals, and give up on calls whose process has gone."""
        sql = (
            f"SELECT id FROM toolcrib_tickets t WHERE {OPEN} AND t.state IN ('pending', 'ready', 'running')"
            " AND t.deadline > 0 AND t.deadline < ? LIMIT 100"  # Bounded, so that leases are renewed in time.
        )
        for (id,) in self._database.query(sql, time.time()):
            with suppress(NotFoundError), self.editing(id):
                pass

    def end_restored(self, actor: str) -> list[str]:
        """End every unfinished call of a restored store as `unknown`, and return their ids."""
        ended = []
        for (id,) in self._database.query(f"SELECT id FROM toolcrib_tickets t WHERE {OPEN} ORDER BY id"):
            # One that is overdue now may have been approved and run in time.
            with self.transaction(id, lapse=False) as (_, call):
                if call.state is not State.DONE:
                    call.end_restored(actor)
                    ended.append(id)
        return ended

    def sweep_if_possible(self) -> None:
        with suppress(StoreError):
            self.sweep()

    def _by_key(self, session: Session, key: Key) -> DurableCall | None:
        sql = "SELECT digest, ticket_id FROM toolcrib_idempotency_keys WHERE key_hash = ?"
        for digest, id in session.query(sql, key.hash):
            call = next(iter(tickets.read(session, "t.id = ?", id)), None)
            is_waiting = call and call.is_waiting and not call.is_forged
            if digest != key.digest or (call and is_waiting and not call.caller.is_like(key.caller)):
                raise KeyReusedError
            return call
        return None


def _identical(session: Session, caller: Principal, fingerprint: str) -> DurableCall | None:
    """A waiting call that this one repeats. One id with other attributes is another caller."""
    session.lock(fingerprint)
    for found in tickets.read(session, _JOINABLE, fingerprint, fingerprint):
        if not found.is_overdue and found.caller.is_like(caller):
            return found
    return None


def _add_key(session: Session, key: Key, call: DurableCall) -> None:
    session.execute("INSERT INTO toolcrib_idempotency_keys VALUES (?, ?, ?)", key.hash, key.digest, call.id)


def _note_repeat(session: Session, call: DurableCall) -> None:
    add_event(session, "asked again", tool=call.row.tool, call_id=call.id, actor=call.row.principal)
