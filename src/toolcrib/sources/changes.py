"""When an upstream's change must wait for an operator, and what the operator is shown."""

import json
from dataclasses import replace
from difflib import unified_diff
from typing import Any, NamedTuple

from toolcrib.base.text import visible
from toolcrib.engine.catalog.catalog import Catalog
from toolcrib.tools.definitions.definition import Definition, Schema
from toolcrib.tools.definitions.tool import ToolVersion
from toolcrib.tools.definitions.walking import Place, transform

NOT_FOR_THE_MODEL = ", not for the model"
"""Ends a behaviour. To gain it needs no review, since that only takes a tool from the model."""


class Held(NamedTuple):
    accepted: ToolVersion
    proposed: ToolVersion
    is_served: bool

    @property
    def diff(self) -> str:
        """What changed in meaning, then the parameters line by line. Invisible characters are spelt out."""
        from toolcrib.review.diff import diff

        both = self.accepted, self.proposed
        summary = diff([diff_entry(self.accepted)], [diff_entry(self.proposed)])
        lines = str(summary).split("\n")[1:-1] if summary else []  # Without its heading and its totals.
        # The summary passes over what no validator reads, such as unused `$defs`. A model reads that too.
        for what, lines_of in (("parameters", parameter_lines), ("details", _detail_lines)):
            old, new = map(lines_of, both)
            before, after = (f"{what} of version {tool.version}" for tool in both)
            lines += (f"    {visible(line)}" for line in unified_diff(old, new, before, after, lineterm=""))
        return "\n".join(lines)

    def as_json(self) -> dict[str, Any]:
        old, new = (
            {"version": tool.version, "risk": tool.risk.value} for tool in (self.accepted, self.proposed)
        )
        return {
            "name": self.proposed.name,
            **new,
            "accepted": old,
            "served": self.is_served,
            "diff": self.diff,
        }


def held_changes(catalog: Catalog) -> list[Held]:
    """Each version that an upstream offers and that waits for review, with the last one that was accepted."""
    found = []
    for name, tool in sorted((catalog.serving | catalog.unlisted).items()):
        if (proposed := catalog.latest(name)).state.held:
            accepted = [version for version in catalog.history(name) if not version.state.held]
            found.append(Held(accepted[-1], proposed, is_served=proposed is tool))
    return found


def with_behaviour(definition: Definition, behaviour: str) -> Definition:
    """Make what the upstream says a tool does, such as `read-only` or `POST /pets`, part of its version.

    Risk starts from that. In the fingerprint it is stored and compared like the rest, across restarts.
    """
    return replace(definition, fingerprint=f"{definition.fingerprint} {behaviour}")


def changes_meaning(accepted: ToolVersion, proposed: ToolVersion, *, description_is_ours: bool) -> bool:
    """Every word counts, since a model obeys words. Spacing, and the order of keys and sets, do not."""
    if _behaviour(proposed) not in (_behaviour(accepted), _behaviour(accepted) + NOT_FOR_THE_MODEL):
        return True
    if not description_is_ours and accepted.description.split() != proposed.description.split():
        return True
    is_known = accepted.spec.definition.details is not None  # Release 0.1 stored none.
    if is_known and _detail_lines(accepted) != _detail_lines(proposed):
        return True
    return parameter_lines(accepted) != parameter_lines(proposed)


def _behaviour(tool: ToolVersion) -> str:
    return tool.spec.definition.fingerprint.partition(" ")[2]


def diff_entry(tool: ToolVersion) -> dict[str, Any]:
    shown = {"name": tool.name, "description": tool.description, "parameters": tool.view.parameters}
    return shown | {"behaviour": _behaviour(tool)}


def parameter_lines(tool: ToolVersion) -> list[str]:
    return _lines(_tidied(tool.spec.definition.parameters))


def _detail_lines(tool: ToolVersion) -> list[str]:
    details = tool.spec.definition.reviewed_details or {}
    if "outputSchema" in details:
        details["outputSchema"] = _tidied(details["outputSchema"])
    return _lines(details)


def _lines(data: object) -> list[str]:
    return json.dumps(data, sort_keys=True, ensure_ascii=False, indent=2).split("\n")


def _tidied(schema: Schema) -> Schema:
    def tidy(node: Schema, _: Place) -> Schema:
        for keyword in ("required", "enum", "type"):
            if isinstance(node.get(keyword), list):
                node[keyword] = sorted(node[keyword], key=repr)
        if isinstance(node.get("description"), str):
            node["description"] = " ".join(node["description"].split())
        if node.get("required") == []:
            del node["required"]
        return node

    return transform(schema, tidy)
