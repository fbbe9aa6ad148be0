"""The policy in force: its entries, what each has done or would have, and what is left of its quotas."""

from collections import defaultdict
from dataclasses import fields
from datetime import UTC, datetime

from starlette.responses import Response

from toolcrib.api.host import KINDS, Entry, Verdict, first_id_at, time_of
from toolcrib.base import clock
from toolcrib.base.serialization import to_text
from toolcrib.server.console.filters import name_match
from toolcrib.server.console.requests import Access, Page, PageRequest
from toolcrib.server.console.statistics import SPANS

_FEWEST_HOLDERS, _MOST_HOLDERS = 10, 50


def show(request: PageRequest) -> Response:
    compiled = request.console.host.policy
    span = asked if (asked := request.query.get("span", "")) in SPANS else "day"
    start = first_id_at(datetime.fromtimestamp(clock.now() - SPANS[span].seconds, UTC))
    counts, after = request.reach.verdicts(start)
    verdicts: dict[str, list[tuple[Verdict, int]]] = defaultdict(list)
    for verdict, calls in counts.most_common():
        verdicts[verdict.entry].append((verdict, calls))
    search = request.query.get("q", "").strip()[:200]
    balances = request.reach.lowest_balances(name_match(search))
    return request.render(
        "policy.html",
        policy=compiled.policy,
        entries={
            field: [
                (each, _as_written(each.entry)) for each in compiled.entries if isinstance(each.entry, kind)
            ]
            for field, kind in KINDS.items()
            if field == "quotas" or not search
        },
        verdicts=verdicts,
        search=search,
        balances=balances,
        shown={
            name: min(max(sum(each.is_short for each in found), _FEWEST_HOLDERS), _MOST_HOLDERS)
            for name, found in balances.items()
        },
        span=span,
        spans=SPANS,
        since=time_of(after),
        is_cut=after != start,
    )


def _as_written(entry: Entry) -> dict[str, str]:
    """The keys that were given, under the config's own names. A function is shown by its name."""
    given = {
        field.name: value
        for field in fields(entry)
        if (value := getattr(entry, field.name)) != field.default and field.name not in ("name", "enforce")
    }
    return {
        key: f"{getattr(value, '__name__', type(value).__name__)}()" if callable(value) else to_text(value)
        for key, value in given.items()
    }


pages = [Page("GET", "/policy", Access.MANAGE, show)]
