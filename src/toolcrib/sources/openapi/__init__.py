"""Tools from an OpenAPI document."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolcrib.base.errors import needs_extra
from toolcrib.sources.settings import OAUTH_KEYS, Settings, read_settings

if TYPE_CHECKING:
    from toolcrib.engine.runtime import Runtime
    from toolcrib.sources.upstream import Upstream

_KEYS = ("openapi", "base_url", "headers", "fixed", "expose", "health_path", *OAUTH_KEYS)


def read(name: str, table: Mapping[str, Any], folder: Path) -> Settings:
    return read_settings(name, table, _KEYS, folder)


def connect(runtime: Runtime, name: str, settings: Settings) -> Upstream:
    """A file is read now; a URL is fetched in the background, which `.wait()` waits for."""
    with needs_extra("http"):
        from toolcrib.sources.openapi.source import OpenApiSource
    source = OpenApiSource(runtime, name, settings)
    source.start()
    return source
