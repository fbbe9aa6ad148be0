"""MCP Apps: a tool may have a page that the client shows, and that page calls its server's tools."""

from collections.abc import Mapping
from typing import Any

from mcp.server.apps import APP_MIME_TYPE, EXTENSION_ID

Details = Mapping[str, Any] | None

MODEL, APP = "model", "app"
CAPABILITY = {EXTENSION_ID: {"mimeTypes": [APP_MIME_TYPE]}}
PAGE_KEYS = ("ui/resourceUri", "openai/outputTemplate")
"""Older places in a tool's `_meta` for `ui.resourceUri`."""


def shows_apps(extensions: object) -> bool:
    """From the `extensions` in a client's capabilities."""
    match extensions.get(EXTENSION_ID) if isinstance(extensions, dict) else None:
        case {"mimeTypes": [*kinds]}:
            return APP_MIME_TYPE in kinds
    return False


def is_for(reader: str, details: Details) -> bool:
    """Whether a tool is for the model, or for the app. One whose visibility is malformed is for neither."""
    meta = meta_of(details)
    if (readers := ui_of(meta).get("visibility")) is None:
        if reader == APP:
            return meta.get("openai/widgetAccessible") is not False
        return meta.get("openai/visibility") != "private"
    return reader in readers if isinstance(readers, list) else reader == readers


def page_of(details: Details) -> str | None:
    meta = meta_of(details)
    given = (ui_of(meta).get("resourceUri"), *map(meta.get, PAGE_KEYS))
    return next((uri for uri in given if isinstance(uri, str)), None)


def meta_of(details: Details) -> dict[str, Any]:
    return details.get("_meta", {}) if details else {}


def ui_of(meta: Mapping[str, Any]) -> dict[str, Any]:
    return ui if isinstance(ui := meta.get("ui"), dict) else {}
