"""Calls that may have lost their caller. A handler's own thread does not know whose call it serves."""

from toolcrib.base import reasons
from toolcrib.base.calls import ANONYMOUS, Result, Status, outcome
from toolcrib.base.drivers import Work
from toolcrib.base.threads import ForkAware
from toolcrib.engine.call.state import CallState, Step, answer
from toolcrib.policy.coverage import Coverage
from toolcrib.tools.definitions.tool import ToolVersion


class Callers(ForkAware):
    def _reset(self) -> None:
        self._named: dict[str, CallState] = {}
        """The calls of named callers whose handlers may be running."""

    def check(self, coverage: Coverage, tool: ToolVersion, next: Step) -> Step:
        """As `anonymous`, such a call would get past its caller's quotas, and they could approve it."""

        def step(call: CallState) -> Work[Result]:
            if call.principal is ANONYMOUS and self._may_be_anothers(call):
                return answer(outcome(Status.DENIED, reasons.CALLER_UNKNOWN(name=tool.name)))
            return next(call)

        return step if coverage.is_judged else next

    def track(self, tool: ToolVersion, next: Step) -> Step:
        async def tracked(call: CallState) -> Result:
            self._named[call.id] = call
            try:
                return await next(call)
            finally:
                if call.late or call.paused:  # Its handler goes on, so it stays until another such sweep.
                    self._sweep()
                else:
                    self._named.pop(call.id, None)

        def step(call: CallState) -> Work[Result]:
            return next(call) if call.principal == ANONYMOUS else tracked(call)

        return next if tool.spec.handler and tool.spec.handler.takes_call else step

    def _may_be_anothers(self, call: CallState) -> bool:
        within = call.scope.within if call.scope else None
        if call.runner or not self._named or (within and within.is_running):
            return False
        self._sweep()
        return bool(self._named)

    def _sweep(self) -> None:
        for call in self._named.copy().values():
            if not call.is_running:
                self._named.pop(call.id, None)
