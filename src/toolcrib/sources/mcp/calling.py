"""Calls on one connection to an MCP server."""

from collections.abc import Iterable
from itertools import count
from typing import Any

import mcp_types as types
from mcp import Client
from mcp.shared import inbound
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from opentelemetry.propagate import inject

from toolcrib.calls import Progress
from toolcrib.errors import ToolError
from toolcrib.sources.imports import UpstreamTool
from toolcrib.sources.mcp.link import Link, Message

_FIRST_ID = 10**9  # The SDK's client shares the connection, and counts its own requests from 1.


class Caller:
    def __init__(self, client: Client, link: Link, identity: types.Implementation) -> None:
        self._client = client
        self._link = link
        self._ids = count(_FIRST_ID)
        self._mirrored: dict[str, dict[tuple[str, ...], str]] = {}
        is_stateless = client.protocol_version in MODERN_PROTOCOL_VERSIONS
        self._is_direct = link.carries_calls(stateless=is_stateless)
        self._envelope: Message = {}
        if is_stateless:
            self._envelope = {
                types.PROTOCOL_VERSION_META_KEY: client.protocol_version,
                types.CLIENT_INFO_META_KEY: identity.model_dump(by_alias=True, exclude_none=True),
                types.CLIENT_CAPABILITIES_META_KEY: {},
            }

    def learn(self, offers: Iterable[UpstreamTool]) -> None:
        """Note which arguments each tool wants repeated in headers."""
        self._mirrored = {offer.name: inbound.x_mcp_header_map(offer.parameters) for offer in offers}

    async def call(self, name: str, arguments: dict[str, Any], report: Progress) -> types.CallToolResult:
        if not self._is_direct:
            return await self._through_sdk(name, arguments, report)

        def relay(notice: Message) -> None:
            done, total, words = notice.get("progress"), notice.get("total"), notice.get("message")
            if isinstance(done, int | float):
                total = total if isinstance(total, int | float) else None
                report(done, total, words if isinstance(words, str) else None)

        id = next(self._ids)
        meta = {**self._envelope, "progressToken": id}
        inject(meta)
        params = {"name": name, "arguments": arguments, "_meta": meta}
        headers = {
            inbound.MCP_METHOD_HEADER: "tools/call",
            inbound.MCP_NAME_HEADER: inbound.encode_header_value(name),
            **inbound.mcp_param_headers(self._mirrored.get(name, {}), arguments),
        }
        request = {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}
        reply = await self._link.exchange(request, headers, relay)
        if reply.get("error") is not None:
            raise MCPError.from_error_data(types.ErrorData.model_validate(reply["error"]))
        result = reply.get("result")
        if isinstance(result, dict) and result.get("resultType") == "input_required":
            if result.get("inputRequests") or not result.get("requestState"):
                raise ToolError(
                    "The tool wants to ask its user a question, which the gateway cannot pass on."
                )
            return await self._through_sdk(name, arguments, report, result["requestState"])
        return types.CallToolResult.model_validate(result, by_name=False)

    async def _through_sdk(
        self, name: str, arguments: dict[str, Any], report: Progress, state: str | None = None
    ) -> types.CallToolResult:
        async def relay(progress: float, total: float | None, message: str | None) -> None:
            report(progress, total, message)

        return await self._client.call_tool(name, arguments, progress_callback=relay, request_state=state)
