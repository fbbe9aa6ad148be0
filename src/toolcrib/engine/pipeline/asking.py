"""A handler's questions: each is stored, and the process that runs the handler waits for its answer.

The caller gets `pending` at the first one. The handler goes on, and its outcome is recorded later.
"""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from toolcrib.base import reasons
from toolcrib.base.calls import Result, Status, identity
from toolcrib.base.drivers import Threads, Work
from toolcrib.base.errors import DefinitionError, NotFoundError, StoreError, log
from toolcrib.base.limits import Limits
from toolcrib.base.questions import Answer, Form, Question, UnansweredError
from toolcrib.base.threads import ForkAware
from toolcrib.engine.call.leases import Leases
from toolcrib.engine.call.rows import row_of
from toolcrib.engine.call.state import CallState
from toolcrib.engine.pipeline.recording import Recorder
from toolcrib.store.calls.durable_call import DurableCall, State
from toolcrib.store.calls.durable_calls import DurableCalls
from toolcrib.store.principals import StoredPrincipal

if TYPE_CHECKING:
    from toolcrib.engine.call.handler_task import HandlerTask, Request

_MOST_OPEN = 100
"""For each caller. Every open question holds a task and a lease."""
_LONGEST_MESSAGE = 20_000
_RETRY_SECONDS = 1


class Asking(ForkAware):
    def __init__(
        self, calls: DurableCalls, leases: Leases, recorder: Recorder, limits: Limits, threads: Threads
    ) -> None:
        self._calls = calls
        self._leases = leases
        self._recorder = recorder
        self._limits = limits
        self._driver = threads.awaiting
        self._ticker = threads.ticker
        super().__init__()

    def _reset(self) -> None:
        self._paused: dict[Any, HandlerTask] = {}  # By the task that follows each, which needs a reference.

    def runs_here(self, id: str) -> bool:
        """Whether this call's handler needs the event loop of this thread, which then must not block."""
        import asyncio

        with suppress(RuntimeError):
            loop = asyncio.get_running_loop()
            return any(task.call.id == id and task.loop is loop for task in list(self._paused.values()))
        return False

    async def watch(self, task: HandlerTask, conclude: Callable[[Work[Any]], Work[Result]]) -> Any:
        """The handler's finished future, or None if it has asked and `call.paused` is set.

        `conclude` then makes the call's outcome from the rest of the handler's work.
        """
        call = task.call
        try:
            if (request := await self._next_question(task)) is None:
                return task.outcome
            follower = task.loop.create_task(self._follow(task, request, conclude))
            self._paused[follower] = task
            follower.add_done_callback(self._paused.pop)
            call.paused = call.question
            return None
        finally:
            if not call.paused:
                task.stop()

    async def _follow(
        self, task: HandlerTask, first: Request, conclude: Callable[[Work[Any]], Work[Result]]
    ) -> None:
        async def to_its_end() -> Any:
            request: Request | None = first
            try:
                while request:
                    await self._pass_on_answer(task, request)
                    request = await self._next_question(task)
            finally:
                task.stop()
            return task.outcome.result()

        await self._recorder.record_rest(task.call, conclude(to_its_end()), self._driver)

    async def _next_question(self, task: HandlerTask) -> Request | None:
        """Once it is stored. None if the handler ends first."""
        while request := await task.next_request():
            try:
                await self._driver.call(self._store, task.call, request.form)
                return request
            except UnansweredError as error:
                request.settle(error)
            except (StoreError, NotFoundError) as error:
                log.error("%s The question of call %s was not asked.", error, task.call.id)
                request.settle(UnansweredError(reasons.QUESTION_NOT_STORED()))
            except BaseException:
                request.settle(Answer("unasked"))
                raise
        return None

    def _store(self, call: CallState, form: Form) -> None:
        question = self._question(call, form)
        if call.runner:
            with self._calls.editing(call.id) as durable:
                if is_ours := _is_ours(durable, call):
                    durable.put_question(question)
            if not is_ours:
                raise UnansweredError(reasons.NOBODY_TO_ASK())
        else:
            row = row_of(call, Result(Status.RUNNING), self._limits)
            # It never runs from the store, so its arguments stay out of it.
            durable = DurableCall(row, State.READY, StoredPrincipal.of(call.principal, strict=False), "")
            durable.run_id = call.scope.run_id if call.scope else ""
            self._leases.adopt(call, durable, lambda: durable.put_question(question))
            self._ticker.start()
        call.question = durable.result()

    def _question(self, call: CallState, form: Form) -> Question:
        from toolcrib.engine.call.answers import checker_for

        caller = identity(call.principal)
        others = (task.call for task in list(self._paused.values()))
        if sum(bool(each.question) and identity(each.principal) == caller for each in others) >= _MOST_OPEN:
            raise UnansweredError(reasons.TOO_MANY_QUESTIONS(most=_MOST_OPEN))
        message = call.scrub(call.masker.text(form.message) if call.masker else form.message)
        try:
            if len(message) > _LONGEST_MESSAGE:
                raise DefinitionError(f"it has more than {_LONGEST_MESSAGE:,} characters")
            checker_for(form.schema, self._limits)
        except DefinitionError as error:
            raise UnansweredError(reasons.QUESTION_UNUSABLE(problem=str(error).rstrip("."))) from None
        expires_at = datetime.now(UTC) + timedelta(seconds=self._limits.question_seconds)
        return Question(
            form.name[:200], message.encode(errors="replace").decode(), form.schema, 0, expires_at
        )

    async def _pass_on_answer(self, task: HandlerTask, request: Request) -> None:
        call, watchers, began = task.call, self._calls.watchers, time.perf_counter()
        assert call.question and call.question.question
        expiry, answer = call.question.question.expires_at.timestamp(), None
        for each in (request.reply, task.outcome):
            each.add_done_callback(lambda _: watchers.wake(call.id))
        try:
            while True:
                with watchers.watching(call.id) as watch:
                    is_unwanted = request.reply.done() or task.outcome.done()
                    try:
                        durable = await self._driver.call(self._look, call, is_unwanted)
                    except (StoreError, NotFoundError):
                        if is_unwanted:
                            return None
                        if time.time() > expiry:
                            return task.cancel()
                        await self._driver.sleep(_RETRY_SECONDS)
                        continue
                    if durable is None or not _is_ours(durable, call):  # Expired or cancelled.
                        return task.cancel()
                    if durable.open_question is None:
                        answer = Answer(*json.loads(durable.answer)) if durable.answer else None
                        return None
                    watch.seen = durable.stage
                    await self._driver.wait(watch.changed, max(expiry - time.time(), 0.01))
        finally:
            call.question = None
            call.began += time.perf_counter() - began  # The user's time is not the tool's.
            request.settle(answer or Answer("unasked"))

    def _look(self, call: CallState, is_unwanted: bool) -> DurableCall | None:
        if not call.runner:  # The registry was closed.
            return None
        if not is_unwanted:
            return self._calls.get(call.id)
        with self._calls.editing(call.id) as durable:
            if _is_ours(durable, call) and durable.open_question:
                durable.withdraw_question()
        return durable


def _is_ours(durable: DurableCall, call: CallState) -> bool:
    return durable.state is State.RUNNING and durable.runner == call.runner
