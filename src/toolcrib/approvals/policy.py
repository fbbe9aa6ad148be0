"""What needs whose approval."""

import operator
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fnmatch import fnmatchcase
from inspect import iscoroutinefunction
from typing import Any

from toolcrib.calls import Principal, RiskLevel
from toolcrib.checks import expect
from toolcrib.definitions.tool import Tool
from toolcrib.errors import log

_ORDERINGS = {"above": operator.gt, "at_least": operator.ge, "below": operator.lt, "at_most": operator.le}


@dataclass(frozen=True, slots=True)
class Requirement:
    """What one call needs before it may run."""

    approvers: int
    roles: Sequence[str]
    """An approver has all of these."""
    self_approval: bool
    second_factor: bool
    expires_seconds: float

    def objection(self, by: Principal, requester: Principal) -> str | None:
        """Why this person may not decide, or None if they may."""
        if by.id == requester.id:
            return None if self.self_approval else "it needs an approver who is not the requester"
        lacking = [role for role in self.roles if role not in by.roles]
        return f"that takes the role {lacking[0]!r}" if lacking else None


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
    """Changes what some calls need. It applies where `tool`, `risk` and `when` all match."""

    tool: str | None = None
    """A name, or a pattern such as `github__*`."""
    risk: RiskLevel | str | None = None
    """This level or higher."""
    when: Callable[[Mapping[str, Any]], bool] | Mapping[str, Mapping[str, Any]] | None = None
    """A function of the arguments, or tests by argument name: `{"amount": {"above": 500}}`."""
    approvers: int | None = None
    """How many people must approve; 0 waives approval."""
    role: str | None = None
    self_approval: bool | None = None
    second_factor: bool = False

    def __post_init__(self) -> None:
        expect(self.tool is None or isinstance(self.tool, str), "tool", "a name or pattern", self.tool)
        expect(self.role is None or isinstance(self.role, str), "role", "a name", self.role)
        expect(self.risk in (None, *RiskLevel), "risk", "'low', 'medium' or 'high'", self.risk)
        expect(
            self.approvers is None or _is_count(self.approvers, 0), "approvers", "0 or more", self.approvers
        )
        expect(
            isinstance(self.self_approval, bool | None), "self_approval", "true or false", self.self_approval
        )
        expect(isinstance(self.second_factor, bool), "second_factor", "true or false", self.second_factor)
        expected = f"like {{'amount': {{'above': 500}}}}, using {', '.join(_ORDERINGS)}, equals or one_of"
        expect(self.when is None or callable(self.when) or _are_tests(self.when), "when", expected, self.when)
        expect(not iscoroutinefunction(self.when), "when", "a plain function, not an async one", self.when)

    def _covers(self, tool: Tool) -> bool:
        return (self.tool is None or tool.name == self.tool or fnmatchcase(tool.name, self.tool)) and (
            self.risk is None or tool.risk.rank >= RiskLevel(self.risk).rank
        )

    def _matches(self, arguments: Mapping[str, Any]) -> bool | None:
        """None if it cannot be decided."""
        try:
            if callable(self.when):
                answer: object = self.when(arguments)
                return None if isinstance(answer, Awaitable) else bool(answer)
            return all(_passes(arguments, path, tests) for path, tests in (self.when or {}).items())
        except Exception as error:  # noqa: BLE001 - whatever went wrong, the stricter reading holds
            log.warning(
                "A policy rule could not be decided (%s), so the stricter reading holds.", type(error)
            )
            return None


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    """By default the requester or an `approver` confirms medium risk, and high risk needs another person."""

    threshold: RiskLevel | str = RiskLevel.MEDIUM
    """The lowest risk that needs approval, or "never"."""
    self_approval: bool = False
    """Let a lone user approve their own high-risk calls."""
    approvers: int = 1
    expires_seconds: float = 300
    """How long a call waits for its decision, and then how long it may wait to be run."""
    rules: Sequence[Rule] = ()
    """Where several apply, the strictest of each demand holds."""

    def __post_init__(self) -> None:
        levels = "'low', 'medium', 'high' or 'never'"
        expect(self.threshold in (*RiskLevel, "never"), "threshold", levels, self.threshold)
        expect(isinstance(self.self_approval, bool), "self_approval", "true or false", self.self_approval)
        expect(_is_count(self.approvers, 1), "approvers", "1 or more", self.approvers)
        seconds = self.expires_seconds
        expect(type(seconds) in (int, float) and 0 < seconds < 1e10, "expires_seconds", "above 0", seconds)
        object.__setattr__(self, "rules", tuple(self.rules))
        expect(all(isinstance(rule, Rule) for rule in self.rules), "rules", "a list of Rule", self.rules)

    def _concerns(self, tool: Tool) -> bool:
        return self._is_risky(tool) or any(rule._covers(tool) for rule in self.rules)

    def _is_risky(self, tool: Tool) -> bool:
        return self.threshold != "never" and tool.risk.rank >= RiskLevel(self.threshold).rank

    def _requirement(self, tool: Tool, arguments: Mapping[str, Any]) -> Requirement | None:
        verdicts = [(rule, rule._matches(arguments)) for rule in self.rules if rule._covers(tool)]
        matched = [rule for rule, verdict in verdicts if verdict]
        # An undecided rule may tighten or loosen, so the call must do both with it and without it.
        readings = [matched, *([*matched, rule] for rule, verdict in verdicts if verdict is None)]
        demands = [demand for rules in readings if (demand := self._demand(tool, rules))]
        if not demands:
            return None
        return Requirement(
            approvers=max(demand.approvers for demand in demands),
            roles=sorted({role for demand in demands for role in demand.roles}),
            self_approval=all(demand.self_approval for demand in demands),
            second_factor=any(demand.second_factor for demand in demands),
            expires_seconds=self.expires_seconds,
        )

    def _demand(self, tool: Tool, rules: Sequence[Rule]) -> Requirement | None:
        usual = self.approvers if self._is_risky(tool) else 0
        approvers = max((rule.approvers for rule in rules if rule.approvers is not None), default=usual)
        # A rule with no count outweighs a waiver too, unless all it does is let the requester approve.
        if any(r.approvers is None and (not r.self_approval or r.second_factor or r.role) for r in rules):
            approvers = approvers or self.approvers
        if not approvers:
            return None
        named = any(rule.approvers or rule.role for rule in rules)
        by_default = self.self_approval or (tool.risk is not RiskLevel.HIGH and not named)
        return Requirement(
            approvers=approvers,
            roles=sorted({rule.role for rule in rules if rule.role}) or ["approver"],
            self_approval=min(
                (r.self_approval for r in rules if r.self_approval is not None), default=by_default
            ),
            second_factor=any(rule.second_factor for rule in rules),
            expires_seconds=self.expires_seconds,
        )


def _passes(arguments: Any, path: str, tests: Mapping[str, Any]) -> bool:
    value = arguments
    for name in [path] if path in arguments else path.split("."):
        value = value[name]
    for name, bound in tests.items():
        if name in _ORDERINGS:
            # Through text, since money often travels as "600.00".
            passed = _ORDERINGS[name](Decimal(str(value)), Decimal(str(bound)))
        else:
            passed = value in (bound if name == "one_of" else [bound])
        if not passed:
            return False
    return True


def _are_tests(when: object) -> bool:
    def is_test(name: str, bound: object) -> bool:
        if name in _ORDERINGS:
            return type(bound) in (int, float, Decimal)
        return name == "equals" or (name == "one_of" and isinstance(bound, list | tuple))

    return isinstance(when, Mapping) and all(
        isinstance(tests, Mapping) and tests and all(is_test(*test) for test in tests.items())
        for tests in when.values()
    )


def _is_count(value: object, least: int) -> bool:
    return type(value) is int and value >= least
