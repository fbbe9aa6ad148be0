"""The inbox, one approval's page, and deciding."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from starlette.responses import JSONResponse, Response

from toolcrib import reasons
from toolcrib.approvals.access import Via, objection
from toolcrib.approvals.approval import Approval, approval_of
from toolcrib.approvals.service import DecisionError
from toolcrib.errors import NotFoundError
from toolcrib.messages import Reason
from toolcrib.server.console.requests import Access, Page, PageError, PageRequest
from toolcrib.server.console.second_factor import handle_factor_form
from toolcrib.store.durable_call import DurableCall
from toolcrib.store.records import Record, load_repairs

_PAGE = 25
_INBOX_CHARS = 3000
"""A longer request is approved only on its own page, where all of it is shown."""


class ApprovalView(NamedTuple):
    """An approval as one person sees it."""

    approval: Approval
    record: Record
    description: str
    is_long: bool
    objection: str
    """Why they cannot approve it, if they cannot."""
    may_reject: bool


def inbox(request: PageRequest) -> Response:
    number = request.page_number
    approvals = request.console.runtime.calls.approvals
    calls = approvals.pending(number * _PAGE, request.principal, Via.CONSOLE)[(number - 1) * _PAGE :]
    decided = approvals.latest_decided(10, request.principal, Via.CONSOLE)
    unknown = request.registry.audit.query(status="unknown", limit=_PAGE) if request.is_admin else []
    return request.render(
        "approvals.html",
        pending=[_view(request, call) for call in calls],
        number=number,
        has_more=request.pending_count > number * _PAGE,
        unknown=unknown,
        decided=[_view(request, call) for call in decided],
    )


def count(request: PageRequest) -> Response:
    return JSONResponse({"waiting": request.pending_count})


def show(request: PageRequest, id: str, **context: Any) -> Response:
    call = _get_call(request, id)
    return request.render(
        "approval.html",
        view=_view(request, call),
        repairs=load_repairs(call.row.repairs),
        events=request.registry.audit.events(call_id=id),
        kinds=request.console.factors.kinds(request.account),
        **context,
    )


def approve(request: PageRequest, id: str) -> Response:
    with _deciding(request, id):
        request.console.runtime.calls.approvals.decide(id, request.principal, Via.CONSOLE, approved=True)
    return request.redirect(request.url("/approvals", id))


def prove(request: PageRequest, id: str) -> Response:
    with _deciding(request, id):
        use = partial(request.console.factors.approve, request.account, id)
        return handle_factor_form(request, id, request.url("/approvals", id), use)


def reject(request: PageRequest, id: str) -> Response:
    with _deciding(request, id):
        reason = request.form.get("reason", "").strip()
        request.console.runtime.calls.approvals.decide(
            id, request.principal, Via.CONSOLE, approved=False, reason=reason
        )
    return request.redirect(request.url("/approvals", id))


@contextmanager
def _deciding(request: PageRequest, id: str) -> Iterator[None]:
    """Puts a refusal in the reader's language: often, someone else was a moment quicker."""
    _get_call(request, id)
    try:
        yield
    except DecisionError as error:
        message = request.translate(
            "Your decision was not recorded: {why}.", why=_objection(request, error.why)
        )
        raise PageError(409 if error.is_too_late else 403, message) from error


def _objection(request: PageRequest, why: Reason | None) -> str:
    # These two are worded for someone who is elsewhere.
    if reasons.APPROVED_BEFORE.matches(why):
        return request.translate("you have approved it already, and it needs another person")
    if reasons.FACTOR_NEEDED.matches(why):
        return request.translate("it needs a second factor")
    return request.translator.reason(why)


def _get_call(request: PageRequest, id: str) -> DurableCall:
    return request.console.runtime.calls.approvals.get(id, request.principal, Via.CONSOLE)


def _view(request: PageRequest, call: DurableCall) -> ApprovalView:
    description = ""
    with suppress(NotFoundError):  # Another replica may be the one that has this tool.
        description = request.registry.get(call.row.tool, call.row.version).description
    return ApprovalView(
        approval_of(call),
        call.row.record(),
        description,
        is_long=len(call.row.arguments) + len(call.resolved_masked) + len(call.note) > _INBOX_CHARS,
        objection=_objection(request, objection(call, request.principal, Via.CONSOLE)),
        may_reject=objection(call, request.principal, Via.CONSOLE, approved=False) is None,
    )


pages = [
    Page("GET", "/approvals", Access.DECIDE, inbox),
    Page("GET", "/approvals/count", Access.DECIDE, count),
    Page("GET", "/approvals/{id}", Access.DECIDE, show),
    Page("POST", "/approvals/{id}/approve", Access.DECIDE, approve, on_error=show),
    Page("POST", "/approvals/{id}/prove", Access.DECIDE, prove, on_error=show),
    Page("POST", "/approvals/{id}/reject", Access.DECIDE, reject, on_error=show),
]
