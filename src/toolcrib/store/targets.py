"""Whom an operator means, in suspending or erasing. A slip must not pass for a job done."""

from toolcrib.base import reasons
from toolcrib.base.calls import Principal, checked_id
from toolcrib.base.errors import NotFoundError, ToolcribError
from toolcrib.store.db.database import Database
from toolcrib.store.history.transcripts import keys_of
from toolcrib.store.identity.connections import sources_of
from toolcrib.store.log.searching import Search
from toolcrib.store.principals import ACCOUNT_PREFIX, KEY_PREFIX, TOKEN_PREFIX

_KNOWN = (
    f"SELECT tenant FROM toolcrib_api_keys WHERE '{KEY_PREFIX}' || name = ?",
    "SELECT tenant FROM toolcrib_accounts"
    f" WHERE ? IN ('{ACCOUNT_PREFIX}' || name, '{TOKEN_PREFIX}' || subject)",
    "SELECT tenant FROM toolcrib_runs WHERE principal = ?",
)


def tenant_named(tenant: str | None, by: Principal | None) -> str | None:
    """Someone who has a tenant means their own, and can name no other."""
    own = by.tenant if by else None
    if by and own and tenant not in (None, own):
        raise ToolcribError(reasons.OUTSIDE_TENANT(id=by.id, tenant=own))
    return own if tenant is None else checked_id("A tenant", tenant, 200)


def person_named(principal: Principal | str, tenant: str | None, by: Principal | None) -> Principal:
    if isinstance(principal, Principal):
        if principal.tenant and tenant not in (None, principal.tenant):
            raise ToolcribError(reasons.OUTSIDE_TENANT(id=principal.id, tenant=principal.tenant))
        tenant, principal = principal.tenant or tenant, principal.id
    return Principal(principal, tenant=tenant_named(tenant, by))


def check_known(database: Database, person: Principal, by: Principal | None) -> None:
    """Raises for an id that is known only in another tenant.

    To someone who has a tenant, that looks like any id which theirs does not know.
    """
    id, own = person.id, person.tenant or ""
    known = {each for (each,) in database.query(" UNION ".join(_KNOWN), *[id] * len(_KNOWN))}
    # In this order, or a first call that is committed between the two would pass for another tenant's.
    known.update(call.tenant for call in Search({"principal": [id]}).newest(database, 1))
    if own in known or has_called(database, own, id):
        return
    if not (known or (by and by.tenant)) or sources_of(database, person) or keys_of(database, person):
        return
    if by and by.tenant:
        raise NotFoundError(reasons.NO_SUCH_CALLER(id=id, tenant=own))
    why = reasons.CALLER_ELSEWHERE(id=id, tenant=max(known))
    raise NotFoundError(why if max(known) else reasons.CALLER_WITHOUT_TENANT(id=id))


def has_called(database: Database, tenant: str, id: str) -> bool:
    """With no id, whether anyone of the tenant has; with neither, anyone at all."""
    values = {"principal": [id], "tenant": [tenant]} if id else {"tenant": [tenant]} if tenant else {}
    return bool(Search(values).newest(database, 1))
