"""The inbox, one approval's page, and deciding."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from starlette.responses import JSONResponse, Response

from toolcrib.api.host import UNSETTLED, CallFilter, Forecast, Record, StoredCall, differing, parsed
from toolcrib.approvals.approval import Approval
from toolcrib.approvals.service import DecisionError
from toolcrib.base import reasons
from toolcrib.base.calls import RiskLevel
from toolcrib.base.errors import NotFoundError
from toolcrib.base.messages import Reason
from toolcrib.server.console.edit_errors import why_refused
from toolcrib.server.console.edit_form import EditForm
from toolcrib.server.console.filters import name_matches
from toolcrib.server.console.labels import Notice
from toolcrib.server.console.obstacles import Obstacle, obstacles, rolled_back
from toolcrib.server.console.requests import Access, Page, PageError, PageRequest
from toolcrib.server.console.second_factor import handle_factor_form

T = TypeVar("T")

_PAGE = 25
_EARLIER = 10
_FILTERS = ("tool", "principal", "exact", "risk")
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
    forecast: Forecast
    obstacles: list[Obstacle]
    terms: str
    """Words for what a decision rests on. A page that lacks one of them is out of date."""


def inbox(request: PageRequest) -> Response:
    """A live page names the cards that it has, and they stay whatever becomes of them."""
    filters = {name: request.query.get(name, "").strip() for name in _FILTERS}
    # A page starts at a deadline, since an offset would slide as the requests before it are decided.
    since = text if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", text := request.query.get("since", "")) else ""
    limit = request.pending_count if any(filters.values()) else _PAGE + 1
    waiting = [call for call in request.reach.pending(limit, float(since or 0)) if _matches(call, filters)]
    shown = _with_kept(request, "keep", {call.id: call for call in waiting}, request.reach.held_call)
    following = next((call for call in waiting if call.id not in shown), None)
    return request.render(
        "approvals.html",
        views=[_view(request, shown[id]) for id in sorted(shown)],
        filters=filters,
        risks=list(RiskLevel),
        since=since,
        following=following and dict(filters, since=since if following is waiting[0] else following.deadline),
        unknown=_unknown(request, filters) if request.is_admin else [],
    )


def decided(request: PageRequest) -> Response:
    return request.render("approvals_decided.html", decided=request.reach.latest_decided(_PAGE))


def count(request: PageRequest) -> Response:
    unknown = {"unknown": request.unknown_count} if request.is_admin else {}
    return JSONResponse({"waiting": request.pending_count} | unknown)


def show(request: PageRequest, id: str, *, is_same: bool = False, **context: Any) -> Response:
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
        is_same=is_same,
        has_conversation=bool(conversation),
        earlier=[shown[each] for each in sorted(shown)],
        marks=marks,
        shown_of_more=_EARLIER if len(earlier) > _EARLIER else 0,
        **context,
    )


def review_edit(request: PageRequest, id: str, **context: Any) -> Response:
    """Both forms of the call, to be approved. Nothing is changed yet."""
    with _deciding(request, id, approved=True) as call:
        form = EditForm(request, call)
        preview = call.preview(form.changes, form.revision)
    if preview is None:
        # The terms come along only if it was Approve that they pressed.
        is_approved = "terms" in request.form and not call.approval.second_factor and not context
        return approve(request, id) if is_approved else show(request, id, is_same=True, **context)
    return request.render(
        "approval_edit.html",
        obstacles=list(obstacles(request, call, Forecast())),
        approval=call.approval,
        form=form,
        preview=preview,
        kinds=request.console.factors.kinds(request.account),
        **context,
    )


def approve(request: PageRequest, id: str) -> Response:
    with _deciding(request, id, approved=True) as call:
        form = _heeded(request, call)
        request.reach.decide(id, approved=True, arguments=form.changes, revision=form.revision)
    # Not to the inbox, where a second click would land on the next request. Its script stays there.
    return request.redirect(request.url("/approvals", id))


def prove(request: PageRequest, id: str) -> Response:
    with _deciding(request, id, approved=True) as call:
        form, approve = _heeded(request, call), request.console.factors.approve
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
    return request.redirect(request.url("/approvals", id))


def _with_kept(
    request: PageRequest, name: str, listed: dict[str, T], find: Callable[[str], T]
) -> dict[str, T]:
    """A page, by id: those that the query keeps under this `name`, and as many of `listed` as still fit."""
    shown: dict[str, T] = {}
    for id in dict.fromkeys([*request.query.getlist(name)[:_PAGE], *listed]):
        if len(shown) < _PAGE:
            with suppress(NotFoundError):
                shown[id] = listed.get(id) or find(id)
    return shown


def _unknown(request: PageRequest, filters: dict[str, str]) -> list[Record]:
    wanted = CallFilter(*name_matches(filters), (UNSETTLED,))
    listed = {each.id: each for each in request.reach.records(wanted, _PAGE)} if request.unknown_count else {}
    shown = _with_kept(request, "unknown", listed, lambda id: request.reach.call(id).record)
    return [shown[id] for id in sorted(shown, reverse=True)]


def _heeded(request: PageRequest, call: StoredCall) -> EditForm:
    """The form of an approval, if its page warned of all that now stands in the call's way."""
    form = EditForm(request, call)
    if call.objection() or form.revision not in (None, call.approval.revision):
        return form  # It is refused for that.
    # A changed call is judged as it is approved.
    is_changed = form.changes and differing(call.approval.arguments, call.approval.arguments | form.changes)
    for each in obstacles(request, call, Forecast() if is_changed else call.forecast(is_fresh=True)):
        if each.code not in request.form.get("terms", "").split():
            raise request.refusal(
                409,
                "Your approval was not recorded, since there is a new warning. {warning}",
                "出现了新的警告，你的批准没有生效。{warning}",
                warning=each.text,
            )
    return form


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


