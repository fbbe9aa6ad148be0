"""Charts of calls, errors and latency, and what needs attention."""

from datetime import UTC, datetime

from starlette.responses import Response

from toolcrib.approvals.access import reaches
from toolcrib.server.console import charts
from toolcrib.server.console.requests import Access, Page, PageRequest
from toolcrib.server.console.statistics import SPANS
from toolcrib.server.console.tool_health import state_of


def overview(request: PageRequest) -> Response:
    runtime = request.console.runtime
    span = asked if (asked := request.query.get("span", "")) in SPANS else "day"
    summary = request.console.statistics.summary(span, request.reach)
    out_of_service: dict[str, list[str]] = {"breaker": [], "unhealthy": [], "held": [], "unbound": []}
    for tool in list(runtime.catalog.serving.values()):
        state, only = state_of(tool), tool.state.open_for
        is_elsewhere = state == "breaker" and only and not reaches(request.principal, only.tenant)
        # A tool that never had a handler is run by its callers. One that a pin has left with none is broken.
        is_run_by_callers = state == "unbound" and runtime.catalog.latest(tool.name).spec.handler is None
        if state in out_of_service and not is_elsewhere and not is_run_by_callers:
            out_of_service[state].append(tool.name)
    check = request.console.verifier.latest
    return request.render(
        "overview.html",
        span=span,
        spans=SPANS,
        summary=summary,
        counted_at=summary and datetime.fromtimestamp(summary.bars[-1].counted_at, UTC),
        charts=charts,
        out_of_service={state: names for state, names in out_of_service.items() if names},
        sources=runtime.sources,
        suspensions=request.reach.suspensions(),
        problems=check.problems if check and request.can_manage else None,
        store_problem=request.console.host.store_problem,
    )


pages = [Page("GET", "/overview", Access.ADMIN, overview)]
