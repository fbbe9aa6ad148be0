"""Tools from an MCP server."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolcrib.base.errors import ToolcribError, needs_extra
from toolcrib.sources.settings import OAUTH_KEYS, Settings, read_settings

if TYPE_CHECKING:
    from toolcrib.engine.runtime import Runtime
    from toolcrib.sources.upstream import Upstream


def read(name: str, table: Mapping[str, Any], folder: Path) -> Settings:
    if "command" not in table:
        return read_settings(
            name, table, ("url", "headers", "errors_have_no_effect", "apps", *OAUTH_KEYS), folder
        )
    bounds = ("max_processes", "idle_seconds")
    settings = read_settings(
        name,
        table,
        ("command", "env", "env_file", "cwd", "per_caller", "errors_have_no_effect", "apps", *bounds),
        folder,
    )
    for key in bounds:
        if key in table and not settings.own.get("per_caller"):
            raise ToolcribError(f"Source {name!r}: {key} needs per_caller = true.")
    return settings


def connect(runtime: Runtime, name: str, settings: Settings) -> Upstream:
    """Start to connect. Its tools are there after `.wait()`, if the server is up."""
    with needs_extra("mcp"):
        from toolcrib.sources.mcp.per_caller import PerCallerSource
        from toolcrib.sources.mcp.source import McpSource

        kind = PerCallerSource if settings.own.get("per_caller") else McpSource
        if settings.own.get("auth") == "oauth":
            from toolcrib.sources.mcp.personal import PersonalMcpSource

            kind = PersonalMcpSource
        source = kind(runtime, name, settings)
    source.start()
    return source
