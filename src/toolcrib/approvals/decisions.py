"""`registry.approvals`: listing and deciding, from any process."""

import time
from collections.abc import Callable

from toolcrib.approvals.approval import Approval, approval_of
from toolcrib.approvals.policy import Requirement
from toolcrib.calls import Principal, Status
from toolcrib.errors import ApprovalError, NotFoundError
from toolcrib.store.durable_call import DurableCall
from toolcrib.store.durable_calls import DurableCalls


class Approvals:
    def __init__(self, tickets: DurableCalls, on_ready: Callable[[], object]) -> None:
        self._tickets = tickets
        self._on_ready = on_ready

    def pending(self, *, limit: int = 1000) -> list[Approval]:
        """The calls that wait for a decision, soonest to expire first."""
        return [approval_of(ticket) for ticket in self._tickets.pending(limit)]

    def get(self, id: str) -> Approval:
        """One approval, decided or not. Raises if the call never needed one."""
        return approval_of(self._ticket(id))

    def approve(self, id: str, *, by: Principal, reason: str = "") -> Approval:
        """Approve a call; `resume` or `wait` then runs it. Raises `ApprovalError` if `by` may not."""
        return self._decide(id, by, approved=True, reason=reason)

    def reject(self, id: str, *, by: Principal, reason: str = "") -> Approval:
        """End a call as `denied`; the model reads the reason. Raises `ApprovalError` if `by` may not."""
        return self._decide(id, by, approved=False, reason=reason)

    def _ticket(self, id: str) -> DurableCall:
        ticket = self._tickets.get(str(id))
        if ticket is None or ticket.requirement is None:
            raise NotFoundError(f"There is no approval {id!r}.")
        return ticket

    def _decide(
        self, id: str, by: Principal, *, approved: bool, reason: str = "", second_factor: str = ""
    ) -> Approval:
        """The one way to decide. Code that has just checked a proof passes its kind as `second_factor`."""
        if not isinstance(by, Principal):
            raise ApprovalError(f"by= takes the Principal who decides, not {by!r}.")
        reason = str(reason or "")[:2000]
        with self._tickets.editing(self._ticket(id).id) as ticket:
            if why := objection(ticket, by, approved=approved, proven=bool(second_factor)):
                raise ApprovalError(f"{by.id} cannot {'approve' if approved else 'reject'} call {id}: {why}.")
            decision = {"by": by.id, "roles": by.roles, "approved": approved, "reason": reason}
            ticket.decisions.append(decision | {"at": time.time(), "second_factor": second_factor})
            if second_factor:  # An event of its own, which no wording of a reason can imitate.
                ticket.log("factor checked", by.id, second_factor)
            ticket.log("approved" if approved else "rejected", by.id, reason)
            if not approved:
                because = f" The reason: {reason}" if reason else ""
                ticket.end(Status.DENIED, f"A person rejected this call, so it did not run.{because}")
            elif is_met(requirement_of(ticket), ticket):
                ticket.make_ready()
        if ticket.state == "ready":
            self._on_ready()
        return approval_of(ticket)


def requirement_of(ticket: DurableCall) -> Requirement:
    return Requirement(**(ticket.requirement or {}))


def objection(
    ticket: DurableCall, by: Principal, *, approved: bool = True, proven: bool = True
) -> str | None:
    """Why this person cannot make this decision now, or None if they can."""
    requirement = requirement_of(ticket)
    if ticket.state != "pending":
        return f"it is already {approval_of(ticket).status}"
    if why := requirement.objection(by, ticket.caller):
        return why
    if approved and by.id in _approvers(requirement, ticket):
        return "they have approved it already, and it needs another person"
    if approved and requirement.second_factor and not proven:
        return "it needs a second factor, so approve it in the web console"
    return None


def is_met(requirement: Requirement, ticket: DurableCall) -> bool:
    return len(_approvers(requirement, ticket)) >= requirement.approvers


def _approvers(requirement: Requirement, ticket: DurableCall) -> set[str]:
    """Those whose approval counts under this requirement, which may be stricter than when they gave it."""
    return {
        each["by"]
        for each in ticket.decisions
        if each["approved"]
        and (each["second_factor"] or not requirement.second_factor)
        and requirement.objection(Principal(each["by"], each["roles"]), ticket.caller) is None
    }
