"""Mistakes in a policy that show only beside its tools: names that nothing has, and missing arguments."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from toolcrib.base.misspelling import is_pattern
from toolcrib.base.text import did_you_mean
from toolcrib.policy.coverage import Compiled, CompiledPolicy, Coverage, covers
from toolcrib.policy.entries import KINDS, Entry, Quota, Rule, names_in
from toolcrib.policy.names import Name, Unknown
from toolcrib.policy.parameters import beside, can_be, choices_of, declared, has_argument, is_list
from toolcrib.tools.definitions.tool import ToolVersion

_EFFECTS = {"after": "is never met", "lookup": "can make no lookup", "calls": "finds no calls"}


class Problem(NamedTuple):
    path: str
    """Where it is written, as a config would have it."""
    message: str
    is_fatal: bool = False
    """It stops a config from loading, or a tool from being registered."""


def problems_with_tool(policy: CompiledPolicy, tool: ToolVersion) -> Iterator[Problem]:
    """Arguments and choices that entries need of this tool, and that it does not have."""
    for each in policy.naming:
        for looked_up, given in each.condition.lookups if each.condition else ():
            if looked_up == tool.name and (fault := _fault_in_lookup(tool, given)):
                yield Problem(_path(each), f"The entry {each.name} looks up {tool.name}, {fault}", True)
    for each in policy.concerning(tool):
        named = names_in(each.entry.tool)
        if covers(each.entry, tool):
            remedy = " If only some tools have it, test for it with has(), or name those tools."
            yield from _missing(each, tool, needed_arguments(each), tool.name in named, remedy)
            members = [
                member
                for member in (each.condition.members if each.condition and named == (tool.name,) else ())
                if has_argument(tool, member.split(".")[0])
                and all(other is each for other in _sharing(policy, each, member))
            ]
            yield from _missing(each, tool, members, True, "")
            if isinstance(quota := each.entry, Quota) and is_list(tool, quota.per.partition(".")[2]):
                message = (
                    f"The quota {each.name} counts per {quota.per}, which is a list in {tool.name}, so "
                    "another list would start a new count. Count per a single value."
                )
                yield Problem(_path(each), message, True)
        elif named == (tool.name,):
            message = f"The entry {each.name} guards nothing: {tool.name} lacks its label or its risk."
            yield Problem(_path(each), message, True)
        if tool.name in each.after:
            read = each.condition.earlier_arguments if each.condition and len(each.after) == 1 else ()
            yield from _missing(each, tool, {*each.same, *read}, True, "")
        for path, text in sorted(each.condition.compared) if each.condition and named == (tool.name,) else ():
            if path[0] == "args" and not can_be(text, choices_of(tool, path[1:])):
                name = Name(each, "value", text, path[1:])
                yield _never(name, name.meant_in(tool), is_fatal=True)


def problems(
    policy: CompiledPolicy,
    unknown: Unknown,
    tools: Collection[ToolVersion],
    absent: tuple[str, ...],
    was_offered: Callable[[str], bool],
) -> Iterator[Problem]:
    """`absent` has the prefixes of sources that are down. `was_offered` knows of dropped tools."""
    names, labels = (
        [tool.name for tool in tools],
        {label for tool in tools for label in tool.spec.options.labels},
    )
    for name in unknown.names:
        each, text, meant = name.entry, name.written, unknown.meant(name)
        near = f" Did you mean {meant[0]!r}?" if meant else ""
        if name.is_label:
            remedy = near or did_you_mean(text, labels) or f" Give one labels = [{text!r}]."
            yield Problem(
                _path(each),
                f"The entry {each.name} names the label {text!r}, which no tool has.{remedy}",
                True,
            )
        elif name.key == "value" and meant:
            yield _never(name, meant, is_fatal=not _may_cover(each, absent))
        elif name.key not in ("value", "argument") and not text.startswith(absent):
            if is_pattern(text) and name.key == "tool":
                is_fatal = bool(meant) or not _may_come(text, unknown.prefixes)
            else:
                is_fatal = not (was_offered(text) or (absent and is_pattern(text)))
            effect = _EFFECTS.get(name.key, "guards nothing")
            hint = near or did_you_mean(text, names)
            yield Problem(
                _path(each),
                f"The entry {each.name} {effect} for {text!r}: no tool has that name.{hint}",
                is_fatal,
            )
    covered_by: dict[str, list[ToolVersion]] = defaultdict(list)
    for tool in tools:
        for each in policy.concerning(tool):
            covered_by[each.name] += [tool] if covers(each.entry, tool) else []
    for each in policy.entries:
        covered = covered_by[each.name]
        condition = each.condition
        others = condition.optional_arguments | condition.members if condition else set()
        for text in sorted(needed_arguments(each) | others):
            sharing = (tool for other in _sharing(policy, each, text) for tool in covered_by[other.name])
            if covered and not any(has_argument(tool, text) for tool in (*covered, *sharing)):
                near = did_you_mean(text, [known for tool in covered for known in beside(tool, text)])
                message = (
                    f"The entry {each.name} reads the argument {text!r}, which none of its tools has.{near}"
                )
                yield Problem(_path(each), message, not _may_cover(each, absent))
    for tool in tools if policy.entries or policy.naming else ():
        yield from problems_with_tool(policy, tool)
    for tool in tools:
        options = tool.spec.options
        if "untrusted" in options.labels and any(not each.strip("*.") for each in options.trusted_fields):
            remedy = "List only the fields that no stranger can set."
            yield Problem(
                "policy.trusted_fields", f"{tool.name} is labelled untrusted, yet trusts '*'. {remedy}"
            )


def is_open_outbound(tool: ToolVersion, coverage: Coverage) -> bool:
    """Whether nothing stands between it and a planted instruction, or only its risk."""
    guards = (
        *(each for each in coverage.rules if each.entry.approvers != 0),
        *(each for each in coverage.require if each.reads_trust or each.seen),
    )
    return "outbound" in tool.spec.options.labels and not any(each.entry.enforce for each in guards)


def _sharing(policy: CompiledPolicy, each: Compiled[Entry], argument: str) -> Iterator[Compiled[Entry]]:
    """A variable may test for an argument that only other entries' tools have."""
    if each.condition and each.condition.variables and argument not in needed_arguments(each):
        for other in policy.entries:
            condition = other.condition
            if condition and condition.variables and argument in condition.arguments | condition.members:
                yield other


