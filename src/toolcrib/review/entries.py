"""What review reads: definitions as plain mappings, from a file, an upstream or a registry."""

from collections.abc import Mapping
from typing import Any

from toolcrib.tools.definitions.definition import hinted_risk
from toolcrib.tools.definitions.tool import ToolVersion, shown_data

# What MCP takes a hint to be when a server leaves it out.
_HINTS = {"readOnlyHint": False, "destructiveHint": True, "idempotentHint": False, "openWorldHint": True}


def describe(tool: ToolVersion) -> dict[str, Any]:
    """A registered tool as an entry for `diff` and `lint`."""
    entry = shown_data(tool) | {"risk": tool.risk.value}
    guards = {"roles": tool.spec.options.roles, "redact": tool.spec.options.redact}
    return entry | {key: list(names) for key, names in guards.items() if names}


def hints_of(entry: Mapping[str, Any]) -> dict[str, Any]:
    """MCP annotations with their defaults filled in."""
    given = entry.get("annotations")
    hints = _HINTS | {k: v for k, v in (given if isinstance(given, Mapping) else {}).items() if v is not None}
    if hints["readOnlyHint"] is True:  # These two mean something only for a tool that writes.
        hints |= {"destructiveHint": False, "idempotentHint": True}
    return hints


def risk_of(entry: Mapping[str, Any], *, annotated: bool = False) -> str:
    """The stated risk, else the one that annotations imply, else low. `annotated`: assume default ones."""
    if (stated := str(entry.get("risk")).strip().lower()) in ("low", "medium", "high"):
        return stated
    if not annotated and entry.get("annotations") is None:
        return "low"
    return hinted_risk(hints_of(entry)).value
