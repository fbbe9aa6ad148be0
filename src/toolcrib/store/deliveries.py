"""What one target has yet to hear of.

Rows are made from the pending calls by whichever process serves, so a process that only calls tools needs
no settings and does no extra work.
"""

import hashlib
from typing import NamedTuple

from toolcrib.base import clock
from toolcrib.store.db.database import Database

SENDING_SECONDS = 60
"""A sender that has not reported for this long is taken for dead, and another tries."""
_WHICH = "target = ? AND call_id = ? AND deadline = ?"


class Delivery(NamedTuple):
    call_id: str
    deadline: float
    attempt: int


class Deliveries:
    def __init__(self, database: Database, address: str, tenant: str | None = None) -> None:
        """With `tenant`, of that tenant's calls alone. Two tenants may share an address."""
        self._database = database
        self._tenant = () if tenant is None else (tenant,)
        self._target = hashlib.sha256("\0".join([*self._tenant, address]).encode()).hexdigest()

    def take(self) -> Delivery | None:
        """The next that is due, which no other process gets meanwhile. First tries go before retries."""
        own = " AND (SELECT tenant FROM toolcrib_calls c WHERE c.id = t.id) = ?" if self._tenant else ""
        while rows := self._database.query(
            "SELECT t.id, t.deadline, COALESCE(d.attempts, 0) + 1 AS attempt FROM toolcrib_tickets t"
            " LEFT JOIN toolcrib_deliveries d"
            " ON d.target = ? AND d.call_id = t.id AND d.deadline = t.deadline"
            " WHERE t.state <> 'done' AND t.state = 'pending' AND t.deadline > ?"
            f" AND (d.due_at IS NULL OR d.due_at <= ?){own} ORDER BY attempt, t.deadline LIMIT 1",
            *(self._target, clock.now(), clock.now(), *self._tenant),
        ):
            with self._database.transaction(durable=False) as session:
                if session.execute(
                    "INSERT INTO toolcrib_deliveries AS d VALUES (?, ?, ?, ?, ?)"
                    " ON CONFLICT (target, call_id, deadline)"
                    " DO UPDATE SET attempts = excluded.attempts, due_at = excluded.due_at"
                    " WHERE d.attempts < excluded.attempts",
                    *(self._target, *rows[0], clock.now() + SENDING_SECONDS),
                ):
                    return Delivery(*rows[0])
        return None

    def retry(self, delivery: Delivery, seconds: float) -> None:
        with self._database.transaction(durable=False) as session:
            session.execute(
                f"UPDATE toolcrib_deliveries SET due_at = ? WHERE {_WHICH} AND attempts = ?",
                *(clock.now() + seconds, self._target, *delivery),
            )

    def finish(self, delivery: Delivery) -> None:
        with self._database.transaction(durable=False) as session:
            session.execute(
                f"UPDATE toolcrib_deliveries SET due_at = ? WHERE {_WHICH}",
                *(delivery.deadline + 1, self._target, delivery.call_id, delivery.deadline),
            )

    def forget_old(self) -> None:
        """Of every target. Rows outlast their deadline a little, since replicas' clocks differ."""
        with self._database.transaction(durable=False) as session:
            session.lock("deliveries")
            session.execute("DELETE FROM toolcrib_deliveries WHERE deadline < ?", clock.now() - 600)
