"""Checks definitions for what makes models choose or call a tool wrongly."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from toolcrib.base.errors import DefinitionError, ToolcribError
from toolcrib.base.limits import Limits
from toolcrib.base.text import did_you_mean
from toolcrib.policy.checking import Problem
from toolcrib.review import reasons
from toolcrib.review.fields import fields_of
from toolcrib.review.findings import RULES, Finding, Flaw
from toolcrib.review.hidden_text_rules import check_hidden
from toolcrib.review.parameter_rules import check_parameters
from toolcrib.review.set_rules import check_likeness, check_scenes
from toolcrib.review.tool_rules import check_jobs, check_size, check_wording
from toolcrib.tools.arguments.rules import Rules
from toolcrib.tools.definitions.building import build_tool
from toolcrib.tools.definitions.wrappings import unwrap


def lint(
    entries: Sequence[Mapping[str, Any]],
    *,
    scenes: Mapping[str, Collection[str]] | None = None,
    off: Iterable[str] = (),
    limits: Limits | None = None,
    dangling: Iterable[Problem] = (),
) -> list[Finding]:
    """The findings on bare or wrapped definitions, tool by tool, with invisible characters spelt out.

    `scenes` gives each scene's tool names; without it, the entries' groups stand in. `off` holds rules to
    skip, as `rule` or `tool:rule`. A broken definition is a finding, and only an unknown rule raises.
    `dangling` has the entries and scenes of a registry that name something which nothing has.
    """
    off = set(off)
    for rule in (switch.rpartition(":")[2] for switch in off):
        if rule not in RULES:
            hint = did_you_mean(rule, RULES) or f" The rules are: {', '.join(RULES)}."
            raise ToolcribError(f"There is no lint rule {rule!r}.{hint}")
    found: dict[str, list[Flaw]] = {}
    readable: dict[str, dict[str, Any]] = {}
    versions = set()
    for number, given in enumerate(entries, 1):
        try:
            entry = unwrap(given)
        except DefinitionError as error:
            found[f"#{number}"] = [Flaw("broken-definition", "definition", reasons.BROKEN(error=str(error)))]
            continue
        name = entry["name"] if isinstance(entry["name"], str) and entry["name"] else f"#{number}"
        flaws = found.setdefault(name, [])
        if (version := (name, str(entry.get("version")))) in versions:
            flaws.append(Flaw("duplicate-name", "name", reasons.DEFINED_TWICE()))
        versions.add(version)
        if name == entry["name"] and isinstance(entry["description"], str):
            readable[name] = entry
            flaws += check_wording(entry)
        flaws += check_hidden(entry)
        flaws += _check_schema(entry, limits or Limits())
    together = list(readable.values())
    for name, flaw in (*check_likeness(together), *check_scenes(together, scenes)):
        found.setdefault(name, []).append(flaw)
    for path, message, _ in dangling:
        found.setdefault("*", []).append(Flaw("unknown-name", path, reasons.UNKNOWN_NAME(problem=message)))
    return [
        flaw.of(name)
        for name, flaws in found.items()
        for flaw in dict.fromkeys(flaws)
        if flaw.rule not in off and f"{name}:{flaw.rule}" not in off
    ]


def _check_schema(entry: dict[str, Any], limits: Limits) -> Iterator[Flaw]:
    try:
        tool = build_tool(entry, None, {}, limits)
    except DefinitionError as error:
        yield Flaw("broken-definition", "definition", reasons.BROKEN(error=str(error)))
        return
    rules = Rules(tool.spec.definition.parameters)
    fields = fields_of(rules.root)
    yield from check_parameters(tool, entry, rules, fields, limits)
    yield from check_jobs(entry, fields)
    yield from check_size(tool.description, rules.schema)
