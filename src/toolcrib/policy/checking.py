"""Mistakes in a policy that show only beside its tools: names that nothing has, and missing arguments."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from toolcrib.definitions.additional_properties import parts_of
from toolcrib.definitions.tool import ToolVersion
from toolcrib.policy.coverage import Compiled, CompiledPolicy, covers, names_tool
from toolcrib.policy.entries import KINDS, Entry, Quota, Rule, names_in
from toolcrib.text import did_you_mean


class Problem(NamedTuple):
    path: str
    """Where it is written, as a config would have it."""
    message: str
    is_fatal: bool = False
    """No tool that is registered later can mend it, and no earlier release accepted it."""


def problems_with_tool(policy: CompiledPolicy, tool: ToolVersion) -> Iterator[Problem]:
    """Arguments that entries need of this tool, and that it does not have."""
    for each in policy.entries:
        if covers(each.entry, tool):
            is_fatal = tool.name in names_in(each.entry.tool) and not _is_from_first_release(each)
            remedy = " If only some tools have it, test for it with has(), or name those tools."
            yield from _missing(each, tool, needed_arguments(each), is_fatal, remedy)
        if tool.name in each.after:
            read = each.condition.earlier_arguments if each.condition and len(each.after) == 1 else ()
            yield from _missing(each, tool, {*each.same, *read}, True, "")


def problems(
    policy: CompiledPolicy,
    tools: Collection[ToolVersion],
    absent: tuple[str, ...],
    hint: Callable[[str], str],
) -> Iterator[Problem]:
    """`absent` has the prefixes of sources that are down, and `hint` suggests a tool's name."""
    labels = {label for tool in tools for label in tool.spec.options.labels}
    for each in policy.entries:
        entry, path = each.entry, _path(each)
        for name in (*names_in(entry.tool), *each.after):
            if not name.startswith(absent) and not any(names_tool(name, tool.name) for tool in tools):
                effect = "is never met" if name in each.after else "guards nothing"
                yield Problem(
                    path, f"The entry {each.name} {effect} for {name!r}: no tool has that name.{hint(name)}"
                )
        for label in (*names_in(entry.label), *each.seen):
            if label not in labels and not absent:
                remedy = did_you_mean(label, labels) or f" Give one labels = [{label!r}]."
                yield Problem(
                    path, f"The entry {each.name} names the label {label!r}, which no tool has.{remedy}"
                )
        covered = [tool for tool in tools if covers(entry, tool)]
        for name in sorted(
            needed_arguments(each) | (each.condition.optional_arguments if each.condition else set())
        ):
            if covered and not any(_has(tool, name) for tool in covered):
                near = did_you_mean(name, [known for tool in covered for known in _declared(tool) or ()])
                message = (
                    f"The entry {each.name} reads the argument {name!r}, which none of its tools has.{near}"
                )
                yield Problem(path, message, not _is_from_first_release(each) and not absent)
    for tool in tools if policy.entries else ():
        yield from problems_with_tool(policy, tool)


def _missing(
    each: Compiled[Entry], tool: ToolVersion, names: Iterable[str], is_fatal: bool, remedy: str
) -> Iterator[Problem]:
    for name in sorted(names):
        if not _has(tool, name):
            declared = sorted(_declared(tool) or ())
            hint = did_you_mean(name, declared) or f" It has {', '.join(declared) or 'none'}.{remedy}"
            message = (
                f"The entry {each.name} reads the argument {name!r}, which {tool.name} does not have.{hint}"
            )
            yield Problem(_path(each), message, is_fatal)


def needed_arguments(each: Compiled[Entry]) -> set[str]:
    entry, condition = each.entry, each.condition
    names = {*each.same, *(condition.arguments - condition.optional_arguments if condition else ())}
    if isinstance(entry, Quota):
        names.update(names_in(entry.sum), [entry.per.removeprefix("args.")] if "." in entry.per else [])
    return names


def _has(tool: ToolVersion, path: str) -> bool:
    declared = _declared(tool)
    return declared is None or path in declared or path.partition(".")[0] in declared


def _declared(tool: ToolVersion) -> set[str] | None:
    """None if it takes any name."""
    schema = tool.spec.definition.parameters
    parts = parts_of(schema, [schema])
    if any(
        part.get("additionalProperties", False) is not False or "patternProperties" in part for part in parts
    ):
        return None
    names = {name for part in parts for name in part.get("properties", ())}
    is_closed = any("additionalProperties" in part or "unevaluatedProperties" in part for part in parts)
    return names if names or is_closed else None


def _is_from_first_release(each: Compiled[Entry]) -> bool:
    return isinstance(each.entry, Rule) and not isinstance(each.entry.when, str) and not each.after


def _path(each: Compiled[Entry]) -> str:
    return next(f"policy.{field}" for field, kind in KINDS.items() if isinstance(each.entry, kind))