def needed_arguments(each: Compiled[Entry]) -> set[str]:
    entry, condition = each.entry, each.condition
    names = {*each.same, *(condition.arguments - condition.optional_arguments if condition else ())}
    if isinstance(entry, Quota):
        names.update(names_in(entry.sum), [entry.per.removeprefix("args.")] if "." in entry.per else [])
    elif isinstance(entry, Rule):
        names.update(names_in(entry.remember))
    return names


def _fault_in_lookup(tool: ToolVersion, given: Collection[str] | None) -> str:
    if not tool.spec.options.read_only:
        return "which is not read-only. If it changes nothing, give it read_only = true."
    known = sorted(declared(tool) or ())
    for name in sorted(given or ()):
        if not has_argument(tool, name):
            hint = did_you_mean(name, known) or f" It has {', '.join(known) or 'none'}."
            return f"which has no argument {name!r}.{hint}"
    required = () if given is None else tool.spec.definition.parameters.get("required", ())
    return next((f"without its argument {name!r}." for name in required if name not in (given or ())), "")


def _missing(
    each: Compiled[Entry], tool: ToolVersion, names: Iterable[str], is_fatal: bool, remedy: str
) -> Iterator[Problem]:
    for name in sorted(names):
        if not has_argument(tool, name):
            known = beside(tool, name)
            hint = did_you_mean(name, known) or f" It has {', '.join(known) or 'none'}.{remedy}"
            message = (
                f"The entry {each.name} reads the argument {name!r}, which {tool.name} does not have.{hint}"
            )
            yield Problem(_path(each), message, is_fatal)


def _never(name: Name, choices: Iterable[str], *, is_fatal: bool) -> Problem:
    message = (
        f"The entry {name.entry.name} compares {'.'.join(name.path)} with {name.written!r}, which "
        f"it can never be. It is one of {', '.join(map(repr, sorted(choices)[:20]))}."
    )
    return Problem(_path(name.entry), message, is_fatal)


def _may_come(pattern: str, prefixes: tuple[str, ...]) -> bool:
    """A pattern may be for later tools. Not so without its source, or if it is a list or a regex."""
    source, prefixed, _ = pattern.partition("__")
    has_source = not prefixed or is_pattern(source) or pattern.startswith(prefixes)
    return has_source and set(pattern).isdisjoint("|,{} ，、^$()+\\") and not pattern.startswith(".")


def _may_cover(each: Compiled[Entry], absent: tuple[str, ...]) -> bool:
    """Whether it may cover a tool of a source that is down."""
    named = names_in(each.entry.tool) or ("*",)
    return bool(absent) and any(is_pattern(name) or name.startswith(absent) for name in named)


def _path(each: Compiled[Entry]) -> str:
    return next(f"policy.{field}" for field, kind in KINDS.items() if isinstance(each.entry, kind))
