"""The circuit breaker."""

import threading
import time
from collections import Counter

from toolcrib.base.calls import Principal, Status
from toolcrib.base.errors import log
from toolcrib.base.limits import Limits
from toolcrib.base.messages import Reason
from toolcrib.engine.call.results import Outcome
from toolcrib.tools.definitions.tool import ToolVersion


class Breaker:
    """Failures in a row that are nearly all one caller's shut out only that caller: its input may be why."""

    def __init__(self, tool: ToolVersion, limits: Limits) -> None:
        self._tool, self._limits = tool, limits
        self._lock = threading.Lock()
        self._failed: Counter[Principal] = Counter()

    def admit(self, caller: Principal) -> Reason | bool:
        """Why the call may not run; or else whether it is the trial, while which others stay out."""
        state = self._tool.state
        with self._lock:
            if why := self._tool.outage(caller):
                return why
            if is_trial := bool(state.open_until) and not state.breaker_spares(caller):
                state.open_until = time.monotonic() + self._limits.breaker_pause_seconds
            return is_trial

    def count(self, caller: Principal, outcome: Outcome, *, is_trial: bool) -> bool:
        """Whether that opened or closed it."""
        state = self._tool.state
        with self._lock:
            before = bool(state.open_until), state.open_for
            if outcome.is_fault:
                self._count_failure(caller)
            elif outcome.result.status is Status.OK:
                state.failures, state.open_until, state.open_for = 0, 0, None
            elif is_trial:  # A refusal proves nothing either way, so the next call may try.
                state.open_until = time.monotonic()
            is_open, open_for = after = bool(state.open_until), state.open_for
        if before != after:
            whom = f" for {open_for.id}" if open_for else ""
            log.warning("The breaker of %s %s.", self._tool.name, f"opened{whom}" if is_open else "closed")
        return before != after

    def _count_failure(self, caller: Principal) -> None:
        state, most = self._tool.state, self._limits.breaker_failures
        if not state.failures:
            self._failed.clear()
            state.open_for = None
        state.failures += 1
        self._failed[Principal(caller.id, tenant=caller.tenant)] += 1
        if state.failures >= most:
            [(worst, own)] = self._failed.most_common(1)
            state.open_for = worst if state.failures - own < max(most // 2, 1) else None
            state.open_until = time.monotonic() + self._limits.breaker_pause_seconds
