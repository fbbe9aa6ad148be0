"""Whether a call's approvals meet what the policy demands of it."""

from toolcrib.base import reasons
from toolcrib.base.calls import Principal
from toolcrib.base.messages import Reason
from toolcrib.store.calls.ticket import Requirement, StoredDecision, Ticket


def disqualification(requirement: Requirement, by: Principal | StoredDecision, call: Ticket) -> Reason | None:
    """Why this person's word does not count for this call, or None if it does."""
    if by.id == call.row.principal:
        return None if requirement.self_approval else reasons.OWN_CALL()
    return lacking_role(requirement, by)


def lacking_role(requirement: Requirement, by: Principal | StoredDecision) -> Reason | None:
    return next((reasons.ROLE_NEEDED(role=role) for role in requirement.roles if role not in by.roles), None)


def approvers_of(requirement: Requirement, call: Ticket) -> set[str]:
    """Those whose approval counts under this requirement, which may be stricter than when they gave it."""
    return {
        each.by
        for each in call.decisions
        if each.approved
        and (each.second_factor or not requirement.second_factor)
        and disqualification(requirement, each, call) is None
    }


def is_met(requirement: Requirement, call: Ticket) -> bool:
    return len(approvers_of(requirement, call)) >= requirement.approvers
