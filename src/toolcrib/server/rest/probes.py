"""Liveness, readiness and metrics."""

from collections import Counter

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from toolcrib.server.access import require_no_tenant
from toolcrib.server.metrics import shares_rates
from toolcrib.server.rest import shapes
from toolcrib.server.rest.common import Json, Server, Unsuspended, guarded_router

router = APIRouter(tags=["operating"])
guarded = guarded_router("operating", prefix="")


@router.get("/healthz")
async def healthz() -> dict[str, bool]:
    """Whether the process answers at all."""
    return {"alive": True}


@router.get(
    "/readyz",
    response_model=shapes.Readiness,
    responses={503: {"model": shapes.Readiness | shapes.Problem, "description": "Send no calls here."}},
)
def readyz(service: Server) -> Response:
    """Whether the store answers and every source has been tried. A dead source takes out only its tools."""
    runtime = service.runtime
    states = Counter(
        "connecting" if not source.tried else "down" if source.problem else "up" for source in runtime.sources
    )
    has_store = service.host.is_store_up()
    ready = has_store and not states["connecting"]
    report = {
        "ready": ready,
        "store": "up" if has_store else "down",
        "sources": {state: states[state] for state in ("up", "down", "connecting")},
        "rate_limits": "shared" if shares_rates(runtime) else "local",
    }
    return Json(report, 200 if ready else 503)


@guarded.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(request: Request, caller: Unsuspended) -> Response:
    """This replica's counts, for Prometheus. They cover all tenants, so a caller with one is refused."""
    require_no_tenant(caller)
    return Response(request.app.state.metrics.text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
