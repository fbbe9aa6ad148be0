"""Tools from an OpenAPI document."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolcrib.errors import needs_extra
from toolcrib.sources.settings import read_settings

if TYPE_CHECKING:
    from toolcrib.runtime import Runtime
    from toolcrib.sources.upstream import Upstream

_KEYS = ("openapi", "base_url", "headers", "fixed", "expose", "health_path")


def attach(
    runtime: Runtime,
    name: str,
    settings: Mapping[str, Any],
    *,
    folder: Path,
    overrides: Mapping[str, Mapping[str, Any]],
) -> Upstream:
    """Add the source. A file is read now; a URL is fetched in the background, which `.wait()` waits for."""
    checked = read_settings(name, settings, _KEYS)
    with needs_extra("http"):
        from toolcrib.sources.openapi.source import OpenApiSource
    source = OpenApiSource(runtime, name, checked, overrides, folder)
    source.start(runtime)
    return source
