"""What approval the rules that match a call demand of it."""

from collections.abc import Sequence

from toolcrib.calls import RiskLevel
from toolcrib.policy.coverage import Coverage
from toolcrib.policy.entries import Rule
from toolcrib.store.durable_call import Requirement


def requirement_for(
    coverage: Coverage, risk: RiskLevel, matched: Sequence[Rule], undecided: Sequence[Rule] = ()
) -> Requirement | None:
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
    approvers = max((rule.approvers for rule in rules if rule.approvers is not None), default=usual)
    # A rule with no count outweighs a waiver too, unless all it does is let the requester approve.
    if any(r.approvers is None and (not r.self_approval or r.second_factor or r.role) for r in rules):
        approvers = approvers or policy.approvers
    if not approvers:
        return None
    named = any(rule.approvers or rule.role for rule in rules)
    by_default = policy.self_approval or (risk is not RiskLevel.HIGH and not named)
    return Requirement(
        approvers=approvers,
        roles=sorted({rule.role for rule in rules if rule.role}) or ["approver"],
        self_approval=min(
            (r.self_approval for r in rules if r.self_approval is not None), default=by_default
        ),
        second_factor=any(rule.second_factor for rule in rules),
        expires_seconds=min(
            (r.expires_seconds for r in rules if r.expires_seconds), default=policy.expires_seconds
        ),
    )
