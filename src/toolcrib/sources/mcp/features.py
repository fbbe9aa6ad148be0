"""What an MCP server has besides tools: instructions, resources, prompts and completion.

Each method is offered as an unlisted tool of the same name, so it has the source's guards and is on record.
"""

from typing import Any, NamedTuple

from mcp import Client
from mcp.shared.exceptions import MCPError
from mcp_types import METHOD_NOT_FOUND

from toolcrib.base.calls import RiskLevel
from toolcrib.base.errors import log
from toolcrib.sources.imported_tools import UpstreamTool
from toolcrib.sources.mcp.link import Message
from toolcrib.sources.mcp.listing import every_page, fault_in
from toolcrib.sources.mcp.requester import Requester

READ, SUBSCRIBE, PROMPT, COMPLETE = (
    "resources/read",
    "resources/subscribe",
    "prompts/get",
    "completion/complete",
)
INSTRUCTIONS = "server/instructions"
"""Never called. The instructions are its description, so a change to them is reviewed as one."""

_TEXT, _OBJECT = {"type": "string"}, {"type": "object", "additionalProperties": True}


class Features(NamedTuple):
    """Entries as the server lists them."""

    resources: tuple[Message, ...] = ()
    templates: tuple[Message, ...] = ()
    prompts: tuple[Message, ...] = ()


def feature_offers(client: Client) -> list[UpstreamTool]:
    has = client.server_capabilities
    methods = [
        (INSTRUCTIONS, True, client.instructions or "", {}),
        (READ, has.resources, "Read a resource.", {"uri": _TEXT}),
        (SUBSCRIBE, has.resources and has.resources.subscribe, "Watch a resource.", {"uri": _TEXT}),
        (PROMPT, has.prompts, "Get a prompt.", {"name": _TEXT, "arguments": _OBJECT}),
        (
            COMPLETE,
            has.completions,
            "Complete a value.",
            dict.fromkeys(("ref", "argument", "context"), _OBJECT),
        ),
    ]
    return [
        UpstreamTool(
            *(name, description, {"type": "object", "properties": properties}, "read-only", RiskLevel.LOW),
            idempotent=True,
            read_only=True,
            is_listed=False,
        )
        for name, is_there, description, properties in methods
        if is_there
    ]


async def list_features(source: str, client: Client, requester: Requester) -> Features:
    async def entries(is_there: object, method: str, key: str) -> tuple[Message, ...]:
        async def fetch(cursor: str | None) -> tuple[list[Any], object]:
            page = await requester.through_sdk(method, {} if cursor is None else {"cursor": cursor})
            return list(page.get(key) or ()), page.get("nextCursor")

        try:
            found = await every_page(fetch) if is_there else []
        except MCPError as error:
            if error.code != METHOD_NOT_FOUND:  # Many servers have resources and no templates.
                raise
            return ()
        readable = tuple(entry for entry in found if not fault_in(method, key, entry))
        if len(readable) < len(found):
            log.warning("Source %r: skipped %d malformed %s", source, len(found) - len(readable), key)
        return readable

    has = client.server_capabilities
    return Features(
        await entries(has.resources, "resources/list", "resources"),
        await entries(has.resources, "resources/templates/list", "resourceTemplates"),
        await entries(has.prompts, "prompts/list", "prompts"),
    )
