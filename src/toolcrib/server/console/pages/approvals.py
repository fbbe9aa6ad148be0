"""The inbox, one approval's page, and deciding."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from starlette.responses import JSONResponse, Response

from toolcrib.api.host import UNSETTLED, CallFilter, Record, StoredCall, parsed
from toolcrib.approvals.approval import Approval
from toolcrib.approvals.service import DecisionError
from toolcrib.base import reasons
from toolcrib.base.calls import RiskLevel
from toolcrib.base.errors import NotFoundError
from toolcrib.base.messages import Reason
from toolcrib.server.console.edit_form import EditForm
from toolcrib.server.console.filters import name_match
from toolcrib.server.console.labels import Notice
from toolcrib.server.console.requests import Access, Page, PageError, PageRequest
from toolcrib.server.console.second_factor import handle_factor_form

_PAGE = 25
_EARLIER = 10
_FILTERS = ("tool", "principal", "risk")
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
    edits: list[tuple[Any, Any]]
    """Each change by an approver: the arguments before it, and after."""


def inbox(request: PageRequest) -> Response:
    filters = {name: request.query.get(name, "").strip() for name in _FILTERS}
    if any(filters.values()):
        calls = [call for call in request.reach.pending(request.pending_count) if _matches(call, filters)]
        total = len(calls)
    else:
        calls, total = request.reach.pending(request.page_number * _PAGE), request.pending_count
    number = min(request.page_number, math.ceil(total / _PAGE) or 1)  # Pages empty as people decide.
    shown = {call.id: call for call in calls[(number - 1) * _PAGE : number * _PAGE]}
    # One that was just decided here stays in its place, with its outcome, so that the others do not move.
    for id in request.query.getlist("keep")[-_PAGE:]:
        with suppress(NotFoundError):
            shown[id] = request.reach.held_call(id)
    unknown = CallFilter(name_match(filters, "tool"), name_match(filters, "principal"), (UNSETTLED,))
    return request.render(
        "approvals.html",
        views=[_view(request, shown[id]) for id in sorted(shown)],
        total=total,
        filters=filters,
        risks=list(RiskLevel),
        number=number,
        has_more=total > number * _PAGE,
        unknown=request.reach.records(unknown, _PAGE) if request.unknown_count else [],
        decided=[(at, _view(request, call)) for at, call in request.reach.latest_decided(10)],
    )


def count(request: PageRequest) -> Response:
    unknown = {"unknown": request.unknown_count} if request.is_admin else {}
    return JSONResponse({"waiting": request.pending_count} | unknown)


def show(request: PageRequest, id: str, **context: Any) -> Response:
    call = request.reach.held_call(id)
    conversation = call.conversation
    earlier = request.reach.records(conversation._replace(before=id), _EARLIER + 1) if conversation else []
    shown, marks = {record.id: record for record in earlier[:_EARLIER]}, _marks(request, call.approval)
    for marked in marks.keys() - shown.keys():
        with suppress(NotFoundError):  # It was pruned. The sentence still names it.
            shown[marked] = request.reach.call(marked).record
    return request.render(
        "approval.html",
        view=_view(request, call),
        repairs=call.repairs,
        events=request.registry.audit.events(call_id=id),
        kinds=request.console.factors.kinds(request.account),
        form=EditForm(request, call),
        has_conversation=bool(conversation),
        earlier=[shown[each] for each in sorted(shown)],
        marks=marks,
        shown_of_more=_EARLIER if len(earlier) > _EARLIER else 0,
        # Users' code runs for these, so a live page does not ask again every second.
        balances=[] if request.is_live else call.balances(),
        **context,
    )


def review_edit(request: PageRequest, id: str, **context: Any) -> Response:
    """Both forms of the call, to be approved. Nothing is changed yet."""
    with _deciding(request, id, approved=True) as call:
        form = EditForm(request, call)
        if (preview := call.preview(form.changes, form.revision)) is None:
            raise request.refusal(400, "You have changed nothing.", "你没有修改任何参数。")
    return request.render(
        "approval_edit.html",
        approval=call.approval,
        form=form,
        preview=preview,
        kinds=request.console.factors.kinds(request.account),
        **context,
    )


def approve(request: PageRequest, id: str) -> Response:
    with _deciding(request, id, approved=True) as call:
        form = EditForm(request, call)
        request.reach.decide(id, approved=True, arguments=form.changes, revision=form.revision)
    return _back(request, id)


def prove(request: PageRequest, id: str) -> Response:
    with _deciding(request, id, approved=True) as call:
        form, approve = EditForm(request, call), request.console.factors.approve
        use = partial(approve, request.account, id, arguments=form.changes, revision=form.revision)
        response = handle_factor_form(request, id, request.url("/approvals", id), use)
    # A redirect would lose the changes, and the code would then approve the call without them.
    if form.changes and request.form.get("step") == "send":
        return review_edit(request, id, notice=Notice.CODE_SENT)
    return response


def reject(request: PageRequest, id: str) -> Response:
    with _deciding(request, id, approved=False):
        reason = request.form.get("reason", "").strip()
        request.reach.decide(id, approved=False, reason=reason)
    return _back(request, id)


def _marks(request: PageRequest, approval: Approval) -> dict[str, list[str]]:
    """By each call that brought a label or an untrusted value, what to say of it."""
    marks: dict[str, list[str]] = {}
    for values in (each.values for each in approval.why):
        if "label" in values and "call" in values:
            mark = request.translate(
                "Brought the label {label}", "带来了 {label} 标签", label=values["label"]
            )
            marks.setdefault(values["call"], []).append(mark)
        elif "origin" in values and (id := values["origin"].values.get("call")):
            mark = request.translate("Gave an untrusted value", "给出了不可信的值")
            marks.setdefault(id, []).append(mark)
    return {id: list(dict.fromkeys(each)) for id, each in marks.items()}


def _refused(request: PageRequest, id: str, **context: Any) -> Response:
    """The page that the approval was sent from, as long as its changes could still be approved."""
    with suppress(PageError):
        if EditForm(request, request.reach.held_call(id)).changes:
            return review_edit(request, id, **context)
    return show(request, id, **context)


def _back(request: PageRequest, id: str) -> Response:
    """To where the decision was made: the inbox, or the request's own page."""
    return request.redirect_back(request.form.get("next") or f"/approvals/{id}")


