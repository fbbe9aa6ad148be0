"""Waking those who wait for a stored call to change."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field

from toolcrib.base.errors import StoreError
from toolcrib.base.threads import ForkAware, Workers

_POLL_SECONDS = 0.25
_BATCH = 500


@dataclass(slots=True, eq=False, repr=False)
class Watch:
    changed: Future[None] = field(default_factory=Future)
    seen: object = None
    """The call's state as the waiter read it. Until that is set, only this process's changes count."""


class Watchers(ForkAware):
    """This process's changes wake a waiter at once. One thread looks for other processes', for everyone."""

    def __init__(self, states: Callable[[Sequence[str]], Mapping[str, object]]) -> None:
        self._states = states
        self._poller = Workers("watchers", 1)
        super().__init__()

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._watches: dict[str, set[Watch]] = {}
        self._is_polling = False

    @contextmanager
    def watching(self, id: str) -> Iterator[Watch]:
        watch = Watch()
        with self._lock:
            if not self._is_polling:
                self._poller.submit(self._poll)
                self._is_polling = True
            self._watches.setdefault(id, set()).add(watch)
        try:
            yield watch
        finally:
            with self._lock:
                if watches := self._watches.get(id):
                    watches.discard(watch)
                    if not watches:
                        del self._watches[id]

    def wake(self, id: str) -> None:
        if id not in self._watches:
            return
        with self._lock:
            watches = self._watches.pop(id, ())
        for watch in watches:
            watch.changed.set_result(None)

    def wake_all(self) -> None:
        for id in list(self._watches):
            self.wake(id)

    def _poll(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            with self._lock:
                if not (ids := list(self._watches)):
                    self._is_polling = False
                    return
            try:
                for start in range(0, len(ids), _BATCH):
                    self._wake_changed(ids[start : start + _BATCH])
            except StoreError:
                self.wake_all()  # Each finds that out for itself, and tells its caller.

    def _wake_changed(self, ids: list[str]) -> None:
        states = self._states(ids)
        with self._lock:
            changed = {
                id
                for id in ids
                for watch in self._watches.get(id, ())
                if watch.seen is not None and watch.seen != states.get(id)
            }
        for id in changed:
            self.wake(id)
