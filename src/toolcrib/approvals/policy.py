"""What needs whose approval, as users write it. `requirements.py` applies it."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from inspect import iscoroutinefunction
from typing import Annotated, Any

from toolcrib.calls import RiskLevel
from toolcrib.validation import Flag, Must, check_fields

ORDERINGS = {"above": operator.gt, "at_least": operator.ge, "below": operator.lt, "at_most": operator.le}


def _is_condition(when: object) -> bool:
    def is_test(name: str, bound: object) -> bool:
        if name in ORDERINGS:
            return type(bound) in (int, float, Decimal)
        return name == "equals" or (name == "one_of" and isinstance(bound, list | tuple))

    if not isinstance(when, Mapping):
        return not iscoroutinefunction(when)
    return all(tests and all(is_test(*test) for test in tests.items()) for tests in when.values())


_Condition = Annotated[
    Callable[[Mapping[str, Any]], bool] | Mapping[str, Mapping[str, Any]],
    Must(
        "a plain function, not an async one; or like {'amount': {'above': 500}}, "
        f"using {', '.join(ORDERINGS)}, equals or one_of",
        _is_condition,
        quote=True,
    ),
]
_Risk = Annotated[
    RiskLevel | str, Must("'low', 'medium' or 'high'", list(RiskLevel).__contains__, quote=True)
]
_Threshold = Annotated[
    RiskLevel | str,
    Must("'low', 'medium', 'high' or 'never'", [*RiskLevel, "never"].__contains__, quote=True),
]


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
    """Changes what some calls need. It applies where `tool`, `risk` and `when` all match."""

    tool: Annotated[str, Must("a name or pattern", quote=True)] | None = None
    """A name, or a pattern such as `github__*`."""
    risk: _Risk | None = None
    """This level or higher."""
    when: _Condition | None = None
    """A function of the arguments, or tests by argument name: `{"amount": {"above": 500}}`."""
    approvers: Annotated[int, Must("0 or more", ge=0, quote=True)] | None = None
    """How many people must approve; 0 waives approval."""
    role: Annotated[str, Must("a name", quote=True)] | None = None
    self_approval: Flag | None = None
    second_factor: Flag = False

    def __post_init__(self) -> None:
        check_fields(Rule, self)


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    """By default the requester or an `approver` confirms medium risk, and high risk needs another person."""

    threshold: _Threshold = RiskLevel.MEDIUM
    """The lowest risk that needs approval, or "never"."""
    self_approval: Flag = False
    """Let a lone user approve their own high-risk calls."""
    approvers: Annotated[int, Must("1 or more", ge=1, quote=True)] = 1
    expires_seconds: Annotated[float, Must("above 0", gt=0, lt=1e10, quote=True)] = 300
    """How long a call waits for its decision, and then how long it may wait to be run."""
    rules: Annotated[Sequence[Rule], Must("a list of Rule", quote=True)] = ()
    """Where several apply, the strictest of each demand holds."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "rules", tuple(self.rules))
        check_fields(Policy, self)
