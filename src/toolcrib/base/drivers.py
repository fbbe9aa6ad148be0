"""The two drivers that let one coroutine serve sync and async callers.

The call path is written once, as coroutines that wait only through a `Driver`. The async driver
really awaits. The blocking driver never suspends, so `run_sync` can run the same coroutine without a loop.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Coroutine, Sequence
from concurrent import futures
from concurrent.futures import Future
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from toolcrib.base.deadlines import StoreBudget, run_until
from toolcrib.base.errors import ToolcribError
from toolcrib.base.threads import Loop, LoopThread, Ticker, Workers

T = TypeVar("T")
S = TypeVar("S")
P = ParamSpec("P")
Work = Coroutine[Any, Any, T]


def run_sync(work: Work[T]) -> T:
    """Run, on this thread, a coroutine that waits only through the blocking driver."""
    try:
        work.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    work.close()
    raise ToolcribError("A sync call awaited something outside its driver.")


def async_twin(method: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[S, P], Work[T]]:
    """The async form of a method that blocks on the store or a model. It runs on a thread."""

    @wraps(method)
    async def twin(self: S, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        import asyncio

        return await asyncio.to_thread(method, self, *arguments, **keywords)

    return twin


class Driver(Protocol):
    blocking: bool

    async def call(
        self, function: Callable[..., T], /, *arguments: Any, budget: StoreBudget | None = None
    ) -> T:
        """Do brief work in the store, such as a transaction. Cancellation waits for it to end.

        Once `budget` is spent, the store raises `StoreError` inside `function`. By default it is a new one.
        """

    async def offload(self, function: Callable[..., T], /, *arguments: Any) -> T:
        """Like `call`, for other blocking work, which must not queue behind a store that hangs."""

    async def run(self, work: Work[T]) -> T:
        """Run a coroutine that needs a real event loop."""

    async def wait(self, future: Future[Any], seconds: float | None = None) -> bool:
        """Whether the future ended in time. It is never cancelled."""

    async def sleep(self, seconds: float) -> None: ...

    async def gather(self, works: Sequence[Work[T]], inline: Sequence[bool] = ()) -> list[T]:
        """Run coroutines side by side; those flagged in `inline` stay on this thread."""


class BlockingDriver:
    blocking = True

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._workers = Workers("parallel", 256)

    async def call(
        self, function: Callable[..., T], /, *arguments: Any, budget: StoreBudget | None = None
    ) -> T:
        with budget or StoreBudget() as deadline:
            return run_until(deadline, function, *arguments)

    async def offload(self, function: Callable[..., T], /, *arguments: Any) -> T:
        return function(*arguments)

    async def run(self, work: Work[T]) -> T:
        future = self.start(work)
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C, do not leave it running.

    def start(self, work: Work[T]) -> Future[T]:
        if self._loop.is_current:  # A sync call from an async handler would wait for its own loop.
            import asyncio

            return self._workers.submit(asyncio.run, work)
        return self._loop.submit(work)

    async def wait(self, future: Future[Any], seconds: float | None = None) -> bool:
        return bool(futures.wait([future], seconds).done)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def gather(self, works: Sequence[Work[T]], inline: Sequence[bool] = ()) -> list[T]:
        here = inline or [False] * len(works)
        if len(works) == 1 or self._loop.is_current:
            here = [True] * len(works)
        away = {i: self._workers.submit(run_sync, work) for i, work in enumerate(works) if not here[i]}
        done = {i: run_sync(work) for i, work in enumerate(works) if here[i]}
        return [done[i] if here[i] else away[i].result() for i in range(len(works))]


class AsyncDriver:
    blocking = False

    def __init__(self) -> None:
        self._store_workers = Workers("store", 16)
        self._other_workers = Workers("offload", 16)

    async def call(
        self, function: Callable[..., T], /, *arguments: Any, budget: StoreBudget | None = None
    ) -> T:
        import asyncio

        budget = budget or StoreBudget()
        with budget as deadline:
            future: Future[T] = self._store_workers.submit(run_until, deadline, function, *arguments)
            cancellation = None
            try:
                if not await self.wait(future, budget.seconds) and future.cancel():
                    # No thread came free. With no time left, it fails at once and handles that itself.
                    future = self._other_workers.submit(run_until, deadline, function, *arguments)
            except asyncio.CancelledError as error:
                cancellation = error
            return await self._finish(future, cancellation)

    async def offload(self, function: Callable[..., T], /, *arguments: Any) -> T:
        return await self._finish(self._other_workers.submit(function, *arguments))

    async def _finish(self, future: Future[T], cancellation: BaseException | None = None) -> T:
        import asyncio

        while not future.done():
            try:
                await self.wait(future)
            except asyncio.CancelledError as error:
                cancellation = error
        if cancellation:
            raise cancellation
        return future.result()

    async def run(self, work: Work[T]) -> T:
        return await work

    async def wait(self, future: Future[Any], seconds: float | None = None) -> bool:
        import asyncio

        loop = asyncio.get_running_loop()
        woken = loop.create_future()

        def wake() -> None:
            if not woken.done():
                woken.set_result(None)

        future.add_done_callback(
            lambda _: woken.done() or loop.is_closed() or loop.call_soon_threadsafe(wake)
        )
        timer = None if seconds is None else loop.call_later(seconds, wake)
        try:
            await woken
        finally:
            if timer:
                timer.cancel()
        return future.done()

    async def sleep(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(seconds)

    async def gather(self, works: Sequence[Work[T]], inline: Sequence[bool] = ()) -> list[T]:
        import asyncio

        if len(works) == 1:
            return [await works[0]]
        # Unlike gather alone, this lets every call record its end before a cancellation goes on.
        outcomes = await asyncio.gather(*works, return_exceptions=True)
        results = []
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
            results.append(outcome)
        return results


class Threads:
    """What one registry waits and works with. Each thread starts on first use."""

    def __init__(self) -> None:
        self.loop = LoopThread()
        self.blocking = BlockingDriver(self.loop)
        self.awaiting = AsyncDriver()
        self.ticker = Ticker()
        self.watch = Ticker()
        """For jobs that only read, and must not wait behind one that waits for a lock."""
