"""Where each MCP client's file has its servers."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import json5

from toolcrib.base.errors import ToolcribError
from toolcrib.base.text import read_text
from toolcrib.tools.definitions.files import read_document

_SERVER_KEYS = ("mcpServers", "mcp_servers", "servers", "context_servers")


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


def servers_in(document: Any, path: Path) -> tuple[dict[str, Any], list[str]]:
    """The entries of the file's main list of servers, and where it has other servers."""
    section = object_at(document, "mcp")
    lists = {
        prefix + key: holder[key]
        for prefix, holder in (("mcp.", section), ("", object_at(document)))
        for key in _SERVER_KEYS
        if isinstance(holder.get(key), dict) and not _is_entry(holder[key])
    }
    # opencode's first layout has them directly under "mcp". A file may mix it with the second.
    direct = {name: entry for name, entry in section.items() if _is_entry(entry)}
    if not (lists or direct):
        raise ToolcribError(
            f'{path} lists no MCP servers: it should be like {{"mcpServers": {{"time": {{...}}}}}}.'
        )
    servers = direct | next(filter(None, lists.values()), {})
    for project, settings in object_at(document, "projects").items():  # Claude Code's.
        lists[project] = object_at(settings, "mcpServers")
    others = [
        f"{name} in {where}"
        for where, each in ({"mcp": direct} | lists).items()
        for name, entry in each.items()
        if servers.get(name) is not entry
    ]
    return {name: _completed(entry, section) for name, entry in servers.items()}, others


def _is_entry(value: Any) -> bool:
    return any(
        isinstance(object_at(value).get(key), str | list | bool)
        for key in ("type", "command", "url", "enabled")
    )


def _completed(entry: Any, section: dict[str, Any]) -> Any:
    if not isinstance(entry, dict):
        return entry
    if command := object_at(entry, "command"):  # Zed's earlier layout.
        entry = entry | command | {"command": command.get("path"), "path": None}
    if (timeouts := object_at(section, "timeout")) and isinstance(own := entry.get("timeout", {}), dict):
        entry = entry | {"timeout": timeouts | own}
    return entry


def object_at(value: Any, *path: str) -> dict[str, Any]:
    """Empty where the file has anything else."""
    for key in path:
        value = object_at(value).get(key)
    return value if isinstance(value, dict) else {}
