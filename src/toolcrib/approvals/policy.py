"""What needs whose approval."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from inspect import iscoroutinefunction
from typing import Any

from toolcrib.calls import RiskLevel
from toolcrib.checks import expect

ORDERINGS = {"above": operator.gt, "at_least": operator.ge, "below": operator.lt, "at_most": operator.le}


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
        expected = f"like {{'amount': {{'above': 500}}}}, using {', '.join(ORDERINGS)}, equals or one_of"
        expect(self.when is None or callable(self.when) or _are_tests(self.when), "when", expected, self.when)
        expect(not iscoroutinefunction(self.when), "when", "a plain function, not an async one", self.when)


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


def _are_tests(when: object) -> bool:
    def is_test(name: str, bound: object) -> bool:
        if name in ORDERINGS:
            return type(bound) in (int, float, Decimal)
        return name == "equals" or (name == "one_of" and isinstance(bound, list | tuple))

    return isinstance(when, Mapping) and all(
        isinstance(tests, Mapping) and tests and all(is_test(*test) for test in tests.items())
        for tests in when.values()
    )


def _is_count(value: object, least: int) -> bool:
    return type(value) is int and value >= least
