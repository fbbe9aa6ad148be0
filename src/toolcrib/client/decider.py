"""What another framework's "approve" and "reject" do to a call that waits on a server."""

from contextlib import suppress
from typing import Any

from toolcrib.calls import Principal
from toolcrib.client.connection import Connection, segment
from toolcrib.errors import ToolcribError
from toolcrib.lifecycle.calls import Calls


class RemoteDecider:
    def __init__(self, connection: Connection, calls: Calls, caller: Principal) -> None:
        self._connection, self._calls, self._caller = connection, calls, caller

    def read(self, id: str) -> dict[str, Any]:
        return self._ask("GET", id, "")

    def approve(self, id: str, reason: str) -> None:
        if self.read(id)["status"] == "pending":
            self._ask("POST", id, "/approve", {"reason": reason})

    def reject(self, id: str, reason: str) -> None:
        with suppress(ToolcribError):
            self._ask("POST", id, "/reject", {"reason": reason})
            return
        if self.read(id)["status"] == "pending":
            self._calls.cancel(id, self._caller)

    def _ask(self, method: str, id: str, action: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        return self._connection.data(method, f"approvals/{segment(id)}{action}", self._caller, body=body)
