"""The event loop that a server's application runs on.

An async handler may use connection pools that were made there. So when a worker runs a call from the queue,
the handler and the middleware run on that loop, as they would have in the request.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Coroutine
from concurrent import futures
from typing import TYPE_CHECKING, Any, TypeVar

from toolcrib.base.threads import ForkAware, LoopThread

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")

_PROBATION_SECONDS = 0.1
"""A test client starts a loop for each request. Work that was given to one would be cancelled with it."""
_PATIENCE_SECONDS = 1


class ApplicationLoop(ForkAware):
    """While there is none, or it has ended, the registry's own loop stands in."""

    def __init__(self, fallback: LoopThread) -> None:
        self._fallback = fallback
        super().__init__()

    def _reset(self) -> None:
        self._loop: AbstractEventLoop | None = None
        self._trusted_at = 0.0

    @property
    def is_known(self) -> bool:
        return self._loop is not None

    @property
    def is_current(self) -> bool:
        return _running_loop() is self._loop if self._live() else self._fallback.is_current

    def adopt(self, *, replace: bool = True) -> None:
        """Take the loop that runs on this thread, if one does."""
        loop = _running_loop()
        if (
            loop
            and loop is not self._loop
            and not self._fallback.is_current
            and (replace or not self._live())
        ):
            self._loop, self._trusted_at = loop, time.monotonic() + _PROBATION_SECONDS

    def is_free(self) -> bool:
        """False while something blocks the loop, perhaps by waiting for the very call that is to run."""
        import asyncio

        if self._live() is None:
            return True
        answered = self.submit(asyncio.sleep(max(0, self._trusted_at - time.monotonic())))
        return bool(futures.wait([answered], _PATIENCE_SECONDS).done) and not answered.cancelled()

    def submit(self, work: Coroutine[Any, Any, T]) -> futures.Future[T]:
        import asyncio

        loop = self._live()
        return asyncio.run_coroutine_threadsafe(work, loop) if loop else self._fallback.submit(work)

    def _live(self) -> AbstractEventLoop | None:
        loop = self._loop
        return loop if loop and loop.is_running() else None


def _running_loop() -> AbstractEventLoop | None:
    try:
        return sys.modules["asyncio"].get_running_loop()  # type: ignore[no-any-return]
    except (KeyError, RuntimeError):
        return None
