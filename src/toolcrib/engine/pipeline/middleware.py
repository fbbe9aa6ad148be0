"""The step that runs the user's middleware."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from queue import SimpleQueue

from toolcrib.base import reasons
from toolcrib.base.calls import Result, Status
from toolcrib.base.drivers import BlockingDriver, run_sync
from toolcrib.base.errors import ToolcribError
from toolcrib.base.threads import fulfil
from toolcrib.engine.call.outcomes import cut_short, explain
from toolcrib.engine.call.results import shape
from toolcrib.engine.call.state import CallState, Step
from toolcrib.engine.call.view import Call, Middleware, frozen


def middleware(layers: Sequence[Middleware], next: Step) -> Step:
    async def run(call: CallState) -> Result:
        call.abandoned = False
        if isinstance(call.driver, BlockingDriver):
            result = _from_this_thread(call.driver, layers, call, next)
        else:
            result = await _through(layers, call, next)
        return _given_up(call, result) if call.abandoned else result

    return run if layers else next


def _from_this_thread(
    driver: BlockingDriver, layers: Sequence[Middleware], call: CallState, next: Step
) -> Result:
    """Middleware may await anything, so it runs on the loop thread. The rest comes back to the caller's."""
    import asyncio

    inbox: SimpleQueue[Callable[[], None] | None] = SimpleQueue()

    async def come_back(call: CallState) -> Result:
        future: Future[Result] = Future()
        inbox.put(partial(copy_context().run, fulfil, future, lambda: run_sync(next(call))))
        return await asyncio.wrap_future(future)

    done = driver.start(_through(layers, call, come_back))
    done.add_done_callback(lambda _: inbox.put(None))
    try:
        while job := inbox.get():
            job()
        if done.cancelled():
            return cut_short(call, reasons.CANCELLED(), Status.CANCELLED)
        return done.result()
    finally:
        done.cancel()


async def _through(layers: Sequence[Middleware], call: CallState, next: Step) -> Result:
    repairs = tuple(map(str, call.repairs)) if call.repairs else ()
    view = Call(call.id, call.tool.view, call.principal, frozen(call.effective_arguments()), repairs)
    inner: Result | None = None
    entered = False

    async def enter(position: int, given: Call = view) -> Result:
        nonlocal inner, entered
        if given is not view:
            raise ToolcribError("A middleware must pass on the call that it was given.")
        if position == len(layers):
            if not entered:  # However often a middleware asks, the call runs once.
                entered = True
                inner = await next(call)
            if inner is None:
                raise ToolcribError("A middleware passed on a call that is already running, or has ended.")
            return replace(inner, id=call.id, repairs=repairs)
        result = await layers[position](view, partial(enter, position + 1))
        if not isinstance(result, Result):
            raise ToolcribError(f"A middleware must return a Result, not {type(result).__name__}.")
        return result

    try:
        result = await enter(0)
        result = replace(result, status=Status(result.status), text=str(result.text))
    except Exception as error:  # noqa: BLE001 - a failing middleware refuses the call
        failure = _failed(call, error)
        return inner if inner and call.stored else failure  # A call that waits or is queued still does.
    finally:
        if entered and inner is None:
            call.abandoned = True
            call.cancel()
        entered = True  # A task that the middleware left behind must not run the call off the record.
    if inner and call.started and result.status != inner.status:
        call.detail = f"{call.detail}\nThe handler's own outcome was {inner.status}.".strip()
    # Wording: only whether a middleware changed it.
    text_was_left = result.text == (inner.text if inner else "")
    if result.status == Status.OK and text_was_left and (inner is None or result.value is not inner.value):
        return shape(call, result.value)  # The model must not go on reading the old value.
    if inner and result.parts is inner.parts and (result.text, result.media) != (inner.text, inner.media):
        result.parts = None  # They still hold what the middleware took out.
    if inner and result.status is inner.status and (text_was_left or call.stored):
        result.reason = inner.reason
    else:  # The reason's values may hold what the middleware took out of the text.
        result.reason = None if result.status is Status.OK else reasons.MIDDLEWARE()
    return result


def _failed(call: CallState, error: Exception) -> Result:
    result = explain(call, error)
    if call.outcome is None or not call.started:
        return result
    ran = f"The tool had already run, with the outcome {call.outcome.status}; only its result is withheld."
    return replace(result, text=f"{result.text} {ran}")


def _given_up(call: CallState, result: Result) -> Result:
    """The outcome when a middleware answered with `result` without waiting for the call that it passed on."""
    if not call.started:
        return call.stored or result
    if result.status == Status.OK and call.tool.spec.options.idempotent:  # A fallback does no harm here.
        return result
    if call.outcome and call.outcome.status is Status.OK and not call.late:  # It held this thread to its end.
        call.late = Future()
        call.late.set_result(call.outcome.value)
    return cut_short(call, reasons.ABANDONED(), Status.CANCELLED)
