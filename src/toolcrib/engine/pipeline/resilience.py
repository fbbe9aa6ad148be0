"""The circuit breaker and retries."""

import json
import random
import threading
import time
from collections import Counter
from collections.abc import Callable

from toolcrib.base.calls import Principal, Result, Status
from toolcrib.base.errors import log
from toolcrib.base.limits import Limits
from toolcrib.engine.call.outcomes import out_of_service
from toolcrib.engine.call.preparing import rebuild_values
from toolcrib.engine.call.state import CallState, Step
from toolcrib.tools.definitions.tool import ToolVersion


def breaker(limits: Limits, on_change: Callable[[str], None], tool: ToolVersion, next: Step) -> Step:
    """Failures in a row that are nearly all one caller's shut out only that caller: its input may be why."""
    state, lock = tool.state, threading.Lock()
    failed: Counter[Principal] = Counter()
    fewest_of_others = max(limits.breaker_failures // 2, 1)

    async def step(call: CallState) -> Result:
        is_trial = False
        if state.open_until:
            with lock:
                if why := tool.outage(call.principal):
                    return out_of_service(call, why)
                is_trial = bool(state.open_until) and not state.breaker_spares(call.principal)
                if is_trial:  # Others stay out while this one tries.
                    state.open_until = time.monotonic() + limits.breaker_pause_seconds
        result = await next(call)
        if call.faulted or state.failures:
            with lock:
                before = bool(state.open_until), state.open_for
                count(call, result, is_trial)
                is_open, open_for = after = bool(state.open_until), state.open_for
            if before != after:
                whom = f" for {open_for.id}" if open_for else ""
                log.warning("The breaker of %s %s.", tool.name, f"opened{whom}" if is_open else "closed")
                on_change(tool.name)
        return result

    def count(call: CallState, result: Result, is_trial: bool) -> None:
        if call.faulted:
            if not state.failures:
                failed.clear()
                state.open_for = None
            state.failures += 1
            failed[Principal(call.principal.id, tenant=call.principal.tenant)] += 1
            if state.failures >= limits.breaker_failures:
                [(caller, own)] = failed.most_common(1)
                state.open_for = caller if state.failures - own < fewest_of_others else None
                state.open_until = time.monotonic() + limits.breaker_pause_seconds
        elif result.status is Status.OK:
            state.failures, state.open_until, state.open_for = 0, 0, None
        elif is_trial:  # A refusal proves nothing either way, so the next call may try.
            state.open_until = time.monotonic()

    return step


def retries(tool: ToolVersion, next: Step) -> Step:
    async def step(call: CallState) -> Result:
        call.effective_arguments()  # So that every attempt gets the values of the first.
        result = await next(call)
        for attempt in range(tool.spec.options.retries):
            if not call.faulted or call.paused:
                break
            await call.driver.sleep(min(5, 0.1 * 2 ** min(attempt, 6)) * random.uniform(0.5, 1))
            if call.cancelled or rebuild_values(call, json.dumps(call.resolved)):
                break
            call.faulted, call.late, call.outcome, call.was_retried = False, None, None, True
            result = await next(call)
            call.detail = f"{call.detail}\nAttempt {attempt + 2} ended {result.status}.".strip()
        return result

    return step if tool.spec.options.retries else next
