"""A coding agent's own tools. They have no handlers, and no model is offered them."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from toolcrib.base.limits import Limits
from toolcrib.tools.definitions.building import build_tool
from toolcrib.tools.definitions.options import overlaid
from toolcrib.tools.definitions.overrides import Tables, overrides_for
from toolcrib.tools.definitions.secrecy import CREDENTIAL
from toolcrib.tools.definitions.tool import ToolVersion

SOURCE = "agent"
PREFIX = f"{SOURCE}__"
SHELL, READ, WRITE, FETCH = (f"{PREFIX}{kind}" for kind in ("shell", "read", "write", "fetch"))
SUBJECTS = {SHELL: "command", READ: "path", WRITE: "path", FETCH: "url"}
"""The tools that all agents have, each with the argument that says what it acts on."""
GUESSED_FROM = "guessed_from"
"""An argument of theirs: the name of another tool, whose call only looks like one of them."""
_NAMES = {
    SHELL: "Bash PowerShell Monitor monitor run_shell_command",
    READ: "Read Grep Glob read_file read_many_files grep_search glob list_directory view_image",
    WRITE: "Write Edit MultiEdit NotebookEdit write_file replace edit notebook_edit apply_patch",
    FETCH: "WebFetch web_fetch",
}
NATIVE = {name: tool for tool, names in _NAMES.items() for name in names.split()}
"""The agents' own names for them."""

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
    tool.version = tool.version or "1"  # Until the store numbers it, if it is registered.
    return tool


def secret_names(arguments: object) -> set[str]:
    """Those, at any depth, that are named like a credential and have a value."""
    level, names = [arguments], set[str]()
    if isinstance(arguments, str | bytes):
        with suppress(ValueError, RecursionError):
            level = [json.loads(arguments)]
    for _ in range(Limits().argument_depth):
        members = [item for each in level if isinstance(each, Mapping) for item in each.items()]
        names |= {k for k, v in members if v and v is not True and CREDENTIAL.search(str(k))}
        items = [item for each in level if isinstance(each, list | tuple) for item in each]
        if not (level := [*(value for _, value in members), *items]):
            break
    return names
