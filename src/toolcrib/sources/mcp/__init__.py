"""Tools from an MCP server."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolcrib.errors import needs_extra
from toolcrib.sources.settings import OAUTH_KEYS, Settings, read_settings

if TYPE_CHECKING:
    from toolcrib.runtime import Runtime
    from toolcrib.sources.upstream import Upstream


def read(name: str, table: Mapping[str, Any], folder: Path) -> Settings:
    keys = ("command", "env", "env_file", "cwd") if "command" in table else ("url", "headers", *OAUTH_KEYS)
    return read_settings(name, table, keys, folder)


def connect(
    runtime: Runtime, name: str, settings: Settings, overrides: Mapping[str, Mapping[str, Any]], folder: Path
) -> Upstream:
    """Start to connect. Its tools are there after `.wait()`, if the server is up."""
    with needs_extra("mcp"):
        from toolcrib.sources.mcp.personal import PersonalMcpSource
        from toolcrib.sources.mcp.source import McpSource

        kind = PersonalMcpSource if settings.own.get("auth") == "oauth" else McpSource
        source = kind(runtime, name, settings, overrides, folder)
    source.start()
    return source
