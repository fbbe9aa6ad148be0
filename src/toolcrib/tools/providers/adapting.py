"""From tools to what one API is shown of them. Exports and `toolcrib lint --provider` both come from here.

Whatever is shown, it is the tool's own schema that is enforced.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass

from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.tool import ToolVersion
from toolcrib.tools.definitions.walking import Place, transform, walk
from toolcrib.tools.providers import dialects, names, strict
from toolcrib.tools.providers.problems import Notes, compact, describe
from toolcrib.tools.providers.references import gather
from toolcrib.tools.providers.roots import flatten

Change = Callable[[Schema, Notes], Schema]


@dataclass(frozen=True, slots=True)
class Target:
    """The rules of one API or server."""

    loose: Change = dialects.as_it_is
    strict: Change | None = None
    max_tools: int | None = None
    takes_any_schema: bool = False


TARGETS = {
    "openai": Target(dialects.openai, strict.for_openai, max_tools=128),
    "openai-responses": Target(dialects.openai, strict.for_openai),
    "anthropic": Target(strict=strict.for_anthropic),
    "gemini": Target(dialects.gemini, max_tools=512),
    "mcp": Target(takes_any_schema=True),
    "ollama": Target(dialects.ollama),
    "llama.cpp": Target(dialects.openai),
}


@dataclass(frozen=True, slots=True)
class Shown:
    """One tool as an API is to see it."""

    tool: ToolVersion
    name: str
    description: str
    parameters: Schema
    strict: bool
    notes: Notes


def tool_aliases(tools: Sequence[ToolVersion], target: Target) -> dict[str, str]:
    legal = names.MCP_TOOL_NAME if target.takes_any_schema else names.TOOL_NAME
    return names.aliases((tool.name for tool in tools), legal, "tool")


def parameter_aliases(tool: ToolVersion, target: Target) -> dict[str, str]:
    if target.takes_any_schema:
        return {}
    found = (name for _, node in walk(tool.spec.definition.parameters) for name in node.get("properties", ()))
    return names.aliases(found, names.PARAMETER_NAME, "arg")


def too_many(count: int, target: Target) -> str | None:
    if target.max_tools is None or count <= target.max_tools:
        return None
    return (
        f"{count} tools are more than the {target.max_tools} that this API takes in a request. "
        "Narrow them with a scene or select(), or offer them through on_demand()."
    )


def adapt(tools: Sequence[ToolVersion], target: Target, *, try_strict: bool = False) -> list[Shown]:
    """Fresh copies of what `target` is to see. Earlier tools have first claim on the strict limits."""
    wire_names = tool_aliases(tools, target)
    spent: Counter[str] = Counter()
    shown = []
    for tool in tools:
        notes = Notes(tool.name)
        schema = gather(tool.spec.definition.parameters)
        schema, rules = (schema, []) if target.takes_any_schema else flatten(schema, notes)
        tight = _tighten(schema, rules, target.strict, spent, notes) if try_strict and target.strict else None
        aliases = parameter_aliases(tool, target)
        schema = tight or target.loose(schema, notes)
        if not target.takes_any_schema:
            schema = _rename(dialects.without_booleans(schema, notes), aliases, notes)
        name = wire_names.get(tool.name, tool.name)
        if name != tool.name:
            notes.add("info", (), "name", f"Not every API takes this name, so it is sent as {name}.")
            rules.append(f"({tool.name})")
        rules += [
            f"Example: {names.rename_keys(compact(dict(e)), aliases)}" for e in tool.spec.options.examples
        ]
        description = "\n".join(filter(None, [tool.description, *rules]))
        shown.append(Shown(tool, name, description, deepcopy(schema), tight is not None, notes))
    return shown


def _tighten(
    schema: Schema, rules: list[str], change: Change, spent: Counter[str], notes: Notes
) -> Schema | None:
    trial = Notes(notes.tool)
    try:
        if rules:
            raise strict.NotStrictError((), "properties", "the arguments have more than one form")
        tight = change(schema, trial)
        if change is strict.for_anthropic:
            cost = strict.anthropic_cost(tight)
            for what, limit in strict.ANTHROPIC_REQUEST_LIMITS.items():
                if spent[what] + cost[what] > limit:
                    raise strict.NotStrictError((), "strict", f"a request may have only {limit} {what} in it")
            spent.update(cost)
    except strict.NotStrictError as why:
        notes.add("warning", why.place, why.keyword, f"Left out of strict mode: {why.reason}.")
        return None
    notes.problems += trial.problems
    return tight


def _rename(schema: Schema, aliases: Mapping[str, str], notes: Notes) -> Schema:
    def change(node: Schema, place: Place) -> Schema:
        for name, child in node.get("properties", {}).items():
            if name in aliases:
                message = f"Not every API takes this name, so it is sent as {aliases[name]}."
                notes.add("info", (*place, "properties", name), "name", message)
                if isinstance(child, dict):
                    # The real name often says more than its alias, and refusals use it.
                    describe(child, f"({name})")
        if "required" in node:
            node["required"] = [aliases.get(name, name) for name in node["required"]]
        if "dependentRequired" in node:
            needs = node["dependentRequired"].items()
            node["dependentRequired"] = {name: [aliases.get(n, n) for n in others] for name, others in needs}
        for keyword in ("properties", "dependentRequired", "dependentSchemas"):
            if keyword in node:
                node[keyword] = {aliases.get(name, name): value for name, value in node[keyword].items()}
        return node

    return transform(schema, change) if aliases else schema
