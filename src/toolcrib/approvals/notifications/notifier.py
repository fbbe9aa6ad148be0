"""Watching the store for pending calls, and announcing each to every target."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

from toolcrib.approvals.approval import Approval, approval_of
from toolcrib.approvals.service import ApprovalService
from toolcrib.base.errors import NotFoundError, NotReachedError, StoreError, log
from toolcrib.store.db.database import Database
from toolcrib.store.deliveries import Deliveries, Delivery

_POLL_SECONDS = 0.25
_TIDY_SECONDS = 600
_LONGEST_PAUSE_SECONDS = 300


class Target(Protocol):
    address: str
    name: str
    """For the log. An address may hold a password."""

    def announce(self, approval: Approval, link: str, message_id: str) -> None:
        """Raises `NotReachedError` if it is to be tried again, which it is with the same `message_id`."""


class Notifier:
    """Each target has a thread of its own, so that a slow one delays only itself.

    It comes with the tenant whose calls it hears of, or with None to hear of all.
    """

    def __init__(
        self,
        database: Database,
        approvals: ApprovalService,
        targets: Sequence[tuple[Target, str | None]],
        url: str,
    ) -> None:
        self._database, self._approvals, self._url = database, approvals, url
        self._stopped = threading.Event()
        self._threads = [
            threading.Thread(target=self._watch, args=each, name="toolcrib-notify", daemon=True)
            for each in targets
        ]
        for thread in self._threads:
            thread.start()

    def stop(self, seconds: float) -> None:
        """Give what is being sent some time to end. The rest waits in the store for any serving process."""
        self._stopped.set()
        deadline = time.monotonic() + seconds
        for thread in self._threads:
            thread.join(deadline - time.monotonic())

    def _watch(self, target: Target, tenant: str | None) -> None:
        deliveries, tidy_at = Deliveries(self._database, target.address, tenant), 0.0
        while not self._stopped.is_set():
            try:
                if time.monotonic() >= tidy_at:
                    deliveries.forget_old()
                    tidy_at = time.monotonic() + _TIDY_SECONDS
                if delivery := deliveries.take():
                    self._deliver(target, deliveries, delivery)
                    continue
            except StoreError as error:
                log.debug("Notifications wait for the store: %s", error)
            except Exception:
                log.exception("Notifying %s failed", target.name)
            self._stopped.wait(_POLL_SECONDS)

    def _deliver(self, target: Target, deliveries: Deliveries, delivery: Delivery) -> None:
        id = delivery.call_id
        try:
            with suppress(NotFoundError):
                if (approval := approval_of(self._approvals.get(id))).status == "pending":
                    message_id = f"msg_{id}_{int(delivery.deadline * 1000)}"
                    target.announce(approval, f"{self._url}/approvals/{id}", message_id)
        except NotReachedError as error:
            pause = min(2 ** (delivery.attempt - 1), _LONGEST_PAUSE_SECONDS)
            log.warning(
                "Call %s was not announced to %s: %s. Next try in %d s.", id, target.name, error, pause
            )
            deliveries.retry(delivery, pause)
        else:
            deliveries.finish(delivery)
