"""A listing as pages: of tools, or of upstreams' resources, templates or prompts."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import starmap
from operator import itemgetter
from typing import Any

from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS
from pydantic_core import to_json

from toolcrib.api.host import Runtime
from toolcrib.server.mcp.listings import Listing
from toolcrib.server.mcp.outputs import output_of
from toolcrib.tools.definitions.tool import ToolVersion
from toolcrib.tools.providers.wire import Wire

Entry = dict[str, Any]

PRIVATE = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
"""An answer is one caller's, and an operator may change it at any moment."""
# Large, since some clients read only the first page; but the SDK's client drops an event over 1 MiB.
_PAGE_ENTRIES = 500
_PAGE_BYTES = 512 * 1024


def tools_page(runtime: Runtime, listing: Listing, cursor: str | None, modern: bool) -> Entry:
    """A cursor is the last name given, so tools that come or go make no other repeat or go missing."""

    def entry_of(name: str, tool: ToolVersion) -> Entry:
        (entry,) = Wire([tool], "mcp").export()
        if output := output_of(runtime, tool, modern=modern):
            entry["outputSchema"] = output.schema
        if changed := listing.apps.meta(name, tool):
            entry["_meta"] = entry.get("_meta", {}) | changed
        if name != tool.name:
            return entry | {"name": name}
        if alias := listing.aliases.get(name):
            return {"title": tool.name} | entry | {"name": alias}
        return entry

    tools = listing.listed
    start = bisect_right(tools, _read(cursor), key=itemgetter(0)) if cursor else 0
    entries = _fitting(starmap(entry_of, tools[start : start + _PAGE_ENTRIES]))
    if (end := start + len(entries)) < len(tools):
        return PRIVATE | {"tools": entries, "nextCursor": tools[end - 1][0].encode().hex()}
    return PRIVATE | {"tools": [*entries, *starmap(entry_of, listing.own.items())]}


def entries_page(key: str, entries: list[Entry], cursor: str | None) -> Entry:
    """In their sources' own order. A cursor is the number of entries already given."""
    if not (position := _read(cursor) if cursor else "0").isdecimal() or len(position) > 9:
        raise _no_such_cursor()
    start = int(position)
    found = _fitting(entries[start : start + _PAGE_ENTRIES])
    more = {"nextCursor": str(end).encode().hex()} if (end := start + len(found)) < len(entries) else {}
    return PRIVATE | {key: found} | more


def _fitting(entries: Iterable[Entry]) -> list[Entry]:
    found: list[Entry] = []
    room = _PAGE_BYTES
    for entry in entries:
        if (room := room - len(to_json(entry))) < 0 and found:
            break
        found.append(entry)
    return found


def _read(cursor: str) -> str:
    try:
        return bytes.fromhex(cursor).decode()
    except ValueError:
        raise _no_such_cursor() from None


def _no_such_cursor() -> MCPError:
    return MCPError(INVALID_PARAMS, "This server gave no such cursor. List again without one.")
