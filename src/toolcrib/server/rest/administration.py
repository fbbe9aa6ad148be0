"""For administrators, within their tenant if they have one: the feed, erasure and suspensions."""

from typing import Annotated

from fastapi import Query, Response

from toolcrib.approvals.access import Via
from toolcrib.base.shapes import to_data
from toolcrib.server.rest import shapes
from toolcrib.server.rest.common import Admin, Id, Json, Server, guarded_router

router = guarded_router("operating")


@router.get("/audit/changes", response_model=shapes.ChangePage)
def list_changes(
    service: Server,
    admin: Admin,
    after: Annotated[
        str | None, Query(max_length=1000, description="A change's cursor, or a page's.")
    ] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 1000,
    tenant: Id = None,
) -> Response:
    """Every record and event that was written after a cursor. It is a 410 if some of them are gone."""
    page = service.host.reach(admin, Via.API).feed(after, limit, tenant)
    return Json({"changes": list(map(to_data, page)), "cursor": page.cursor, "has_more": page.has_more})


@router.post("/audit/erase", response_model=shapes.Erased)
def erase(service: Server, admin: Admin, body: shapes.Person) -> Response:
    """Remove one person's arguments, results, messages, runs and connections."""
    return Json({"erased": service.registry.audit.erase(body.principal, tenant=body.tenant, by=admin)})


@router.get("/suspensions", response_model=shapes.Suspensions)
def list_suspensions(service: Server, admin: Admin) -> Response:
    """Who is suspended."""
    return Json({"suspensions": list(map(to_data, service.registry.suspensions(tenant=admin.tenant)))})


@router.post("/suspend", response_model=shapes.Suspensions)
def suspend(service: Server, admin: Admin, body: shapes.Callers) -> Response:
    """Stop one caller, one tenant or everyone, in every process."""
    service.registry.suspend(**body.model_dump(), by=admin)
    return list_suspensions(service, admin)


@router.post("/unsuspend", response_model=shapes.Suspensions)
def unsuspend(service: Server, admin: Admin, body: shapes.Callers) -> Response:
    """Lift a suspension, and list those that are left."""
    service.registry.unsuspend(**body.model_dump(), by=admin)
    return list_suspensions(service, admin)
