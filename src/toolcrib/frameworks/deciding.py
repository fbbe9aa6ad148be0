"""What a framework's "approve" and "reject" do to a pending call, here or on a server."""

import json
from contextlib import suppress
from typing import Protocol

from toolcrib.approvals.approval import approval_data
from toolcrib.calls import Principal, Status
from toolcrib.errors import ApprovalError, NotFoundError, ToolcribError
from toolcrib.providers.formats.common import Json
from toolcrib.runtime import Runtime
from toolcrib.serialization import to_text
from toolcrib.toolset import ToolSet


class Decider(Protocol):
    """Every method blocks, and raises `NotFoundError` for a call that is not this caller's."""

    def read(self, id: str) -> Json: ...

    def approve(self, id: str, reason: str) -> None:
        """Raises a `ToolcribError` if that is not allowed."""

    def reject(self, id: str, reason: str) -> None:
        """End a call that has not started, so that nobody can approve and run it behind the model's back."""


def decider_for(tools: ToolSet, approver: Principal | None) -> Decider:
    if not isinstance(approver, Principal | None):
        raise ToolcribError(f"approver= takes the Principal who answers the pauses, not {approver!r}.")
    if isinstance(tools._door, Runtime):
        return _Local(tools._door, tools._principal, approver or tools._principal)
    if approver:
        raise ToolcribError("With connect(), the API key is the one who decides. Leave approver= out.")
    return _Remote(tools)


class _Local:
    def __init__(self, runtime: Runtime, caller: Principal, approver: Principal) -> None:
        self._runtime, self._caller, self._approver = runtime, caller, approver

    def read(self, id: str) -> Json:
        approval = self._runtime.approvals.get(id)
        if approval.principal.id != self._caller.id:
            raise NotFoundError(f"There is no approval {id!r}.")
        # With no enums: LangGraph warns of unknown classes in a checkpoint, and may refuse to load them.
        return dict(json.loads(to_text(approval_data(approval))))

    def approve(self, id: str, reason: str) -> None:
        if self.read(id)["status"] == "pending":
            self._runtime.approvals.approve(id, by=self._approver, reason=reason)

    def reject(self, id: str, reason: str) -> None:
        self.read(id)
        with suppress(ApprovalError):
            self._runtime.approvals.reject(id, by=self._approver, reason=reason)
            return
        # One who may not decide can still withdraw the request.
        with self._runtime.tickets.editing(id) as ticket:
            if ticket.state in ("pending", "ready") and not ticket.attempts:
                because = f" The reason: {reason[:2000]}" if reason else ""
                ticket.log("cancelled", self._approver.id, reason[:2000])
                ticket.end(Status.CANCELLED, f"A person withdrew this call, so it did not run.{because}")


class _Remote:
    def __init__(self, tools: ToolSet) -> None:
        from toolcrib.client.runtime import RemoteRuntime

        assert isinstance(tools._door, RemoteRuntime)
        self._runtime, self._caller = tools._door, tools._principal

    def read(self, id: str) -> Json:
        return self._ask("GET", id, "")

    def approve(self, id: str, reason: str) -> None:
        if self.read(id)["status"] == "pending":
            self._ask("POST", id, "/approve", {"reason": reason})

    def reject(self, id: str, reason: str) -> None:
        with suppress(ToolcribError):
            self._ask("POST", id, "/reject", {"reason": reason})
            return
        if self.read(id)["status"] == "pending":
            self._runtime.calls.cancel(id, self._caller)

    def _ask(self, method: str, id: str, action: str, body: Json | None = None) -> Json:
        from toolcrib.client.connection import segment

        return self._runtime.connection.data(
            method, f"approvals/{segment(id)}{action}", self._caller, body=body
        )
