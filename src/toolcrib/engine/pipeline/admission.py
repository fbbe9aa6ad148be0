"""May this caller call this tool, is it in service, is the caller connected, and is any of its rate left?"""

import math

from toolcrib.base import reasons
from toolcrib.base.calls import Result, Status, identity, outcome
from toolcrib.base.drivers import Work
from toolcrib.base.errors import StoreError, log
from toolcrib.engine.call.direct import DirectArguments
from toolcrib.engine.call.outcomes import out_of_service
from toolcrib.engine.call.rates import LocalRates, RedisRates
from toolcrib.engine.call.state import CallState, Step, answer
from toolcrib.tools.definitions.tool import ToolVersion


def permission(tool: ToolVersion, next: Step) -> Step:
    lacks_every_role = frozenset(tool.spec.options.roles).isdisjoint

    def step(call: CallState) -> Work[Result]:
        if not lacks_every_role(call.principal.roles):
            return next(call)
        return answer(outcome(Status.DENIED, reasons.NO_PERMISSION(caller=call.principal.id, name=tool.name)))

    return step if tool.spec.options.roles else next


def availability(tool: ToolVersion, next: Step) -> Step:
    outage = tool.outage
    unbound = None if tool.spec.handler else reasons.NO_HANDLER(version=tool.version)

    def step(call: CallState) -> Work[Result]:
        if why := outage(call.principal) or unbound:
            return answer(out_of_service(call, why))
        return next(call)

    def direct_step(call: CallState) -> Work[Result]:
        is_direct = type(call.raw) is DirectArguments
        return step(call) if is_direct else answer(out_of_service(call, reasons.DIRECT_ONLY()))

    return direct_step if tool.spec.handler and tool.spec.handler.is_direct_only else step


def connection(tool: ToolVersion, next: Step) -> Step:
    """Comes before approval, so that nobody is asked about a call that cannot run."""
    refusal = tool.spec.handler.refusal if tool.spec.handler else None
    if refusal is None:
        return next

    async def step(call: CallState) -> Result:
        try:
            why = await call.in_store(refusal, call.principal)
        except StoreError as error:
            log.error("%s Call %s to %s was not started.", error, call.id, tool.name)
            call.put_back = True
            return outcome(Status.UNAVAILABLE, reasons.STORE_DOWN())
        return outcome(Status.DENIED, why) if why else await next(call)

    return step


def rate_limit(local: LocalRates, shared: RedisRates | None, tool: ToolVersion, next: Step) -> Step:
    """A resumed call is not counted again."""
    rate, name = tool.spec.options.rate_limit, tool.name
    if rate is None:
        return next

    def refuse(wait: float) -> Work[Result]:
        why = reasons.RATE_LIMITED(
            name=name, calls=rate.calls, seconds=rate.seconds, retry_seconds=math.ceil(wait)
        )
        return answer(outcome(Status.RATE_LIMITED, why))

    def step(call: CallState) -> Work[Result]:
        wait = 0 if call.runner else local.take(name, identity(call.principal), rate)
        return refuse(wait) if wait else next(call)

    if shared is None:
        return step

    async def shared_step(call: CallState) -> Result:
        wait = (
            None
            if call.runner
            else await call.driver.offload(shared.take, name, identity(call.principal), rate)
        )
        if wait is None:
            return await step(call)
        if wait:
            return await refuse(wait)
        local.take(
            name, identity(call.principal), rate
        )  # So that losing Redis does not grant a fresh allowance.
        return await next(call)

    return shared_step
