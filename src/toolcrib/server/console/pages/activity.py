"""The audit log: filters, export, one call's timeline, and settling or cancelling a call."""

import re
from collections import Counter
from typing import Any

from starlette.responses import Response, StreamingResponse

from toolcrib.api.host import MOST_COUNTED, OUTCOMES, Counts, Record, StoredCall
from toolcrib.base import clock, reasons
from toolcrib.base.calls import Status
from toolcrib.base.errors import NotFoundError
from toolcrib.server.console.filters import PERIODS, call_filter, given_filters, time_range
from toolcrib.server.console.labels import Notice
from toolcrib.server.console.requests import Access, Page, PageRequest

_PAGE = 50
_FORMATS = {"csv": "text/csv", "jsonl": "application/jsonl"}
_CHUNK_CHARS = 256 * 1024


def log(request: PageRequest) -> Response:
    filters = given_filters(request)
    if re.fullmatch(r"[0-9a-f]{26}", filters["tool"]):  # A model quotes a call's id when something fails.
        return request.redirect(request.url("/activity", filters["tool"]))
    wanted, before = call_filter(request), request.query.get("before", "")
    records = request.reach.records(wanted._replace(before=before or wanted.before), _PAGE + 1)
    totals: Counter[str] | None
    if before or len(records) > _PAGE or any(map(_counts_otherwise, records)):
        totals = request.reach.totals(wanted, None if "count" in request.query else MOST_COUNTED)
    else:  # These are all that match, and finding so few may have taken a scan.
        totals = Counter(record.status for record in records)
    return request.render(
        "activity.html",
        records=records[:_PAGE],
        totals=None if totals is None else Counts(totals),
        most_counted=MOST_COUNTED,
        filters=filters,
        time_range=time_range(request),
        is_newest=not before,
        has_more=len(records) > _PAGE,
        statuses=list(Status),
        outcomes=OUTCOMES,
        spans=PERIODS,
        entries=[each.name for each in request.console.host.policy.entries if request.can_manage],
    )


def _counts_otherwise(record: Record) -> bool:
    """Than by its own status."""
    return bool(record.told) or reasons.UNREADABLE.matches(record.reason)


def newer(request: PageRequest) -> Response:
    """The sign that calls have come since the list was drawn. The list itself stays still, to be read."""
    wanted = call_filter(request)
    wanted = wanted._replace(after=max(wanted.after, request.query.get("after", "")))
    has_newer = bool(request.reach.records(wanted, 1))
    return request.render("activity_newer.html", has_newer=has_newer, filters=given_filters(request))


def export(request: PageRequest, format: str) -> Response:
    if format not in _FORMATS:
        raise NotFoundError(format)
    lines = request.reach.export(call_filter(request), format)

    def chunk() -> bytes:
        """Many lines, since each chunk costs a hop to a thread and back."""
        parts, size = [], 0
        while size < _CHUNK_CHARS and (line := next(lines, None)):
            parts.append(line)
            size += len(line)
        return "".join(parts).encode(errors="backslashreplace")

    name = f"toolcrib-{clock.moment():%Y%m%d-%H%M%S}.{format}"
    headers = {"content-disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(iter(chunk, b""), headers=headers, media_type=_FORMATS[format])


def show(request: PageRequest, id: str, **context: Any) -> Response:
    call = request.reach.call(id)
    is_sound = not reasons.UNREADABLE.matches(call.record.reason)
    return request.render(
        "call.html",
        record=call.record,
        repairs=call.repairs if is_sound else (),
        events=request.registry.audit.events(call_id=id),
        call=call if isinstance(call, StoredCall) else None,
        suspended=is_sound and request.reach.suspension_of(*call.callers),
        has_conversation=is_sound and bool(call.conversation),
        **context,
    )


def settle(request: PageRequest, id: str) -> Response:
    if (status := request.form.get("status", "")) not in (Status.OK, Status.ERROR):
        raise request.stale_form()
    note = request.form.get("note", "").strip()[:2000]
    request.console.runtime.calls.settle(request.reach.call(id).id, status, request.principal, note)
    return request.redirect(request.url("/activity", id), notice=None if request.is_live else Notice.SETTLED)


def cancel(request: PageRequest, id: str) -> Response:
    request.console.runtime.calls.cancel(request.reach.call(id).id, None, by=request.principal)
    return request.redirect(request.url("/activity", id))


pages = [
    Page("GET", "/activity", Access.ADMIN, log),
    Page("GET", "/activity/export.{format}", Access.ADMIN, export),
    Page("GET", "/activity/newer", Access.ADMIN, newer),
    Page("GET", "/activity/{id}", Access.ADMIN, show),
    Page("POST", "/activity/{id}/settle", Access.ADMIN, settle, on_error=show),
    Page("POST", "/activity/{id}/cancel", Access.ADMIN, cancel),
]
