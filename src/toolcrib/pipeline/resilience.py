"""The circuit breaker and retries."""

import random
import threading
import time
from collections.abc import Callable

from toolcrib.calls import Result, Status
from toolcrib.definitions.tool import Tool
from toolcrib.errors import log
from toolcrib.execution.state import CallState, Step, unavailable
from toolcrib.limits import Limits


def breaker(tool: Tool, limits: Limits, on_change: Callable[[str], None], next: Step) -> Step:
    condition, lock = tool._condition, threading.Lock()

    async def step(call: CallState) -> Result:
        is_trial = False
        if condition.open_until:
            with lock:
                if why := tool.outage:
                    call.put_back = True
                    return unavailable(tool.name, why)
                if is_trial := bool(condition.open_until):  # Others stay out while this one tries.
                    condition.open_until = time.monotonic() + limits.breaker_pause_seconds
        result = await next(call)
        if call.faulted or condition.failures:
            with lock:
                was_open = bool(condition.open_until)
                count(call, result, is_trial)
                changed = was_open != bool(condition.open_until)
            if changed:
                log.warning("The breaker of %s %s.", tool.name, "closed" if was_open else "opened")
                on_change(tool.name)
        return result

    def count(call: CallState, result: Result, is_trial: bool) -> None:
        if call.faulted:
            condition.failures += 1
            if condition.failures >= limits.breaker_failures:
                condition.open_until = time.monotonic() + limits.breaker_pause_seconds
        elif result.status is Status.OK:
            condition.failures, condition.open_until = 0, 0
        elif is_trial:  # A refusal proves nothing either way, so the next call may try.
            condition.open_until = time.monotonic()

    return step


def retries(tool: Tool, next: Step) -> Step:
    async def step(call: CallState) -> Result:
        result = await next(call)
        for attempt in range(tool._options.retries):
            if not call.faulted:
                break
            await call.driver.sleep(min(5, 0.1 * 2 ** min(attempt, 6)) * random.uniform(0.5, 1))
            if call.cancelled:
                break
            build = tool._handler and tool._handler.build
            call.values = build(call.fresh_arguments()) if build else call.fresh_arguments()
            call.faulted, call.late, call.outcome = False, None, None
            result = await next(call)
            call.detail = f"{call.detail}\nAttempt {attempt + 2} ended {result.status}.".strip()
        return result

    return step if tool._options.retries else next
