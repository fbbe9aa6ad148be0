"""What approval the rules that match a call demand of it."""

from collections.abc import Sequence

from toolcrib.base.calls import RiskLevel
from toolcrib.policy.coverage import Coverage
from toolcrib.policy.entries import Rule
from toolcrib.store.calls.ticket import Requirement


def requirement_for(
    coverage: Coverage, risk: RiskLevel, matched: Sequence[Rule], undecided: Sequence[Rule] = ()
) -> Requirement | None:
    if not matched and not undecided:
        return _demand(coverage, risk, ())
    # An undecided rule may tighten or loosen, so the call must do both with it and without it.
    readings = [matched, *([*matched, rule] for rule in undecided)]
    demands = [demand for rules in readings if (demand := _demand(coverage, risk, rules))]
    if not demands:
        return None
    return Requirement(
        approvers=max(demand.approvers for demand in demands),
        roles=sorted({role for demand in demands for role in demand.roles}),
        self_approval=all(demand.self_approval for demand in demands),
        second_factor=any(demand.second_factor for demand in demands),
        expires_seconds=min(demand.expires_seconds for demand in demands),
    )


def _demand(coverage: Coverage, risk: RiskLevel, rules: Sequence[Rule]) -> Requirement | None:
    policy = coverage.policy
    usual = policy.approvers if coverage.is_risky else 0
    approvers = max((policy.approvers if r.approvers is None else r.approvers for r in rules), default=usual)
    if not approvers:
        return None
    # A rule that names who approves excludes the requester, whatever another rule allows.
    allowed = [
        policy.self_approval if rule.self_approval is None else rule.self_approval
        for rule in rules
        if rule.self_approval is not None or rule.approvers or rule.role
    ]
    return Requirement(
        approvers=approvers,
        roles=sorted({rule.role for rule in rules if rule.role}) or ["approver"],
        self_approval=min(allowed, default=policy.self_approval or risk is not RiskLevel.HIGH),
        second_factor=any(rule.second_factor for rule in rules),
        expires_seconds=min(
            (r.expires_seconds for r in rules if r.expires_seconds), default=policy.expires_seconds
        ),
    )
