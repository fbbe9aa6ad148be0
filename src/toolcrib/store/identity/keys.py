"""API keys. Only their hashes are stored."""

import json
import re
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, Literal

from toolcrib.base import clock
from toolcrib.base.calls import checked_id
from toolcrib.base.errors import NotFoundError, ToolcribError
from toolcrib.base.shapes import to_data
from toolcrib.base.text import did_you_mean
from toolcrib.store.db.database import Database
from toolcrib.store.log.events import add_event
from toolcrib.store.principals import WORKS

SECRET_PREFIX = "tcrib_"
"""Tells a key from a JWT, and lets a secret scanner find one."""


@dataclass(frozen=True, slots=True)
class ApiKey:
    id: str
    """The start of the key, which is no secret."""
    name: str
    roles: tuple[str, ...]
    tenant: str | None
    created_at: datetime
    revoked_at: datetime | None
    expires_at: datetime | None
    last_used_at: datetime | None
    """To the minute."""

    @property
    def state(self) -> Literal["active", "expired", "revoked"]:
        if self.expires_at and self.expires_at <= (self.revoked_at or clock.moment()):
            return "expired"
        return "revoked" if self.revoked_at else "active"


def key_data(key: ApiKey) -> dict[str, Any]:
    return to_data(key) | {"state": key.state}


class Keys:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(
        self,
        name: str,
        roles: Iterable[str] = (),
        *,
        tenant: str | None = None,
        expires_at: datetime | None = None,
        by: str = "",
    ) -> tuple[str, ApiKey]:
        """The key, which can never be shown again, and its entry."""
        # No slash: it parts a key's name from the caller that it acts for.
        if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
            raise ToolcribError(f"A key's name is up to 64 letters, digits and . _ - @, not {name!r}.")
        roles = tuple(dict.fromkeys(roles))
        if not all(role.strip() for role in roles):
            raise ToolcribError("A role's name cannot be empty.")
        stored_tenant = "" if tenant is None else checked_id("A tenant", tenant, 200)
        id, now = SECRET_PREFIX + secrets.token_hex(6), clock.now()
        end = expires_at.timestamp() if expires_at else 0
        if expires_at and end <= now:
            raise ToolcribError(f"The key would have expired already, at {expires_at:%Y-%m-%d %H:%M:%S}.")
        secret = f"{id}_{secrets.token_hex(32)}"
        with self._database.transaction() as session:
            # A new key under a revoked one's name is the same caller, so it has the same tenant.
            others = "SELECT 1 FROM toolcrib_api_keys WHERE name = ? AND tenant <> ?"
            if session.query(others, name, stored_tenant):
                raise ToolcribError(f"The name {name!r} is taken, and keeps its tenant. Use another name.")
            session.execute(  # An expired key gives up its name.
                "UPDATE toolcrib_api_keys SET revoked_at = ?"
                f" WHERE name = ? AND revoked_at = 0 AND NOT {WORKS}",
                *(now, name, now),
            )
            if not session.execute(
                "INSERT INTO toolcrib_api_keys"
                " (hash, id, name, roles, created_at, revoked_at, tenant, expires_at)"
                " VALUES (?, ?, ?, ?, ?, 0, ?, ?) ON CONFLICT DO NOTHING",
                *(_hash(secret), id, name, json.dumps(roles), now, stored_tenant, end),
            ):
                raise ToolcribError(f"There is a key named {name!r} already. Revoke it, or use another name.")
            add_event(session, "key_created", actor=by, detail=f"{name} ({', '.join(roles)})", tenant=tenant)
        return secret, self._read("id = ?", id)[0]

    def revoke(self, name_or_id: str, *, tenant: str | None = None, by: str = "") -> ApiKey:
        """With `tenant`, only among that tenant's keys."""
        active = {
            label: key for key in self.all(tenant) if not key.revoked_at for label in (key.name, key.id)
        }
        if (key := active.get(name_or_id)) is None:
            raise NotFoundError(f"There is no active key {name_or_id!r}.{did_you_mean(name_or_id, active)}")
        with self._database.transaction() as session:
            session.execute("UPDATE toolcrib_api_keys SET revoked_at = ? WHERE id = ?", clock.now(), key.id)
            add_event(session, "key_revoked", actor=by, detail=key.name, tenant=key.tenant)
        return self._read("id = ?", key.id)[0]

    def all(self, tenant: str | None = None) -> list[ApiKey]:
        """Oldest first, revoked ones too. With `tenant`, only that tenant's."""
        return self._read("TRUE") if tenant is None else self._read("tenant = ?", tenant)

    def find(self, secret: str) -> ApiKey | None:
        """The entry of a key that works."""
        return next(iter(self._read(f"hash = ? AND {WORKS}", _hash(secret), clock.now())), None)

    def active_ids(self) -> set[str]:
        rows = self._database.query(f"SELECT id FROM toolcrib_api_keys WHERE {WORKS}", clock.now())
        return {id for (id,) in rows}

    def note_uses(self, times: Mapping[str, float]) -> None:
        """When each key, by its id, was last used."""
        with self._database.transaction(durable=False) as session:
            for id, at in sorted(times.items()):  # In one order, or two replicas could deadlock.
                session.execute(
                    "UPDATE toolcrib_api_keys SET used_at = ? WHERE id = ? AND used_at < ?", at, id, at
                )

    def _read(self, where: str, *parameters: str | float) -> list[ApiKey]:
        rows = self._database.query(
            "SELECT id, name, roles, tenant, created_at, revoked_at, expires_at, used_at"
            f" FROM toolcrib_api_keys WHERE {where} ORDER BY created_at",
            *parameters,
        )
        return [
            ApiKey(
                id,
                name,
                tuple(json.loads(roles)),
                tenant or None,
                datetime.fromtimestamp(created, UTC),
                *(datetime.fromtimestamp(at, UTC) if at else None for at in times),
            )
            for id, name, roles, tenant, created, *times in rows
        ]


def _hash(secret: str) -> str:
    return sha256(secret.encode()).hexdigest()
