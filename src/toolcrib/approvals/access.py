"""Who may see a call, and who may decide it. Front ends say how a person came, and hold no rules."""

from enum import Enum, auto

from toolcrib.approvals.approval import requirement_of, status_of
from toolcrib.approvals.requirements import approvers_of, disqualification, lacking_role
from toolcrib.base import reasons
from toolcrib.base.calls import Principal, RiskLevel
from toolcrib.base.messages import Reason
from toolcrib.store.calls.ticket import State, Ticket
from toolcrib.store.log.records import CallRow
from toolcrib.store.principals import KEY_PREFIX

APPROVER = "approver"
ADMIN = "admin"
"""Manages tools, and reads everyone's calls."""
DELEGATE = "delegate"
"""A key with this role may act for others, and never decides an approval."""


class Via(Enum):
    """How a person reaches toolcrib, which bears on what their word is worth."""

    CODE = auto()
    """The application or the command line, which has the store and is trusted to name them."""
    API = auto()
    CONSOLE = auto()
    DIALOG = auto()
    """An MCP client or a coding agent, which says that it asked its user."""


def is_delegate(principal: Principal) -> bool:
    return principal.id.startswith(KEY_PREFIX) and DELEGATE in principal.roles


def reaches(viewer: Principal, tenant: str | None) -> bool:
    """Whether a call or an account of this tenant exists for them at all.

    Among those who reach a call, one id is one person: with the call's tenant, or with none.
    """
    return viewer.tenant is None or viewer.tenant == tenant


def reads_all_calls(viewer: Principal) -> bool:
    """All within their reach, which for someone with a tenant is that tenant."""
    return ADMIN in viewer.roles


def manages_tools(viewer: Principal) -> bool:
    """Tools and the config are common to all tenants, so no tenant's administrator does."""
    return ADMIN in viewer.roles and viewer.tenant is None


def oversees(viewer: Principal, call: CallRow) -> bool:
    """Whether they may read, resume and cancel this call of another caller."""
    return (reaches(viewer, call.tenant) and reads_all_calls(viewer)) or acts_for(viewer, call)


def acts_for(viewer: Principal, call: CallRow) -> bool:
    """Whether theirs is the key that made this call for one of its users."""
    is_its_users = call.principal.startswith(f"{viewer.id}/") and not call.lookup_for
    return reaches(viewer, call.tenant) and is_delegate(viewer) and is_its_users


def sees_all_approvals(viewer: Principal, via: Via) -> bool:
    """All within their reach."""
    return via is Via.CODE or ADMIN in viewer.roles or (via is Via.CONSOLE and APPROVER in viewer.roles)


def may_see(call: Ticket, viewer: Principal, via: Via) -> bool:
    """Whether they may see this approval."""
    if not reaches(viewer, call.row.tenant):
        return False
    if sees_all_approvals(viewer, via):
        return True
    if via is Via.CONSOLE:
        return disqualification(requirement_of(call), viewer, call) is None
    if viewer.id == call.row.principal:
        return True
    return not _acts_for_others(viewer) and lacking_role(requirement_of(call), viewer) is None


def objection(
    call: Ticket, by: Principal, via: Via, *, approved: bool = True, proven: bool = True
) -> Reason | None:
    """Why this person cannot make this decision now, or None if they can."""
    requirement, is_high = requirement_of(call), call.row.risk == RiskLevel.HIGH
    if not reaches(by, call.row.tenant):
        return reasons.OTHER_TENANT()
    if via in (Via.API, Via.DIALOG) and _acts_for_others(by):
        return reasons.DELEGATE_KEY()
    if via is Via.DIALOG and is_high:
        return reasons.TOO_RISKY_FOR_DIALOG()
    # A policy may let a person approve their own high-risk calls. An agent's key is no person.
    if via is Via.API and (is_high or by.id != call.row.principal) and (why := lacking_role(requirement, by)):
        return why
    if call.state is not State.PENDING:
        return reasons.ALREADY[status_of(call)]()
    if why := disqualification(requirement, by, call):
        return why
    if approved and by.id in approvers_of(requirement, call):
        return reasons.APPROVED_BEFORE()
    if approved and requirement.second_factor and not proven:
        return reasons.FACTOR_NEEDED()
    return None


def may_confirm_alone(call: Ticket, caller: Principal) -> bool:
    """Whether a yes in the caller's own program is all that the call needs."""
    return requirement_of(call).approvers == 1 and not objection(call, caller, Via.DIALOG, proven=False)


def _acts_for_others(principal: Principal) -> bool:
    """Such a key could ask as one person and approve as another."""
    return is_delegate(principal) or (principal.id.startswith(KEY_PREFIX) and "/" in principal.id)
