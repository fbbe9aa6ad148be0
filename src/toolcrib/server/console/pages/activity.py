"""The audit log: filters, export, one call's timeline, and settling or cancelling a call."""

import re
from datetime import UTC, datetime, timedelta

from starlette.responses import Response, StreamingResponse

from toolcrib.calls import Status
from toolcrib.errors import NotFoundError
from toolcrib.server.console.requests import Page, PageRequest, Problem, Who
from toolcrib.server.console.statistics import SPANS
from toolcrib.store.audit_log import Filters
from toolcrib.store.counts import RAN
from toolcrib.store.export import export_lines

_PAGE = 50
_FILTERS = ("tool", "principal", "status", "span")
_FORMATS = {"csv": "text/csv", "jsonl": "application/jsonl"}
_CHUNK_CHARS = 256 * 1024


def log(visit: PageRequest) -> Response:
    asked = {name: visit.query.get(name, "").strip() for name in _FILTERS}
    if re.fullmatch(r"[0-9a-f]{26}", asked["tool"]):  # A model quotes a call's id when something fails.
        return visit.redirect(visit.url("/activity", asked["tool"]))
    before = visit.query.get("before") or None
    records = visit.registry.audit.query(**_filters(visit), before=before, limit=_PAGE + 1)
    return visit.render(
        "activity.html",
        records=records[:_PAGE],
        asked=asked,
        is_newest=before is None,
        has_more=len(records) > _PAGE,
        statuses=list(Status),
        spans=SPANS,
        ran=RAN,
    )


def export(visit: PageRequest, format: str) -> Response:
    if format not in _FORMATS:
        raise NotFoundError(format)
    lines = export_lines(visit.console.runtime.store.audit, format, _filters(visit))

    def chunk() -> bytes:
        """Many lines, since each chunk costs a hop to a thread and back."""
        parts, size = [], 0
        while size < _CHUNK_CHARS and (line := next(lines, None)):
            parts.append(line)
            size += len(line)
        return "".join(parts).encode(errors="backslashreplace")

    name = f"toolcrib-{datetime.now(UTC):%Y%m%d-%H%M%S}.{format}"
    headers = {"content-disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(iter(chunk, b""), headers=headers, media_type=_FORMATS[format])


def show(visit: PageRequest, id: str) -> Response:
    call = visit.console.runtime.store.calls.get(id)  # First, since looking expires what is overdue.
    return visit.render(
        "call.html",
        record=visit.registry.audit.get(id),
        events=visit.registry.audit.events(call_id=id),
        call=call,
    )


def settle(visit: PageRequest, id: str) -> Response:
    note = visit.form.get("note", "").strip()[:2000]
    visit.console.runtime.calls.settle(id, visit.form.get("status", ""), visit.principal, note)
    return visit.redirect(visit.url("/activity", id), notice="The call is settled.")


def cancel(visit: PageRequest, id: str) -> Response:
    visit.console.runtime.calls.cancel(id, None, by=visit.principal)
    return visit.redirect(visit.url("/activity", id))


def _filters(visit: PageRequest) -> Filters:
    tool, principal, status, span = (visit.query.get(name, "").strip() or None for name in _FILTERS)
    if status not in (None, *Status) or span not in (None, *SPANS):
        raise Problem(400, visit.say("There is no such filter."))
    since = timedelta(seconds=SPANS[span].seconds) if span else None
    return Filters(tool=tool, principal=principal, status=status, since=since)


pages = [
    Page("GET", "/activity", Who.ADMINS, log),
    Page("GET", "/activity/export.{format}", Who.ADMINS, export),
    Page("GET", "/activity/{id}", Who.ADMINS, show),
    Page("POST", "/activity/{id}/settle", Who.ADMINS, settle),
    Page("POST", "/activity/{id}/cancel", Who.ADMINS, cancel),
]
