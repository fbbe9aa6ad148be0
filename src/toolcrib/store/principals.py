"""Principals in the store: as they were when they asked, and whether they still have access."""

import json
from dataclasses import replace
from typing import Any, NamedTuple

from toolcrib.base import clock, reasons
from toolcrib.base.attributes import UnstorableError, are_same, decode_attributes, encode_attributes
from toolcrib.base.calls import Principal
from toolcrib.base.messages import Reason
from toolcrib.store.db.database import Session

ACCOUNT_PREFIX = "user:"
KEY_PREFIX = "key:"
TOKEN_PREFIX = "jwt:"
"""For a person of the identity provider, whether they come with a JWT or by single sign-on."""
WORKS = "(revoked_at = 0 AND (expires_at = 0 OR expires_at > ?))"
"""Of a row of `toolcrib_api_keys`, given the time."""


class StoredPrincipal(NamedTuple):
    """Holds the stored form, so that a process which only decides writes it back unchanged."""

    data: Any
    """An object. Release 0.1 wrote a list, with every attribute that is not JSON turned into text."""

    @classmethod
    def of(cls, principal: Principal, *, strict: bool) -> "StoredPrincipal":
        """Attributes that cannot be stored raise `UnstorableError` if `strict`, or else are left out."""
        try:
            attributes = encode_attributes(principal.attributes)
        except UnstorableError:
            if strict:
                raise
            attributes = None
        return cls(
            {
                "id": principal.id,
                "roles": principal.roles,
                "attributes": attributes,
                "tenant": principal.tenant,
            }
        )

    @property
    def is_complete(self) -> bool:
        return isinstance(self.data, list) or self.data["attributes"] is not None

    @property
    def _has_attributes(self) -> bool:
        return isinstance(self.data, list) or bool(self.data["attributes"])

    def principal(self) -> Principal:
        data = self.data
        if isinstance(data, list):
            return Principal(*data)
        return Principal(data["id"], data["roles"], decode_attributes(data["attributes"]), data["tenant"])

    def is_like(self, caller: Principal) -> bool:
        """Whether a caller with this one's id has its attributes too, as far as they were kept."""
        attributes = caller.attributes
        if isinstance(self.data, list):
            attributes = json.loads(json.dumps(dict(attributes), default=str, skipkeys=True))
        return not self.is_complete or are_same(self.principal().attributes, attributes)

    def resumed_by(self, caller: Principal) -> Principal:
        """Who the call runs as: with the attributes that it was asked with, and the roles of today."""
        if not self.is_complete or (not caller.attributes and not self._has_attributes):
            return caller
        attributes = dict(self.principal().attributes)
        if isinstance(self.data, list):  # Where only text is left of a value, the caller's own is better.
            own = {name: caller.attributes.get(name) for name in attributes}
            attributes |= {name: value for name, value in own.items() if not _is_json(value)}
        return Principal(caller.id, caller.roles, attributes, caller.tenant)


def current_principal(session: Session, principal: Principal) -> Principal | None:
    """With today's roles and the stored tenant; None for a disabled account, or a revoked or expired key.

    Anyone whom this store does not know is taken as given.
    """
    if principal.id.startswith(ACCOUNT_PREFIX):
        sql = "SELECT enabled = 1 AND subject = '', roles, tenant FROM toolcrib_accounts WHERE name = ?"
        for enabled, roles, tenant in session.query(sql, principal.id.removeprefix(ACCOUNT_PREFIX)):
            today = Principal(principal.id, json.loads(roles), principal.attributes, principal.tenant)
            return _within(tenant, today) if enabled else None
    elif principal.id.startswith(TOKEN_PREFIX):  # Their roles are the provider's word, not ours.
        sql = "SELECT enabled, tenant FROM toolcrib_accounts WHERE subject = ? AND subject <> ''"
        accounts = session.query(sql, principal.id.removeprefix(TOKEN_PREFIX))
        states = [enabled for enabled, tenant in accounts if principal.tenant in (None, tenant)]
        if states and not any(states):
            return None
    elif principal.id.startswith(KEY_PREFIX):
        name, id = principal.id.removeprefix(KEY_PREFIX).partition("/")[0], principal.attributes.get("key_id")
        keys = session.query(
            f"SELECT id, tenant, {WORKS} FROM toolcrib_api_keys WHERE name = ?", clock.now(), name
        )
        for key_id, tenant, works in keys:
            if works and id in (None, key_id):
                return _within(tenant, principal)
        if keys:
            return None
    return principal


def described(tenant: str | None, id: str | None) -> Reason:
    if id:
        return reasons.TENANTS_CALLER(id=id, tenant=tenant) if tenant else reasons.CALLER(id=id)
    return reasons.TENANT(tenant=tenant) if tenant else reasons.EVERYONE()


def was_erased(session: Session, person: Principal, since: str) -> bool:
    """After that id was made. What has been held in memory since then must not be stored."""
    sql = "SELECT 1 FROM toolcrib_erasures WHERE end_id > ? AND principal = ? AND tenant = ?"
    return bool(session.query(sql, since, person.id, person.tenant or ""))


def _within(tenant: str, principal: Principal) -> Principal | None:
    """A stored tenant can be neither shed nor swapped for another."""
    if not tenant:
        return principal
    return replace(principal, tenant=tenant) if principal.tenant in (None, tenant) else None


def _is_json(value: object) -> bool:
    try:
        json.dumps(value)
    except (TypeError, ValueError):
        return False
    return True
