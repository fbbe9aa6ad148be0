"""A request for approval, as the person who decides sees it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from toolcrib.base import reasons
from toolcrib.base.calls import Principal, RiskLevel, Status
from toolcrib.base.messages import Reason
from toolcrib.base.shapes import to_data
from toolcrib.store.calls.ticket import Requirement, State, Ticket
from toolcrib.store.log.records import Verdict, load_reason, load_verdicts, time_of

ApprovalStatus = Literal["pending", "approved", "rejected", "expired", "cancelled"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    """One person's yes or no."""

    by: str
    """The approver's id."""
    approved: bool
    reason: str
    at: datetime
    second_factor: str
    """The kind of proof that was given, if any."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Approval:
    """A call that needs, or needed, people's approval."""

    id: str
    """Also the call's id."""
    status: ApprovalStatus
    """One of `pending`, `approved`, `rejected`, `expired` and `cancelled`."""
    tool: str
    version: str
    risk: RiskLevel
    principal: Principal
    """Who asks."""
    arguments: dict[str, Any] = field(hash=False)
    """Exactly what will run, defaults and validators included, with secrets masked."""
    note: str
    """What the tool's `approval_note` says of these arguments."""
    created_at: datetime
    expires_at: datetime | None
    """None once the call has started or ended."""
    approvers: int
    """How many people must approve."""
    second_factor: bool
    """Whether each approver must give one."""
    decisions: tuple[Decision, ...]
    """Those given so far, oldest first. An edit clears the earlier ones."""
    roles: tuple[str, ...] = ()
    """An approver has all of these."""
    self_approval: bool = False
    """Whether the one who asks may approve."""
    conversation: str | None = None
    tenant: str | None = None
    run_id: str | None = None
    """The agent's run that made the call."""
    policy: tuple[Verdict, ...] = ()
    """The entries that hold the call, or would."""
    editable: tuple[str, ...] = ()
    """The arguments that an approver may change."""
    revision: int = 0
    """How often approvers have changed it."""
    why: tuple[Reason, ...] = ()
    """What holds it, where its untrusted values came from, and whether a yes is remembered."""


Approver = Callable[[Approval], bool | Awaitable[bool | None] | None]


def approval_of(call: Ticket) -> Approval:
    row, requirement = call.row, requirement_of(call)
    return Approval(
        id=call.id,
        status=status_of(call),
        tool=row.tool,
        version=row.version,
        risk=RiskLevel(row.risk),
        principal=call.caller.principal(),
        arguments=call.shown_arguments(),
        note=call.note,
        created_at=time_of(row.id),
        expires_at=datetime.fromtimestamp(call.deadline, UTC) if call.is_waiting and call.deadline else None,
        approvers=requirement.approvers,
        second_factor=requirement.second_factor,
        roles=tuple(requirement.roles),
        self_approval=requirement.self_approval,
        conversation=row.conversation or None,
        tenant=row.tenant or None,
        run_id=call.run_id or None,
        policy=load_verdicts(row.policy),
        editable=call.editable_names,
        revision=call.revision,
        why=row.why,
        decisions=tuple(
            Decision(
                by=each.by,
                approved=each.approved,
                reason=each.reason,
                at=datetime.fromtimestamp(each.at, UTC),
                second_factor=each.second_factor,
            )
            for each in call.decisions
        ),
    )


def requirement_of(call: Ticket) -> Requirement:
    assert call.requirement is not None, "Only a call that needed approval has one."
    return call.requirement


approval_data = to_data


def status_of(call: Ticket) -> ApprovalStatus:
    if call.state is State.PENDING:
        return "pending"
    if not all(each.approved for each in call.decisions):
        return "rejected"
    if call.state is not State.DONE or call.attempts:
        return "approved"
    if call.row.status == Status.CANCELLED:
        return "cancelled"
    is_in_doubt = call.row.status == Status.UNKNOWN or call.row.is_settled
    if is_in_doubt and len(call.decisions) < requirement_of(call).approvers:
        return "expired"  # A restore ended it while it waited.
    reason = load_reason(call.row.reason)  # None in a row that release 0.1 wrote.
    return "expired" if reason is None or reasons.EXPIRED.matches(reason) else "approved"
