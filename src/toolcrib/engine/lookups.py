"""Making the lookups that a call's conditions ask for."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from time import perf_counter
from typing import Any

from toolcrib.base.calls import Result, Status
from toolcrib.base.drivers import Work
from toolcrib.base.questions import HAS_USER
from toolcrib.base.scope import Scope, leave
from toolcrib.base.serialization import to_text
from toolcrib.engine.call.execution import Execution
from toolcrib.engine.call.lookup import ForPolicy
from toolcrib.engine.call.request import Request
from toolcrib.engine.plans import Plans
from toolcrib.policy.cel.values import MASKED_VALUE, Unreadable
from toolcrib.policy.evaluation import Evaluation
from toolcrib.policy.lookups import Lookup, Wanted, ended, failed, things_of, tool_for
from toolcrib.store.log.records import new_id, parsed
from toolcrib.tools.arguments.secrets import scrubber_of

Run = Callable[[Request], Work[Result]]


class Lookups:
    """Those of one call."""

    def __init__(self, plans: Plans, run: Run, call: Request, evaluation: Evaluation) -> None:
        self._plans, self._run, self._call, self._evaluation = plans, run, call, evaluation
        self._scrubs = [scrub] if (scrub := evaluation.call.scrub) else []

    def _not_on_record(self, values: list[Any]) -> list[Any]:
        """Those that stand nowhere in the clear, and so may have been made from a secret."""
        evaluation, transcript = self._evaluation, self._evaluation.past.transcript
        found = (each.shown for each in evaluation.lookups.values() if type(each.shown) is not Unreadable)
        known = [
            evaluation.call.masked(),
            evaluation.caller.id,
            *found,
            *(transcript.texts if transcript else ()),
        ]
        clear = to_text(known) + evaluation.call.coverage.compiled.text
        return [each for each in values if to_text(each).strip('"') not in clear]

    async def make(self, wanted: Wanted) -> Lookup:
        call, (name, arguments, _) = self._call, wanted
        if isinstance(tool := tool_for(self._evaluation.call, name), Lookup):
            return tool
        if any(each.name == name for each in enclosing_lookups(call.scope)):
            return failed(f"the lookup with {name} would make itself again")
        if self._scrubs and (unknown := self._not_on_record(list(_leaves(arguments)))):
            self._scrubs.append(scrubber_of(unknown))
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
        things = things_of(self._evaluation.call, name, arguments, asking.arguments or arguments)
        if result.status is not Status.OK or (row := asking.row) is None:
            return ended(name, result.status, things, request.id)
        shown = asking.value
        if plan.masker or plan.secrets or self._scrubs:
            shown = (
                parsed(row.value_text) if row.kind == "json" else row.value_text if row.kind else MASKED_VALUE
            )
            self._scrubs += [plan.masker.text] if plan.masker else []
            self._scrubs += [plan.secrets.scrubber(dict(asking.arguments or {}))] if plan.secrets else []
        return Lookup(asking.value, shown, things, request.id)


def enclosing_lookups(scope: Scope | None) -> Iterator[Request]:
    """Those whose handlers have made a call in this scope, innermost first."""
    while scope and isinstance(outer := scope.within, Execution):
        if outer.call.lookup:
            yield outer.call
        scope = outer.scope


def as_made_within(call: Request) -> Request:
    """What a lookup's handler calls is the policy's too."""
    if (outer := next(enclosing_lookups(call.scope), None)) and (asking := outer.lookup):
        inner = ForPolicy(asking.call_id, asking.scrubs, is_inner=True)
        return replace(call, plan=call.plan.within_lookups, lookup=inner)
    return call


def _leaves(data: Any) -> Iterator[Any]:
    if isinstance(data, dict | list):
        for each in data.values() if isinstance(data, dict) else data:
            yield from _leaves(each)
    elif data is not None and type(data) is not bool:
        yield data
