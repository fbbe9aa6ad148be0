"""The first step: may this caller call this tool, and is it in service?"""

from toolcrib.calls import Result, Status
from toolcrib.definitions.tool import Tool
from toolcrib.drivers import Work
from toolcrib.execution.state import CallState, Step, answer, unavailable


def permission(tool: Tool, next: Step) -> Step:
    def step(call: CallState) -> Work[Result]:
        if tool._permits(call.principal):
            return next(call)
        return answer(Result(Status.DENIED, f"{call.principal.id} has no permission to call {tool.name}."))

    return step if tool.roles else next


def availability(tool: Tool, next: Step) -> Step:
    unbound = f"version {tool.version} has no handler here; try again once one is bound"

    def step(call: CallState) -> Work[Result]:
        if (why := tool.outage) or tool._handler is None:
            return answer(unavailable(tool.name, why or unbound))
        return next(call)

    return step
