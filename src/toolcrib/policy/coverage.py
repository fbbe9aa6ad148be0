"""Which entries cover a tool, and which depend on its calls. Only those cost its calls anything."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, cast

from toolcrib.base import clock
from toolcrib.base.calls import RiskLevel
from toolcrib.base.messages import Reason
from toolcrib.base.misspelling import literal_start
from toolcrib.policy.conditions import Condition
from toolcrib.policy.entries import (
    Entry,
    Policy,
    Quota,
    Require,
    Rule,
    condition_in,
    named,
    names_in,
    variables_of,
)
from toolcrib.policy.versions import text_of, version_of
from toolcrib.store.history.transcripts import MESSAGES
from toolcrib.tools.definitions.tool import ToolVersion

E = TypeVar("E", bound=Entry, covariant=True)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Compiled(Generic[E]):
    """An entry, ready to apply."""

    entry: E
    name: str
    condition: Condition | None
    seen: tuple[str, ...]
    after: tuple[str, ...]
    same: tuple[str, ...]

    @property
    def is_relying(self) -> bool:
        """Whether a call relies on what its condition reads. A quota does its own counting."""
        return self.entry.enforce and not isinstance(self.entry, Quota)

    @property
    def may_rely(self) -> bool:
        """Whether a call that it lets through may use up the read that `after` finds."""
        return bool(self.same and self.condition and self.condition.reads_result and self.is_relying)

    @property
    def reads_trust(self) -> bool:
        return bool(self.condition and "trusted" in self.condition.facts)

    @property
    def recalled(self) -> frozenset[str]:
        """The tools whose `calls` it reads, and `MESSAGES` if it reads those."""
        if not (condition := self.condition):
            return frozenset()
        return condition.calls | {MESSAGES} if "user_messages" in condition.facts else condition.calls


class Selector(Protocol):
    @property
    def tool(self) -> str | Sequence[str] | None: ...
    @property
    def label(self) -> str | Sequence[str] | None: ...


class Dependencies(NamedTuple):
    """The calls that bear on how a tool's call is judged."""

    tools: frozenset[str] = frozenset()
    """Names or patterns."""
    labels: frozenset[str] = frozenset()

    def include(self, tool: ToolVersion) -> bool:
        is_named = any(names_tool(each, tool.name) for each in self.tools)
        return is_named or not self.labels.isdisjoint(tool.spec.options.labels)


@dataclass(frozen=True, eq=False, repr=False)
class Coverage:
    """What a policy has to do with one tool."""

    compiled: "CompiledPolicy"
    is_risky: bool = False
    require: tuple[Compiled[Require], ...] = ()
    quotas: tuple[Compiled[Quota], ...] = ()
    rules: tuple[Compiled[Rule], ...] = ()
    labels: frozenset[str] = frozenset()
    """Those of the tool's that some `seen` names."""
    sames: frozenset[tuple[str, ...]] = frozenset()
    """The `same` of each entry whose `after` names the tool."""
    is_read: bool = False
    """Whether a condition of one of those can read its arguments or its result."""
    is_lasting: bool = False
    """Whether a rule among those asks merely because the tool was called."""
    dependencies: Dependencies = Dependencies()  # noqa: RUF009 - a tuple
    is_kept: bool = False
    """Whether some condition reads its `calls`."""
    gives_trust: bool = False
    """Whether it has `trusted_fields`, and some condition reads `trusted`."""
    mistakes: tuple[tuple[Compiled[Entry], Reason], ...] = ()
    """Entries that seem to be meant for the tool, and are misspelt."""
    masks: frozenset[str] = frozenset()
    """The names of the owner's own masks, which may stand in an earlier result."""

    @property
    def policy(self) -> Policy:
        return self.compiled.policy

    @cached_property
    def entries(self) -> tuple[Compiled[Entry], ...]:
        return (*self.require, *self.quotas, *self.rules)

    @cached_property
    def is_judged(self) -> bool:
        return bool(
            self.entries or self.mistakes or self.is_risky or self.labels or self.sames or self.is_kept
        )

    @cached_property
    def may_pause(self) -> bool:
        return self.is_risky or any(rule.entry.enforce for rule in self.rules)

    @cached_property
    def looks_back(self) -> bool:
        return self.reads_history or self.relies_on_lookups

    @cached_property
    def reads_history(self) -> bool:
        return bool(self.recalled) or any(each.seen or each.after for each in self.entries)

    @cached_property
    def recalled(self) -> frozenset[str]:
        return frozenset().union(*(each.recalled for each in self.entries))

    @cached_property
    def relies_on_lookups(self) -> bool:
        return any(each.is_relying and each.condition and each.condition.may_look_up for each in self.entries)

    @cached_property
    def reads_attributes(self) -> bool:
        return any(
            e.condition and (e.condition.is_function or "caller" in e.condition.facts) for e in self.entries
        )

    @cached_property
    def has_functions(self) -> bool:
        return any(each.condition and each.condition.is_function for each in self.entries)


