"""What a policy names and no tool has had. Tools may come late, so only a look-alike shows a misspelling."""

import operator
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

from toolcrib.base import reasons
from toolcrib.base.messages import Reason
from toolcrib.base.misspelling import looks_like
from toolcrib.policy import parameters
from toolcrib.policy.coverage import Compiled, CompiledPolicy, covers, names_tool
from toolcrib.policy.entries import Entry, names_in
from toolcrib.policy.parameters import can_be, choices_of, has_argument
from toolcrib.tools.definitions.tool import ToolVersion


class Name(NamedTuple):
    entry: Compiled[Entry]
    key: Literal[
        "tool", "after", "lookup", "calls", "label", "seen", "tool.name", "tool.labels", "argument", "value"
    ]
    written: str
    path: tuple[str, ...] = ()
    """Of a value: the argument that it is compared with."""

    @property
    def is_label(self) -> bool:
        return self.key in ("label", "seen", "tool.labels")

    def is_had_by(self, tool: ToolVersion) -> bool:
        if self.key == "argument":
            return covers(self.entry.entry, tool) and has_argument(tool, self.written)
        if self.key == "value":
            choices = choices_of(tool, self.path)
            may_be = has_argument(tool, self.path[0]) and can_be(self.written, choices)
            return covers(self.entry.entry, tool) and may_be
        if self.key == "tool.name":
            return self.written == tool.name
        return (
            self.written in tool.spec.options.labels if self.is_label else names_tool(self.written, tool.name)
        )

    def meant_in(self, tool: ToolVersion) -> list[str]:
        """What this tool has that may have been meant."""
        entry = self.entry.entry
        if self.key not in ("tool", "after", "lookup", "calls", "label", "seen") and not covers(entry, tool):
            return []
        if self.key == "value":
            choices = choices_of(tool, self.path)
            return [] if choices is None else sorted(choices) or ["a number, true or false"]
        if self.key == "argument":
            own: Iterable[str] = parameters.beside(tool, self.written)
        else:
            own = tool.spec.options.labels if self.is_label else [tool.name]
        beside = names_in(getattr(entry, self.key, None))  # In one list, each name means itself.
        if self.key == "calls" and self.written in self.entry.recalled:
            beside = tuple(self.entry.recalled)
        is_same = operator.eq if self.is_label else names_tool
        return [
            each
            for each in own
            if looks_like(self.written, each) and not any(is_same(b, each) for b in beside)
        ]


@dataclass(frozen=True, eq=False, repr=False)
class Unknown:
    names: tuple[Name, ...]
    tools: Callable[[], Iterable[ToolVersion]]
    prefixes: tuple[str, ...] = ()
    """Those of the config's sources. A name that has one is no misspelling of another source's tool."""

    def after(self, tools: Collection[ToolVersion]) -> "Unknown":
        """What is still unknown once these are registered."""
        return replace(self, names=tuple(name for name in self.names if not any(map(name.is_had_by, tools))))

    def meant(self, name: Name) -> list[str]:
        return self._meant[self.names.index(name)]

    def mistakes(self, tool: ToolVersion) -> Iterator[tuple[Compiled[Entry], Reason]]:
        """Why its calls must be denied: an entry seems to be meant for it, and does not guard it."""
        for name in self.names:
            meant = self._meant_in(name, tool)
            if (
                not meant
                and name.key in ("after", "lookup", "calls", "seen")
                and covers(name.entry.entry, tool)
            ):
                meant = self.meant(name)
            if meant:
                yield (
                    name.entry,
                    reasons.MISSPELT(entry=name.entry.name, name=name.written, meant=", ".join(meant)),
                )

    @cached_property
    def _meant(self) -> list[list[str]]:
        tools = list(self.tools())
        return [
            sorted({each for tool in tools for each in self._meant_in(name, tool)}) for name in self.names
        ]

    def _meant_in(self, name: Name, tool: ToolVersion) -> list[str]:
        is_elsewhere = any(name.written.startswith(p) and not tool.name.startswith(p) for p in self.prefixes)
        return [] if is_elsewhere else name.meant_in(tool)


def names_of(policy: CompiledPolicy) -> Iterator[Name]:
    for each in policy.naming:
        assert each.condition is not None
        yield from (
            Name(each, "lookup", tool) for tool in sorted({tool for tool, _ in each.condition.lookups})
        )
        yield from (Name(each, "calls", tool) for tool in sorted(each.condition.calls))
    for each in policy.entries:
        for key in ("tool", "after", "label", "seen"):
            yield from (Name(each, key, text) for text in names_in(getattr(each.entry, key)))
        if condition := each.condition:
            yield from (
                Name(each, "argument", text)
                for text in sorted(condition.optional_arguments | condition.members)
            )
            for path, text in sorted(condition.compared):
                match path:
                    case ("tool", "name"):
                        yield Name(each, "tool.name", text)
                    case ("calls", "tool"):
                        yield Name(each, "calls", text)
                    case ("tool", "labels"):
                        yield Name(each, "tool.labels", text)
                    case ("args", _, *_):
                        yield Name(each, "value", text, path[1:])
