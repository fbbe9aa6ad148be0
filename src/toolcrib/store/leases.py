"""A process holds one lease for all the calls that it runs. A call names its runner, which starts with that.

A handler that outlives its call is noted too, so that no process settles a call that may yet take effect.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from toolcrib.base import clock
from toolcrib.base.deadlines import LEASE_SECONDS
from toolcrib.base.threads import ForkAware
from toolcrib.store.db.database import Database, Reader, Session
from toolcrib.store.log.records import new_id

_LENGTH = len(new_id())
ALIVE_UNTIL = f"(SELECT alive_until FROM toolcrib_leases l WHERE l.id = substr({{0}}, 1, {_LENGTH}))"
"""Of the runner in some column."""
IS_LOST = f"(substr({{0}}, 1, {_LENGTH}) <> ? AND coalesce({ALIVE_UNTIL}, 0) < ?)"
"""The same, given this process's own lease and the time."""
_FORGOTTEN_SECONDS = 3600
_LONGEST_LOCK_SECONDS = 600


class Lease(ForkAware):
    """This process's."""

    def _reset(self) -> None:
        self.id = new_id()
        self._renewed_at = 0.0

    def new_runner(self) -> str:
        return f"{self.id} {new_id()}"

    @property
    def is_due(self) -> bool:
        return abs(clock.now() - self._renewed_at) > LEASE_SECONDS / 6

    def renew(self, session: Session) -> None:
        now = clock.now()
        if not self._renewed_at:
            session.execute("DELETE FROM toolcrib_leases WHERE alive_until < ?", now - _FORGOTTEN_SECONDS)
            session.execute(f"DELETE FROM toolcrib_late_handlers WHERE {ALIVE_UNTIL.format('lease')} IS NULL")
        session.execute(
            "INSERT INTO toolcrib_leases VALUES (?, ?)"
            " ON CONFLICT (id) DO UPDATE SET alive_until = excluded.alive_until",
            *(self.id, now + LEASE_SECONDS),
        )
        session.after_commit.append(lambda: setattr(self, "_renewed_at", now))


@contextmanager
def held_open(database: Database) -> Iterator[None]:
    """Around work that locks every writer out, so that no process is taken for dead for not renewing."""
    sql = "UPDATE toolcrib_leases SET alive_until = ? WHERE alive_until > ?"
    with database.transaction(durable=False) as session:
        session.execute(sql, clock.now() + _LONGEST_LOCK_SECONDS, clock.now())
    try:
        yield
    finally:
        with database.transaction(durable=False) as session:
            session.execute(sql, *[clock.now() + LEASE_SECONDS] * 2)


def add_late(session: Session, id: str, runner: str) -> None:
    sql = "INSERT INTO toolcrib_late_handlers VALUES (?, ?) ON CONFLICT DO NOTHING"
    session.execute(sql, id, runner[:_LENGTH])


def remove_late(session: Session, id: str) -> None:
    session.execute("DELETE FROM toolcrib_late_handlers WHERE call_id = ?", id)


def is_late(reader: Reader, id: str) -> bool:
    sql = f"SELECT 1 FROM toolcrib_late_handlers WHERE call_id = ? AND {ALIVE_UNTIL.format('lease')} > ?"
    return bool(reader.query(sql, id, clock.now()))


def late_under(reader: Reader, lease: Lease) -> list[str]:
    """This process's calls that have been ended, here or elsewhere, while their handlers run."""
    return [
        id for (id,) in reader.query("SELECT call_id FROM toolcrib_late_handlers WHERE lease = ?", lease.id)
    ]
