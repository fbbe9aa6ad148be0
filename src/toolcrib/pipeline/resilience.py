"""The circuit breaker and retries."""

import json
import random
import threading
import time
from collections.abc import Callable

from toolcrib.calls import Result, Status
from toolcrib.definitions.tool import ToolVersion
from toolcrib.errors import log
from toolcrib.execution.outcomes import out_of_service
from toolcrib.execution.preparing import rebuild_values
from toolcrib.execution.state import CallState, Step
from toolcrib.limits import Limits


def breaker(limits: Limits, on_change: Callable[[str], None], tool: ToolVersion, next: Step) -> Step:
    state, lock = tool.state, threading.Lock()

    async def step(call: CallState) -> Result:
        is_trial = False
        if state.open_until:
            with lock:
                if why := tool.outage():
                    return out_of_service(call, why)
                if is_trial := bool(state.open_until):  # Others stay out while this one tries.
                    state.open_until = time.monotonic() + limits.breaker_pause_seconds
        result = await next(call)
        if call.faulted or state.failures:
            with lock:
                was_open = bool(state.open_until)
                count(call, result, is_trial)
                changed = was_open != bool(state.open_until)
            if changed:
                log.warning("The breaker of %s %s.", tool.name, "closed" if was_open else "opened")
                on_change(tool.name)
        return result

    def count(call: CallState, result: Result, is_trial: bool) -> None:
        if call.faulted:
            state.failures += 1
            if state.failures >= limits.breaker_failures:
                state.open_until = time.monotonic() + limits.breaker_pause_seconds
        elif result.status is Status.OK:
            state.failures, state.open_until = 0, 0
        elif is_trial:  # A refusal proves nothing either way, so the next call may try.
            state.open_until = time.monotonic()

    return step


def retries(tool: ToolVersion, next: Step) -> Step:
    async def step(call: CallState) -> Result:
        call.effective_arguments()  # So that every attempt gets the values of the first.
        result = await next(call)
        for attempt in range(tool.spec.options.retries):
            if not call.faulted:
                break
            await call.driver.sleep(min(5, 0.1 * 2 ** min(attempt, 6)) * random.uniform(0.5, 1))
            if call.cancelled or rebuild_values(call, json.dumps(call.resolved)):
                break
            call.faulted, call.late, call.outcome, call.was_retried = False, None, None, True
            result = await next(call)
            call.detail = f"{call.detail}\nAttempt {attempt + 2} ended {result.status}.".strip()
        return result

    return step if tool.spec.options.retries else next
