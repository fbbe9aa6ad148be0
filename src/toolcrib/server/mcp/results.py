"""A call's outcome as a `CallToolResult`."""

from contextlib import suppress
from typing import Any

from jiter import from_json

from toolcrib.base import reasons
from toolcrib.base.calls import Result, Status, is_truncated
from toolcrib.base.serialization import to_text
from toolcrib.server.mcp.outputs import Output
from toolcrib.tools.providers.formats.mcp import call_tool_result

_STRUCTURED = "structuredContent"


def stamped(answer: dict[str, Any], result: Result) -> dict[str, Any]:
    """A copy of the answer that says which call it comes from."""
    ours = {"toolcrib/id": result.id, "toolcrib/status": result.status.value}
    return answer | {"resultType": "complete", "_meta": answer.get("_meta", {}) | ours}


def call_result(result: Result, output: Output | None, *, modern: bool) -> dict[str, Any]:
    """`output` is what the tool was listed with. Its structured content is then whole, whatever was cut."""
    answer = stamped(call_tool_result(result), result)
    if result.parts:
        if output and _STRUCTURED in result.parts:
            answer[_STRUCTURED] = result.parts[_STRUCTURED]
    elif result.status is Status.OK and result.value is not None and not isinstance(result.value, str):
        # From the text, not the value: what was cut from it, or masked by a middleware, stays out.
        text = to_text(result.value) if output and is_truncated(result) else result.text
        with suppress(ValueError):
            answer[_STRUCTURED] = from_json(text.encode(), allow_inf_nan=False)
    accepts = output.accepts if output and result.status is Status.OK else None
    if accepts and not (_STRUCTURED in answer and accepts(answer[_STRUCTURED])):
        # As a success, the client would throw it away.
        answer["content"].append({"type": "text", "text": str(reasons.OUTPUT_MISMATCH())})
        answer["isError"] = True
    if not modern and not isinstance(answer.get(_STRUCTURED, {}), dict):  # That protocol takes only objects.
        del answer[_STRUCTURED]
        if result.parts:
            answer["content"] = call_tool_result(Result(result.status, result.text, media=result.media))[
                "content"
            ]
    return answer
