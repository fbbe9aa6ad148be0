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
from toolcrib.server.console.proofs import take_proof
from toolcrib.server.console.requests import Page, PageRequest, Problem, Who
from toolcrib.store.durable_call import DurableCall
from toolcrib.store.records import Record

_PAGE = 25
_GLANCE_CHARS = 3000
"""A longer request is approved only on its own page, where all of it is shown."""


class Request(NamedTuple):
    """An approval as one person sees it."""

    approval: Approval
    record: Record
    description: str
    is_long: bool
    objection: str
    """Why they cannot approve it, if they cannot."""
    may_reject: bool


def inbox(visit: PageRequest) -> Response:
    number = visit.page_number
    approvals = visit.console.runtime.calls.approvals
    calls = approvals.pending(number * _PAGE, visit.principal, Via.CONSOLE)[(number - 1) * _PAGE :]
    decided = approvals.latest_decided(10, visit.principal, Via.CONSOLE)
    unknown = visit.registry.audit.query(status="unknown", limit=_PAGE) if visit.manages else []
    return visit.render(
        "approvals.html",
        requests=[_request(visit, call) for call in calls],
        number=number,
        has_more=visit.waiting > number * _PAGE,
        unknown=unknown,
        decided=[_request(visit, call) for call in decided],
    )


def count(visit: PageRequest) -> Response:
    return JSONResponse({"waiting": visit.waiting})


def show(visit: PageRequest, id: str, **outcome: Any) -> Response:
    return visit.render(
        "approval.html",
        request=_request(visit, _stored(visit, id)),
        events=visit.registry.audit.events(call_id=id),
        kinds=visit.console.factors.kinds(visit.account),
        **outcome,
    )


def approve(visit: PageRequest, id: str) -> Response:
    with _deciding(visit, id):
        visit.console.runtime.calls.approvals.decide(id, visit.principal, Via.CONSOLE, approved=True)
    return visit.redirect(visit.url("/approvals", id))


def prove(visit: PageRequest, id: str) -> Response:
    with _deciding(visit, id):
        use = partial(visit.console.factors.approve, visit.account, id)
        return take_proof(visit, id, visit.url("/approvals", id), use)


def reject(visit: PageRequest, id: str) -> Response:
    with _deciding(visit, id):
        reason = visit.form.get("reason", "").strip()
        visit.console.runtime.calls.approvals.decide(
            id, visit.principal, Via.CONSOLE, approved=False, reason=reason
        )
    return visit.redirect(visit.url("/approvals", id))


@contextmanager
def _deciding(visit: PageRequest, id: str) -> Iterator[None]:
    """Puts a refusal in the reader's words: often, someone else was a moment quicker."""
    _stored(visit, id)
    try:
        yield
    except DecisionError as error:
        message = visit.say("Your decision was not recorded: {why}.", why=_objection(visit, error.why))
        raise Problem(409 if error.is_too_late else 403, message) from error


def _objection(visit: PageRequest, why: Reason | None) -> str:
    # These two are worded for someone who is elsewhere.
    if reasons.APPROVED_BEFORE.matches(why):
        return visit.say("you have approved it already, and it needs another person")
    if reasons.FACTOR_NEEDED.matches(why):
        return visit.say("it needs a second factor")
    return visit.words.reason(why)


def _stored(visit: PageRequest, id: str) -> DurableCall:
    return visit.console.runtime.calls.approvals.get(id, visit.principal, Via.CONSOLE)


def _request(visit: PageRequest, call: DurableCall) -> Request:
    description = ""
    with suppress(NotFoundError):  # Another replica may be the one that has this tool.
        description = visit.registry.get(call.row.tool, call.row.version).description
    return Request(
        approval_of(call),
        call.row.record(),
        description,
        is_long=len(call.row.arguments) + len(call.resolved_masked) + len(call.note) > _GLANCE_CHARS,
        objection=_objection(visit, objection(call, visit.principal, Via.CONSOLE)),
        may_reject=objection(call, visit.principal, Via.CONSOLE, approved=False) is None,
    )


pages = [
    Page("GET", "/approvals", Who.DECIDERS, inbox),
    Page("GET", "/approvals/count", Who.DECIDERS, count),
    Page("GET", "/approvals/{id}", Who.DECIDERS, show),
    Page("POST", "/approvals/{id}/approve", Who.DECIDERS, approve, again=show),
    Page("POST", "/approvals/{id}/prove", Who.DECIDERS, prove, again=show),
    Page("POST", "/approvals/{id}/reject", Who.DECIDERS, reject, again=show),
]