def _matches(call: StoredCall, filters: dict[str, str]) -> bool:
    names = (
        (name_match(filters, "tool"), call.tool),
        (name_match(filters, "principal"), call.principal),
    )
    return filters["risk"] in ("", call.risk) and all(match.matches(name) for match, name in names if match)


@contextmanager
def _deciding(request: PageRequest, id: str, *, approved: bool) -> Iterator[StoredCall]:
    """Puts a refusal in the reader's language: often, someone else was a moment quicker."""
    call = request.reach.held_call(id)
    try:
        if approved and (why := _rolled_back(request, call)):
            raise DecisionError(id, request.principal, why, approved=True)
        yield call
    except DecisionError as error:
        raise request.refusal(
            409 if error.is_too_late else 403,
            "Your decision was not recorded: {why}.",
            "你的决定没有生效：{why}。",
            why=_objection(request, error.why),
        ) from error


def _objection(request: PageRequest, why: Reason | None) -> str:
    # These are worded for someone who is elsewhere.
    if reasons.OTHER_REVISION.matches(why):
        return request.translate(
            "someone has changed its arguments, so read them again", "有人修改了它的参数，请重新查看"
        )
    if reasons.APPROVED_BEFORE.matches(why):
        return request.translate(
            "you have approved it already, and it needs another person", "你已经批准过，还需要另一个人批准"
        )
    if reasons.FACTOR_NEEDED.matches(why):
        return request.translate("it needs a second factor", "需要通过二次验证")
    return request.translator.reason(why)


def _rolled_back(request: PageRequest, call: StoredCall) -> Reason | None:
    """A call to another version than the pinned one cannot run, so approving it would only mislead."""
    found = request.console.runtime.catalog.runnable(call.tool, call.version)
    return found if isinstance(found, Reason) and reasons.ROLLED_BACK.matches(found) else None


def _view(request: PageRequest, call: StoredCall) -> ApprovalView:
    description = ""
    with suppress(NotFoundError):  # Another replica may be the one that has this tool.
        description = request.registry.get(call.tool, call.version).description
    return ApprovalView(
        call.approval,
        call.record,
        description,
        is_long=call.length > _INBOX_CHARS,
        objection=_objection(request, call.objection() or _rolled_back(request, call)),
        may_reject=call.objection(approved=False) is None,
        edits=[
            (parsed(str(each.values["before"])), parsed(str(each.values["after"])))
            for each in call.repairs
            if reasons.EDITED.matches(each)
        ],
    )


pages = [
    Page("GET", "/approvals", Access.DECIDE, inbox),
    Page("GET", "/approvals/count", Access.DECIDE, count),
    Page("GET", "/approvals/{id}", Access.DECIDE, show),
    Page("POST", "/approvals/{id}/edit", Access.DECIDE, review_edit, on_error=show),
    Page("POST", "/approvals/{id}/approve", Access.DECIDE, approve, on_error=_refused),
    Page("POST", "/approvals/{id}/prove", Access.DECIDE, prove, on_error=_refused),
    Page("POST", "/approvals/{id}/reject", Access.DECIDE, reject, on_error=show),
]
