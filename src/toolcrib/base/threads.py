"""The threads that a registry owns: worker pools, an event loop and a ticker, all safe across a fork."""

from __future__ import annotations

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from toolcrib.base.errors import StoreError, log

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")

_TICK_SECONDS = 0.25


def at_fork(objects: weakref.WeakSet[Any], **methods: str) -> None:
    """Call the named method of each living object at those moments of a fork."""

    def call(method: str) -> None:
        for each in list(objects):
            getattr(each, method)()

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**{moment: partial(call, method) for moment, method in methods.items()})


class ForkAware:
    """Has threads and locks, which a forked child cannot inherit: `_reset` makes them anew there."""

    def __init__(self) -> None:
        self._reset()
        _fork_aware.add(self)

    def _reset(self) -> None:
        raise NotImplementedError


_fork_aware: weakref.WeakSet[ForkAware] = weakref.WeakSet()
at_fork(_fork_aware, after_in_child="_reset")


class Workers(ForkAware):
    """A pool of daemon threads. The standard pool would let one stuck handler hang the exit."""

    def __init__(self, name: str, size: int) -> None:
        self._name = f"toolcrib-{name}"
        self._size = size
        super().__init__()

    def _reset(self) -> None:
        self._ready = threading.Condition(threading.Lock())
        self._jobs: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._threads = self._idle = 0

    def submit(self, function: Callable[..., T], /, *arguments: Any) -> Future[T]:
        """Run `function` with the caller's context variables."""
        future: Future[T] = Future()
        with self._ready:
            while self._jobs and self._jobs[0][0].cancelled():  # Or they pile up behind stuck threads.
                self._jobs.popleft()
            if len(self._jobs) >= self._idle and self._threads < self._size:
                threading.Thread(target=self._serve, name=self._name, daemon=True).start()
                self._threads += 1
            self._jobs.append((future, partial(copy_context().run, function, *arguments)))
            self._ready.notify()
        return future

    def _serve(self) -> None:
        while True:
            with self._ready:
                self._idle += 1
                found = self._ready.wait_for(lambda: self._jobs, timeout=5)
                self._idle -= 1
                if not found:
                    self._threads -= 1
                    return
                future, job = self._jobs.popleft()
            fulfil(future, job)
            del future, job


def fulfil(future: Future[T], job: Callable[[], T]) -> None:
    """Run `job` for `future`, unless that was cancelled."""
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(job())
        except BaseException as error:  # noqa: BLE001 - it is raised again for whoever waits
            future.set_exception(error)


class Loop(Protocol):
    """An event loop, as another thread sees it."""

    @property
    def is_current(self) -> bool: ...
    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]: ...


class LoopThread(ForkAware):
    """The event loop for whatever really awaits on behalf of a sync caller. Starts on first use."""

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._running: tuple[threading.Thread, Callable[[], object], AbstractEventLoop] | None = None

    @property
    def is_current(self) -> bool:
        return self._running is not None and self._running[0] is threading.current_thread()

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        import asyncio

        with self._lock:
            if self._running is None:
                loop = asyncio.new_event_loop()
                stopped = loop.create_future()
                thread = threading.Thread(
                    target=_host, args=(loop, stopped), name="toolcrib-loop", daemon=True
                )
                thread.start()
                stop = weakref.finalize(self, loop.call_soon_threadsafe, stopped.set_result, None)
                stop.atexit = False  # Open registries still need the loop while they close at exit.
                self._running = thread, stop, loop
            return asyncio.run_coroutine_threadsafe(work, self._running[2])

    def close(self) -> None:
        with self._lock:
            running, self._running = self._running, None
        if running:
            thread, stop, _ = running
            stop()
            if thread is not threading.current_thread():
                thread.join(5)


def _host(loop: AbstractEventLoop, stopped: Any) -> None:
    import asyncio

    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        while not stopped.done():
            # A task that raises one of these stops the loop. Its own caller gets it, and the rest go on.
            with suppress(KeyboardInterrupt, SystemExit):
                runner.get_loop().run_until_complete(stopped)


class Ticker(ForkAware):
    """Runs a registry's periodic jobs on one thread, which ends when the registry is closed or dropped."""

    def __init__(self) -> None:
        self.jobs: list[Callable[[], object]] = []
        self.running = False
        super().__init__()

    def _reset(self) -> None:
        self.interrupted = self.running
        """True in a forked child, which restarts the thread only if it goes on to use the registry."""
        self.running = False
        self._lock = threading.Lock()
        self._stopped = threading.Event()

    def start(self) -> None:
        with self._lock:
            if not self.running:
                self.running, self.interrupted = True, False
                arguments = (weakref.ref(self), self._stopped)
                threading.Thread(
                    target=self._tick, args=arguments, name="toolcrib-upkeep", daemon=True
                ).start()

    @staticmethod
    def _tick(reference: weakref.ref[Ticker], stopped: threading.Event) -> None:
        while not stopped.wait(_TICK_SECONDS) and (ticker := reference()):
            ticker.run_jobs()
            del ticker

    def run_jobs(self) -> None:
        for job in self.jobs[:]:
            try:
                if not self._stopped.is_set():
                    job()
            except StoreError as error:
                log.debug("Upkeep waits for the store: %s", error)
            except Exception:
                log.exception("A periodic job failed")

    def stop(self) -> None:
        self._stopped.set()
