"""The filters of Activity, as an address spells them."""

import re
from datetime import UTC, datetime

from toolcrib.api.host import OUTCOMES, CallFilter, NameMatch, first_id_at
from toolcrib.approvals.access import reaches
from toolcrib.base import clock
from toolcrib.base.calls import Status
from toolcrib.server.console.requests import PageError, PageRequest
from toolcrib.server.console.statistics import SPANS

STATUSES = OUTCOMES | {status.value: (status.value,) for status in Status}
"""What `status=` takes: a kind of outcome, or one status."""
PERIODS = ("today", *SPANS)

_NAMES = ("tool", "principal", "exact", "conversation", "tenant", "entry", "status", "span", "since", "until")


def given_filters(request: PageRequest) -> dict[str, str]:
    return {name: request.query.get(name, "").strip() for name in _NAMES}


def call_filter(request: PageRequest) -> CallFilter:
    given = given_filters(request)
    if given["status"] not in ("", *STATUSES) or given["span"] not in ("", *PERIODS):
        raise _no_such_filter(request)
    request.require(not given["tenant"] or reaches(request.principal, given["tenant"]))
    since, until = time_range(request)
    if given["span"] == "today":
        since = (
            clock.moment()
            .astimezone(request.translator.zone)
            .replace(hour=0, minute=0, second=0, microsecond=0)
        )
    elif given["span"]:
        since = datetime.fromtimestamp(clock.now() - SPANS[given["span"]].seconds, UTC)
    return CallFilter(
        *name_matches(given),
        conversation=given["conversation"],
        tenant=given["tenant"] or None,
        entry=given["entry"],
        statuses=STATUSES.get(given["status"], ()),
        after=first_id_at(since) if since else "",
        before=first_id_at(until) if until else "",
    )


def time_range(request: PageRequest) -> tuple[datetime | None, datetime | None]:
    """From `since` and `until`, which are seconds since 1970. A chosen `span` takes their place."""

    def moment(name: str) -> datetime | None:
        if request.query.get("span") or not (text := request.query.get(name, "")):
            return None
        if not re.fullmatch(r"[0-9]{1,10}(\.[0-9]+)?", text):
            raise _no_such_filter(request)
        return datetime.fromtimestamp(float(text), UTC)

    return moment("since"), moment("until")


def name_matches(filters: dict[str, str]) -> tuple[NameMatch | None, NameMatch | None]:
    """For the tool, and for the caller."""
    tool, principal = (
        name_match(text, is_whole=bool(filters["exact"])) if text else None
        for text in (filters["tool"], filters["principal"])
    )
    return tool, principal


def name_match(text: str, *, is_whole: bool = False) -> NameMatch:
    """Part of a name; or, in double quotes, the whole of it."""
    if len(text) > 1 and text[0] == text[-1] == '"':
        return NameMatch(text[1:-1])
    return NameMatch(text, is_part=not is_whole)


def _no_such_filter(request: PageRequest) -> PageError:
    return request.refusal(400, "There is no such filter.", "筛选条件无效。")
