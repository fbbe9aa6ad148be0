"""The first step: may this caller call this tool, and is it in service?"""

from toolcrib.calls import Result, Status
from toolcrib.definitions.tool import Tool
from toolcrib.pipeline.state import CallState, Step, unavailable


def permission(tool: Tool, next: Step) -> Step:
    async def step(call: CallState) -> Result:
        if tool._permits(call.principal):
            return await next(call)
        return Result(Status.DENIED, f"{call.principal.id} has no permission to call {tool.name}.")

    return step if tool.roles else next


def availability(tool: Tool, next: Step) -> Step:
    async def step(call: CallState) -> Result:
        if why := tool.outage:
            return unavailable(tool.name, why)
        if tool._handler is None:
            return unavailable(
                tool.name, f"version {tool.version} has no handler here; try again once one is bound"
            )
        return await next(call)

    return step
