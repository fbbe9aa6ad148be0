"""A call's outcome as a `CallToolResult`."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from jiter import from_json

from toolcrib.base import reasons
from toolcrib.base.calls import Result, Status, is_truncated
from toolcrib.base.serialization import to_text
from toolcrib.server.mcp.outputs import Output
from toolcrib.tools.providers.formats.mcp import call_tool_result

_STRUCTURED = "structuredContent"
_LEFT_OUT = "toolcrib/left_out"
FOR_A_PAGE, FOR_AN_APP = (_STRUCTURED,), (_STRUCTURED, "content")
"""The parts that no model reads: of a result that a page shows, and of one that an app asked for."""


def stamped(answer: dict[str, Any], result: Result) -> dict[str, Any]:
    """A copy of the answer that says which call it comes from."""
    ours = {"toolcrib/id": result.id, "toolcrib/status": result.status.value}
    return answer | {"resultType": "complete", "_meta": answer.get("_meta", {}) | ours}


def with_left_out(answer: dict[str, Any], keys: list[str]) -> dict[str, Any]:
    """Say which keys of the request's `_meta` did not go upstream. The upstream may be a gateway too."""
    if not keys:
        return answer
    meta = answer.get("_meta", {})
    further = meta.get(_LEFT_OUT)
    return answer | {"_meta": meta | {_LEFT_OUT: keys + (further if isinstance(further, list) else [])}}


def with_wrapped_value(answer: dict[str, Any]) -> dict[str, Any]:
    """For Gemini CLI, which parses a text such as `42` or `[1]`, and then rejects it for being no object."""
    match answer:
        case {"content": [{"type": "text", "text": str(text)}, *_]} if _STRUCTURED not in answer:
            with suppress(ValueError):
                if not isinstance(value := from_json(text.encode(), allow_inf_nan=False), dict):
                    return answer | {_STRUCTURED: {"result": value}}
    return answer


def call_result(
    result: Result, output: Output | None, whole: Collection[str], *, modern: bool
) -> dict[str, Any]:
    """The `whole` parts are never cut. Nor is structured content, if the tool was listed with an `output`."""
    answer = stamped(call_tool_result(result), result)
    if result.parts:
        answer |= {k: v for k, v in result.parts.items() if k in whole or (output and k == _STRUCTURED)}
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
            as_text = Result(result.status, result.text, media=result.media)
            answer["content"] = call_tool_result(as_text)["content"]
    return answer
