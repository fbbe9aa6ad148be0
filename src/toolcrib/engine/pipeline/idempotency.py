"""The step that answers a repeated idempotency key, even past a rate limit or an outage."""

from __future__ import annotations

from typing import TYPE_CHECKING

from toolcrib.base import reasons
from toolcrib.base.calls import Result, Status, outcome
from toolcrib.base.errors import StoreError
from toolcrib.engine.call.identity import key_of
from toolcrib.engine.call.state import CallState, Step
from toolcrib.store.calls.durable_calls import DurableCalls, KeyReusedError
from toolcrib.tools.arguments.refusals import InvalidArguments
from toolcrib.tools.definitions.tool import ToolVersion

if TYPE_CHECKING:
    from toolcrib.tools.arguments.checking import Checker


def replay(calls: DurableCalls, checker: Checker, _: ToolVersion, next: Step) -> Step:
    async def look_up(call: CallState) -> Result:
        try:
            durable = await call.in_store(calls.replay, key_of(call, checker.check(call.raw)[0]))
        except InvalidArguments:
            durable = None
        except KeyReusedError:
            return outcome(Status.INVALID, reasons.KEY_REUSED())
        except StoreError:
            return outcome(Status.UNAVAILABLE, reasons.STORE_DOWN())
        if durable is None:
            return await next(call)
        call.stored = durable.result()
        return call.stored

    return lambda call: look_up(call) if call.key else next(call)
