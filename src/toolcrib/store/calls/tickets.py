"""Tickets in the store. Each change takes the call's lock, and commits with its record and events."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cache, partial
from typing import NamedTuple

from toolcrib.base import clock
from toolcrib.base.calls import Principal
from toolcrib.base.errors import NotFoundError, StoreError
from toolcrib.base.scope import Scope
from toolcrib.store.calls import ticket_rows
from toolcrib.store.calls.ticket import Requirement, State, Ticket
from toolcrib.store.calls.ticket_rows import JOINED, OPEN
from toolcrib.store.calls.watchers import Watchers
from toolcrib.store.db.database import Database, Session, among, row_limit
from toolcrib.store.history import conversations
from toolcrib.store.leases import IS_LOST, Lease
from toolcrib.store.log.events import add_event, event_time
from toolcrib.store.log.records import load_callers
from toolcrib.store.log.searching import STATUS_TOLD

_QUEUED = "t.state = 'ready' AND (t.background = 1 OR t.requirement <> '')"  # As the partial index spells it.
_LANE = "t.queue_tool, t.queue_version, t.background"
_PENDING = f"{OPEN} AND t.state = 'pending' AND t.deadline >= ? AND ? IN ('', c.tenant)"
_JOINABLE = (
    "(t.fingerprint = ? AND t.fingerprint <> '')"
    " OR (t.first_fingerprint = ? AND t.first_fingerprint <> '' AND t.state <> 'running')"
)
_WITHOUT_TICKET = (
    f"SELECT id FROM toolcrib_calls WHERE {STATUS_TOLD} <> 'ok'"
    f" AND {STATUS_TOLD} = 'running' AND runner <> ''"
)
_OVERDUE = (
    f"SELECT id FROM toolcrib_tickets t WHERE {OPEN} AND t.state IN ('pending', 'ready', 'running')"
    " AND t.deadline > 0 AND t.deadline < ? UNION ALL"
    f" SELECT id FROM toolcrib_tickets t WHERE {OPEN} AND t.state = 'running' AND t.deadline = 0"
    f" AND {IS_LOST.format('runner')} UNION ALL {_WITHOUT_TICKET} AND {IS_LOST.format('runner')}"
    " LIMIT 100"  # Bounded, so that the lease is renewed in time.
)
_DECIDING = "kind IN ('approved', 'rejected', 'expired', 'cancelled')"


class Sameness(NamedTuple):
    """What makes a new call a repeat of a stored one. Either part may be empty."""

    caller: Principal
    key_hash: str = ""
    """Whose idempotency key, and which."""
    key_digest: str = ""
    """What call that key stands for."""
    fingerprint: str = ""
    """For joining an identical call that has yet to run."""
    scope: Scope | None = None
    stays: bool = False
    """It may join only a call of its own conversation."""
    requirement: Requirement | None = None
    """What it would need itself. Another conversation's call must need no less."""

    def is_beside(self, call: Ticket) -> bool:
        return call.row.scope().is_same_conversation(self.scope or Scope(self.caller))

    def may_join(self, call: Ticket) -> bool:
        needed, had = self.requirement, call.requirement
        may_cross = not self.stays and (not needed or bool(had and had.covers(needed)))
        return (
            (may_cross or self.is_beside(call)) and not call.is_overdue and call.caller.is_like(self.caller)
        )

    @property
    def locks(self) -> list[str]:
        return [name for name in (self.key_hash, self.fingerprint) if name]


class Lane(NamedTuple):
    """Queued calls that a process can run either all or none of."""

    tool: str
    version: str
    background: bool


class Decided(NamedTuple):
    at: datetime
    call: Ticket


class KeyReusedError(Exception):
    """The key stands for another call."""


