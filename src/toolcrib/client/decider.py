"""Deciding calls that wait on a server: for another framework's pauses, and for `registry.approvals`."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from toolcrib.approvals.approval import Approval
from toolcrib.base.calls import Principal
from toolcrib.base.errors import ApprovalError, ToolcribError
from toolcrib.base.shapes import from_data
from toolcrib.client.connection import Connection, RefusedError, segment
from toolcrib.engine.stored.calls import Calls
from toolcrib.tools.arguments.from_python import to_arguments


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


class RemoteApprovals:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def pending(self, by: Principal | None, limit: int) -> list[Approval]:
        _refuse_another(by)
        data = self._connection.data("GET", "approvals", query={"limit": min(limit, 1000)})
        return list(map(_approval_of, data["approvals"]))

    def get(self, id: str) -> Approval:
        return _approval_of(self._connection.data("GET", f"approvals/{segment(id)}"))

    def decide(self, id: str, by: Principal | None, *, approved: bool, **details: Any) -> Approval:
        _refuse_another(by)
        path = f"approvals/{segment(id)}/{'approve' if approved else 'reject'}"
        try:
            body = to_arguments({name: value for name, value in details.items() if value is not None})
        except ValueError as error:
            raise ApprovalError(str(error)) from None
        try:
            return _approval_of(self._connection.data("POST", path, body=body))
        except RefusedError as error:
            refusal = ApprovalError(str(error))
            refusal.reason = error.reason
            raise refusal from None


def _approval_of(data: dict[str, Any]) -> Approval:
    approval = from_data(Approval, data)
    return replace(approval, principal=Principal(approval.principal.id, tenant=approval.tenant))


def _refuse_another(by: Principal | None) -> None:
    if by is not None:
        raise ApprovalError("With connect(), the API key is the one who decides. Leave by= out.")
