"""`get_call_result`: how a model asks after a call that was pending, in the background, or cut."""

from collections.abc import Callable
from typing import Any

from toolcrib.base.calls import Status
from toolcrib.base.errors import ToolError
from toolcrib.base.parts import Relayed
from toolcrib.engine.call.request import Request
from toolcrib.engine.call.results import RESULT_DEFINITION, cut
from toolcrib.engine.stored.service import CallService, row_in
from toolcrib.tools.definitions.definition import Handler
from toolcrib.tools.definitions.options import HINTED, Options
from toolcrib.tools.definitions.tool import ToolVersion


def result_tool(calls: CallService, page_size: Callable[[str], int]) -> ToolVersion:
    async def get_call_result(call: Request, /, id: str, offset: int = 0) -> Any:
        # With this call's own driver, so that an async handler runs on its caller's loop.
        result = await calls.run_if_ready(id, call.principal, call.driver)
        if result.status is Status.NOT_FOUND:
            raise ToolError(result.text, status="invalid")
        found = (
            await call.driver.call(calls.read, id, call.principal)
            if result.status is not Status.UNAVAILABLE
            else None
        )
        if found:  # As recorded, without secrets: this call's own record would not know to hide them.
            result = await call.driver.call(calls.delivery.by_id, found.result())
        row = row_in(found) if found and result.status is not Status.UNAVAILABLE else None
        text = result.text
        if row and (row.whole or offset):
            whole = row.whole or row.text
            if offset >= len(whole):
                raise ToolError(f"That result has only {len(whole)} characters.", status="invalid")
            text = cut(id, whole, int(offset), page_size(row.tool))
        if result.status is not Status.OK:
            return f"Status: {result.status}. {text}"
        if result.parts and "content" in result.parts and not (row and row.whole) and not offset:
            return Relayed(result.parts)
        return [text, *result.media] if result.media and not offset else text

    # Its pages are cut already, to the size that the original tool asks for.
    options = Options(version="1", idempotent=True, read_only=True, max_result_chars=2**62, stated=HINTED)
    return ToolVersion(RESULT_DEFINITION, Handler(get_call_result, is_async=True, takes_call=True), options)
