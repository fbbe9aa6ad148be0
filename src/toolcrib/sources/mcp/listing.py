"""An MCP server's lists, page by page, and its tools as offers."""

from collections.abc import Awaitable, Callable
from typing import Any

from mcp import Client
from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND, Tool, ToolAnnotations
from mcp_types.methods import validate_server_result
from mcp_types.version import LATEST_HANDSHAKE_VERSION, LATEST_MODERN_VERSION
from pydantic import ValidationError

from toolcrib.base.calls import RiskLevel
from toolcrib.base.errors import ToolcribError
from toolcrib.sources.changes import NOT_FOR_THE_MODEL
from toolcrib.sources.imported_tools import UpstreamTool
from toolcrib.sources.mcp.apps import MODEL, is_for
from toolcrib.sources.mcp.link import Message
from toolcrib.tools.definitions.definition import READ_ONLY_META, given_hints, hinted_risk
from toolcrib.tools.definitions.quirks import restore_objects

_MOST_PAGES = 10_000
_USED_KEYS = ("name", "description", "inputSchema", "annotations")
_DETAILS = ("title", "annotations", "outputSchema", "icons", "_meta")
_PAGE = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}


async def every_page(fetch: Callable[[str | None], Awaitable[tuple[list[Any], object]]]) -> list[Any]:
    """`fetch` gives the entries at a cursor, and the next cursor.

    An empty cursor is a cursor, but some servers mean the end by it: they then refuse it, or start again.
    """
    entries: list[Any] = []
    cursor: str | None = None
    seen: set[str] = set()
    while True:
        try:
            page, following = await fetch(cursor)
        except MCPError as error:
            if cursor == "" and error.code == INVALID_PARAMS:
                return entries
            raise
        if cursor == "" and (not page or page[0] in entries):
            return entries
        entries += page
        if not isinstance(following, str) or following == cursor == "":
            return entries
        if (following and following in seen) or len(seen) == _MOST_PAGES:
            raise ToolcribError("its list never ends")
        seen.add(cursor := following)


def fault_in(method: str, key: str, entry: object, version: str = LATEST_MODERN_VERSION) -> str | None:
    """Why a client would refuse a whole list that had this entry."""
    try:
        validate_server_result(method, version, _PAGE | {key: [entry]})
    except ValidationError as error:
        fault = error.errors()[0]
        return f"its {'.'.join(map(str, fault['loc'][2:]))} is malformed: {fault['msg']}"
    return None


class Lister:
    """Also a middleware of the SDK's client, where one malformed tool would fail the whole list."""

    def __init__(self) -> None:
        self._unreadable: dict[str, str] = {}
        self._details: dict[str, Message] = {}

    async def list(self, client: Client) -> tuple[list[UpstreamTool], dict[str, str]]:
        """Every page's tools, and why others were left out."""

        async def fetch(cursor: str | None) -> tuple[list[Tool], object]:
            page = await client.list_tools(cursor=cursor)
            return page.tools, page.next_cursor

        self._unreadable, self._details = {}, {}
        try:
            tools = await every_page(fetch)
        except MCPError as error:
            has = client.server_capabilities
            if error.code != METHOD_NOT_FOUND or has.tools or not (has.resources or has.prompts):
                raise
            tools = []
        is_toolcrib = bool(client.server_info and client.server_info.name == "toolcrib")
        offers = [_offer(tool, self._details[tool.name], is_toolcrib=is_toolcrib) for tool in tools]
        return offers, self._unreadable

    async def __call__(self, message: Any, call_next: Any) -> dict[str, Any]:
        result: dict[str, Any] = await call_next(message)
        if isinstance(has := result.get("capabilities"), dict):
            return result | {"capabilities": {key: {} if each == [] else each for key, each in has.items()}}
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        version = message.context.protocol_version
        readable = []
        for given in result["tools"]:
            # PHP and Lua write an empty object as `[]`.
            entry = {k: v for k, v in given.items() if v not in (None, [])} if isinstance(given, dict) else {}
            tool = {key: entry[key] for key in _USED_KEYS if key in entry}
            if isinstance(schema := tool.setdefault("inputSchema", {}), dict):
                schema.setdefault("type", "object")
                restore_objects(schema)
            if fault := fault_in("tools/list", "tools", tool, version):
                self._unreadable[str(tool.get("name"))] = fault
            else:
                readable.append(tool)
                self._details.setdefault(tool["name"], _details(entry))
        return _PAGE | result | {"tools": readable}


def _details(entry: Message) -> Message:
    """Each is left out if it is malformed, and the tool is still served."""
    found = {}
    for key in _DETAILS:
        if (value := entry.get(key)) is None:
            continue
        if key == "annotations":
            value = {name: hint for name, hint in value.items() if hint is not None}
        elif key == "outputSchema" and isinstance(value, dict):
            restore_objects(value)
        # The older protocol takes only objects as output, and is stricter about them.
        is_object = key == "outputSchema" and isinstance(value, dict) and value.get("type") == "object"
        probe = {"name": "", "inputSchema": {"type": "object"}, key: value}
        version = LATEST_HANDSHAKE_VERSION if is_object else LATEST_MODERN_VERSION
        if not fault_in("tools/list", "tools", probe, version):
            found[key] = value
    return found


def _offer(tool: Tool, details: Message, *, is_toolcrib: bool) -> UpstreamTool:
    # By the protocol's defaults, a tool that says nothing of itself is destructive and not idempotent.
    hints = tool.annotations or ToolAnnotations()
    idempotent = bool(hints.read_only_hint or hints.idempotent_hint)
    risk = hinted_risk(given_hints(hints))
    # toolcrib gives the hint for any low-risk tool, even one that writes.
    read_only = (
        details.get("_meta", {}).get(READ_ONLY_META, risk is RiskLevel.LOW and not is_toolcrib) is True
    )
    if risk is RiskLevel.LOW:
        behaviour = "read-only"
    else:
        behaviour = "additive" if risk is RiskLevel.MEDIUM else "destructive"
        behaviour += ", idempotent" if idempotent else ""
        behaviour += ", changes nothing" if read_only else ""  # It loosens the policy, so it is reviewed.
    if not (is_listed := is_for(MODEL, details)):
        behaviour += NOT_FOR_THE_MODEL
    schema = tool.input_schema
    if schema.keys() <= {"type", "$schema", "title", "description"}:
        schema = schema | {"additionalProperties": True}  # The protocol's way to say "any arguments".
    return UpstreamTool(
        tool.name, tool.description or "", schema, behaviour, risk, idempotent, read_only, details, is_listed
    )
