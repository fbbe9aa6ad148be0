"""The approval queue."""

from typing import Annotated

from fastapi import Query, Response

from toolcrib.approvals.access import Via
from toolcrib.base.calls import Principal
from toolcrib.base.shapes import to_data
from toolcrib.server.rest import shapes
from toolcrib.server.rest.common import Json, Server, Unsuspended, Viewer, guarded_router
from toolcrib.server.service import Service

router = guarded_router("approvals")


@router.get("/approvals", response_model=shapes.Approvals)
def list_approvals(
    service: Server, caller: Viewer, limit: Annotated[int, Query(ge=1, le=1000)] = 100
) -> Response:
    """The waiting calls that are yours, or yours to decide; soonest to expire first."""
    visible = service.host.reach(caller, Via.API).pending(limit)
    return Json({"approvals": [to_data(call.approval) for call in visible]})


@router.get("/approvals/{id}", response_model=shapes.Approval)
def get_approval(service: Server, caller: Viewer, id: str) -> Response:
    """One approval, decided or not."""
    return Json(to_data(service.host.reach(caller, Via.API).held_call(id).approval))


@router.post("/approvals/{id}/approve", response_model=shapes.Approval)
def approve(service: Server, caller: Unsuspended, id: str, body: shapes.Consent | None = None) -> Response:
    """Approve a call, which the server then runs. One that needs a second factor is refused here."""
    return _decide(service, caller, id, body, approved=True)


@router.post("/approvals/{id}/reject", response_model=shapes.Approval)
def reject(service: Server, caller: Unsuspended, id: str, body: shapes.Reason | None = None) -> Response:
    """End a call as `denied`. The model reads the reason."""
    return _decide(service, caller, id, body, approved=False)


def _decide(service: Service, by: Principal, id: str, body: shapes.Reason | None, *, approved: bool) -> Json:
    service.host.reach(by).held_call(id)  # Another tenant's is not found. A refusal would say that it exists.
    details = dict(body) if body else {}
    return Json(to_data(service.host.reach(by, Via.API).decide(id, approved=approved, **details)))
