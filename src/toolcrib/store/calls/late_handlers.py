"""Leases on handlers that outlive their call, so that no process settles a call that may yet take effect."""

import time
from collections.abc import Iterable

from toolcrib.base.deadlines import LEASE_SECONDS
from toolcrib.store.db.database import Session


def add(session: Session, id: str) -> None:
    session.execute(
        "DELETE FROM toolcrib_late_handlers WHERE call_id = ? OR alive_until < ?", id, time.time()
    )
    session.execute(
        "INSERT INTO toolcrib_late_handlers VALUES (?, ?) ON CONFLICT DO NOTHING",
        id,
        time.time() + LEASE_SECONDS,
    )


def renew(session: Session, ids: Iterable[str]) -> None:
    for id in sorted(ids):
        sql = "UPDATE toolcrib_late_handlers SET alive_until = ? WHERE call_id = ?"
        session.execute(sql, time.time() + LEASE_SECONDS, id)


def remove(session: Session, id: str) -> None:
    session.execute("DELETE FROM toolcrib_late_handlers WHERE call_id = ?", id)


def is_alive(session: Session, id: str) -> bool:
    sql = "SELECT 1 FROM toolcrib_late_handlers WHERE call_id = ? AND alive_until > ?"
    return bool(session.query(sql, id, time.time()))
