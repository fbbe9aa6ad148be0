"""Second factors, and the challenges that wait for an answer."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from toolcrib.base import clock
from toolcrib.store.db.database import Database
from toolcrib.store.db.encryption import is_encrypted
from toolcrib.store.log.events import add_event

Kind = Literal["passkey", "authenticator", "code"]
_CHALLENGE = "FROM toolcrib_challenges WHERE person = ? AND kind = ? AND subject = ? AND expires_at > ?"


@dataclass(frozen=True, slots=True)
class Factor:
    id: str
    kind: Kind
    name: str
    material: str = field(repr=False)
    counter: int = field(repr=False)
    created_at: datetime = field(default_factory=clock.moment)


class Factors:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, person: str) -> list[Factor]:
        rows = self._database.query(
            "SELECT id, kind, name, material, counter, created_at FROM toolcrib_factors"
            " WHERE person = ? ORDER BY created_at",
            person,
        )
        return [
            Factor(
                id,
                kind,
                name,
                self._database.cipher.reveal(material),
                counter,
                datetime.fromtimestamp(at, UTC),
            )
            for id, kind, name, material, counter, at in rows
        ]

    def add(self, person: str, factor: Factor, *, tenant: str | None = None) -> bool:
        """False if somebody has it already."""
        material = (
            self._database.cipher.hide(factor.material) if factor.kind == "authenticator" else factor.material
        )
        with self._database.transaction() as session:
            added = session.execute(
                "INSERT INTO toolcrib_factors VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                *(factor.id, person, factor.kind, factor.name, material, factor.counter),
                factor.created_at.timestamp(),
            )
            if added:
                detail = f"{person}: {factor.kind}"
                add_event(session, "factor added", actor=person, detail=detail, tenant=tenant)
        return bool(added)

    def remove(self, person: str, factor: Factor, by: str, *, tenant: str | None = None) -> None:
        with self._database.transaction() as session:
            if session.execute("DELETE FROM toolcrib_factors WHERE id = ? AND person = ?", factor.id, person):
                detail = f"{person}: {factor.kind}"
                add_event(session, "factor removed", actor=by, detail=detail, tenant=tenant)

    def advance(self, factor: Factor, counter: int) -> bool:
        """True for only one of any who offer this counter, and for nobody who offers an older one."""
        with self._database.transaction() as session:
            sql = "UPDATE toolcrib_factors SET counter = ? WHERE id = ? AND counter < ?"
            return bool(session.execute(sql, counter, factor.id, counter))


class Challenges:
    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, person: str, kind: str, subject: str, value: str, seconds: float) -> None:
        now = clock.now()
        if kind == "authenticator":  # The seed that is being enrolled.
            value = self._database.cipher.hide(value)
        with self._database.transaction(durable=False) as session:
            session.lock("challenges")
            session.execute("DELETE FROM toolcrib_challenges WHERE expires_at < ?", now)
            session.execute(
                "INSERT INTO toolcrib_challenges VALUES (?, ?, ?, ?, ?) ON CONFLICT (person, kind, subject)"
                " DO UPDATE SET value = excluded.value, expires_at = excluded.expires_at",
                *(person, kind, subject, value, now + seconds),
            )

    def get(self, person: str, kind: str, subject: str) -> str | None:
        rows = self._database.query(f"SELECT value {_CHALLENGE}", person, kind, subject, clock.now())
        value = self._database.cipher.reveal(rows[0][0]) if rows else None
        return None if value and is_encrypted(value) else value

    def spend(self, person: str, kind: str, subject: str, value: str) -> bool:
        """True for only one of any who have answered this challenge."""
        with self._database.transaction() as session:
            asked = person, kind, subject, clock.now()
            return any(
                self._database.cipher.reveal(stored) == value
                and session.execute(f"DELETE {_CHALLENGE} AND value = ?", *asked, stored)
                for (stored,) in session.query(f"SELECT value {_CHALLENGE}", *asked)
            )
