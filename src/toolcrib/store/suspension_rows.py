"""Suspensions as the store holds them, for what must see or change them within a transaction."""

from toolcrib.base.calls import Principal
from toolcrib.store.db.database import Reader, Session
from toolcrib.store.log.events import add_event
from toolcrib.store.principals import KEY_PREFIX, described

TABLE = "toolcrib_suspensions"
_COLUMNS = ("tenant", "principal", "is_tenants_own", "actor", "at")

Name = tuple[str, str]
"""A tenant and a caller's id. With no id, it is the whole tenant; with neither, everyone."""


def names_of(caller: Principal) -> list[Name]:
    """A key's suspension covers those whom it acts for."""
    names = [(tenant := caller.tenant or "", caller.id)]
    if caller.id.startswith(KEY_PREFIX) and "/" in caller.id:
        names += [(each, caller.id.partition("/")[0]) for each in (tenant, "")]
    return names


def carry_over(old: Reader, new: Session, actor: str, *, is_later: bool) -> None:
    """One that the replaced store lacks was lifted, if that store `is_later` than the backup."""
    before = names_in(new)
    if is_later:
        new.execute(f"DELETE FROM {TABLE}")
    new.insert_rows(
        TABLE, _COLUMNS, old.query(f"SELECT {', '.join(_COLUMNS)} FROM {TABLE}"), "ON CONFLICT DO NOTHING"
    )
    for name in sorted(before ^ names_in(new)):
        log_change(new, "unsuspended" if name in before else "suspended", name, actor)


def extend(session: Session, old: Principal, new: Principal, actor: str) -> None:
    """To a person's new id or tenant. The old one stays suspended: a token or a restore can bring it back."""
    if session.execute(
        f"INSERT INTO {TABLE} SELECT ?, ?, is_tenants_own, actor, at FROM {TABLE}"
        " WHERE tenant = ? AND principal = ? ON CONFLICT DO NOTHING",
        *(*(name := (new.tenant or "", new.id)), old.tenant or "", old.id),
    ):
        log_change(session, "suspended", name, actor)


def singles_out(reader: Reader, person: Principal) -> bool:
    """Whether they are suspended by name, and not just with their tenant or with everyone."""
    sql = f"SELECT 1 FROM {TABLE} WHERE tenant = ? AND principal = ?"
    return any(reader.query(sql, *name) for name in names_of(person))


def names_in(reader: Reader) -> frozenset[Name]:
    return frozenset(reader.query(f"SELECT tenant, principal FROM {TABLE}"))


def log_change(session: Session, kind: str, name: Name, actor: str) -> None:
    add_event(session, kind, actor=actor, detail=described(*name), tenant=name[0])
