"""Listing and deciding approvals, for every front end and from any process."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from toolcrib.approvals.access import Via, may_see, objection, sees_all_approvals
from toolcrib.approvals.approval import Approval, approval_of, requirement_of
from toolcrib.approvals.requirements import disqualification, is_met
from toolcrib.base import clock, reasons
from toolcrib.base.calls import ANONYMOUS, Principal, Status
from toolcrib.base.errors import ApprovalError, NotFoundError
from toolcrib.base.messages import Reason
from toolcrib.store.calls.ticket import Edit, Requirement, State, StoredDecision, Ticket
from toolcrib.store.calls.tickets import Decided
from toolcrib.store.db.database import Session, row_limit
from toolcrib.store.principals import KEY_PREFIX, current_principal
from toolcrib.store.store import Store
from toolcrib.store.suspension_rows import singles_out
from toolcrib.tools.arguments.refusals import Fault

_MOST_READ = 10_000
"""For someone who sees only some approvals, this many are looked through."""
_REASON_CHARS = 2000
_ABOUT_THE_CALL = (
    reasons.OTHER_REVISION,
    reasons.EDIT_FAILS,
    reasons.EDIT_AFTER_START,
    reasons.MASK_MOVED,
    reasons.NO_HANDLER_HERE,
)
"""Refusals that anyone would meet, as opposed to those about who decides."""

JudgeEdit = Callable[[Ticket, Mapping[str, Any]], Edit | None]


class EditRefusedError(ApprovalError):
    """From a `JudgeEdit`. Its reason completes `CANNOT_APPROVE`."""

    faults: Sequence[Fault] = ()


class DecisionError(ApprovalError):
    def __init__(
        self, id: str, by: Principal, why: Reason, *, approved: bool, faults: Sequence[Fault] = ()
    ) -> None:
        refusal = reasons.CANNOT_APPROVE if approved else reasons.CANNOT_REJECT
        super().__init__(refusal(by=by.id, id=id, why=why))
        self.why, self.faults = why, faults
        self.is_too_late = any(each.matches(why) for each in reasons.ALREADY.values())
        self.is_forbidden = not self.is_too_late and not any(each.matches(why) for each in _ABOUT_THE_CALL)

    def __reduce__(self) -> tuple[object, ...]:
        return ApprovalError, (self.reason,)


class ApprovalService:
    """With no `viewer`, a method is for the application itself, which sees everything."""

    def __init__(self, store: Store, on_ready: Callable[[], object], judge_edit: JudgeEdit) -> None:
        self._database = store.database
        self._judge_edit = judge_edit
        self._calls = store.calls
        self._on_ready = on_ready

    def pending(
        self, limit: int, viewer: Principal = ANONYMOUS, via: Via = Via.CODE, since: float = 0
    ) -> list[Ticket]:
        """The calls that wait for a decision, soonest to expire first, from the deadline `since`."""
        if sees_all_approvals(viewer, via):
            return self._calls.pending(limit, viewer.tenant, since)
        calls = self._calls.pending(_MOST_READ, viewer.tenant, since)
        return [call for call in calls if may_see(call, viewer, via)][:limit]

    def decidable(self, limit: int, by: Principal) -> list[Ticket]:
        """Those of `pending` that this person may approve now, given any second factor that is needed."""
        calls = self._calls.pending(_MOST_READ, by.tenant)
        return [call for call in calls if objection(call, by, Via.CODE) is None][: row_limit(limit)]

    def count_pending(self, viewer: Principal = ANONYMOUS, via: Via = Via.CODE) -> int:
        if sees_all_approvals(viewer, via):
            return self._calls.count_pending(viewer.tenant)
        return len(self.pending(_MOST_READ, viewer, via))

    def latest_decided(self, limit: int, viewer: Principal, via: Via) -> list[Decided]:
        decided = self._calls.latest_decided(limit, viewer.id, viewer.tenant)
        return [each for each in decided if may_see(each.call, viewer, via)]

    def get(self, id: str, viewer: Principal = ANONYMOUS, via: Via = Via.CODE) -> Ticket:
        """One that the viewer may not see looks just like one that does not exist."""
        call = self._calls.get(str(id))
        if call is None or call.requirement is None or not may_see(call, viewer, via):
            raise NotFoundError(reasons.NO_SUCH_APPROVAL(id=str(id)))
        return call

    def decide(
        self,
        id: str,
        by: Principal,
        via: Via = Via.CODE,
        *,
        approved: bool,
        reason: str = "",
        second_factor: str = "",
        arguments: Mapping[str, Any] | None = None,
        revision: int | None = None,
    ) -> Approval:
        """The one way to decide. Code that has just checked a proof passes its kind as `second_factor`.

        An approval may change `arguments`; values that are as `Approval.arguments` shows them are no change.
        `revision` is the one that the approver saw, and may be left out until the call is edited.
        """
        if not isinstance(by, Principal):
            raise ApprovalError(f"by= takes the Principal who decides, not {by!r}.")
        if not isinstance(arguments, Mapping | None):
            raise ApprovalError(f"arguments= takes new values by name, not a {type(arguments).__name__}.")
        if revision is not None and type(revision) is not int:
            raise ApprovalError(f"revision= takes a whole number, not {revision!r:.80}.")
        if approved and singles_out(self._database, by):  # Or they could still make tools run.
            raise DecisionError(id, by, reasons.APPROVER_SUSPENDED(), approved=True)
        reason = str(reason or "")[:_REASON_CHARS]
        admit = partial(_admit, by, via, approved=approved, proven=bool(second_factor))

        edit = None
        if approved and arguments:
            edit = self.try_edit(self.get(id), by, via, arguments, revision, proven=bool(second_factor))
        try:
            with self._calls.transaction(str(id)) as (session, call):
                if call.requirement is None:
                    raise NotFoundError(id)
                if call.state is State.PENDING:
                    drop_lapsed(session, call)
                if edit:  # They must be fit to approve both forms.
                    admit(session, _undecided(call), revision)
                    call.revise(edit, by.id)
                today = admit(session, call, call.revision if edit else revision)
                _add_decision(call, today, approved, reason, second_factor)
        except (NotFoundError, DecisionError):
            self.get(id)  # It raises in its own words; or commits a lapse, which the refusal has undone.
            raise
        # After a dialog the call runs in its own request, where it can report progress and be cancelled.
        if call.state is State.QUEUED or (call.state is State.CLEARED and via is not Via.DIALOG):
            self._on_ready()
        return approval_of(call)

    def try_edit(
        self,
        call: Ticket,
        by: Principal,
        via: Via,
        arguments: Mapping[str, Any],
        revision: int | None,
        *,
        proven: bool = True,
    ) -> Edit | None:
        """What approving with these changes would make of the call, if they are any. Stores nothing."""
        # Validators and conditions are users' code: they run for an approver only, and under no lock.
        with self._database.session() as session:
            _admit(by, via, session, _undecided(call), revision, approved=True, proven=proven)
        try:
            return self._judge_edit(call, arguments)
        except EditRefusedError as error:
            raise DecisionError(call.id, by, error.reason, approved=True, faults=error.faults) from None

    def withdraw(self, id: str, by: Principal, reason: str) -> None:
        """End a call that has not started, for someone who may not decide it."""
        reason = reason[:_REASON_CHARS]
        with self._calls.editing(id) as call:
            if call.is_waiting and not call.attempts:
                call.log("cancelled", by.id, reason)
                call.end(Status.CANCELLED, reasons.WITHDRAWN(note=reason and reasons.BECAUSE(text=reason)))


def drop_lapsed(session: Session, call: Ticket) -> None:
    """Take back the approvals of those who have since been suspended, or lost their account, key or role."""
    for decision in call.decisions[:]:
        then, requirement = decision.principal, requirement_of(call)
        today = current_principal(session, then)
        if (
            today is None
            or singles_out(session, today)
            or (disqualification(requirement, today, call) and not disqualification(requirement, then, call))
        ):
            call.decisions.remove(decision)
            call.log("approval lapsed", decision.by, reasons.APPROVER_GONE())


def _admit(
    by: Principal,
    via: Via,
    session: Session,
    call: Ticket,
    revision: int | None,
    *,
    approved: bool,
    proven: bool,
) -> Principal:
    """The person as they are today, if they may make this decision."""
    if (today := current_principal(session, by)) is None:
        raise DecisionError(call.id, by, reasons.NO_ACCESS(), approved=approved)
    if why := objection(call, today, via, approved=approved, proven=proven):
        raise DecisionError(call.id, by, why, approved=approved)
    if approved and call.revision != (revision or 0):
        raise DecisionError(call.id, by, reasons.OTHER_REVISION(revision=call.revision), approved=True)
    return today


def _undecided(call: Ticket) -> Ticket:
    """Someone who has approved a call may still edit it, since their approval then lapses."""
    return replace(call, decisions=[]) if call.state is State.PENDING else call


def confirm(call: Ticket, requirement: Requirement) -> None:
    """Its caller was to ask its own user, and has reported that it ran. So they agreed."""
    call.requirement = requirement
    _note_decision(call, call.caller.principal(), True, reasons.CONFIRMED_IN_AGENT(), "")


def _add_decision(call: Ticket, by: Principal, approved: bool, reason: str, second_factor: str) -> None:
    _note_decision(call, by, approved, reason, second_factor)
    if not approved:
        call.end(Status.DENIED, reasons.REJECTED(note=reason and reasons.BECAUSE(text=reason)))
    elif is_met(requirement_of(call), call):
        call.make_ready()


def _note_decision(
    call: Ticket, by: Principal, approved: bool, reason: str | Reason, second_factor: str
) -> None:
    key_id = by.attributes.get("key_id") if by.id.startswith(KEY_PREFIX) else None
    call.decisions.append(
        StoredDecision(
            by=by.id,
            roles=by.roles,
            approved=approved,
            reason=str(reason),
            at=clock.now(),
            second_factor=second_factor,
            key_id=key_id and str(key_id),
        )
    )
    if second_factor:  # An event of its own, which no wording of a reason can imitate.
        call.log("factor checked", by.id, second_factor)
    call.log("approved" if approved else "rejected", by.id, reason)
