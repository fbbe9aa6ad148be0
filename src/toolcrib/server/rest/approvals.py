"""The approval queue."""

from typing import Annotated

from fastapi import Query, Response

from toolcrib.approvals.approval import approval_data, approval_of
from toolcrib.approvals.decisions import requirement_of
from toolcrib.calls import Principal, RiskLevel
from toolcrib.errors import ApprovalError, NotFoundError
from toolcrib.server.access import ADMIN, may_decide, require
from toolcrib.server.replies import Refusal
from toolcrib.server.rest import shapes
from toolcrib.server.rest.common import Caller, Json, Server, guarded_router
from toolcrib.server.service import Service
from toolcrib.store.durable_call import DurableCall

router = guarded_router("approvals")

_MOST_READ = 10_000


@router.get("/approvals", response_model=shapes.Approvals)
def list_approvals(
    service: Server, caller: Caller, limit: Annotated[int, Query(ge=1, le=1000)] = 100
) -> Response:
    """The waiting calls that are yours, or yours to decide; soonest to expire first."""
    visible = [ticket for ticket in service.runtime.tickets.pending(_MOST_READ) if _may_see(caller, ticket)]
    return Json({"approvals": [approval_data(approval_of(ticket)) for ticket in visible[:limit]]})


@router.get("/approvals/{id}", response_model=shapes.Approval)
def get_approval(service: Server, caller: Caller, id: str) -> Response:
    """One approval, decided or not."""
    ticket = service.registry.approvals._ticket(id)
    if not _may_see(caller, ticket):
        raise NotFoundError(f"There is no approval {id!r}.")
    return Json(approval_data(approval_of(ticket)))


@router.post("/approvals/{id}/approve", response_model=shapes.Approval)
def approve(service: Server, caller: Caller, id: str, body: shapes.Reason | None = None) -> Response:
    """Approve a call, which the server then runs. One that needs a second factor is refused here."""
    return _decide(service, caller, id, body, approved=True)


@router.post("/approvals/{id}/reject", response_model=shapes.Approval)
def reject(service: Server, caller: Caller, id: str, body: shapes.Reason | None = None) -> Response:
    """End a call as `denied`. The model reads the reason."""
    return _decide(service, caller, id, body, approved=False)


def _decide(service: Service, by: Principal, id: str, body: shapes.Reason | None, *, approved: bool) -> Json:
    if not may_decide(by):
        raise Refusal(403, "A key that can act for others never decides. Use the approver's own credential.")
    approvals = service.registry.approvals
    ticket = approvals._ticket(id)
    # A policy may let a person approve their own high-risk calls. An agent's key is no person.
    if by.id != ticket.caller.id or ticket.row.risk == RiskLevel.HIGH:
        for role in requirement_of(ticket).roles:
            require(by, role)
    try:
        decided = approvals._decide(id, by, approved=approved, reason=body.reason if body else "")
    except ApprovalError as error:
        raise Refusal(403 if approvals.get(id).status == "pending" else 409, str(error)) from error
    return Json(approval_data(decided))


def _may_see(caller: Principal, ticket: DurableCall) -> bool:
    if caller.id == ticket.caller.id or ADMIN in caller.roles:
        return True
    return may_decide(caller) and set(requirement_of(ticket).roles) <= set(caller.roles)
