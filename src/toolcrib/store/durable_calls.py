"""DurableCalls in the store. Each change takes the ticket's lock, and commits with its record and events."""

import json
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import NamedTuple

from toolcrib.calls import Principal
from toolcrib.errors import NotFoundError, StoreError
from toolcrib.store.database import Database, Row, Session, row_limit
from toolcrib.store.durable_call import LEASE_SECONDS, DurableCall
from toolcrib.store.events import add_event
from toolcrib.store.records import CallRow
from toolcrib.threads import ForkAware

_OWN = (
    *("id", "state", "caller", "payload", "fingerprint", "requirement", "decisions", "note", "background"),
    *("idempotent", "has_secrets", "deadline", "runner", "attempts", "progress", "media"),
)
_JOINED = "toolcrib_tickets t JOIN toolcrib_calls c ON c.id = t.id"
_SELECT = f"SELECT c.{', c.'.join(CallRow._fields)}, t.{', t.'.join(_OWN[1:])} FROM {_JOINED}"
_OPEN = "t.state <> 'done'"  # The partial index is used only if its condition is spelt out.


class Key(NamedTuple):
    """An idempotency key as stored: whose and which, and what call it stands for."""

    hash: str
    digest: str


class KeyReusedError(Exception):
    """The key stands for another call."""


class DurableCalls(ForkAware):
    def __init__(self, database: Database) -> None:
        self._database = database
        super().__init__()

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._watchers: dict[Future[None], str] = {}

    def open(self, ticket: DurableCall, key: Key | None, fingerprint: str) -> DurableCall:
        """Store a new ticket; or return the one with this key, or the identical one that has yet to run."""
        with self._database.transaction() as session:
            if key:
                session.lock(key.hash)
            earlier = self._by_key(session, key) if key else None
            is_new_key = key and not earlier
            if fingerprint and not earlier:
                session.lock(fingerprint)
                rows = session.query(
                    f"{_SELECT} WHERE t.fingerprint = ? AND t.fingerprint <> ''", fingerprint
                )
                earlier = next((found for found in map(_ticket, rows) if not found.is_overdue), None)
            if earlier:
                _note_repeat(session, earlier)
            else:
                session.lock(ticket.id)  # If this commit goes unconfirmed, `editing` waits to see it land.
                _save(session, ticket)
            if key and is_new_key:
                session.execute(
                    "INSERT INTO toolcrib_idempotency_keys VALUES (?, ?, ?)", *key, (earlier or ticket).id
                )
        if earlier and earlier.is_overdue:
            return self.get(earlier.id) or earlier
        return earlier or ticket

    def replay(self, key: Key) -> DurableCall | None:
        """The ticket that answers for this key as it stands, with the repeat put on its record."""
        with self._database.session() as session:
            ticket = self._by_key(session, key)
        if ticket is None or ticket.state == "ready" or ticket.is_overdue:
            return None
        with self._database.transaction(durable=False) as session:
            _note_repeat(session, ticket)
        return ticket

    def get(self, id: str) -> DurableCall | None:
        rows = self._database.query(f"{_SELECT} WHERE t.id = ?", id)
        ticket = _ticket(rows[0]) if rows else None
        if ticket and ticket.is_overdue:
            with self.editing(id) as ticket:
                pass
        return ticket

    @contextmanager
    def editing(self, id: str) -> Iterator[DurableCall]:
        """The ticket, locked and up to date. Changes commit when the block ends, unless it raises."""
        with self._database.transaction() as session:
            session.lock(id)
            rows = session.query(f"{_SELECT} WHERE t.id = ?", id)
            if not rows:
                raise NotFoundError(f"There is no call {id!r} that waits, runs or was approved.")
            ticket = _ticket(rows[0])
            before = (ticket.row, _values(ticket))
            had_secrets = ticket.has_secrets and bool(ticket.payload)
            if ticket.is_overdue:
                ticket.lapse()
            yield ticket
            changed = bool(ticket.events) or before != (ticket.row, _values(ticket))
            if changed:
                _save(session, ticket)
        if had_secrets and not ticket.payload:
            with suppress(StoreError):
                self._database.purge()
        if changed:
            with self._lock:
                for future in [future for future, watched in self._watchers.items() if watched == id]:
                    del self._watchers[future]
                    future.set_result(None)

    @contextmanager
    def watching(self, id: str) -> Iterator[Future[None]]:
        """A future that ends when this process next changes the ticket."""
        future: Future[None] = Future()
        with self._lock:
            self._watchers[future] = id
        try:
            yield future
        finally:
            with self._lock:
                self._watchers.pop(future, None)

    def pending(self, limit: int) -> list[DurableCall]:
        """Those that wait for a decision, soonest to expire first."""
        sql = (
            f"{_SELECT} WHERE {_OPEN} AND t.state = 'pending' AND t.deadline >= ? ORDER BY t.deadline LIMIT ?"
        )
        return list(map(_ticket, self._database.query(sql, time.time(), row_limit(limit))))

    def ready(self) -> list[tuple[str, str, str, bool]]:
        """Id, tool and version of those cleared to run, and whether in the background; oldest first."""
        rows = self._database.query(
            f"SELECT t.id, c.tool, c.version, t.background FROM {_JOINED}"
            f" WHERE {_OPEN} AND t.state = 'ready' AND (t.background = 1 OR t.requirement <> '')"
        )
        return sorted((id, tool, version, bool(background)) for id, tool, version, background in rows)

    def renew(self, running: dict[str, tuple[str, str]]) -> None:
        """Extend leases. `running` gives each runner's call id, and how far it has come."""
        with self._database.transaction(durable=False) as session:
            for runner, (id, text) in sorted(running.items()):
                session.execute(
                    "UPDATE toolcrib_tickets SET deadline = ?, progress = ?"
                    " WHERE id = ? AND runner = ? AND state = 'running'",
                    *(time.time() + LEASE_SECONDS, text, id, runner),
                )

    def cancelled_among(self, ids: Sequence[str]) -> list[str]:
        marks = ",".join("?" * len(ids))
        sql = f"SELECT call_id FROM toolcrib_events WHERE call_id IN ({marks}) AND kind = 'cancelled'"
        return [id for (id,) in self._database.query(sql, *ids)]

    def sweep(self) -> None:
        """Expire old approvals, and give up on calls whose process has gone."""
        sql = (
            f"SELECT id FROM toolcrib_tickets t WHERE {_OPEN} AND t.state IN ('pending', 'ready', 'running')"
            " AND t.deadline > 0 AND t.deadline < ? LIMIT 100"  # Bounded, so that leases are renewed in time.
        )
        for (id,) in self._database.query(sql, time.time()):
            with suppress(NotFoundError), self.editing(id):
                pass

    def sweep_if_possible(self) -> None:
        with suppress(StoreError):
            self.sweep()

    def _by_key(self, session: Session, key: Key) -> DurableCall | None:
        sql = "SELECT digest, call_id FROM toolcrib_idempotency_keys WHERE key_hash = ?"
        for digest, id in session.query(sql, key.hash):
            if digest != key.digest:
                raise KeyReusedError
            return next(map(_ticket, session.query(f"{_SELECT} WHERE t.id = ?", id)), None)
        return None


