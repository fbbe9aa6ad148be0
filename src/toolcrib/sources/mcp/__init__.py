"""Tools from an MCP server."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolcrib.errors import needs_extra
from toolcrib.sources.settings import read_settings

if TYPE_CHECKING:
    from toolcrib.runtime import Runtime
    from toolcrib.sources.upstream import Upstream


def attach(
    runtime: Runtime,
    name: str,
    settings: Mapping[str, Any],
    *,
    folder: Path,
    overrides: Mapping[str, Mapping[str, Any]],
) -> Upstream:
    """Add the source and start to connect. Its tools are there after `.wait()`, if the server is up."""
    keys = ("command", "env", "env_file", "cwd") if "command" in settings else ("url", "headers")
    checked = read_settings(name, settings, keys, folder)
    with needs_extra("mcp"):
        from toolcrib.sources.mcp.source import McpSource

        source = McpSource(runtime, name, checked, overrides, folder)
    source.start(runtime)
    return source
