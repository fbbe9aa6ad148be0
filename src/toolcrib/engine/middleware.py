"""The user's middleware, around all that follows a call's preparation."""

from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from typing import NamedTuple

from toolcrib.base import reasons
from toolcrib.base.calls import Result, Status
from toolcrib.base.drivers import BlockingDriver, Work, run_sync
from toolcrib.base.errors import ToolcribError
from toolcrib.base.in_call import in_call
from toolcrib.base.threads import fulfil
from toolcrib.engine.call.execution import Execution
from toolcrib.engine.call.outcomes import cut_short, explain
from toolcrib.engine.call.prepared import Prepared
from toolcrib.engine.call.request import Request
from toolcrib.engine.call.results import Outcome, shape
from toolcrib.engine.call.view import Call, frozen

Inner = Callable[[], Work[Outcome]]


class Passage(NamedTuple):
    """How a call fared in the middleware."""

    answer: Result | Exception | None
    """None if their event loop ended."""
    inner: Outcome | None = None
    """What they got for passing it on."""
    is_abandoned: bool = False
    """They passed it on, and did not wait for it."""


async def pass_through(
    call: Request, prepared: Prepared, inner: Inner, abandon: Callable[[], object] = tuple
) -> Passage:
    if not isinstance(driver := call.driver, BlockingDriver):
        return await _through(call, prepared, inner, abandon)
    import asyncio

    # Middleware may await anything, so it runs on the loop thread. The rest comes back to the caller's.
    inbox: SimpleQueue[Callable[[], None] | None] = SimpleQueue()

    async def come_back() -> Outcome:
        future: Future[Outcome] = Future()
        inbox.put(partial(copy_context().run, fulfil, future, lambda: run_sync(inner())))
        return await asyncio.wrap_future(future)

    done = driver.start(_through(call, prepared, come_back, abandon))
    done.add_done_callback(lambda _: inbox.put(None))
    try:
        while job := inbox.get():
            job()
        return Passage(None) if done.cancelled() else done.result()
    finally:
        done.cancel()


async def _through(call: Request, prepared: Prepared, next: Inner, abandon: Callable[[], object]) -> Passage:
    layers, repairs = call.plan.layers, tuple(map(str, prepared.repairs))
    view = Call(call.id, call.plan.tool.view, call.principal, frozen(prepared.effective()), repairs)
    inner: Outcome | None = None
    entered = False

    async def enter(position: int, given: Call = view) -> Result:
        nonlocal inner, entered
        if given is not view:
            raise ToolcribError("A middleware must pass on the call that it was given.")
        if position == len(layers):
            if not entered:  # However often a middleware asks, the call runs once.
                entered = True
                inner = await next()
            if inner is None:
                raise ToolcribError("A middleware passed on a call that is already running, or has ended.")
            return replace(inner.result, id=inner.result.id or call.id, repairs=repairs)
        result = await layers[position](view, partial(enter, position + 1))
        if not isinstance(result, Result):
            raise ToolcribError(f"A middleware must return a Result, not {type(result).__name__}.")
        return result

    answer: Result | Exception
    try:
        answer = await enter(0)
        answer = replace(answer, status=Status(answer.status), text=str(answer.text))
    except Exception as error:  # noqa: BLE001 - a failing middleware refuses the call
        answer = error
    finally:
        if is_abandoned := entered and inner is None:
            abandon()
        entered = True  # A task that the middleware left behind must not run the call off the record.
    return Passage(answer, inner, is_abandoned)


def outcome_of(passage: Passage, execution: Execution, stored: Result | None) -> Outcome:
    """`stored` is the call's status, if it is on record and does not run here."""
    call, (answer, inner, is_abandoned) = execution.call, passage
    if answer is None:
        return cut_short(call, reasons.CANCELLED(), Status.CANCELLED, started=execution.started)
    if isinstance(answer, Exception):
        outcome = _failed(execution, answer)
        outcome = inner if inner and stored else outcome  # A call that waits or is queued still does.
    else:
        outcome = _answered(execution, answer, inner, is_stored=bool(stored))
    if is_abandoned:
        return _given_up(execution, outcome, stored)
    if inner:
        outcome.put_back, outcome.detail = inner.put_back, outcome.detail or inner.detail
        if execution.started and isinstance(answer, Result) and answer.status != inner.result.status:
            outcome.detail = f"{outcome.detail}\nThe handler's own outcome was {inner.result.status}.".strip()
    return outcome


async def shown(execution: Execution, call: Request, outcome: Outcome) -> Outcome:
    """For an outcome that comes after its caller has left, and is read by id. It is too late to refuse it."""

    async def replay() -> Outcome:
        return outcome

    if not call.plan.layers:
        return outcome
    passage = await in_call(pass_through(call, execution.prepared, replay))
    answered = outcome_of(passage, execution, None)
    if passage.inner is None:
        answered.result.status = outcome.result.status
    return answered


def _answered(execution: Execution, result: Result, given: Outcome | None, *, is_stored: bool) -> Outcome:
    inner = given.result if given else None
    # Wording: only whether a middleware changed it.
    text_was_left = result.text == (inner.text if inner else "")
    is_own_text = bool(result.text) and not result.id and result.value is None  # As a cache makes one.
    has_new_value = not is_own_text and (inner is None or result.value is not inner.value)
    is_fallback = inner and inner.status is not Status.OK and not result.text
    if result.status == Status.OK and (text_was_left or is_fallback) and has_new_value:
        return shape(execution.call.plan.masker, result.value)  # The model must not read the old value.
    if inner and result.parts is inner.parts and (result.text, result.media) != (inner.text, inner.media):
        result.parts = None  # They still hold what the middleware took out.
    if inner and result.status is inner.status and (text_was_left or is_stored):
        result.reason = inner.reason
    else:  # The reason's values may hold what the middleware took out of the text.
        result.reason = None if result.status is Status.OK else reasons.MIDDLEWARE()
    return Outcome(result, given.kind if given and text_was_left else "text")


def _failed(execution: Execution, error: Exception) -> Outcome:
    outcome = explain(execution.call, execution.prepared, error, started=execution.started)
    if execution.outcome and execution.started:
        if (own := execution.outcome.result.status) is Status.UNKNOWN:
            outcome.result.status = own
        outcome.result.text += (
            f" The tool had already run, with the outcome {own}; only its result is withheld."
        )
    return outcome


def _given_up(execution: Execution, outcome: Outcome, stored: Result | None) -> Outcome:
    """When a middleware answered with `outcome` without waiting for the call that it passed on."""
    if not execution.started:
        return Outcome(stored) if stored else outcome
    if outcome.result.status == Status.OK and execution.call.plan.options.idempotent:  # A harmless fallback.
        return outcome
    own = execution.outcome
    if own and own.result.status is Status.OK and not execution.late:  # It held this thread to its end.
        execution.late = Future()
        execution.late.set_result(own.result.value)
    return cut_short(execution.call, reasons.ABANDONED(), Status.CANCELLED, started=True)
