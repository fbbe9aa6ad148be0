"""OpenTelemetry spans, by the GenAI conventions."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

from toolcrib.calls import Result, Status
from toolcrib.drivers import Work
from toolcrib.execution.state import CallState
from toolcrib.store.records import CallRow

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer


def tracer() -> Tracer | None:
    """The tracer, or None when nothing listens. Whoever listens has imported the API, so we need not."""
    trace = sys.modules.get("opentelemetry.trace")
    # The public way to ask reads the environment on every call while no provider is set.
    if trace is None or getattr(trace, "_TRACER_PROVIDER", True) is None or not hasattr(trace, "get_tracer"):
        return None
    return trace.get_tracer("toolcrib")  # type: ignore[no-any-return]


def captures_content() -> bool:
    setting = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
    return setting.lower() in ("true", "span_only", "span_and_event")


async def traced(tracer: Tracer, call: CallState, work: Work[Result]) -> Result:
    from opentelemetry.trace import StatusCode

    tool = call.tool
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool.name,
        "gen_ai.tool.type": "function",
        "toolcrib.tool.version": tool.version,
        "toolcrib.tool.risk": tool.risk.value,
    }
    with tracer.start_as_current_span(f"execute_tool {tool.name}", attributes=attributes) as span:
        result = await work
        span.set_attributes({"gen_ai.tool.call.id": result.id, "toolcrib.status": result.status.value})
        if result.status not in (Status.OK, Status.PENDING, Status.RUNNING):
            span.set_attribute("error.type", result.status.value)
            span.set_status(StatusCode.ERROR)
        if call.row and captures_content():
            row = CallRow._make(call.row)  # As recorded, so with secrets masked.
            span.set_attributes(
                {"gen_ai.tool.call.arguments": row.arguments, "gen_ai.tool.call.result": row.text}
            )
        return result
