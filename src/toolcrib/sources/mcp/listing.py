"""An MCP server's tools, as offers."""

from typing import Any

from mcp import Client
from mcp_types import Tool, ToolAnnotations
from mcp_types.methods import validate_server_result
from pydantic import ValidationError

from toolcrib.calls import RiskLevel
from toolcrib.definitions.quirks import restore_objects
from toolcrib.errors import ToolcribError
from toolcrib.sources.imports import UpstreamTool

_MOST_PAGES = 10_000
_USED_KEYS = ("name", "description", "inputSchema", "annotations")


class Lister:
    """Also a middleware of the SDK's client, where one malformed tool would fail the whole list."""

    def __init__(self) -> None:
        self._unreadable: dict[str, str] = {}

    async def list(self, client: Client) -> tuple[list[UpstreamTool], dict[str, str]]:
        """Every page's tools, and why others were left out."""
        self._unreadable = {}
        offers: list[UpstreamTool] = []
        cursor = None
        seen: set[str] = set()
        while True:
            page = await client.list_tools(cursor=cursor)
            offers += map(_offer, page.tools)
            if not (cursor := page.next_cursor):
                return offers, self._unreadable
            if cursor in seen or len(seen) == _MOST_PAGES:
                raise ToolcribError("its list of tools never ends")
            seen.add(cursor)

    async def __call__(self, message: Any, call_next: Any) -> dict[str, Any]:
        result: dict[str, Any] = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        version = message.context.protocol_version
        readable = []
        for entry in result["tools"]:
            tool = {key: entry[key] for key in _USED_KEYS if key in entry} if isinstance(entry, dict) else {}
            if isinstance(schema := tool.setdefault("inputSchema", {}), dict):
                schema.setdefault("type", "object")
                restore_objects(schema)
            try:
                validate_server_result("tools/list", version, result | {"tools": [tool]})
            except ValidationError as error:
                fault = error.errors()[0]
                if fault["loc"][0] != "tools":
                    raise
                place = ".".join(map(str, fault["loc"][2:]))
                self._unreadable[str(tool.get("name"))] = f"its {place} is malformed: {fault['msg']}"
            else:
                readable.append(tool)
        return result | {"tools": readable}


def _offer(tool: Tool) -> UpstreamTool:
    # By the protocol's defaults, a tool that says nothing of itself is destructive and not idempotent.
    hints = tool.annotations or ToolAnnotations()
    idempotent = bool(hints.read_only_hint or hints.idempotent_hint)
    if hints.read_only_hint:
        behaviour, risk = "read-only", RiskLevel.LOW
    else:
        is_additive = hints.destructive_hint is False
        behaviour, risk = ("additive", RiskLevel.MEDIUM) if is_additive else ("destructive", RiskLevel.HIGH)
        behaviour += ", idempotent" if idempotent else ""
    schema = tool.input_schema
    if schema.keys() <= {"type", "$schema", "title", "description"}:
        schema = schema | {"additionalProperties": True}  # The protocol's way to say "any arguments".
    return UpstreamTool(tool.name, tool.description or "", schema, behaviour, risk, idempotent)
