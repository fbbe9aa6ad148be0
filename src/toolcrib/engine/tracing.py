"""A call as an OpenTelemetry span, by the GenAI conventions."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from toolcrib.base.calls import Result, Status
from toolcrib.base.drivers import Work
from toolcrib.base.tracing import answering, captures_content, model_call_id
from toolcrib.store.log.records import CallRow
from toolcrib.tools.definitions.tool import ToolVersion

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer


async def traced(
    tracer: Tracer, tool: ToolVersion, work: Work[Result], record: Callable[[], CallRow | None]
) -> Result:
    from opentelemetry.trace import StatusCode

    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool.name,
        "gen_ai.tool.type": "function",
        "toolcrib.tool.version": tool.version,
        "toolcrib.tool.risk": tool.risk.value,
    }
    with tracer.start_as_current_span(f"execute_tool {tool.name}", attributes=attributes) as span:
        with answering(""):  # The handler's own calls are not the model's.
            result = await work
        span.set_attribute("gen_ai.tool.call.id", model_call_id.get() or result.id)
        span.set_attributes({"toolcrib.call.id": result.id, "toolcrib.status": result.status.value})
        if result.status not in (Status.OK, Status.PENDING, Status.RUNNING):
            span.set_attribute("error.type", result.status.value)
            span.set_status(StatusCode.ERROR)
        if (row := record()) and captures_content():  # As recorded, so with secrets masked.
            span.set_attributes(
                {"gen_ai.tool.call.arguments": row.arguments, "gen_ai.tool.call.result": row.text}
            )
        return result
