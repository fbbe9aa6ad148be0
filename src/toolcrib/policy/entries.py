"""A policy as users write it. Each entry is checked as it is made, as far as it can be without the tools."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Annotated, Any

from toolcrib.base.calls import RiskLevel
from toolcrib.base.durations import duration_seconds
from toolcrib.base.errors import ToolcribError
from toolcrib.base.text import did_you_mean
from toolcrib.base.validation import Flag, Must, Text, check_fields
from toolcrib.policy.cel.names import FACTS, RESERVED
from toolcrib.policy.conditions import Condition, Limit, Written, condition_of, from_cel

PER = ("caller", "tenant", "conversation", "everyone")
CONDITION_KEYS = ("that", "at_most", "when")
_KEYWORDS = ("true", "false", "null", "in")


def names_in(given: str | Iterable[str] | None) -> tuple[str, ...]:
    return () if given is None else (given,) if isinstance(given, str) else tuple(given)


def _are_names(given: str | Sequence[str]) -> bool:
    return bool(given) and all(name.strip() for name in names_in(given))


_Names = Annotated[str | Sequence[str], Must("a name or a list of names", _are_names, quote=True)]
_Tools = Annotated[str | Sequence[str], Must("a name or pattern, or a list of them", quote=True)]
_Seconds = Annotated[float, Must("above 0", gt=0, lt=1e10, quote=True)]
_Risk = Annotated[
    RiskLevel | str, Must("'low', 'medium' or 'high'", list(RiskLevel).__contains__, quote=True)
]
_Threshold = Annotated[
    RiskLevel | str,
    Must("'low', 'medium', 'high' or 'never'", [*RiskLevel, "never"].__contains__, quote=True),
]
_Per = Annotated[
    str,
    Must(
        f"{', '.join(map(repr, PER))} or like 'args.order_id'",
        lambda per: per in PER or (per.startswith("args.") and per != "args."),
        quote=True,
    ),
]


@dataclass(frozen=True, slots=True, kw_only=True, init=False, eq=False, repr=False)  # Each kind has its own.
class Entry:
    """The keys that `Require`, `Quota` and `Rule` share.

    An entry covers the calls that match all of `tool`, `label` and `seen`. In a list, any one name matches.
    A mistake, such as bad CEL or `same` without `after`, raises `ToolcribError` when the entry is made.
    """

    tool: _Tools | None = None
    """A name, or a pattern such as `github__*`."""
    label: _Names | None = None
    """Tools with this label."""
    seen: _Names | None = None
    """Only once the conversation has taken this label."""
    after: _Names | None = None
    """Tools. The conversation's latest `ok` call to one of them is `earlier` in a condition."""
    same: _Names | None = None
    """Arguments that must be equal in that call."""
    uses: _Names | None = None
    """What its function reads on `facts`: tools, variables, `user_messages` or `trusted`."""
    name: Text | None = None
    """For records and errors. By default its place, such as `require[1]`."""
    enforce: Flag = True
    """False only records what it would have done."""

    def __post_init__(self) -> None:
        try:
            check_fields(type(self), self)
            _check(self)
        except ToolcribError as error:
            raise ToolcribError(f"{self.name}: {error}" if self.name else str(error)) from None
        for key in ("tool", "label", "seen", "after", "same", "uses", "remember"):
            if isinstance(names := getattr(self, key, None), list):
                object.__setattr__(self, key, tuple(names))