def _matches(call: StoredCall, filters: dict[str, str]) -> bool:
    names = zip(name_matches(filters), (call.tool, call.principal), strict=True)
    return filters["risk"] in ("", call.risk) and all(match.matches(name) for match, name in names if match)


@contextmanager
def _deciding(request: PageRequest, id: str, *, approved: bool) -> Iterator[StoredCall]:
    """Puts a refusal in the reader's language: often, someone else was a moment quicker."""
    call = request.reach.held_call(id)
    try:
        if approved and (why := rolled_back(request, call)):
            raise DecisionError(id, request.principal, why, approved=True)
        yield call
    except DecisionError as error:
        if reasons.EDIT_FAILS.matches(error.why):
            raise PageError(403, why_refused(request, error)) from error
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


def _why_not(request: PageRequest, why: Reason) -> str:
    if reasons.APPROVED_BEFORE.matches(why):
        return request.translate(
            "Your approval is recorded, and it needs another person's.",
            "你的批准已记录，还需要另一个人批准。",
        )
    return request.translate(
        "You cannot approve this: {why}.", "你不能批准这个请求：{why}。", why=_objection(request, why)
    )


def _view(request: PageRequest, call: StoredCall) -> ApprovalView:
    description = ""
    with suppress(NotFoundError):  # Another replica may be the one that has this tool.
        description = request.registry.get(call.tool, call.version).description
    objection = call.objection() or rolled_back(request, call)
    forecast = call.forecast(is_fresh=not request.is_live)
    found = list(obstacles(request, call, forecast))
    terms = [f"revision-{call.approval.revision}", *(each.code for each in found)]
    if call.awaits_decision:
        terms.append(objection.code if objection else "open")
    return ApprovalView(
        call.approval,
        call.record,
        description,
        is_long=call.length > _INBOX_CHARS,
        objection=_why_not(request, objection) if objection else "",
        may_reject=call.objection(approved=False) is None,
        edits=[
            (parsed(str(each.values["before"])), parsed(str(each.values["after"])))
            for each in call.repairs
            if reasons.EDITED.matches(each)
        ],
        forecast=forecast,
        obstacles=found,
        terms=" ".join(terms),
    )


pages = [
    Page("GET", "/approvals", Access.DECIDE, inbox),
    Page("GET", "/approvals/count", Access.DECIDE, count),
    Page("GET", "/approvals/decided", Access.DECIDE, decided),
    Page("GET", "/approvals/{id}", Access.DECIDE, show),
    Page("POST", "/approvals/{id}/edit", Access.DECIDE, review_edit, on_error=show),
    Page("POST", "/approvals/{id}/approve", Access.DECIDE, approve, on_error=_refused),
    Page("POST", "/approvals/{id}/prove", Access.DECIDE, prove, on_error=_refused),
    Page("POST", "/approvals/{id}/reject", Access.DECIDE, reject, on_error=show),
]
