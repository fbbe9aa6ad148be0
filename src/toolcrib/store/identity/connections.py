"""What OAuth keeps for each caller and source, encrypted."""

from collections import Counter
from typing import NamedTuple

from toolcrib.base import clock
from toolcrib.base.calls import Principal, identity
from toolcrib.base.errors import log
from toolcrib.store.db.database import Database, Reader, Session, digest
from toolcrib.store.db.encryption import VARIABLE
from toolcrib.store.log.events import add_event

_LETTERS = str.maketrans("0123456789", "ghijklmnop")


def owner_of(caller: Principal) -> str:
    """Names a caller in the store and in a link. It is no secret. With no digits, no `mask` breaks it."""
    return digest(identity(caller))[:32].translate(_LETTERS)


class Slot(NamedTuple):
    """Where one value is kept."""

    id: str
    owner: str
    kind: str


class Connections:
    """Those of one source. A value that no key decrypts counts as absent, and stays until it is replaced."""

    def __init__(self, database: Database, source: str) -> None:
        self._database = database
        self._source = source
        self._cipher = database.cipher
        self._cipher.require_key()
        self._has_warned = False

    def get(self, slot: Slot) -> str | None:
        return self._read(self._database, slot)

    def swap(self, slot: Slot, expected: str | None, value: str | None, seconds: float | None) -> bool:
        """Write `value` if `expected` is still there, whatever other replicas do. None means no value."""
        with self._database.transaction() as session:
            session.lock(f"connection {slot.id}")
            if self._read(session, slot) != expected:
                return False
            if value is None:
                session.execute("DELETE FROM toolcrib_connections WHERE id = ?", slot.id)
                return True
            now = clock.now()
            session.execute(
                "INSERT INTO toolcrib_connections VALUES (?, ?, ?, ?, ?, ?, ?)"
                " ON CONFLICT (id) DO UPDATE SET sealed = excluded.sealed, expires_at = excluded.expires_at",
                *(slot.id, self._source, slot.owner, slot.kind, self._cipher.encrypt(value), now),
                None if seconds is None else now + seconds,
            )
        return True

    def versions(self, kind: str) -> dict[str, str]:
        """The owners of this kind of value, oldest first, each with a text that changes when theirs does."""
        return dict(
            self._database.query(
                "SELECT owner, substr(sealed, 1, 40) FROM toolcrib_connections"
                " WHERE source = ? AND kind = ? ORDER BY created_at, owner",
                *(self._source, kind),
            )
        )

    def _read(self, reader: Reader, slot: Slot) -> str | None:
        sql = (
            "SELECT sealed FROM toolcrib_connections WHERE id = ? AND (expires_at IS NULL OR expires_at > ?)"
        )
        for (sealed,) in reader.query(sql, slot.id, clock.now()):
            if (value := self._cipher.decrypt(sealed)) is None and not self._has_warned:
                self._has_warned = True
                log.error("Source %r has connections that no key in %s decrypts.", self._source, VARIABLE)
            return value
        return None


def add_connection_event(session: Session, kind: str, source: str, caller: Principal, by: str) -> None:
    add_event(session, kind, actor=by, detail=f"{source}: {caller.id}", tenant=caller.tenant)


def sources_of(reader: Reader, caller: Principal) -> list[str]:
    """Those to which a caller is connected, whether or not the config still has them."""
    sql = (
        "SELECT DISTINCT source FROM toolcrib_connections WHERE owner = ? AND kind = 'tokens' ORDER BY source"
    )
    return [source for (source,) in reader.query(sql, owner_of(caller))]


def remove_all(session: Session, caller: Principal) -> list[str]:
    """Delete all that is kept for a caller, and name the sources to which they were connected.

    It needs no key, and so tells no issuer.
    """
    owned, owner = "FROM toolcrib_connections WHERE owner = ?", owner_of(caller)
    for (id,) in session.query(f"SELECT id {owned} ORDER BY id", owner):
        session.lock(f"connection {id}")  # Or a refresh that has read its row would write it back.
    sources = sources_of(session, caller)
    session.execute(f"DELETE {owned}", owner)
    return sources


def remove_expired(database: Database) -> None:
    with database.transaction(durable=False) as session:
        session.execute("DELETE FROM toolcrib_connections WHERE expires_at <= ?", clock.now())


def rekey(database: Database) -> Counter[bool]:
    """Encrypt every value under the first key. Counts them by whether they could be read."""
    cipher, counts = database.cipher, Counter[bool]()
    remove_expired(database)
    for (id,) in database.query("SELECT id FROM toolcrib_connections"):
        with database.transaction() as session:  # One at a time, so that no refresh waits for them all.
            session.lock(f"connection {id}")
            for (sealed,) in session.query("SELECT sealed FROM toolcrib_connections WHERE id = ?", id):
                counts[(value := cipher.decrypt(sealed)) is not None] += 1
                if value is not None:
                    sql = "UPDATE toolcrib_connections SET sealed = ? WHERE id = ?"
                    session.execute(sql, cipher.encrypt(value), id)
    return counts
