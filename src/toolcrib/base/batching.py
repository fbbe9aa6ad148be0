"""Group commit: the jobs that arrive while one batch is being written make up the next."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from toolcrib.base.deadlines import BRIEF_SECONDS, StoreBudget, run_until
from toolcrib.base.drivers import Driver
from toolcrib.base.errors import StoreError, UnconfirmedError
from toolcrib.base.threads import ForkAware

J = TypeVar("J")

_IDLE_SECONDS = 5


class _Waiter(Generic[J]):
    __slots__ = ("deadline", "error", "is_done", "job", "loop", "turn", "woken")

    def __init__(self, job: J, deadline: float) -> None:
        self.job, self.deadline = job, deadline
        self.turn = threading.Lock()
        """Held by whoever runs the job, or takes it back."""
        self.error: BaseException | None = None
        self.is_done = False
        self.loop: Any = None
        self.woken: Any = None
        """A future of that loop; or with none, a lock to release."""


class Batcher(ForkAware, Generic[J]):
    """`run` does a batch, all or nothing. It returns the jobs that it has left, and who is to do each."""

    def __init__(
        self,
        run: Callable[[list[J]], "Mapping[J, Batcher[J]]"],
        too_late: Callable[[], Exception],
        *,
        threads: int,
        size: int,
    ) -> None:
        self._run, self._too_late = run, too_late
        self._threads, self._size = threads, size
        super().__init__()

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._queue: deque[_Waiter[J]] = deque()
        self._turns: SimpleQueue[None] = SimpleQueue()
        self._busy = self._idle = 0

    async def submit(self, job: J, driver: Driver, budget: StoreBudget) -> None:
        """Whether this returns or raises, the job has been done or never will be. Cancellation waits."""
        waiter = _Waiter(job, time.monotonic() + budget.seconds)
        try:
            if driver.blocking:
                self._block(waiter)
            else:
                await self._await(waiter)
        finally:
            # After Ctrl-C, or in a coroutine that is being closed.
            while (
                not waiter.is_done and not waiter.turn.acquire(False) and time.monotonic() < waiter.deadline
            ):
                time.sleep(0.001)
            budget.seconds = waiter.deadline - time.monotonic()
        if waiter.error:
            raise waiter.error

    def _block(self, waiter: _Waiter[J]) -> None:
        waiter.woken = threading.Lock()
        waiter.woken.acquire()
        if self._take_turn():  # A lone caller is spared two switches of thread.
            try:
                waiter.turn.acquire()
                self._do([waiter])
            finally:
                self._end_turn()
        else:
            self._enqueue(waiter)
        if not waiter.is_done and not waiter.woken.acquire(
            timeout=max(waiter.deadline - time.monotonic(), 0)
        ):
            self._expire(waiter)
            waiter.woken.acquire()

    def try_now(self, job: J) -> bool:
        """Do a brief job on this thread, even an event loop's, unless that would mean waiting."""
        if not self._take_turn():
            return False
        try:
            return not run_until(time.monotonic() + BRIEF_SECONDS, self._run, [job])
        except StoreError:
            return False
        finally:
            self._end_turn()

    def _take_turn(self) -> bool:
        with self._lock:
            self._busy += (is_free := self._busy < self._threads)
        return is_free

    def _end_turn(self) -> None:
        with self._lock:
            if self._queue:
                self._hand_over()
            else:
                self._busy -= 1

    def _hand_over(self) -> None:
        """Give a turn to a thread. The lock is held."""
        self._turns.put(None)
        if self._idle:
            self._idle -= 1
        else:
            threading.Thread(target=self._serve, name="toolcrib-ledger", daemon=True).start()

    async def _await(self, waiter: _Waiter[J]) -> None:
        import asyncio

        loop = waiter.loop = asyncio.get_running_loop()
        timer, cancellation = loop.call_later(waiter.deadline - time.monotonic(), self._expire, waiter), None
        self._enqueue(waiter)
        try:
            while not waiter.is_done:
                waiter.woken = loop.create_future()
                try:
                    await waiter.woken
                except asyncio.CancelledError as error:
                    cancellation = error
        finally:
            timer.cancel()
        if cancellation:
            raise cancellation

    def _expire(self, waiter: _Waiter[J]) -> None:
        """One that is being written ends by its deadline anyway."""
        if waiter.turn.acquire(False):
            _wake([waiter], self._too_late())

    def _enqueue(self, waiter: _Waiter[J]) -> None:
        with self._lock:
            self._queue.append(waiter)
            if self._busy < self._threads:
                self._busy += 1
                self._hand_over()

    def _serve(self) -> None:
        while True:
            try:
                self._turns.get(timeout=_IDLE_SECONDS)
            except Empty:
                with self._lock:
                    if self._turns.empty():
                        self._idle -= 1
                        return
                continue
            while waiters := self._next_batch():
                if waiters := [each for each in waiters if each.turn.acquire(False)]:
                    self._do(waiters)

    def _next_batch(self) -> list[_Waiter[J]]:
        """An empty one ends this thread's turn."""
        with self._lock:
            if not self._queue:
                self._busy, self._idle = self._busy - 1, self._idle + 1
            return [self._queue.popleft() for _ in range(min(len(self._queue), self._size))]

    def _do(self, waiters: Sequence[_Waiter[J]]) -> None:
        try:
            deadline = min([each.deadline for each in waiters])
            left = run_until(deadline, self._run, [each.job for each in waiters])
        except BaseException as error:  # noqa: BLE001 - it is raised again for whoever waits
            if len(waiters) == 1 or isinstance(error, UnconfirmedError):
                return _wake(waiters, error)
            for waiter in sorted(waiters, key=lambda each: each.deadline):  # One must not fail the others.
                self._do([waiter])
            return None
        for waiter in waiters if left else ():
            if waiter.job in left:
                waiter.turn.release()
                left[waiter.job]._enqueue(waiter)  # noqa: SLF001 - one of its own kind
                if time.monotonic() > waiter.deadline:
                    self._expire(waiter)
        return _wake([each for each in waiters if each.job not in left] if left else waiters, None)


def _wake(waiters: Sequence[_Waiter[J]], error: BaseException | None) -> None:
    by_loop = defaultdict(list)
    for waiter in waiters:
        waiter.error, waiter.is_done = error, True
        if waiter.loop:
            by_loop[waiter.loop].append(waiter)
        else:
            waiter.woken.release()
    for loop, own in by_loop.items():
        with suppress(RuntimeError):  # It has been closed.
            loop.call_soon_threadsafe(_resume, own)


def _resume(waiters: Sequence[_Waiter[J]]) -> None:
    for waiter in waiters:
        if waiter.woken and not waiter.woken.done():
            waiter.woken.set_result(None)
