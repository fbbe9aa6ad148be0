"""Deciding the calls that wait in this registry."""

import json
from contextlib import suppress
from typing import Any

from toolcrib.approvals.approval import Approval, approval_data, approval_of
from toolcrib.approvals.service import ApprovalService
from toolcrib.base import reasons
from toolcrib.base.calls import Principal
from toolcrib.base.checks import caller_of
from toolcrib.base.errors import ApprovalError, NotFoundError
from toolcrib.base.serialization import to_text


class LocalApprovals:
    def __init__(self, service: ApprovalService) -> None:
        self._service = service

    def pending(self, by: Principal | None, limit: int) -> list[Approval]:
        service = self._service
        calls = service.pending(limit) if by is None else service.decidable(limit, caller_of(by))
        return list(map(approval_of, calls))

    def get(self, id: str) -> Approval:
        return approval_of(self._service.get(id))

    def decide(self, id: str, by: Principal | None, *, approved: bool, **details: Any) -> Approval:
        if by is None:
            raise ApprovalError("by= takes the Principal who decides, not None.")
        return self._service.decide(id, by, approved=approved, **details)


class LocalDecider:
    """What another framework's "approve" and "reject" do to a call."""

    def __init__(self, approvals: ApprovalService, caller: Principal, approver: Principal) -> None:
        self._approvals, self._caller, self._approver = approvals, caller, approver

    def read(self, id: str) -> dict[str, Any]:
        call = self._approvals.get(id)
        if not call.row.is_from(self._caller):
            raise NotFoundError(reasons.NO_SUCH_APPROVAL(id=id))
        # With no enums: LangGraph warns of unknown classes in a checkpoint, and may refuse to load them.
        return dict(json.loads(to_text(approval_data(approval_of(call)))))

    def approve(self, id: str, reason: str) -> None:
        if self.read(id)["status"] == "pending":
            self._approvals.decide(id, self._approver, approved=True, reason=reason)

    def reject(self, id: str, reason: str) -> None:
        self.read(id)
        with suppress(ApprovalError):
            self._approvals.decide(id, self._approver, approved=False, reason=reason)
            return
        self._approvals.withdraw(id, self._approver, reason)
