"""Where each MCP client's file has its servers, and what it says about them elsewhere."""

import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import json5

from toolcrib.base.errors import ToolcribError
from toolcrib.base.text import read_text
from toolcrib.tools.definitions.files import read_document

_SERVER_KEYS = ("mcpServers", "mcp_servers", "servers", "context_servers")

Switches = Iterator[tuple[str, bool]]
"""Patterns of one server's tools, and whether each is allowed. The last that matches decides."""


def read_client_file(path: Path) -> Any:
    text = read_text(path)
    if not text.lstrip().startswith(("{", "/")) or path.suffix.lower() in (".yaml", ".yml"):
        return read_document(path)
    if text.lstrip().startswith("{"):
        with suppress(ToolcribError):  # json5 is slow, and some clients keep megabytes of history here.
            return read_document(path)
    try:
        return json5.loads(text, allow_duplicate_keys=False)
    except (ValueError, RecursionError) as error:
        raise ToolcribError(f"{path} is not valid JSON: {str(error).replace('<string>:', 'line ')}") from None


def project_servers(document: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Claude Code keeps each project's servers beside the user's own."""
    projects = document.get("projects")
    for project, settings in projects.items() if isinstance(projects, dict) else ():
        match settings:
            case {"mcpServers": dict(servers)}:
                yield from ((project, title) for title in servers)


def servers_in(document: Any, path: Path) -> dict[str, Any]:
    """Each server's entry, with what the rest of the file adds to it."""
    section = _object(document, "mcp")
    holders = (section, _object(document))
    lists = [holder[key] for holder in holders for key in _SERVER_KEYS if isinstance(holder.get(key), dict)]
    # opencode's first layout has them directly under "mcp". A file may mix it with the second.
    direct = {name: entry for name, entry in section.items() if _is_entry(entry)}
    if not (lists or direct):
        raise ToolcribError(
            f'{path} lists no MCP servers: it should be like {{"mcpServers": {{"time": {{...}}}}}}.'
        )
    servers = direct | next((each for each in lists if not _is_entry(each)), {})
    return {
        name: _completed(str(name), entry, document) if isinstance(entry, dict) else entry
        for name, entry in servers.items()
    }


def _is_entry(value: Any) -> bool:
    return any(
        isinstance(_object(value).get(key), str | list | bool)
        for key in ("type", "command", "url", "enabled")
    )


def _completed(name: str, entry: dict[str, Any], document: dict[str, Any]) -> dict[str, Any]:
    section = _object(document, "mcp")
    switches = _opencodes_switches if entry.get("type") in ("local", "remote") else _zeds_switches
    include, exclude = _choice_of_tools(switches(name, document))
    if include == [] or not _is_on(section, name):
        return {"disabled": True}
    if command := _object(entry, "command"):  # Zed's earlier layout.
        entry = entry | command | {"command": command.get("path"), "path": None}
    if (timeouts := _object(section, "timeout")) and isinstance(own := entry.get("timeout", {}), dict):
        entry = entry | {"timeout": timeouts | own}
    return {"includeTools": include, "excludeTools": exclude} | entry


def _is_on(section: dict[str, Any], name: str) -> bool:
    """Gemini CLI switches servers off in lists of their names."""
    allowed, excluded = section.get("allowed"), section.get("excluded")
    is_allowed = not isinstance(allowed, list) or name in allowed
    return is_allowed and not (isinstance(excluded, list) and name in excluded)


def _choice_of_tools(switches: Switches) -> tuple[list[str] | None, list[str]]:
    """What to include (None for all) and exclude. Where two lists cannot say it, less is allowed."""
    include: list[str] | None = None
    exclude: list[str] = []
    for pattern, is_allowed in switches:
        if pattern == "*":
            include, exclude = None if is_allowed else [], []
        elif is_allowed:
            include = None if include is None else [*include, pattern]
            exclude = [each for each in exclude if not fnmatchcase(each, pattern)]
        else:
            exclude.append(pattern)
    return include, exclude


def _zeds_switches(name: str, document: dict[str, Any]) -> Switches:
    for key, rule in _object(document, "agent", "tool_permissions", "tools").items():
        if str(key).startswith(f"mcp:{name}:") and _object(rule).get("default") == "deny":
            yield key.removeprefix(f"mcp:{name}:"), False


def _opencodes_switches(name: str, document: dict[str, Any]) -> Switches:
    """It has had three ways to write them, and calls a tool SERVER_TOOL."""
    permission = _object(document, "permission") or {"*": document.get("permission")}
    rules = [*_object(document, "tools").items(), *permission.items()]
    for rule in listed if isinstance(listed := document.get("permissions"), list) else ():
        if _object(rule).get("resource") == "*":
            rules.append((rule.get("action"), rule.get("effect")))
    prefix = re.sub(r"[^\w-]", "_", name, flags=re.ASCII) + "_"
    for key, rule in rules:
        pattern, effect = str(key), _object(rule).get("*", rule)
        if effect not in (True, False, "allow", "ask", "deny"):
            continue
        is_allowed = effect not in (False, "deny")
        if pattern == name or (pattern.endswith("*") and fnmatchcase(prefix, pattern)):
            yield "*", is_allowed
        elif pattern.startswith(prefix):
            yield pattern.removeprefix(prefix), is_allowed
        elif pattern.startswith("*"):  # The star may stand for the server's name alone, or for more.
            yield from ((each, is_allowed) for each in dict.fromkeys([pattern, pattern.removeprefix("*_")]))


def _object(value: Any, *path: str) -> dict[str, Any]:
    """Empty where the file has anything else."""
    for key in path:
        value = _object(value).get(key)
    return value if isinstance(value, dict) else {}
