"""Before anything else: may this caller call this tool, is it in service, and is any of its rate left?"""

import math
from collections.abc import Callable

from toolcrib.base import reasons
from toolcrib.base.calls import ANONYMOUS, Status, identity, outcome
from toolcrib.base.deadlines import StoreBudget
from toolcrib.base.errors import StoreError
from toolcrib.engine.call.direct import DirectArguments
from toolcrib.engine.call.outcomes import out_of_service, store_down
from toolcrib.engine.call.rates import LocalRates, RedisRates
from toolcrib.engine.call.request import Request
from toolcrib.engine.call.results import Outcome, because
from toolcrib.engine.run.runner import Runner
from toolcrib.store.suspensions import Suspensions
from toolcrib.tools.definitions.options import Rate


class Admission:
    """Each method gives the refusal, if there is one. A resumed call is not counted again."""

    def __init__(
        self,
        runner: Runner,
        shared_rates: RedisRates | None,
        suspensions: Suspensions,
        has_handler: Callable[[str], bool],
    ) -> None:
        self._has_handler = has_handler
        self._runner = runner
        self._suspensions = suspensions
        self._rates = LocalRates()
        self._shared_rates = shared_rates

    def of_caller(self, call: Request, *, is_resumed: bool = False) -> Outcome | None:
        plan, caller = call.plan, call.principal
        if plan.roles and plan.roles.isdisjoint(caller.roles):
            return because(Status.DENIED, reasons.NO_PERMISSION(caller=caller.id, name=call.name))
        # A handler's own thread does not know whose call it serves. As `anonymous`, such a call would get
        # past its caller's quotas, and they could approve it.
        if caller is ANONYMOUS and plan.coverage.is_judged and not is_resumed:
            within = call.scope.within if call.scope else None
            if not (within and within.is_running) and self._runner.serves_named_callers():
                return because(Status.DENIED, reasons.CALLER_UNKNOWN(name=call.name))
        return None

    def of_suspension(self, call: Request, *, is_kept: bool = False) -> Outcome | None:
        """A call that has a ticket goes back to the store. A lookup is the policy's own."""
        if not self._suspensions.names or call.lookup:
            return None
        owner = call.scope.owner if call.scope else call.principal
        if not (who := self._suspensions.stopping(call.principal, owner)):
            return None
        if is_kept:
            return Outcome(outcome(Status.PENDING, reasons.WAITS_SUSPENDED(who=who)), put_back=True)
        return because(Status.DENIED, reasons.SUSPENDED(who=who))

    def of_tool(self, call: Request, *, is_resumed: bool = False) -> Outcome | None:
        plan = call.plan
        handler, rate = plan.handler, plan.options.rate_limit
        if handler and handler.is_direct_only and type(call.raw) is not DirectArguments:
            return out_of_service(call, reasons.DIRECT_ONLY(), is_kept=is_resumed)
        if (why := plan.tool.outage(call.principal)) or not handler:
            return out_of_service(
                call, why or reasons.NO_HANDLER(version=plan.tool.version), is_kept=is_resumed
            )
        if rate and not is_resumed and not self._shared_rates:
            wait = self._rates.take(plan.tool.name, identity(call.principal), rate)
            return _rate_limited(call, rate, wait) if wait else None
        return None

    async def of_store(
        self, call: Request, budget: StoreBudget, *, is_resumed: bool = False
    ) -> Outcome | None:
        """What only Redis or the store can tell: a shared rate, a handler, or the caller's connection."""
        handler, rate = call.plan.handler, call.plan.options.rate_limit
        if rate and self._shared_rates and not is_resumed:
            asked = (call.name, identity(call.principal), rate)
            if not (wait := await call.driver.offload(self._shared_rates.take, *asked)):
                own = self._rates.take(*asked)  # So that losing Redis does not grant a fresh allowance.
                wait = own if wait is None else 0
            if wait:
                return _rate_limited(call, rate, wait)
        why = None
        try:
            if call.plan.runs_elsewhere:  # Or its caller could invent a real tool's results.
                if await call.driver.call(self._has_handler, call.name, budget=budget):
                    why = reasons.HAS_HANDLER(name=call.name)
            elif handler and handler.refusal:
                why = await call.driver.call(handler.refusal, call.principal, budget=budget)
        except StoreError as error:
            return store_down(call, error)
        return because(Status.DENIED, why) if why else None


def _rate_limited(call: Request, rate: Rate, wait: float) -> Outcome:
    why = reasons.RATE_LIMITED(
        name=call.name, calls=rate.calls, seconds=rate.seconds, retry_seconds=math.ceil(wait)
    )
    return because(Status.RATE_LIMITED, why)
