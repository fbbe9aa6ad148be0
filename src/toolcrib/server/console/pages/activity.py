"""The audit log: filters, export, one call's timeline, and settling or cancelling a call."""

import re
from datetime import UTC, datetime, timedelta

from starlette.responses import Response, StreamingResponse

from toolcrib.calls import Status
from toolcrib.errors import NotFoundError
from toolcrib.server.console.requests import Access, Page, PageError, PageRequest
from toolcrib.server.console.statistics import SPANS
from toolcrib.store.audit_log import Filters
from toolcrib.store.counts import RAN
from toolcrib.store.export import export_lines
from toolcrib.store.records import load_repairs

_PAGE = 50
_FILTERS = ("tool", "principal", "status", "span")
_FORMATS = {"csv": "text/csv", "jsonl": "application/jsonl"}
_CHUNK_CHARS = 256 * 1024


def log(request: PageRequest) -> Response:
    filters = {name: request.query.get(name, "").strip() for name in _FILTERS}
    if re.fullmatch(r"[0-9a-f]{26}", filters["tool"]):  # A model quotes a call's id when something fails.
        return request.redirect(request.url("/activity", filters["tool"]))
    before = request.query.get("before") or None
    records = request.registry.audit.query(**_filters(request), before=before, limit=_PAGE + 1)
    return request.render(
        "activity.html",
        records=records[:_PAGE],
        filters=filters,
        is_newest=before is None,
        has_more=len(records) > _PAGE,
        statuses=list(Status),
        spans=SPANS,
        ran=RAN,
    )


def export(request: PageRequest, format: str) -> Response:
    if format not in _FORMATS:
        raise NotFoundError(format)
    lines = export_lines(request.console.runtime.store.audit, format, _filters(request))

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


def show(request: PageRequest, id: str) -> Response:
    call = request.console.runtime.store.calls.get(id)  # First, since looking expires what is overdue.
    if (row := request.console.runtime.store.audit.get(id)) is None:
        raise NotFoundError(id)
    return request.render(
        "call.html",
        record=row.record(),
        repairs=load_repairs(row.repairs),
        events=request.registry.audit.events(call_id=id),
        call=call,
    )


def settle(request: PageRequest, id: str) -> Response:
    if (status := request.form.get("status", "")) not in (Status.OK, Status.ERROR):
        raise PageError(
            400, request.translate("This form is out of date. Go back, reload the page and try again.")
        )
    note = request.form.get("note", "").strip()[:2000]
    request.console.runtime.calls.settle(id, status, request.principal, note)
    return request.redirect(request.url("/activity", id), notice="The call is settled.")


def cancel(request: PageRequest, id: str) -> Response:
    request.console.runtime.calls.cancel(id, None, by=request.principal)
    return request.redirect(request.url("/activity", id))


def _filters(request: PageRequest) -> Filters:
    tool, principal, status, span = (request.query.get(name, "").strip() or None for name in _FILTERS)
    if status not in (None, *Status) or span not in (None, *SPANS):
        raise PageError(400, request.translate("There is no such filter."))
    since = timedelta(seconds=SPANS[span].seconds) if span else None
    return Filters(tool=tool, principal=principal, status=status, since=since)


pages = [
    Page("GET", "/activity", Access.ADMIN, log),
    Page("GET", "/activity/export.{format}", Access.ADMIN, export),
    Page("GET", "/activity/{id}", Access.ADMIN, show),
    Page("POST", "/activity/{id}/settle", Access.ADMIN, settle),
    Page("POST", "/activity/{id}/cancel", Access.ADMIN, cancel),
]
