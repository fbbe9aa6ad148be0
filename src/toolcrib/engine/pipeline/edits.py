"""The step that takes a repeat to the call that an approver has edited.

It comes before middleware and the policy, so that they see the arguments that will run.
"""

from toolcrib.base.calls import Result
from toolcrib.base.errors import StoreError
from toolcrib.engine.call.identity import fingerprint, key_of
from toolcrib.engine.call.state import CallState, Step
from toolcrib.engine.pipeline.approval import ApprovalStep
from toolcrib.store.calls.durable_call import State
from toolcrib.store.calls.durable_calls import DurableCalls, KeyReusedError
from toolcrib.store.log.records import load_repairs
from toolcrib.tools.definitions.tool import ToolVersion


def edited_repeats(calls: DurableCalls, approval: ApprovalStep, tool: ToolVersion, next: Step) -> Step:
    async def step(call: CallState) -> Result:
        key = key_of(call, call.sent_arguments()) if call.key else None
        try:
            durable = await call.driver.call(calls.join_edited, call.principal, key, fingerprint(call))
        except (KeyReusedError, StoreError):  # The approval step meets the same, and answers for it.
            durable = None
        if durable is None:
            return await next(call)
        call.id, call.stored = durable.id, durable.result()
        if durable.state is not State.READY or durable.background or durable.row.version != tool.version:
            return call.stored
        call.arguments_json, call.repairs = durable.payload, load_repairs(durable.row.repairs)
        return await approval.resuming(next, durable)(call)

    if not tool.spec.options.editable:
        return next
    return lambda call: next(call) if call.runner else step(call)
