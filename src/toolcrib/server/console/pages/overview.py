"""Charts of calls, errors and latency, and what needs attention."""

from datetime import UTC, datetime

from starlette.responses import Response

from toolcrib.server.console import charts
from toolcrib.server.console.pages.tools import state_of
from toolcrib.server.console.requests import Page, PageRequest, Who
from toolcrib.server.console.statistics import SPANS


def overview(visit: PageRequest) -> Response:
    runtime = visit.console.runtime
    span = asked if (asked := visit.query.get("span", "")) in SPANS else "day"
    summary = visit.console.statistics.summary(span)
    troubled: dict[str, list[str]] = {"breaker": [], "unhealthy": [], "held": []}
    for tool in list(runtime.catalog.serving.values()):
        if (state := state_of(tool)) in troubled:
            troubled[state].append(tool.name)
    return visit.render(
        "overview.html",
        span=span,
        spans=SPANS,
        summary=summary,
        counted_at=summary and datetime.fromtimestamp(summary.bars[-1].counted_at, UTC),
        charts=charts,
        troubled={state: names for state, names in troubled.items() if names},
        sources=runtime.sources,
        store_problem=runtime.store.writer.problem,
    )


pages = [Page("GET", "/overview", Who.ADMINS, overview)]