class Tickets:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.lease = Lease()
        self.watchers = Watchers(self._states)

    def find(self, same: Sameness) -> Ticket | None:
        """The call that a new one would repeat. Raises `KeyReusedError`."""
        with self._database.session() as session:
            return self._repeated(session, same)

    def join(self, same: Sameness) -> Ticket | None:
        with self._database.transaction() as session:
            session.lock(*same.locks)
            return self.join_in(session, same)

    def join_in(self, session: Session, same: Sameness) -> Ticket | None:
        """`find`, with the repeat put on that call's record. The transaction holds `same.locks`."""
        if call := self._repeated(session, same):
            add_event(session, "asked again", tool=call.row.tool, call_id=call.id, actor=call.row.principal)
            add_key(session, same, call.id)
        return call

    def _repeated(self, session: Session, same: Sameness) -> Ticket | None:
        """One id with other attributes is another caller."""
        sql = "SELECT digest, ticket_id FROM toolcrib_idempotency_keys WHERE key_hash = ?"
        for digest, id in session.query(sql, same.key_hash) if same.key_hash else ():
            call = self._read(session, id)
            is_waiting = call and call.is_waiting and not call.is_forged
            if digest != same.key_digest or (call and is_waiting and not call.caller.is_like(same.caller)):
                raise KeyReusedError
            return call
        if not same.fingerprint:
            return None
        sql, twice = f"SELECT id FROM toolcrib_tickets t WHERE {_JOINABLE}", [same.fingerprint] * 2
        twins = filter(None, [self._read(session, id) for (id,) in session.query(sql, *twice)])
        return max(filter(same.may_join, twins), key=same.is_beside, default=None)

    def add_running(self, call: Ticket) -> None:
        with self._database.transaction() as session:
            session.lock(call.id)
            ticket_rows.save(session, call)
            self.lease.renew(session)

    def get(self, id: str) -> Ticket | None:
        with self._database.session() as session:
            call = self._read(session, id)
        if call and call.is_overdue:
            with suppress(NotFoundError), self.editing(id) as call:
                return call
            return None
        return call

    def _read(self, session: Session, id: str) -> Ticket | None:
        found = ticket_rows.by_id(session, id)
        return found.call(self._database, self.lease.id) if found else None

    @contextmanager
    def editing(self, id: str, *, durable: bool = True) -> Iterator[Ticket]:
        """The call, locked and up to date. Changes commit when the block ends, unless it raises."""
        with self.transaction(id, durable=durable) as (_, call):
            yield call

    @contextmanager
    def transaction(
        self, id: str, *, lapse: bool = True, durable: bool = True
    ) -> Iterator[tuple[Session, Ticket]]:
        """`editing`, for a block that also reads or writes other tables."""
        with self._database.transaction(durable=durable) as session:
            session.lock(id)
            with self.changing(session, id, lapse=lapse) as call:
                yield session, call

    @contextmanager
    def changing(
        self, session: Session, id: str, *, lapse: bool = True, has_run: bool = False
    ) -> Iterator[Ticket]:
        """`editing`, in a transaction that holds the lock on `id`. One that `has_run` is checked less."""
        lock = self._database.for_update
        found = ticket_rows.as_signed(session, id, lock) if has_run else None
        if not (found := found or ticket_rows.by_id(session, id, lock)):
            raise NotFoundError(f"There is no call {id!r} that waits, runs or was approved.")
        call = found.call(self._database, self.lease.id)
        had_secrets = call.has_secrets and bool(call.payload)
        if lapse and call.is_overdue:
            call.lapse()
        yield call
        if had_secrets and not call.payload:
            session.after_commit.append(self._purge)
        if ticket_rows.save(session, call, found):
            session.after_commit.append(partial(self.watchers.wake, id))

    def _purge(self) -> None:
        with suppress(StoreError):
            self._database.purge()

    def _states(self, ids: Sequence[str]) -> dict[str, State]:
        """An overdue one is left out, so that its waiter reads and ends it."""
        rows = self._database.query(
            "SELECT c.id, coalesce(t.state, 'running'), t.background, c.status FROM toolcrib_calls c"
            f" LEFT JOIN toolcrib_tickets t ON t.id = c.id WHERE c.id {among(ids)}"
            " AND (c.runner <> '' OR t.deadline = 0 OR t.deadline >= ?)",
            *(*ids, clock.now()),
        )
        return {id: ticket_rows.state_of(*rest) for id, *rest in rows}

    def pending(self, limit: int, tenant: str | None = None, since: float = 0) -> list[Ticket]:
        """Those that wait for a decision, soonest to expire first, from the deadline `since`.

        None stands for every tenant.
        """
        where = f"{_PENDING} ORDER BY t.deadline LIMIT ?"
        with self._database.session() as session:
            found = ticket_rows.read(session, where, max(clock.now(), since), tenant or "", row_limit(limit))
        for call in found:
            if call.is_forged:
                self.get(call.id)  # Which ends it.
        return [call for call in found if not call.is_forged]

    def permits(self, scope: Scope, holding: str) -> list[Ticket]:
        """The owner's in a conversation that hold this text: those that run, or else the `unknown` ones."""
        # The conversation's own index would lead through all of its calls.
        own = "(c.conversation || '') = ? AND (c.principal || '') = ? AND (c.tenant || '') = ?"
        own += " AND t.permit LIKE ?"
        values = (scope.id, scope.owner.id, scope.owner.tenant or "", f"%{holding}%")
        is_unknown = f"{STATUS_TOLD} <> 'ok' AND {STATUS_TOLD} = 'unknown'"
        with self._database.session() as session:
            found = ticket_rows.read(session, f"{OPEN} AND t.state = 'running' AND {own}", *values)
            found = found or ticket_rows.read(session, f"{is_unknown} AND {own}", *values)
        return sorted(found, key=lambda each: each.id)

    def count_pending(self, tenant: str | None = None) -> int:
        sql = f"SELECT count(*) FROM {JOINED} WHERE {_PENDING}"
        return int(self._database.query(sql, clock.now(), tenant or "")[0][0])

    def latest_decided(self, limit: int, by: str, tenant: str | None = None) -> list[Decided]:
        """The calls that needed approval and that this person decided or cancelled, the last first."""
        index = self._database.indexed_by("toolcrib_events_deciding")
        later = f"call_id = e.call_id AND number > e.number AND actor = e.actor AND {_DECIDING}"
        rows = self._database.query(
            f"SELECT at, call_id FROM toolcrib_events e {index} JOIN toolcrib_tickets t ON t.id = e.call_id"
            f" WHERE e.{_DECIDING} AND e.actor = ? AND t.requirement <> ''"
            " AND ? IN ('', (SELECT tenant FROM toolcrib_calls WHERE id = e.call_id))"
            f" AND NOT EXISTS (SELECT 1 FROM toolcrib_events WHERE {later}) ORDER BY e.number DESC LIMIT ?",
            *(by, tenant or "", limit),
        )
        return [Decided(event_time(at), call) for at, id in rows if (call := self.get(id))]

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

    def ready(self, lane: Lane, limit: int, is_held: Callable[[Principal, Principal], object]) -> list[str]:
        """The ids of a lane's oldest calls. `is_held` is given each one's caller and conversation's owner."""
        sql = (
            "SELECT t.id, c.owner, c.principal, c.tenant"
            f" FROM toolcrib_tickets t {self._database.indexed_by('toolcrib_tickets_queued')}"
            f" JOIN toolcrib_calls c ON c.id = t.id WHERE {_QUEUED} AND t.queue_tool = ?"
            " AND t.queue_version = ? AND t.background = ? AND t.id > ? ORDER BY t.id LIMIT ?"
        )
        found: list[str] = []
        holds = cache(lambda *columns: is_held(*load_callers(*columns)))
        after, size = "", limit
        while rows := self._database.query(sql, lane.tool, lane.version, int(lane.background), after, size):
            found += (row[0] for row in rows if not holds(*row[1:]))
            if len(found) >= limit or len(rows) < size:
                break
            after, size = rows[-1][0], 1000
        return found[:limit]

    def sweep(self) -> None:
        """Expire old approvals, and give up on calls whose process has gone."""
        now, own = clock.now(), self.lease.id
        with self._database.session() as session:
            overdue = session.query(_OVERDUE, now, own, now, own, now)
            has_lost_claims = conversations.has_lost_claims(session, own)
        for (id,) in overdue:
            with suppress(NotFoundError), self.editing(id):
                pass
        if has_lost_claims:
            with self._database.transaction(durable=False) as session:
                conversations.sweep(session, own)

    def end_restored(self, actor: str) -> list[str]:
        """End every unfinished call of a restored store as `unknown`, and return their ids."""
        ended = []
        sql = f"SELECT id FROM toolcrib_tickets t WHERE {OPEN} UNION {_WITHOUT_TICKET} ORDER BY id"
        for (id,) in self._database.query(sql):
            # One that is overdue now may have been approved and run in time.
            with self.transaction(id, lapse=False) as (_, call):
                if call.state is not State.DONE:
                    call.end_restored(actor)
                    ended.append(id)
        return ended

    def sweep_if_possible(self) -> None:
        with suppress(StoreError):
            self.sweep()


def add_key(session: Session, same: Sameness, id: str) -> None:
    if same.key_hash:
        sql = "INSERT INTO toolcrib_idempotency_keys VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
        session.execute(sql, same.key_hash, same.key_digest, id)
