"""What is known now that would keep an approved call from running."""

from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote

from toolcrib.api.host import Forecast, StoredCall, plain
from toolcrib.base import reasons
from toolcrib.base.messages import Reason
from toolcrib.server.console.requests import PageRequest
from toolcrib.server.console.tool_health import state_of


class Obstacle(NamedTuple):
    code: str
    """One word. An approval counts only if its page had a warning with each code that applies."""
    text: str


def obstacles(request: PageRequest, call: StoredCall, forecast: Forecast) -> Iterator[Obstacle]:
    """A live inbox asks this of every request, each second."""
    if not call.is_waiting:
        return
    if who := request.reach.suspension_of(*call.callers):
        text = request.translate(
            "Calls are suspended for {who}. An approved call waits meanwhile, and may expire first.",
            "已暂停调用：{who}。获批的调用要等暂停解除后才能执行，其间可能过期。",
            who=request.translator.reason(who),
        )
        yield Obstacle(reasons.SUSPENDED.code, text)
    tool = request.console.runtime.catalog.registered(call.tool, call.version)
    if why := rolled_back(request, call):
        if not call.awaits_decision:  # Until then it is an objection.
            yield Obstacle(why.code, _waits(request, request.translator.reason(why)))
    elif tool and (why := tool.outage(call.approval.principal)):
        yield Obstacle(why.code, _waits(request, request.translator.label("state", state_of(tool))))
    if why := forecast.refusal:
        yield Obstacle(why.code, _refused(request, why))
    for each in forecast.balances:
        if each.refuses:
            text = request.translate(
                "This call needs {asked}, and would be refused: the quota {name} has {left} left of {limit}.",
                "配额 {name} 的上限为 {limit}，还剩 {left}，而这次调用需要 {asked}，会被拒绝。",
                name=each.quota.name,
                **{name: plain(getattr(each, name)) for name in ("left", "limit", "asked")},
            )
            yield Obstacle(f"{reasons.QUOTA_SPENT.code}-{quote(each.quota.name)}", text)


def rolled_back(request: PageRequest, call: StoredCall) -> Reason | None:
    """A call to another version than the pinned one cannot run, so approving it would only mislead."""
    found = request.console.runtime.catalog.runnable(call.tool, call.version)
    return found if isinstance(found, Reason) and reasons.ROLLED_BACK.matches(found) else None


def _waits(request: PageRequest, state: str) -> str:
    return request.translate(
        "The tool is out of service ({state}). An approved call waits for it, and may expire first.",
        "工具暂不可用（{state}）。获批的调用要等它恢复后才能执行，其间可能过期。",
        state=state,
    )


def _refused(request: PageRequest, why: Reason) -> str:
    if reasons.OVER_QUOTA.matches(why):
        return request.translate(
            "A quota that all tenants share has too little left. This call would be refused.",
            "所有租户共用的配额余量不足，这次调用会被拒绝。",
        )
    if reasons.INVALID_ARGUMENTS.matches(why):
        return request.translate(
            "The tool no longer accepts these arguments. This call would be refused.",
            "工具已不再接受这些参数，这次调用会被拒绝。",
        )
    return request.translate(
        "This call would now be refused, and the model told: {why}",
        "这次调用现在会被拒绝，模型将被告知：{why}",
        why=request.translator.reason(why),
    )
