"""The last step: the handler itself, on the right thread and within its time."""

import sys
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

from toolcrib.base import reasons
from toolcrib.base.calls import Context, Result, Status
from toolcrib.base.drivers import Work
from toolcrib.base.limits import Limits
from toolcrib.base.questions import HAS_USER
from toolcrib.base.scope import CURRENT, leave
from toolcrib.base.threads import Workers
from toolcrib.engine.call.outcomes import TimedOutError, cut_short, explain, out_of_service
from toolcrib.engine.call.results import shape
from toolcrib.engine.call.state import CallState, Step
from toolcrib.engine.pipeline.asking import Asking
from toolcrib.tools.definitions.definition import Handler
from toolcrib.tools.definitions.tool import ToolVersion


class _NoThreadError(Exception):
    """The tool's threads all stayed busy, so the handler never started."""


def running(tool: ToolVersion, limits: Limits, asking: Asking) -> Step:
    handler = tool.spec.handler
    if handler is None or handler.takes_call:
        return partial(_own_tool, handler)
    function, context_parameter = handler.function, handler.context_parameter
    seconds, inline, is_async = tool.spec.options.timeout_seconds, tool.spec.options.inline, handler.is_async
    workers = Workers(f"tool-{tool.name}", limits.threads_per_tool) if not is_async else None

    async def step(call: CallState) -> Result:
        values, driver = call.values, call.driver
        if context_parameter:
            conversation = call.scope.id or None if call.scope else None
            asker = call.ask if HAS_USER.get() else None
            call.context = Context(
                call.principal, call.id, call.report, asker, conversation_id=conversation, deps=call.deps
            )
            call.context.cancelled = call.cancelled
            values = {**values, context_parameter: call.context}
        token = CURRENT.set(call)
        try:
            if workers is None or inline or (driver.blocking and not seconds):
                call.started = True
                value = function(**values)
            else:
                value = await _on_a_thread(call, workers, partial(function, **values), seconds)
            # A plain wrapper may hide an async function.
            if is_async or (hasattr(value, "__await__") and isinstance(value, Awaitable)):
                if seconds or call.runner or driver.blocking or context_parameter:
                    ended = await driver.run(_as_a_task(call, value, seconds, asking))
                    if call.paused:
                        return call.paused
                    value = ended.result()
                else:
                    value = await value
        except _NoThreadError:
            if not call.started:
                return out_of_service(call, reasons.BUSY())
            result = cut_short(call, reasons.TIMED_OUT(seconds=seconds), Status.TIMEOUT)  # It was a retry.
        except BaseException as error:
            if (failure := _failure(call, error)) is None:
                raise
            result = failure
        else:
            result = shape(call, value)
        finally:
            leave(token)
        call.outcome = result
        return result

    return step


async def _own_tool(handler: Handler | None, call: CallState) -> Result:
    assert handler is not None, "The step `availability` refuses a tool that has no handler."
    call.started, token = True, CURRENT.set(call)
    try:
        call.outcome = shape(call, await handler.function(call, **call.values))
    except Exception as error:  # noqa: BLE001 - an outcome is returned, not raised
        call.outcome = explain(call, error)
    finally:
        leave(token)
    return call.outcome


async def _on_a_thread(
    call: CallState, workers: Workers, job: Callable[[], Any], seconds: float | None
) -> Any:
    """The call waits up to `seconds` for a thread, and the handler then has `seconds` of its own."""
    began: float | None = None

    def run() -> Any:
        nonlocal began
        began = time.monotonic()
        return job()

    future, ended = workers.submit(run), False
    try:
        ended = await call.driver.wait(future, seconds)
        if seconds and not ended:
            if future.cancel():
                raise _NoThreadError
            used = 0 if began is None else time.monotonic() - began
            ended = await call.driver.wait(future, max(seconds - used, 0))
    finally:
        if not future.cancel():  # One that still waited for a thread has not started, and now never will.
            call.started = True
            call.late = None if ended else future
    if not ended:
        raise TimedOutError
    return future.result()


async def _as_a_task(call: CallState, work: Awaitable[Any], seconds: float | None, asking: Asking) -> Any:
    from toolcrib.engine.call.handler_task import HandlerTask  # It loads asyncio.

    return await asking.watch(HandlerTask(call, work, seconds), partial(_conclude, call))


async def _conclude(call: CallState, rest: Work[Any]) -> Result:
    try:
        call.outcome = shape(call, await rest)
    except BaseException as error:
        if (failure := _failure(call, error)) is None:
            raise
        call.outcome = failure
    return call.outcome


def _failure(call: CallState, error: BaseException) -> Result | None:
    """None for what is not an outcome, such as the caller's own cancellation."""
    if isinstance(error, TimedOutError):
        _warn(call)
        call.faulted = True
        why = reasons.TIMED_OUT(seconds=call.tool.spec.options.timeout_seconds)
        return cut_short(call, why, Status.TIMEOUT)
    if _is_stray_cancellation(error):
        return cut_short(call, reasons.CANCELLED(), Status.CANCELLED)
    if isinstance(error, Exception | SystemExit):
        return explain(call, error)
    _warn(call)
    return None


def _warn(call: CallState) -> None:
    if call.context:
        call.context.cancelled = True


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
