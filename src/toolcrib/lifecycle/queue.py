"""Running the calls that wait in the store with nobody to resume them."""

import threading
from collections import Counter
from contextlib import suppress
from contextvars import Context

from toolcrib.calls import Status
from toolcrib.drivers import Driver, run_sync
from toolcrib.errors import StoreError, log
from toolcrib.lifecycle.service import Runnable, StoredCalls
from toolcrib.store.durable_calls import DurableCalls
from toolcrib.threads import ForkAware, Workers


class Background(ForkAware):
    def __init__(
        self, calls: StoredCalls, tickets: DurableCalls, runnable: Runnable, driver: Driver, workers: int
    ) -> None:
        self.workers = workers
        """For each tool, so that a stuck one holds up only its own queue."""
        self.has_tools = False
        self.runs_approved = False
        """A server also runs approved calls that are not background ones."""
        self._calls = calls
        self._tickets = tickets
        self._runnable = runnable
        self._driver = driver
        self._pool = Workers("background", 1024)
        super().__init__()

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._running: dict[str, str] = {}  # Tool names by call id.
        self._poked = False

    def __len__(self) -> int:
        return len(self._running)

    def poke(self) -> None:
        """Look at the queue now rather than at the next tick."""
        if self._is_wanted and not self._poked:
            self._poked = True
            Context().run(
                self._pool.submit, self._look
            )  # One caller's context must not reach another's call.

    def dispatch(self) -> None:
        if not self._is_wanted:
            return
        ready = self._tickets.ready()
        with self._lock:
            busy = Counter(self._running.values())
            for id, name, version, in_background in ready:
                is_ours = (in_background or self.runs_approved) and id not in self._running
                if (
                    is_ours
                    and busy[name] < self.workers
                    and not isinstance(self._runnable(name, version), str)
                ):
                    busy[name] += 1
                    self._running[id] = name
                    self._pool.submit(self._run, id)

    @property
    def _is_wanted(self) -> bool:
        return bool(self.workers) and (self.has_tools or self.runs_approved)

    def _look(self) -> None:
        self._poked = False
        with suppress(StoreError):
            self.dispatch()

    def _run(self, id: str) -> None:
        try:
            result = run_sync(self._calls.resume(id, None, self._driver, as_worker=True))
        except Exception:
            log.exception("Running call %s from the queue failed", id)
            return
        finally:
            with self._lock:
                del self._running[id]
        if result.status is not Status.UNAVAILABLE:  # That one is still queued, and waits for the next tick.
            self.poke()
