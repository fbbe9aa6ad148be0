"""How long a call waits for the store: one allowance for threads, connections and locks together."""

import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

BUSY_SECONDS = 9.5
"""After this the store counts as down, which leaves time to give the refusal within the promised 10 s."""
BRIEF_SECONDS = 0.002
"""The most that an event loop waits for the store."""
LEASE_SECONDS = 12
"""A process that has not been heard of for this long is taken for dead."""

_thread = threading.local()  # A context variable would pass to the tasks that a call starts, and outlive it.


class StoreBudget:
    """What is left of one call's allowance. Time with a handler or an approver does not count."""

    def __init__(self) -> None:
        self.seconds = BUSY_SECONDS

    def __enter__(self) -> float:
        """The block's time is spent. Gives the deadline, by the monotonic clock."""
        self._deadline = time.monotonic() + self.seconds
        return self._deadline

    def __exit__(self, *_: object) -> None:
        self.seconds = self._deadline - time.monotonic()


def run_until(deadline: float | None, function: Callable[..., T], /, *arguments: Any) -> T:
    """Run `function`, which gets `StoreError` if it waits for the store past the deadline."""
    outer, _thread.deadline = call_deadline(), deadline
    try:
        return function(*arguments)
    finally:
        _thread.deadline = outer


def run_briefly(function: Callable[..., T], /, *arguments: Any) -> T:
    """On an event loop. One probe of a SQLite index costs it less than handing that to a thread would."""
    return run_until(time.monotonic() + BRIEF_SECONDS, function, *arguments)


def call_deadline() -> float | None:
    """That of the call that this thread is working for, if any."""
    return getattr(_thread, "deadline", None)


def store_deadline() -> float:
    """For a use of the store that starts now. One outside any call has the whole allowance."""
    return call_deadline() or time.monotonic() + BUSY_SECONDS
