"""A handler's questions: each is stored, and the process that runs the handler waits for its answer.

The caller gets `pending` at the first one. The handler goes on, and its outcome is recorded later.
"""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from toolcrib.base import clock, reasons
from toolcrib.base.calls import Result, Status, identity
from toolcrib.base.drivers import Threads, Work
from toolcrib.base.errors import DefinitionError, NotFoundError, StoreError, UnconfirmedError, log
from toolcrib.base.limits import Limits
from toolcrib.base.questions import Answer, Form, Question, UnansweredError
from toolcrib.base.threads import ForkAware
from toolcrib.engine.call.execution import Execution, Permit
from toolcrib.engine.call.results import Outcome
from toolcrib.engine.call.rows import row_of
from toolcrib.engine.finish import Recorder
from toolcrib.engine.ledger.running import RunningCalls, is_runner_of
from toolcrib.store.calls.ticket import State, Ticket
from toolcrib.store.calls.tickets import Tickets
from toolcrib.store.principals import StoredPrincipal

if TYPE_CHECKING:
    from toolcrib.engine.run.handler_task import HandlerTask, Inquiry

_MOST_OPEN = 100
"""For each caller. Every open question holds a task."""
_LONGEST_MESSAGE = 20_000
_RETRY_SECONDS = 1


class Asking(ForkAware):
    def __init__(
        self, calls: Tickets, running: RunningCalls, recorder: Recorder, limits: Limits, threads: Threads
    ) -> None:
        self._calls = calls
        self._running = running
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
            return any(task.execution.id == id and task.loop is loop for task in list(self._paused.values()))
        return False

    async def watch(self, task: HandlerTask, conclude: Callable[[Work[Any]], Work[Outcome]]) -> Any:
        """The handler's finished future, or None if it has asked and `paused` is set.

        `conclude` then makes the call's outcome from the rest of the handler's work.
        """
        execution = task.execution
        try:
            if (request := await self._next_question(task)) is None:
                return task.outcome
            follower = task.loop.create_task(self._follow(task, request, conclude))
            self._paused[follower] = task
            follower.add_done_callback(self._paused.pop)
            execution.paused = execution.question
            return None
        finally:
            if not execution.paused:
                task.stop()

    async def _follow(
        self, task: HandlerTask, first: Inquiry, conclude: Callable[[Work[Any]], Work[Outcome]]
    ) -> None:
        async def to_its_end() -> Any:
            request: Inquiry | None = first
            try:
                while request:
                    await self._pass_on_answer(task, request)
                    request = await self._next_question(task)
            finally:
                task.stop()
            return task.outcome.result()

        await self._recorder.record_rest(task.execution, conclude(to_its_end()), self._driver)

    async def _next_question(self, task: HandlerTask) -> Inquiry | None:
        """Once it is stored. None if the handler ends first."""
        while request := await task.next_request():
            try:
                await self._driver.call(self._store, task.execution, request.form)
                return request
            except UnansweredError as error:
                request.settle(error)
            except (StoreError, NotFoundError) as error:
                log.error("%s The question of call %s was not asked.", error, task.execution.id)
                request.settle(UnansweredError(reasons.QUESTION_NOT_STORED()))
            except BaseException:
                request.settle(Answer("unasked"))
                raise
        return None

    def _store(self, execution: Execution, form: Form) -> None:
        question = self._question(execution, form)
        if execution.runner:
            with self._calls.editing(execution.id) as ticket:
                if may_ask := is_runner_of(execution, ticket) and not ticket.row.is_erased:
                    ticket.put_question(question)
            if not may_ask:
                raise UnansweredError(reasons.NOBODY_TO_ASK())
        else:
            ticket = self._adopt(execution, question)
        execution.question = ticket.result()

    def _adopt(self, execution: Execution, question: Question) -> Ticket:
        """Store a call that is already running. It never runs from the store, so its arguments stay out."""
        call = execution.call
        row = row_of(call, execution.prepared, Outcome(Result(Status.RUNNING)), execution)
        ticket = Ticket(row, State.CLEARED, StoredPrincipal.of(call.principal, strict=False), "")
        ticket.run_id = call.scope.run_id if call.scope else ""
        ticket.claim(self._calls.lease.new_runner())
        ticket.put_question(question)
        permit = (execution.permit or Permit(None))._replace(runner=ticket.runner)
        try:
            self._calls.add_running(ticket)
        except UnconfirmedError:  # If it landed, its finish must end it. If not, that adds its record.
            self._running.add(execution, permit)
            raise
        self._running.add(execution, permit)
        self._ticker.start()
        return ticket

    def _question(self, execution: Execution, form: Form) -> Question:
        from toolcrib.engine.call.answers import checker_for

        caller, masker = identity(execution.principal), execution.call.plan.masker
        others = (task.execution for task in list(self._paused.values()))
        if sum(bool(each.question) and identity(each.principal) == caller for each in others) >= _MOST_OPEN:
            raise UnansweredError(reasons.TOO_MANY_QUESTIONS(most=_MOST_OPEN))
        message = execution.prepared.scrub(masker.text(form.message) if masker else form.message)
        try:
            if len(message) > _LONGEST_MESSAGE:
                raise DefinitionError(f"it has more than {_LONGEST_MESSAGE:,} characters")
            checker_for(form.schema, self._limits)
        except DefinitionError as error:
            raise UnansweredError(reasons.QUESTION_UNUSABLE(problem=str(error).rstrip("."))) from None
        expires_at = datetime.fromtimestamp(clock.now() + self._limits.question_seconds, UTC)
        return Question(
            form.name[:200], message.encode(errors="replace").decode(), form.schema, 0, expires_at
        )

    async def _pass_on_answer(self, task: HandlerTask, request: Inquiry) -> None:
        execution, watchers, began = task.execution, self._calls.watchers, time.perf_counter()
        assert execution.question and execution.question.question
        expiry, answer = execution.question.question.expires_at.timestamp(), None
        for each in (request.reply, task.outcome):
            each.add_done_callback(lambda _: watchers.wake(execution.id))
        try:
            while True:
                with watchers.watching(execution.id) as watch:
                    is_unwanted = request.reply.done() or task.outcome.done()
                    try:
                        ticket = await self._driver.call(self._look, execution, is_unwanted)
                    except (StoreError, NotFoundError):
                        if is_unwanted:
                            return None
                        if clock.now() > expiry:
                            return task.cancel()
                        await self._driver.sleep(_RETRY_SECONDS)
                        continue
                    if ticket is None or not is_runner_of(execution, ticket):  # Expired or cancelled.
                        return task.cancel()
                    if ticket.open_question is None:
                        answer = Answer(*json.loads(ticket.answer)) if ticket.answer else None
                        return None
                    watch.seen = ticket.state
                    await self._driver.wait(watch.changed, max(expiry - clock.now(), 0.01))
        finally:
            execution.question = None
            execution.idle_seconds += time.perf_counter() - began
            request.settle(answer or Answer("unasked"))

    def _look(self, execution: Execution, is_unwanted: bool) -> Ticket | None:
        if not execution.runner:  # The registry was closed.
            return None
        if not is_unwanted:
            return self._calls.get(execution.id)
        with self._calls.editing(execution.id) as ticket:
            if is_runner_of(execution, ticket) and ticket.open_question:
                ticket.withdraw_question()
        return ticket