class CompiledPolicy:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.text = text_of(policy)
        self.version = version_of(self.text)
        self.made_at = clock.now()
        self.find_tool: Callable[[str], ToolVersion | None] = lambda _: None
        """Set by the registry that uses it."""
        self._variables = variables_of(policy)
        self.definitions = {name: each.evaluate for name, each in self._variables.items()}
        self.require: tuple[Compiled[Require], ...] = self._compiled("require")
        self.quotas: tuple[Compiled[Quota], ...] = self._compiled("quotas")
        self._rules: tuple[Compiled[Rule], ...] = self._compiled("rules")
        self.entries: tuple[Compiled[Entry], ...] = (*self.require, *self.quotas, *self._rules)
        self.recalled = frozenset().union(*(each.recalled for each in self.entries))
        self.reads_trust = any(each.reads_trust for each in self.entries)
        self.watched = frozenset(label for each in self.entries for label in each.seen)
        """The labels that conversations take. Others only choose which tools an entry covers."""
        self.tightening = self.watched.difference(
            *(each.seen for each in self._rules if _loosens(each.entry, policy))
        )
        """Those that a caller may claim to have seen, since no rule asks less of it for them."""
        self.reads_history = any(each.seen or each.after for each in self.entries)
        self._by_start: dict[str, set[int]] = defaultdict(set)
        for place, each in enumerate(self.entries):
            for name in (*(names_in(each.entry.tool) or ("*",)), *each.after):
                self._by_start[literal_start(name)].add(place)

    def _compiled(self, kind: str) -> tuple[Compiled[Any], ...]:
        return tuple(
            Compiled(
                entry,
                name,
                (condition := condition_in(entry, self._variables)) and condition.including(self._variables),
                tuple(sorted(names_in(entry.seen))),
                names_in(entry.after),
                tuple(sorted(names_in(entry.same))),
            )
            for name, entry in named(self.policy, kind)
        )

    @cached_property
    def standing(self) -> list[Compiled[Require]]:
        """The requirements whose answer depends on nothing but the caller and the tool."""
        return [
            each
            for each in self.require
            if (condition := each.condition)
            and each.entry.enforce
            and condition.facts <= {"caller", "tool"}
            and not (each.seen or each.after or condition.lookups or condition.calls)
        ]

    @cached_property
    def relied_on(self) -> dict[str, set[tuple[str, ...]]]:
        """By tool, the `same` of each entry that may rely on its result."""
        found = defaultdict(set)
        for each in self.entries:
            for tool in each.after if each.may_rely else ():
                found[tool].add(each.same)
        return found

    @cached_property
    def naming(self) -> list[Compiled[Entry]]:
        """Whatever names a tool in its condition. A variable stands as an entry that covers none."""
        nothing = Require(tool=" ", that=False)
        variables = [
            Compiled(nothing, f"variables.{n}", each, (), (), ()) for n, each in self._variables.items()
        ]
        return [
            e
            for e in (*variables, *self.entries)
            if e.condition and (e.condition.lookups or e.condition.calls)
        ]

    def concerning(self, tool: ToolVersion) -> list[Compiled[Entry]]:
        """In order, with no need to try them all: those that may cover the tool, or name it in `after`."""
        starts = (tool.name[:length] for length in range(len(tool.name) + 1))
        places = {place for start in starts for place in self._by_start.get(start, ())}
        return [self.entries[place] for place in sorted(places)]

    def needs_history(self, tool: ToolVersion) -> bool:
        def needs(each: Compiled[Entry]) -> bool:
            is_named = Dependencies(each.recalled.union(each.after), frozenset(each.seen)).include(tool)
            is_counted = isinstance(each.entry, Quota) and each.entry.per == "conversation"
            return is_named or (
                bool(each.after or each.seen or each.recalled or is_counted) and covers(each.entry, tool)
            )

        return any(each.entry.enforce and needs(each) for each in self.entries)

    def coverage(self, tool: ToolVersion) -> Coverage:
        def covering(kind: type[E]) -> tuple[Compiled[E], ...]:
            return tuple(cast(Compiled[E], each) for each in own if isinstance(each.entry, kind))

        threshold, near = self.policy.threshold, self.concerning(tool)
        own = [each for each in near if covers(each.entry, tool)]
        naming = [each for each in near if tool.name in each.after]
        # Of two calls that one `after` names, which ran last decides what `earlier` is.
        rivals = {name for each in naming for name in each.after}
        return Coverage(
            compiled=self,
            is_risky=threshold != "never" and tool.risk.rank >= RiskLevel(threshold).rank,
            require=covering(Require),
            quotas=covering(Quota),
            rules=covering(Rule),
            labels=self.watched.intersection(tool.spec.options.labels),
            sames=frozenset(each.same for each in naming),
            is_read=any(each.condition and "earlier" in each.condition.facts for each in naming),
            is_lasting=any(isinstance(each.entry, Rule) and not each.condition for each in naming),
            dependencies=Dependencies(
                frozenset(rivals.union(*(each.recalled.union(each.after) for each in own)) - {MESSAGES}),
                frozenset(label for each in own for label in each.seen),
            ),
            is_kept=any(names_tool(each, tool.name) for each in self.recalled),
            gives_trust=self.reads_trust and bool(tool.spec.options.trusted_fields),
        )


def _loosens(rule: Rule, policy: Policy) -> bool:
    return bool(rule.self_approval) or (rule.approvers is not None and rule.approvers < policy.approvers)


def covers(entry: Entry, tool: ToolVersion) -> bool:
    if isinstance(entry, Rule) and entry.risk and tool.risk.rank < RiskLevel(entry.risk).rank:
        return False
    return matches(entry, tool.name, tool.spec.options.labels)


def matches(entry: Selector, name: str, labels: Collection[str]) -> bool:
    return (entry.tool is None or any(names_tool(each, name) for each in names_in(entry.tool))) and (
        entry.label is None or any(label in labels for label in names_in(entry.label))
    )


def names_tool(pattern: str, name: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)
