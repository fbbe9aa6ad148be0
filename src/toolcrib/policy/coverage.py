"""Which entries cover a tool, and which depend on its calls. Only those cost its calls anything."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Generic, NamedTuple, TypeVar

from toolcrib.base.calls import RiskLevel
from toolcrib.base.messages import Reason
from toolcrib.policy.conditions import Condition
from toolcrib.policy.entries import Entry, Policy, Quota, Require, Rule, condition_in, names_in
from toolcrib.tools.definitions.tool import ToolVersion

E = TypeVar("E", bound=Entry, covariant=True)


@dataclass(frozen=True, slots=True)
class Compiled(Generic[E]):
    """An entry, ready to apply."""

    entry: E
    name: str
    condition: Condition | None
    seen: tuple[str, ...]
    after: tuple[str, ...]
    same: tuple[str, ...]


class Dependencies(NamedTuple):
    """The calls that bear on how a tool's call is judged."""

    tools: frozenset[str] = frozenset()
    labels: frozenset[str] = frozenset()

    def include(self, tool: ToolVersion) -> bool:
        return tool.name in self.tools or not self.labels.isdisjoint(tool.spec.options.labels)


@dataclass(frozen=True, slots=True)
class Coverage:
    """What a policy has to do with one tool."""

    policy: Policy
    is_risky: bool = False
    require: tuple[Compiled[Require], ...] = ()
    quotas: tuple[Compiled[Quota], ...] = ()
    rules: tuple[Compiled[Rule], ...] = ()
    labels: frozenset[str] = frozenset()
    """Those of the tool's that some `seen` names."""
    sames: frozenset[tuple[str, ...]] = frozenset()
    """The `same` of each entry whose `after` names the tool."""
    dependencies: Dependencies = Dependencies()  # noqa: RUF009 - a tuple
    mistakes: tuple[tuple[Compiled[Entry], Reason], ...] = ()
    """Entries that seem to be meant for the tool, and are misspelt."""
    masks: frozenset[str] = frozenset()
    """The names of the owner's own masks, which may stand in an earlier result."""

    @property
    def entries(self) -> tuple[Compiled[Entry], ...]:
        return (*self.require, *self.quotas, *self.rules)

    @property
    def is_judged(self) -> bool:
        return bool(self.entries or self.mistakes or self.is_risky or self.writes_store)

    @property
    def may_pause(self) -> bool:
        return self.is_risky or any(rule.entry.enforce for rule in self.rules)

    @property
    def reads_store(self) -> bool:
        return bool(self.quotas) or any(each.seen or each.after for each in self.entries)

    @property
    def writes_store(self) -> bool:
        """Whether later calls are judged by this tool's, which must then be committed as they start."""
        return bool(self.quotas or self.labels or self.sames)


class CompiledPolicy:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self._require = _compiled("require", policy.require)
        self.quotas = _compiled("quotas", policy.quotas)
        self._rules = _compiled("rules", policy.rules)
        self.entries: tuple[Compiled[Entry], ...] = (*self._require, *self.quotas, *self._rules)
        self.watched = frozenset(label for each in self.entries for label in each.seen)
        """The labels that conversations take. Others only choose which tools an entry covers."""
        self.tightening = self.watched.difference(
            *(each.seen for each in self._rules if _loosens(each.entry, policy))
        )
        """Those that a caller may claim to have seen, since no rule asks less of it for them."""
        self.reads_history = any(each.seen or each.after for each in self.entries)

    def needs_history(self, tool: ToolVersion) -> bool:
        def needs(each: Compiled[Entry]) -> bool:
            is_named = Dependencies(frozenset(each.after), frozenset(each.seen)).include(tool)
            is_counted = isinstance(each.entry, Quota) and each.entry.per == "conversation"
            return is_named or (bool(each.after or each.seen or is_counted) and covers(each.entry, tool))

        return any(each.entry.enforce and needs(each) for each in self.entries)

    def coverage(self, tool: ToolVersion) -> Coverage:
        def covering(entries: Iterable[Compiled[E]]) -> tuple[Compiled[E], ...]:
            return tuple(each for each in entries if covers(each.entry, tool))

        threshold, own = self.policy.threshold, covering(self.entries)
        naming = [each for each in self.entries if tool.name in each.after]
        # Of two calls that one `after` names, which ran last decides what `earlier` is.
        rivals = {name for each in naming for name in each.after}
        return Coverage(
            self.policy,
            threshold != "never" and tool.risk.rank >= RiskLevel(threshold).rank,
            covering(self._require),
            covering(self.quotas),
            covering(self._rules),
            self.watched.intersection(tool.spec.options.labels),
            frozenset(each.same for each in naming),
            Dependencies(
                frozenset(rivals.union(*(each.after for each in own))),
                frozenset(label for each in own for label in each.seen),
            ),
        )


def _loosens(rule: Rule, policy: Policy) -> bool:
    return bool(rule.self_approval) or (rule.approvers is not None and rule.approvers < policy.approvers)


def covers(entry: Entry, tool: ToolVersion) -> bool:
    if isinstance(entry, Rule) and entry.risk and tool.risk.rank < RiskLevel(entry.risk).rank:
        return False
    return matches(entry, tool.name, tool.spec.options.labels)


def matches(entry: Entry, name: str, labels: Collection[str]) -> bool:
    return (entry.tool is None or any(names_tool(each, name) for each in names_in(entry.tool))) and (
        entry.label is None or any(label in labels for label in names_in(entry.label))
    )


def names_tool(pattern: str, name: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def _compiled(field: str, entries: Iterable[E]) -> tuple[Compiled[E], ...]:
    return tuple(
        Compiled(
            entry,
            entry.name or f"{field}[{place}]",
            condition_in(entry),
            tuple(sorted(names_in(entry.seen))),
            names_in(entry.after),
            tuple(sorted(names_in(entry.same))),
        )
        for place, entry in enumerate(entries, 1)
    )
