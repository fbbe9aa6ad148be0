"""Questions to a client of the older protocol, which wait inside its request."""

from typing import Any

import anyio
from mcp.shared.exceptions import MCPError
from mcp_types import ElicitResult
from pydantic import ValidationError

from toolcrib.base import clock
from toolcrib.base.errors import log
from toolcrib.server.mcp.client import Request


class Dialogs:
    def __init__(self) -> None:
        self._open: set[anyio.CancelScope] = set()

    async def show(
        self, request: Request, id: str, form: dict[str, Any], until: float
    ) -> ElicitResult | None:
        """None if no answer came."""
        with anyio.move_on_after(until - clock.now()) as dialog:
            self._open.add(dialog)
            try:
                return await request.session.elicit_form(
                    form["message"], form["requestedSchema"], request.request_id
                )
            except (MCPError, ValidationError) as error:
                log.info("The client could not ask about call %s: %s", id, error)
            finally:
                self._open.discard(dialog)
        return None

    def end(self) -> None:
        """Stop waiting for answers."""
        for dialog in self._open:
            dialog.cancel()
