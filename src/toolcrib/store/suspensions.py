"""The callers who are stopped. Each process keeps the list in memory, and reads it again at every tick."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from toolcrib.base import clock, reasons
from toolcrib.base.calls import Principal
from toolcrib.base.errors import StoreError, ToolcribError
from toolcrib.base.messages import Reason
from toolcrib.base.threads import ForkAware
from toolcrib.store.db.database import Database
from toolcrib.store.principals import described
from toolcrib.store.suspension_rows import TABLE, Name, log_change, names_in, names_of
from toolcrib.store.targets import check_known, has_called, person_named, tenant_named

_EVERYONE = ("", "")


@dataclass(frozen=True, slots=True)
class Suspension:
    """Who is stopped. With no principal, it is a whole tenant; with no tenant either, everyone."""

    principal: str | None
    tenant: str | None
    by: str
    """The id of whoever made it, if one was given."""
    at: datetime
    has_called: bool
    """Whether a call of theirs is on record. If none is, the name may be misspelt."""


class Suspensions(ForkAware):
    def __init__(
        self, database: Database, flush: Callable[[], object], on_change: Callable[[], object]
    ) -> None:
        self._database, self._flush, self._on_change = database, flush, on_change
        self.names: frozenset[Name] = frozenset()
        super().__init__()
        self.refresh()

    def _reset(self) -> None:
        self._reading = threading.Lock()

    def refresh(self) -> None:
        with self._reading:  # Or a slow, older read could undo a newer one.
            old = self.names
            self.names = names_in(self._database)
        if old != self.names:
            self._on_change()

    def stopping(self, *callers: Principal) -> Reason | None:
        """Who is suspended, if that covers any of these."""
        for caller in callers if self.names else ():
            for name in (*names_of(caller), (caller.tenant or "", ""), _EVERYONE):
                if name in self.names:
                    return described(*name)
        return None

    def all(self, tenant: str | None) -> list[Suspension]:
        """Oldest first. With a `tenant`, those that stop any of its callers by its name, or everyone."""
        with suppress(StoreError):
            self._flush()
        rows = self._database.query(
            f"SELECT principal, tenant, actor, at FROM {TABLE}"
            " WHERE ? IN ('', tenant) OR (tenant = '' AND principal = '') ORDER BY at",
            tenant or "",
        )
        return [
            Suspension(
                id or None,
                own or None,
                by,
                datetime.fromtimestamp(at, UTC),
                has_called(self._database, own, id),
            )
            for id, own, by, at in rows
        ]

    def add(
        self, principal: Principal | str | None, tenant: str | None, everyone: bool, by: Principal | None
    ) -> None:
        self._check(name := _named(principal, tenant, everyone, by), by)
        values = (*name, int(bool(by and by.tenant)), by.id if by else "", clock.now())
        with self._database.transaction() as session:
            if session.execute(f"INSERT INTO {TABLE} VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", *values):
                log_change(session, "suspended", name, by.id if by else "")
        self.refresh()

    def remove(
        self, principal: Principal | str | None, tenant: str | None, everyone: bool, by: Principal | None
    ) -> bool:
        """False if there was no such suspension."""
        name = _named(principal, tenant, everyone, by)
        if by and name == (by.tenant or "", by.id):
            raise ToolcribError(reasons.OWN_SUSPENSION())
        with self._database.transaction() as session:
            sql = f"DELETE FROM {TABLE} WHERE tenant = ? AND principal = ? RETURNING is_tenants_own"
            lifted = session.query(sql, *name)
            if by and by.tenant and (0,) in lifted:
                raise ToolcribError(reasons.SUSPENDED_FROM_OUTSIDE())
            if lifted:
                log_change(session, "unsuspended", name, by.id if by else "")
        self.refresh()
        if not lifted:
            self._check(name, by)
        return bool(lifted)

    def _check(self, name: Name, by: Principal | None) -> None:
        self._flush()
        if name[1]:
            check_known(self._database, Principal(name[1], tenant=name[0] or None), by)


def _named(
    principal: Principal | str | None, tenant: str | None, everyone: bool, by: Principal | None
) -> Name:
    if type(everyone) is not bool or everyone != (principal is None and tenant is None):
        raise ToolcribError(reasons.NAME_WHOM())
    if principal is not None:
        person = person_named(principal, tenant, by)
        return person.tenant or "", person.id
    if everyone and by and by.tenant:
        raise ToolcribError(reasons.OUTSIDE_TENANT(id=by.id, tenant=by.tenant))
    return tenant_named(tenant, by) or "", ""
