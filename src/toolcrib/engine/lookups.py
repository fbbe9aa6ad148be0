"""Making the lookups that a call's conditions ask for."""

from collections.abc import Callable
from time import perf_counter

from toolcrib.base.calls import Result, Status
from toolcrib.base.drivers import Work
from toolcrib.base.questions import HAS_USER
from toolcrib.base.scope import Scope, leave
from toolcrib.base.serialization import to_text
from toolcrib.engine.call.execution import Execution
from toolcrib.engine.call.lookup import ForPolicy
from toolcrib.engine.call.request import Request
from toolcrib.engine.plans import Plans
from toolcrib.policy.candidate import Candidate
from toolcrib.policy.cel.values import MASKED_VALUE
from toolcrib.policy.lookups import Lookup, Wanted, failed, things_of
from toolcrib.store.log.records import new_id, parsed

Run = Callable[[Request], Work[Result]]


class Lookups:
    """Those of one call."""

    def __init__(self, plans: Plans, run: Run, call: Request, candidate: Candidate) -> None:
        self._plans, self._run, self._call, self._candidate = plans, run, call, candidate
        self._scrubs = [candidate.scrub] if candidate.scrub else []

    async def make(self, wanted: Wanted) -> Lookup:
        call, (name, arguments, _) = self._call, wanted
        tool = call.plan.coverage.compiled.find_tool(name)
        if tool is None or not tool.spec.options.read_only:
            return failed(f"no read_only tool has the name {name}")
        if _is_within(call.scope, name):
            return failed(f"the lookup with {name} would make itself again")
        plan, asking = self._plans.of(tool).for_lookups, ForPolicy(call.id, tuple(self._scrubs))
        request = Request(
            new_id(),
            plan,
            to_text(arguments),
            call.principal,
            call.scope,
            call.driver,
            perf_counter(),
            lookup=asking,
        )
        token = HAS_USER.set(False)
        try:
            result = await self._run(request)
        finally:
            leave(token)
        things, row = things_of(self._candidate, name, arguments, asking.arguments or arguments), asking.row
        if result.status is not Status.OK or row is None:
            return failed(f"the lookup with {name} ended {result.status}")._replace(
                things=things, id=request.id
            )
        shown = asking.value
        if plan.masker or plan.secrets or self._scrubs:
            shown = (
                parsed(row.value_text) if row.kind == "json" else row.value_text if row.kind else MASKED_VALUE
            )
            self._scrubs += [plan.masker.text] if plan.masker else []
            self._scrubs += [plan.secrets.scrubber(dict(asking.arguments or {}))] if plan.secrets else []
        return Lookup(asking.value, shown, things, request.id)


def _is_within(scope: Scope | None, tool: str) -> bool:
    """Whether a handler that serves a lookup with this tool has made the call."""
    while scope and isinstance(outer := scope.within, Execution):
        if outer.call.lookup and outer.call.name == tool:
            return True
        scope = outer.scope
    return False
