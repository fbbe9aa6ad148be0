"""A coding agent's own tools. They have no handlers, and no model is offered them."""

from dataclasses import replace

from toolcrib.base.limits import Limits
from toolcrib.tools.definitions.building import build_tool
from toolcrib.tools.definitions.options import overlaid
from toolcrib.tools.definitions.overrides import Tables, overrides_for
from toolcrib.tools.definitions.tool import ToolVersion

SOURCE = "agent"
PREFIX = f"{SOURCE}__"
SHELL, READ, WRITE, FETCH = (f"{PREFIX}{kind}" for kind in ("shell", "read", "write", "fetch"))
SUBJECTS = {SHELL: "command", READ: "path", WRITE: "path", FETCH: "url"}
"""The tools that all agents have, each with the argument that says what it acts on."""

_SEARCHES = ("WebSearch", "google_web_search", "web_search")
_OPTIONS: Tables = {
    READ: {"read_only": True},
    FETCH: {"labels": ["untrusted", "outbound"]},
    **{f"{PREFIX}{name}": {"labels": ["untrusted"]} for name in _SEARCHES},
}


def agent_tool(name: str, tables: Tables) -> ToolVersion:
    """It takes any argument, since agents add them at each release. Raises `DefinitionError`."""
    properties = {SUBJECTS[name]: {"type": "string"}} if name in SUBJECTS else {}
    schema = {"type": "object", "properties": properties, "required": [*properties]}
    definition = {
        "name": name,
        "description": "A coding agent's own tool.",
        "parameters": schema | {"additionalProperties": True},
    }
    tool = build_tool(definition, None, overlaid(_OPTIONS.get(name), overrides_for(name, tables)), Limits())
    tool.spec = tool.spec._replace(definition=replace(tool.spec.definition, is_listed=False))
    tool.version = tool.version or "1"  # Only one that is registered gets a number from the store.
    return tool
