"""What to paste into the config of common MCP clients."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from toolcrib.base.errors import ToolcribError

KEY_VARIABLE = "TOOLCRIB_API_KEY"


class Client(NamedTuple):
    file: str
    key: str = f"${{{KEY_VARIABLE}}}"
    """How its config names a variable."""
    servers: str = "mcpServers"
    url: str | None = "url"
    is_typed: bool = False


CLIENTS = {
    "generic": Client("your client's MCP config", is_typed=True),
    "claude-code": Client(".mcp.json", is_typed=True),
    "claude-desktop": Client("claude_desktop_config.json", url=None),
    "codex": Client("~/.codex/config.toml", servers="mcp_servers"),
    "cursor": Client(".cursor/mcp.json", f"${{env:{KEY_VARIABLE}}}"),
    "gemini": Client(".gemini/settings.json", url="httpUrl"),
    "vscode": Client(".vscode/mcp.json", f"${{env:{KEY_VARIABLE}}}", "servers", is_typed=True),
}


def for_command(name: str, command: Sequence[str], variables: Mapping[str, str]) -> str:
    entry = {"command": command[0], "args": command[1:]} | ({"env": variables} if variables else {})
    return _written(CLIENTS[name], "stdio", entry)


def for_url(name: str, url: str) -> str:
    client = CLIENTS[name]
    if client.url is None:
        raise ToolcribError(f"{client.file} can only start a command. Leave out --url.")
    if _is_toml(client):
        return _written(client, "http", {client.url: url, "bearer_token_env_var": KEY_VARIABLE})
    return _written(client, "http", {client.url: url, "headers": {"Authorization": f"Bearer {client.key}"}})


def _written(client: Client, kind: str, entry: Mapping[str, Any]) -> str:
    if _is_toml(client):
        return "\n".join([f"[{client.servers}.toolcrib]", *_assignments(entry)])
    typed = {"type": kind, **entry} if client.is_typed else entry
    return json.dumps({client.servers: {"toolcrib": typed}}, ensure_ascii=False, indent=2)


def _is_toml(client: Client) -> bool:
    return client.file.endswith(".toml")


def _assignments(table: Mapping[str, Any], prefix: str = "") -> list[str]:
    lines = []
    for key, value in table.items():
        if isinstance(value, Mapping):
            lines += _assignments(value, f"{key}.")
        else:  # JSON's strings and lists are TOML's too.
            lines.append(f"{prefix}{key} = {json.dumps(value, ensure_ascii=False)}")
    return lines