@dataclass(frozen=True, slots=True, kw_only=True)
class Require(Entry):
    """A condition that the calls it covers must meet. If it is false or undecided, the call is `denied`.

    It needs `that`, `after` or both. It also takes `tool`, `label`, `seen`, `same`, `uses`, `name` and
    `enforce`, as every entry does. Raises `ToolcribError` for a mistake in any of them.
    """

    that: Written | None = None
    """CEL text, a table of tests, a function of `(arguments)` or `(arguments, facts)`, or False."""
    message: Text | None = None
    """What the model reads when it does not hold."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Quota(Entry):
    """A total that the calls it covers never exceed. One that would is `rate_limited`.

    It also takes `tool`, `label`, `seen`, `after`, `same`, `uses`, `name` and `enforce`, as every entry
    does. Raises `ToolcribError` for a mistake in any of them.
    """

    at_most: Limit
    """A number, or CEL text or a function that gives one for each call."""
    sum: Text | None = None
    """The argument to add up. Without one, it counts calls."""
    per: _Per = "caller"
    """Who shares one total: `"caller"`, `"tenant"`, `"conversation"`, `"everyone"` or `"args.NAME"`."""
    window: Annotated[str, Must("text such as '1 day'", quote=True)] | None = None
    """A rolling period, such as `"1 day"`. Without one, the quota is never renewed."""
    message: Text | None = None
    """What the model also reads when it is spent."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule(Entry):
    """Asks for approval of the calls that it covers, where `risk` and `when` match too; or waives it.

    If `when` is undecided, the call must meet the demands both with the rule and without it.
    It also takes `tool`, `label`, `seen`, `after`, `same`, `uses`, `name` and `enforce`, as every entry
    does. Raises `ToolcribError` for a mistake in any of them.
    """

    risk: _Risk | None = None
    """This level or higher."""
    when: Written | None = None
    """A condition, in any form that `Require.that` takes."""
    approvers: Annotated[int, Must("0 or more", ge=0, quote=True)] | None = None
    """How many people must approve; 0 waives approval."""
    role: Annotated[str, Must("a name", quote=True)] | None = None
    """The role that an approver needs, in place of `approver`."""
    self_approval: Flag | None = None
    """Whether the requester may decide. If the rule sets `approvers` or `role`, the default is no."""
    second_factor: Flag = False
    """Each approver must give a passkey or a one-time code, in the console."""
    expires_seconds: _Seconds | None = None
    """Replaces the policy's."""
    remember: Annotated[str | Sequence[str], Must("a list of arguments", quote=True)] | None = None
    """After one approval, it does not ask again in that conversation while these arguments are the same."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    """What calls must meet before they run: requirements, then quotas, then approval.

    By default the requester or an `approver` confirms medium risk, and high risk needs another person.
    Raises `ToolcribError` for a bad setting, an undefined variable, or two entries with one name.
    """

    threshold: _Threshold = RiskLevel.MEDIUM
    """The lowest risk that needs approval, or "never"."""
    self_approval: Flag = False
    """Let a lone user approve their own high-risk calls."""
    approvers: Annotated[int, Must("1 or more", ge=1, quote=True)] = 1
    """How many different people must approve, unless a rule says otherwise."""
    expires_seconds: _Seconds = 300
    """How long a call waits for its decision, and then how long it may wait to be run."""
    memory_seconds: _Seconds = 8 * 3600
    """A call with no conversation is judged by what its caller has done in this time."""
    variables: Annotated[Mapping[str, str], Must("a table of names, each with its CEL text", quote=True)] = (
        field(default_factory=dict, hash=False)
    )
    """Each is worked out when a condition first reads it, and may use those before it."""
    require: Annotated[Sequence[Require], Must("a list of Require", quote=True)] = ()
    quotas: Annotated[Sequence[Quota], Must("a list of Quota", quote=True)] = ()
    rules: Annotated[Sequence[Rule], Must("a list of Rule", quote=True)] = ()
    """Where several apply, the strictest of each demand holds."""

    def __post_init__(self) -> None:
        for kind in KINDS:
            entries = getattr(self, kind)
            object.__setattr__(self, kind, tuple(entries) if isinstance(entries, Iterable) else entries)
        check_fields(Policy, self)
        object.__setattr__(self, "variables", dict(self.variables))
        variables = variables_of(self)
        for kind in KINDS:
            for name, entry in named(self, kind):
                if condition := condition_in(entry, variables):
                    _check_defined(name, condition, variables)
                    _check_risks(f"{name}: ", condition.including(variables))
        names = [name for kind in KINDS for name, _ in named(self, kind)]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ToolcribError(f"Two entries have the name {twice!r}. Give each its own.")


KINDS: dict[str, type[Entry]] = {"require": Require, "quotas": Quota, "rules": Rule}
"""By their field in a policy, in the order that they are applied."""


def named(policy: Policy, kind: str) -> list[tuple[str, Any]]:
    """The entries of one of `KINDS`, each with its name, or else its place."""
    return [(each.name or f"{kind}[{place}]", each) for place, each in enumerate(getattr(policy, kind), 1)]


def condition_in(entry: Entry, variables: Iterable[str] = ()) -> Condition | None:
    """What it computes for each call: for a quota, the limit."""
    written = next((getattr(entry, key) for key in CONDITION_KEYS if hasattr(entry, key)), None)
    if entry.uses and not callable(written):
        raise ToolcribError("uses says what a function reads, and this entry has none. Leave it out.")
    if written is None:
        return None
    return condition_of(written, names_in(entry.uses), variables, is_limit=isinstance(entry, Quota))


def variables_of(policy: Policy) -> dict[str, Condition]:
    """Each with all that it reads, through others too."""
    variables: dict[str, Condition] = {}
    for name, text in policy.variables.items():
        where = f"The variable {name}"
        if not (name.isascii() and name.isidentifier()) or name in {*RESERVED, *_KEYWORDS}:
            raise ToolcribError(
                f"{where} needs another name: ASCII letters, digits and _, and no word of CEL's."
            )
        try:
            condition = from_cel(text, "value")
        except ToolcribError as error:
            raise ToolcribError(f"{where}: {error}") from None
        if "earlier" in condition.facts:
            raise ToolcribError(f"{where} reads `earlier`, which only an entry with `after` has.")
        if later := condition.variables.intersection(policy.variables).difference(variables):
            raise ToolcribError(f"{where} uses {min(later)} before it is defined. It may use those above it.")
        _check_defined(where, condition, variables)
        variables[name] = condition.including(variables)
    return variables


def _check_defined(where: str, condition: Condition, variables: Mapping[str, Condition]) -> None:
    for name in sorted(condition.variables.difference(variables)):
        known = [*FACTS, *variables]
        raise ToolcribError(
            f"{where}: it reads {name}, which is not defined.{did_you_mean(name, known)} "
            f"The variables are {', '.join(known)}. Put text in quotes."
        )


def _check_risks(where: str, condition: Condition) -> None:
    if ("tool", "risk") in condition.ordered:
        raise ToolcribError(f"{where}as text, 'high' is below 'low'. Write tool.risk in ['medium', 'high'].")
    for path, text in sorted(condition.compared):
        if path == ("tool", "risk") and text not in list(RiskLevel):
            raise ToolcribError(f"{where}tool.risk is 'low', 'medium' or 'high', never {text!r}.")


def _check(entry: Entry) -> None:
    if entry.tool is not None and not names_in(entry.tool):
        raise ToolcribError("tool is an empty list, so it covers nothing. Leave it out to cover every tool.")
    if entry.same and not entry.after:
        raise ToolcribError("same compares with an earlier call, so name its tool: after = ['a_tool'].")
    if pattern := next((name for name in names_in(entry.after) if not set(name).isdisjoint("*?[")), None):
        raise ToolcribError(f"after takes names, not the pattern {pattern!r}. List the tools.")
    if isinstance(entry, Require) and entry.that is None and entry.after is None:
        raise ToolcribError(
            "a requirement needs `that`, `after` or both. To forbid calls, write that = false."
        )
    if isinstance(entry, Rule) and entry.approvers == 0 and (entry.role or entry.second_factor):
        raise ToolcribError("approvers = 0 asks nobody, so role and second_factor would guard nothing.")
    if isinstance(entry, Rule) and entry.approvers == 0 and entry.remember is not None:
        raise ToolcribError("approvers = 0 asks nobody, so there is no approval to remember.")
    if isinstance(entry, Quota) and entry.window is not None:
        duration_seconds("window", entry.window)
    condition = condition_in(entry)
    if condition:
        _check_risks("", condition)
    if condition and "earlier" in condition.facts and not (entry.after or condition.is_function):
        raise ToolcribError('it reads `earlier`, but names no earlier call. Add after = ["tool_name"].')
    for path, name in sorted(condition.compared) if condition and entry.tool else ():
        if path == ("tool", "name") and not any(fnmatchcase(name, each) for each in names_in(entry.tool)):
            raise ToolcribError(f"tool.name is never {name!r} here, since tool = {entry.tool!r}.")
