"""Verifying the audit log in the background, since a long one takes many seconds."""

import threading
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from toolcrib.api.host import AuditEvent, Checkpoint, Host
from toolcrib.base import clock
from toolcrib.base.errors import log
from toolcrib.base.messages import Reason
from toolcrib.base.threads import Workers


class Check(NamedTuple):
    began_at: datetime
    has_checkpoint: bool
    rows: int = 0
    total: int = 0
    problems: list[Reason] | None = None
    """None until the whole log has been read."""
    has_failed: bool = False
    events: Sequence[AuditEvent] = ()
    """For an intact log, the latest of each change to the whole of it."""

    @property
    def is_running(self) -> bool:
        return self.problems is None and not self.has_failed


class Verifier:
    def __init__(self, host: Host) -> None:
        self.latest: Check | None = None
        self._host = host
        self._lock = threading.Lock()
        self._workers = Workers("verify", 1)

    def start(self, checkpoint: str | None) -> bool:
        """False if a check is running already. Raises for text that is no checkpoint."""
        if checkpoint:
            Checkpoint.parse(checkpoint)
        with self._lock:
            if self.latest and self.latest.is_running:
                return False
            self.latest = check = Check(clock.moment(), bool(checkpoint))
        self._workers.submit(self._run, check, checkpoint)
        return True

    def _run(self, check: Check, checkpoint: str | None) -> None:
        def report(rows: int, total: int) -> None:
            nonlocal check
            self.latest = check = check._replace(rows=rows, total=total)

        try:
            problems, events = self._host.verify(checkpoint, report)
        except Exception:
            log.exception("The audit log could not be verified.")
            self.latest = check._replace(has_failed=True)
        else:
            self.latest = check._replace(problems=problems, events=events)
