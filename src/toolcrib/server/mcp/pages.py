"""A listing as pages of `tools/list`."""

from bisect import bisect_right
from typing import Any

from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS
from pydantic_core import to_json

from toolcrib.definitions.tool import ToolVersion
from toolcrib.providers.wire import Wire
from toolcrib.server.mcp.listings import Listing

# Large, since some clients read only the first page; but the SDK's client drops an event over 1 MiB.
_PAGE_TOOLS = 500
_PAGE_BYTES = 512 * 1024


def page(listing: Listing, cursor: str | None) -> dict[str, Any]:
    """A cursor is the last name given, so tools that come or go make no other repeat or go missing."""
    tools = listing.listed
    start = bisect_right(tools, _name_in(cursor), key=lambda tool: tool.name) if cursor else 0
    entries: list[dict[str, Any]] = []
    room = _PAGE_BYTES
    for tool in tools[start : start + _PAGE_TOOLS]:
        entry = _entry(tool, listing.aliases.get(tool.name, tool.name))
        if (room := room - len(to_json(entry))) < 0 and entries:
            break
        entries.append(entry)
    # The list is one caller's, and an operator may change it at any moment.
    result = {"resultType": "complete", "tools": entries, "ttlMs": 0, "cacheScope": "private"}
    if (end := start + len(entries)) < len(tools):
        return result | {"nextCursor": tools[end - 1].name.encode().hex()}
    entries += [_entry(tool, name) for name, tool in listing.own.items()]
    return result


def _entry(tool: ToolVersion, name: str) -> dict[str, Any]:
    (entry,) = Wire([tool], "mcp").export()
    return entry if name == tool.name else entry | {"name": name, "title": tool.name}


def _name_in(cursor: str) -> str:
    try:
        return bytes.fromhex(cursor).decode()
    except ValueError:
        raise MCPError(INVALID_PARAMS, "This server gave no such cursor. List again without one.") from None
