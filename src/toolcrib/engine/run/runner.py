"""The fourth phase: the handler itself, on the right thread and within its time, behind its breaker."""

import json
import random
import sys
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError
from functools import partial
from types import CoroutineType
from typing import Any

from toolcrib.base import reasons
from toolcrib.base.calls import ANONYMOUS, Context, Status
from toolcrib.base.drivers import Work
from toolcrib.base.messages import Reason
from toolcrib.base.questions import HAS_USER
from toolcrib.base.scope import CURRENT, leave
from toolcrib.base.threads import ForkAware
from toolcrib.engine.call.execution import Execution
from toolcrib.engine.call.outcomes import TimedOutError, cut_short, explain, out_of_service, signalled
from toolcrib.engine.call.request import Request
from toolcrib.engine.call.results import Outcome, shape
from toolcrib.engine.prepare import as_stored, build
from toolcrib.engine.run.asking import Asking


class _NoThreadError(Exception):
    """The tool's threads all stayed busy, so the handler never started."""


class Runner(ForkAware):
    def __init__(self, asking: Asking, on_breaker: Callable[[str], None]) -> None:
        self._asking = asking
        self._on_breaker = on_breaker
        super().__init__()

    def _reset(self) -> None:
        self._named: set[Execution] = set()
        """The calls of named callers whose handlers may be running."""

    def serves_named_callers(self) -> bool:
        for each in self._named.copy():
            if not each.is_running:
                self._named.discard(each)
        return bool(self._named)

    def run(self, execution: Execution) -> Work[Outcome]:
        plan = execution.call.plan
        if plan.labels:
            execution.carry(plan.labels)
        if plan.tool.state.open_until or plan.options.retries:
            return self._warily(execution)
        return self._attempt(execution, execution.prepared.values, True)

    async def _warily(self, execution: Execution) -> Outcome:
        call = execution.call
        is_trial = bool(call.plan.tool.state.open_until) and call.plan.breaker.admit(call.principal)
        if isinstance(is_trial, Reason):
            return out_of_service(call, is_trial, is_kept=execution.is_kept)
        outcome = await self._with_retries(execution)
        self._count(call, outcome, is_trial=is_trial)
        return outcome

    def _count(self, call: Request, outcome: Outcome, *, is_trial: bool = False) -> None:
        # Or any caller could open the breaker, past the tool's roles and rate.
        if call.lookup and not is_trial:
            return
        if call.plan.breaker.count(call.principal, outcome, is_trial=is_trial):
            self._on_breaker(call.name)

    async def _with_retries(self, execution: Execution) -> Outcome:
        call, first = execution.call, execution.prepared
        resolved = json.dumps(first.resolved)  # So that every attempt gets the values of the first.
        outcome = await self._attempt(execution, first.values)
        for attempt in range(call.plan.options.retries):
            if not outcome.is_fault or execution.paused:
                break
            await call.driver.sleep(min(5, 0.1 * 2 ** min(attempt, 6)) * random.uniform(0.5, 1))
            try:
                values = build(call, as_stored(call.plan, first.text), resolved).values
            except Exception:  # noqa: BLE001 - the user's validators may raise anything
                break
            if execution.cancelled:
                break
            execution.late, execution.outcome, execution.was_retried = None, None, True
            detail, outcome = outcome.detail, await self._attempt(execution, values)
            outcome.detail = (
                f"{outcome.detail or detail}\nAttempt {attempt + 2} ended {outcome.result.status}.".strip()
            )
        return outcome

    async def _attempt(
        self, execution: Execution, values: dict[str, Any], is_counted: bool = False
    ) -> Outcome:
        call = execution.call
        plan, driver = call.plan, call.driver
        handler, seconds = plan.handler, plan.options.timeout_seconds
        assert handler is not None, "Admission refuses a tool that has no handler."
        if handler.context_parameter:
            values = {**values, handler.context_parameter: _context(execution)}
        if is_named := not handler.takes_call and (
            call.principal.id != ANONYMOUS.id or call.principal != ANONYMOUS
        ):
            self._named.add(execution)
        if relay := call.scope and call.relay:
            is_approved = execution.needs_approval and not execution.has_paused_before
            relay.starting(is_approved=is_approved, scrub=execution.prepared.scrub)
        token = CURRENT.set(execution)
        try:
            if handler.takes_call:  # One of toolcrib's own, which waits only through the call's driver.
                execution.started = True
                value = await handler.function(call, **values)
            elif handler.is_async or plan.options.inline or (driver.blocking and not seconds):
                execution.started = True
                value = handler.function(**values)
            else:
                value = await _on_a_thread(execution, partial(handler.function, **values), seconds)
            # A plain wrapper may hide an async function.
            if type(value) is CoroutineType or (hasattr(value, "__await__") and isinstance(value, Awaitable)):
                if seconds or driver.blocking or handler.context_parameter or execution.runner:
                    ended = await driver.run(self._as_a_task(execution, value, seconds))
                    if execution.paused:
                        return Outcome(execution.paused)
                    value = ended.result()
                else:
                    value = await value
            if relay:
                relay.has_returned = True
                value = relay.returned(value)
        except _NoThreadError:
            if not execution.started:
                return out_of_service(call, reasons.BUSY(), is_kept=execution.is_kept)
            outcome = cut_short(
                call, reasons.TIMED_OUT(seconds=seconds), Status.TIMEOUT, started=True
            )  # A retry.
        except BaseException as error:
            if (failure := _failure(execution, error)) is None:
                raise
            outcome = failure
        else:
            outcome = shape(plan.masker, call.lookup.take(value) if call.lookup else value)
        finally:
            leave(token)
            if is_named and (execution.late or execution.paused):  # It goes on, and stays until another such.
                self.serves_named_callers()
            elif is_named:
                self._named.discard(execution)
        execution.outcome = outcome
        if is_counted and (outcome.is_fault or plan.tool.state.failures):
            self._count(call, outcome)
        return outcome

    async def _as_a_task(self, execution: Execution, work: Awaitable[Any], seconds: float | None) -> Any:
        from toolcrib.engine.run.handler_task import HandlerTask  # It loads asyncio.

        return await self._asking.watch(HandlerTask(execution, work, seconds), partial(_conclude, execution))


