"""`registry.approvals`: the public view of the approvals."""

from collections.abc import Callable

from toolcrib.approvals.approval import Approval, approval_of
from toolcrib.approvals.service import ApprovalService
from toolcrib.calls import Principal
from toolcrib.checks import caller_of
from toolcrib.drivers import async_twin


class Approvals:
    def __init__(self, service: Callable[[], ApprovalService]) -> None:
        self._service = service

    def pending(self, *, by: Principal | None = None, limit: int = 1000) -> list[Approval]:
        """The calls that wait for a decision, soonest to expire first; with `by`, those they may decide."""
        service = self._service()
        calls = service.pending(limit) if by is None else service.decidable(limit, caller_of(by))
        return list(map(approval_of, calls))

    def get(self, id: str) -> Approval:
        """One approval, decided or not. Raises if the call never needed one."""
        return approval_of(self._service().get(id))

    def approve(self, id: str, *, by: Principal, reason: str = "") -> Approval:
        """Approve a call; `resume` or `wait` then runs it. Raises `ApprovalError` if `by` may not."""
        return self._service().decide(id, by, approved=True, reason=reason)

    def reject(self, id: str, *, by: Principal, reason: str = "") -> Approval:
        """End a call as `denied`; the model reads the reason. Raises `ApprovalError` if `by` may not."""
        return self._service().decide(id, by, approved=False, reason=reason)

    apending = async_twin(pending)
    aget = async_twin(get)
    aapprove = async_twin(approve)
    areject = async_twin(reject)
