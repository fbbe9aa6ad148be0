"""A call's outcome as a `CallToolResult`."""

from contextlib import suppress
from typing import Any

from jiter import from_json

from toolcrib.calls import Result, Status
from toolcrib.providers.formats import mcp
from toolcrib.providers.wire import WireCall

_ANY_CALL = WireCall("", "", None)


def call_result(result: Result, *, modern: bool) -> dict[str, Any]:
    (answer,) = mcp.answer([(_ANY_CALL, result)])
    answer["resultType"] = "complete"
    answer["_meta"] = {"toolcrib/id": result.id, "toolcrib/status": result.status.value}
    if result.status is Status.OK and result.value is not None and not isinstance(result.value, str):
        # From the text, not the value: what was cut from it, or masked by a middleware, stays out.
        with suppress(ValueError):
            data = from_json(result.text.encode(), allow_inf_nan=False)
            if modern or isinstance(data, dict):  # The older protocol takes only objects.
                answer["structuredContent"] = data
    return answer