def _context(execution: Execution) -> Context:
    call = execution.call
    conversation = call.scope.id or None if call.scope else None
    asker = execution.ask if HAS_USER.get() else None
    context = execution.context = Context(
        call.principal, call.id, execution.report, asker, conversation_id=conversation, deps=call.deps
    )
    context.cancelled = execution.cancelled
    return context


async def _on_a_thread(execution: Execution, job: Callable[[], Any], seconds: float | None) -> Any:
    """The call waits up to `seconds` for a thread, and the handler then has `seconds` of its own."""
    began: float | None = None

    def run() -> Any:
        nonlocal began
        began = time.monotonic()
        return job()

    driver = execution.call.driver
    future, ended = execution.call.plan.threads.submit(run), False
    try:
        ended = await driver.wait(future, seconds)
        if seconds and not ended:
            if future.cancel():
                raise _NoThreadError
            used = 0 if began is None else time.monotonic() - began
            ended = await driver.wait(future, max(seconds - used, 0))
    finally:
        if not future.cancel():  # One that still waited for a thread has not started, and now never will.
            execution.started = True
            execution.late = None if ended else future
    if not ended:
        raise TimedOutError
    return future.result()


async def _conclude(execution: Execution, rest: Work[Any]) -> Outcome:
    try:
        execution.outcome = shape(execution.call.plan.masker, await rest)
    except BaseException as error:
        if (failure := _failure(execution, error)) is None:
            raise
        execution.outcome = failure
    return execution.outcome


def _failure(execution: Execution, error: BaseException) -> Outcome | None:
    """None for what is not an outcome, such as the caller's own cancellation."""
    call = execution.call
    if call.relay and (signal := call.relay.raised(error)):
        return signalled(signal, is_kept=execution.is_kept)
    if _is_stray_cancellation(error):
        return cut_short(call, reasons.CANCELLED(), Status.CANCELLED, started=execution.started)
    if isinstance(error, Exception | SystemExit) and not isinstance(error, TimedOutError):
        return explain(call, execution.prepared, error, started=execution.started)
    if execution.context:
        execution.context.cancelled = True
    if not isinstance(error, TimedOutError):
        return None
    why = reasons.TIMED_OUT(seconds=call.plan.options.timeout_seconds)
    return Outcome(cut_short(call, why, Status.TIMEOUT, started=execution.started).result, is_fault=True)


def _is_stray_cancellation(error: BaseException) -> bool:
    """Whether the handler was cancelled while its caller was not, which makes it an outcome to return."""
    asyncio = sys.modules.get("asyncio")
    if asyncio is None or not isinstance(error, asyncio.CancelledError):
        return isinstance(error, CancelledError)
    try:
        task = asyncio.current_task()
    except RuntimeError:
        return True
    return task is None or not task.cancelling()
