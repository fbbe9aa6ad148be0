"""What a policy demands of one call, and whether its approvals meet that."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Any

from toolcrib import reasons
from toolcrib.approvals.policy import ORDERINGS, Policy, Rule
from toolcrib.calls import Principal, RiskLevel
from toolcrib.definitions.tool import ToolVersion
from toolcrib.errors import log
from toolcrib.messages import Reason
from toolcrib.store.durable_call import DurableCall, Requirement


def is_concerned(policy: Policy, tool: ToolVersion) -> bool:
    """Whether any call to this tool may need approval."""
    return _is_risky(policy, tool) or any(_covers(rule, tool) for rule in policy.rules)


def names_tool(pattern: str, name: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def requirement_for(
    policy: Policy, tool: ToolVersion, arguments: Callable[[], Mapping[str, Any]]
) -> Requirement | None:
    rules = [rule for rule in policy.rules if _covers(rule, tool)]
    given = arguments() if rules else {}
    verdicts = [(rule, _matches(rule, given)) for rule in rules]
    matched = [rule for rule, verdict in verdicts if verdict]
    # An undecided rule may tighten or loosen, so the call must do both with it and without it.
    readings = [matched, *([*matched, rule] for rule, verdict in verdicts if verdict is None)]
    demands = [demand for rules in readings if (demand := _demand(policy, tool, rules))]
    if not demands:
        return None
    return Requirement(
        approvers=max(demand.approvers for demand in demands),
        roles=sorted({role for demand in demands for role in demand.roles}),
        self_approval=all(demand.self_approval for demand in demands),
        second_factor=any(demand.second_factor for demand in demands),
        expires_seconds=policy.expires_seconds,
    )


def disqualification(requirement: Requirement, by: Principal, call: DurableCall) -> Reason | None:
    """Why this person's word does not count for this call, or None if it does."""
    if by.id == call.row.principal:
        return None if requirement.self_approval else reasons.OWN_CALL()
    return lacking_role(requirement, by)


def lacking_role(requirement: Requirement, by: Principal) -> Reason | None:
    return next((reasons.ROLE_NEEDED(role=role) for role in requirement.roles if role not in by.roles), None)


def approvers_of(requirement: Requirement, call: DurableCall) -> set[str]:
    """Those whose approval counts under this requirement, which may be stricter than when they gave it."""
    return {
        each.by
        for each in call.decisions
        if each.approved
        and (each.second_factor or not requirement.second_factor)
        and disqualification(requirement, each.principal, call) is None
    }


def is_met(requirement: Requirement, call: DurableCall) -> bool:
    return len(approvers_of(requirement, call)) >= requirement.approvers


def _is_risky(policy: Policy, tool: ToolVersion) -> bool:
    return policy.threshold != "never" and tool.risk.rank >= RiskLevel(policy.threshold).rank


def _covers(rule: Rule, tool: ToolVersion) -> bool:
    return (rule.tool is None or names_tool(rule.tool, tool.name)) and (
        rule.risk is None or tool.risk.rank >= RiskLevel(rule.risk).rank
    )


def _matches(rule: Rule, arguments: Mapping[str, Any]) -> bool | None:
    """None if it cannot be decided."""
    try:
        if callable(rule.when):
            answer: object = rule.when(arguments)
            return None if isinstance(answer, Awaitable) else bool(answer)
        return all(_passes(arguments, path, tests) for path, tests in (rule.when or {}).items())
    except Exception as error:  # noqa: BLE001 - whatever went wrong, the stricter reading holds
        log.warning("A policy rule could not be decided (%s), so the stricter reading holds.", type(error))
        return None


def _demand(policy: Policy, tool: ToolVersion, rules: Sequence[Rule]) -> Requirement | None:
    usual = policy.approvers if _is_risky(policy, tool) else 0
    approvers = max((rule.approvers for rule in rules if rule.approvers is not None), default=usual)
    # A rule with no count outweighs a waiver too, unless all it does is let the requester approve.
    if any(r.approvers is None and (not r.self_approval or r.second_factor or r.role) for r in rules):
        approvers = approvers or policy.approvers
    if not approvers:
        return None
    named = any(rule.approvers or rule.role for rule in rules)
    by_default = policy.self_approval or (tool.risk is not RiskLevel.HIGH and not named)
    return Requirement(
        approvers=approvers,
        roles=sorted({rule.role for rule in rules if rule.role}) or ["approver"],
        self_approval=min(
            (r.self_approval for r in rules if r.self_approval is not None), default=by_default
        ),
        second_factor=any(rule.second_factor for rule in rules),
        expires_seconds=policy.expires_seconds,
    )


def _passes(arguments: Any, path: str, tests: Mapping[str, Any]) -> bool:
    value = arguments
    for name in [path] if path in arguments else path.split("."):
        value = value[name]
    for name, bound in tests.items():
        if name in ORDERINGS:
            # Through text, since money often travels as "600.00".
            passed = ORDERINGS[name](Decimal(str(value)), Decimal(str(bound)))
        else:
            passed = value in (bound if name == "one_of" else [bound])
        if not passed:
            return False
    return True
