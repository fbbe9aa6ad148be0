"""The inbox, one approval's page, and deciding."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from starlette.responses import JSONResponse, Response

from toolcrib.approvals.approval import Approval, approval_of
from toolcrib.approvals.decisions import objection
from toolcrib.approvals.factors.errors import FactorError
from toolcrib.errors import ApprovalError, NotFoundError
from toolcrib.server.console.proofs import take_proof
from toolcrib.server.console.requests import Page, PageRequest, Problem, Who
from toolcrib.store.counts import latest_decided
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
    tickets = visit.pending(number * _PAGE)[(number - 1) * _PAGE :]
    decided = map(visit.console.runtime.tickets.get, latest_decided(visit.console.runtime.database, 10))
    unknown = visit.registry.audit.query(status="unknown", limit=_PAGE) if visit.manages else []
    return visit.render(
        "approvals.html",
        requests=[_request(visit, ticket) for ticket in tickets],
        number=number,
        has_more=visit.waiting > number * _PAGE,
        unknown=unknown,
        decided=[_request(visit, ticket) for ticket in decided if ticket and visit.may_see(ticket)],
    )


def count(visit: PageRequest) -> Response:
    return JSONResponse({"waiting": visit.waiting})


def show(visit: PageRequest, id: str, **outcome: Any) -> Response:
    return visit.render(
        "approval.html",
        request=_request(visit, _ticket(visit, id)),
        events=visit.registry.audit.events(call_id=id),
        kinds=visit.console.factors.kinds(visit.account),
        **outcome,
    )


def approve(visit: PageRequest, id: str) -> Response:
    with _deciding(visit, id, approved=True):
        visit.registry.approvals.approve(id, by=visit.principal)
    return visit.redirect(visit.url("/approvals", id))


def prove(visit: PageRequest, id: str) -> Response:
    with _deciding(visit, id, approved=True):
        use = partial(visit.console.factors.approve, visit.account, id)
        return take_proof(visit, id, visit.url("/approvals", id), use)


def reject(visit: PageRequest, id: str) -> Response:
    with _deciding(visit, id, approved=False):
        visit.registry.approvals.reject(id, by=visit.principal, reason=visit.form.get("reason", "").strip())
    return visit.redirect(visit.url("/approvals", id))


@contextmanager
def _deciding(visit: PageRequest, id: str, *, approved: bool) -> Iterator[None]:
    """Puts a refusal in the reader's words: often, someone else was a moment quicker."""
    _ticket(visit, id)
    try:
        yield
    except FactorError:
        raise
    except ApprovalError as error:
        ticket = _ticket(visit, id)
        why = _objection(visit, ticket, approved=approved, proven=False)
        message = visit.say("Your decision was not recorded: {why}.", why=why)
        raise Problem(403 if ticket.state == "pending" else 409, message) from error


def _objection(visit: PageRequest, ticket: DurableCall, *, approved: bool = True, proven: bool = True) -> str:
    why = objection(ticket, visit.principal, approved=approved, proven=proven) or ""
    # These two are worded for someone who is elsewhere.
    if why.startswith("they have approved"):
        return visit.say("you have approved it already, and it needs another person")
    if why.startswith("it needs a second factor"):
        return visit.say("it needs a second factor")
    return visit.words.relay(why)


def _ticket(visit: PageRequest, id: str) -> DurableCall:
    ticket = visit.registry.approvals._ticket(id)
    if not visit.may_see(ticket):
        raise NotFoundError(id)
    return ticket


def _request(visit: PageRequest, ticket: DurableCall) -> Request:
    description = ""
    with suppress(NotFoundError):  # Another replica may be the one that has this tool.
        description = visit.registry.get(ticket.row.tool, ticket.row.version).description
    return Request(
        approval_of(ticket),
        ticket.row.record(),
        description,
        is_long=len(ticket.row.arguments) + len(ticket.note) > _GLANCE_CHARS,
        objection=_objection(visit, ticket),
        may_reject=objection(ticket, visit.principal, approved=False) is None,
    )


pages = [
    Page("GET", "/approvals", Who.DECIDERS, inbox),
    Page("GET", "/approvals/count", Who.DECIDERS, count),
    Page("GET", "/approvals/{id}", Who.DECIDERS, show),
    Page("POST", "/approvals/{id}/approve", Who.DECIDERS, approve, again=show),
    Page("POST", "/approvals/{id}/prove", Who.DECIDERS, prove, again=show),
    Page("POST", "/approvals/{id}/reject", Who.DECIDERS, reject, again=show),
]
