"""Paused agent runs. Whoever resumes one holds a lease on it, so that only one model call follows."""

import os
import time

from toolcrib.base import clock, reasons
from toolcrib.base.calls import Principal
from toolcrib.base.deadlines import LEASE_SECONDS
from toolcrib.base.errors import NotFoundError, ToolcribError
from toolcrib.store.db.database import Database, Session
from toolcrib.store.db.encryption import is_encrypted
from toolcrib.store.log.records import new_id, owner_text
from toolcrib.store.principals import was_erased


class Expiry:
    """A periodic job that forgets the runs which can no longer be resumed, and any secrets in them."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._due = 0.0

    def __call__(self) -> None:
        if time.monotonic() < self._due:
            return
        self._due, now = time.monotonic() + 1, clock.now()
        expired = "FROM toolcrib_runs WHERE expires_at < ? AND held_until < ?"
        if self._database.query(f"SELECT 1 {expired} LIMIT 1", now, now):
            with self._database.transaction(durable=False) as session:
                session.execute(f"DELETE {expired}", now, now)
            self._database.purge()


def unfinished_runs(database: Database, caller: Principal) -> list[tuple[str, str]]:
    """The ids and states of a caller's runs that may need resuming, soonest to expire first."""
    rows = database.query(
        "SELECT id, state FROM toolcrib_runs"
        " WHERE principal = ? AND tenant = ? AND ended = 0 AND expires_at >= ? ORDER BY expires_at",
        *(*_columns_of(caller), clock.now()),
    )
    return [(id, _revealed(database, state)) for id, state in rows]


def save_note(database: Database, ids: list[str], caller: Principal, note: str, keep_seconds: float) -> None:
    """On another framework's paused run, whose own state may lose it. It takes the place of the last."""
    with database.transaction() as session:
        for id in sorted(ids):
            session.execute(
                "INSERT INTO toolcrib_runs"
                " (id, principal, tenant, state, holder, held_until, expires_at, ended)"
                " VALUES (?, ?, ?, ?, '', 0, ?, 1)"
                " ON CONFLICT (id) DO UPDATE SET state = excluded.state, expires_at = excluded.expires_at",
                *(id, *_columns_of(caller), note, clock.now() + keep_seconds),
            )


def load_note(database: Database, ids: list[str]) -> str:
    """Under the first of these ids that has one."""
    rows = (row for id in ids for row in database.query("SELECT state FROM toolcrib_runs WHERE id = ?", id))
    return str(next(rows, [""])[0])


def erase(session: Session, caller: Principal) -> None:
    """With those that handlers started for them as other callers."""
    sql = "DELETE FROM toolcrib_runs WHERE principal = ? AND tenant = ? OR owner = ?"
    session.execute(sql, *_columns_of(caller), owner_text(caller))


def _revealed(database: Database, state: str) -> str:
    if is_encrypted(state := database.cipher.reveal(state)):
        raise database.failure(reasons.NO_ENCRYPTION_KEY())
    return state


def _columns_of(caller: Principal) -> tuple[str, str]:
    return caller.id, caller.tenant or ""


class StoredRun:
    """One caller's handle on one run. Each write is conditional on the lease, so a stale holder fails."""

    def __init__(self, database: Database, id: str, keep_seconds: float) -> None:
        self._database = database
        self._id, self._began = id, new_id()
        self._keep_seconds = keep_seconds
        self._holder = os.urandom(8).hex()
        self._renewed_at = 0.0
        self.held = False

    def create(self, caller: Principal, owner: Principal, state: str) -> None:
        with self._database.transaction() as session:
            if any(was_erased(session, each, self._began) for each in (caller, owner)):
                raise ToolcribError(
                    f"Run {self._id} cannot pause, since its caller's data was erased meanwhile."
                )
            session.execute(
                "INSERT INTO toolcrib_runs"
                " (id, principal, tenant, owner, state, holder, held_until, expires_at)"
                " VALUES (?, ?, ?, ?, ?, '', 0, ?)",
                *(
                    self._id,
                    *_columns_of(caller),
                    owner_text(owner),
                    self._database.cipher.hide(state),
                    clock.now() + self._keep_seconds,
                ),
            )

    def claim(self, caller: Principal | None) -> str | None:
        """Take the lease and return the state; None while somebody else has it."""
        now = clock.now()
        with self._database.transaction(durable=False) as session:
            session.lock(self._id)
            rows = session.query(
                "SELECT held_until, state, principal, tenant FROM toolcrib_runs"
                " WHERE id = ? AND (expires_at >= ? OR held_until >= ?)",
                *(self._id, now, now),
            )
            # Another caller's run looks just like one that does not exist.
            if not rows or (caller and tuple(rows[0][2:]) != _columns_of(caller)):
                raise NotFoundError(
                    f"There is no run {self._id!r} to resume: it never paused, or has expired."
                )
            if rows[0][0] > now:
                return None
            state = _revealed(self._database, rows[0][1])
            session.execute(
                "UPDATE toolcrib_runs SET holder = ?, held_until = ? WHERE id = ?",
                *(self._holder, now + LEASE_SECONDS, self._id),
            )
        self.held, self._renewed_at = True, time.monotonic()
        return state

    def renew(self) -> None:
        if self.held and time.monotonic() > self._renewed_at + LEASE_SECONDS / 6:
            self._update("held_until = ?", clock.now() + LEASE_SECONDS)
            self._renewed_at = time.monotonic()

    def save(self, state: str, ended: bool = False) -> None:
        """What was saved survives a crash, and the next to resume goes on from there."""
        expires_at = clock.now() + self._keep_seconds
        if not self._update(
            "state = ?, ended = ?, expires_at = ?", self._database.cipher.hide(state), int(ended), expires_at
        ):
            self.held = False
            raise ToolcribError(
                f"Run {self._id} stalled here and was taken over. Resume it to see its status."
            )

    def release(self, *, erased_secrets: bool = False) -> None:
        if self.held:
            self.held = False
            self._update("holder = '', held_until = 0")
            if erased_secrets:
                self._database.purge()

    def _update(self, changes: str, *values: object) -> int:
        with self._database.transaction() as session:
            sql = f"UPDATE toolcrib_runs SET {changes} WHERE id = ? AND holder = ?"
            return session.execute(sql, *values, self._id, self._holder)
