"""An async handler in a task of its own.

There it can be cancelled by id, cannot hold its caller past the timeout, and can outlive a `pending` result.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any, NamedTuple

from toolcrib.base.questions import Answer, Form
from toolcrib.engine.call.execution import Execution
from toolcrib.engine.call.outcomes import TimedOutError

_CLEAN_UP_SECONDS = 1
"""How long a cancelled handler may take over its `finally` blocks before the caller goes on."""


class Inquiry(NamedTuple):
    """A handler's question. The handler may stop waiting at any moment, which cancels `reply`."""

    form: Form
    reply: Future[Answer | Exception]

    def settle(self, reply: Answer | Exception) -> None:
        with suppress(InvalidStateError):
            self.reply.set_result(reply)


class HandlerTask:
    """Made and watched on the handler's event loop. Questions may come from any loop."""

    def __init__(self, execution: Execution, work: Awaitable[Any], seconds: float | None) -> None:
        self.execution = execution
        self.outcome: Future[Any] = Future()
        self._seconds_left = seconds
        self._requests: deque[Inquiry] = deque()
        self._is_watched = True
        self.loop = loop = asyncio.get_running_loop()
        self._woken = asyncio.Event()
        self._task = task = loop.create_task(self._run(work))
        task.add_done_callback(self._on_end)
        execution.interrupt = lambda: loop.is_closed() or loop.call_soon_threadsafe(task.cancel)
        execution.asker = self._ask
        if execution.cancelled:
            loop.call_soon(task.cancel)

    async def next_request(self) -> Inquiry | None:
        """None once the handler has ended. Only the time spent in here counts towards its timeout."""
        left, began, is_late = self._seconds_left, time.monotonic(), False

        def time_out() -> None:
            nonlocal is_late
            is_late = True
            self._woken.set()

        timer = None if left is None else self.loop.call_later(left, time_out)
        try:
            while not self.outcome.done():
                if is_late:
                    raise TimedOutError
                self._woken.clear()
                while self._requests:
                    if not (request := self._requests.popleft()).reply.done():
                        return request
                await self._woken.wait()
        except (TimedOutError, asyncio.CancelledError):
            self.stop()
            await asyncio.wait([self._task], timeout=_CLEAN_UP_SECONDS)
            raise
        finally:
            if timer and left is not None:
                timer.cancel()
                self._seconds_left = left - (time.monotonic() - began)
        return None

    def cancel(self) -> None:
        self.execution.cancel()
        self._task.cancel()

    def stop(self) -> None:
        """Stop watching the handler, and cancel it if it has not ended."""
        if self._is_watched:
            self._is_watched, self.execution.interrupt, self.execution.asker = False, None, None
            if not self._task.done():
                self._task.cancel()
                self.execution.late = self.outcome  # It may refuse to be cancelled.
        while self._requests:
            self._requests.popleft().settle(Answer("unasked"))

    async def _run(self, work: Awaitable[Any]) -> None:
        try:
            self.outcome.set_result(await work)
        except (Exception, SystemExit) as error:  # noqa: BLE001 - in a task, SystemExit would end the loop
            self.outcome.set_exception(error)

    async def _ask(self, form: Form) -> Answer:
        self._requests.append(request := Inquiry(form, Future()))
        if not self._is_watched or self.execution.cancelled:
            request.settle(Answer("unasked"))
        else:
            self.loop.call_soon_threadsafe(self._woken.set)
        if isinstance(reply := await asyncio.wrap_future(request.reply), Exception):
            raise reply
        return reply

    def _on_end(self, _: object) -> None:
        self.outcome.cancel()
        self._woken.set()