def _note_repeat(session: Session, ticket: DurableCall) -> None:
    add_event(session, "asked again", tool=ticket.row.tool, call_id=ticket.id, actor=ticket.caller.id)


def _save(session: Session, ticket: DurableCall) -> None:
    for table, columns, values in (
        ("calls", CallRow._fields, ticket.row),
        ("tickets", _OWN, _values(ticket)),
    ):
        changes = ", ".join(f"{column} = excluded.{column}" for column in columns[1:])
        session.execute(
            f"INSERT INTO toolcrib_{table} ({', '.join(columns)}) VALUES ({','.join('?' * len(columns))})"
            f" ON CONFLICT (id) DO UPDATE SET {changes}",
            *values,
        )
    for kind, actor, detail in ticket.events:
        add_event(session, kind, tool=ticket.row.tool, call_id=ticket.id, actor=actor, detail=detail)
    ticket.events.clear()


def _values(ticket: DurableCall) -> Row:
    caller = ticket.caller
    coded = {
        "caller": json.dumps([caller.id, caller.roles, dict(caller.attributes)], default=str, skipkeys=True),
        "requirement": json.dumps(ticket.requirement) if ticket.requirement else "",
        "decisions": json.dumps(ticket.decisions),
    }
    values = (coded[name] if name in coded else getattr(ticket, name) for name in _OWN)
    return tuple(int(value) if isinstance(value, bool) else value for value in values)


def _ticket(row: Row) -> DurableCall:
    split = len(CallRow._fields)
    own = dict(zip(_OWN[1:], row[split:], strict=True))
    own["caller"] = Principal(*json.loads(own["caller"]))
    own["requirement"] = json.loads(own["requirement"] or "null")
    own["decisions"] = json.loads(own["decisions"])
    return DurableCall(CallRow(*row[:split]), **own)
