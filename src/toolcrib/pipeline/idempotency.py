"""The step that answers a repeated idempotency key, even past a rate limit or an outage."""

from __future__ import annotations

from typing import TYPE_CHECKING

from toolcrib import reasons
from toolcrib.arguments.refusals import InvalidArguments
from toolcrib.calls import Result, Status, outcome
from toolcrib.definitions.tool import ToolVersion
from toolcrib.errors import StoreError
from toolcrib.execution.identity import key_of
from toolcrib.execution.state import CallState, Step
from toolcrib.store.durable_calls import DurableCalls, KeyReusedError

if TYPE_CHECKING:
    from toolcrib.arguments.checking import Checker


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
