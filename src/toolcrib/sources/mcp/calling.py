"""Requests on one connection to an MCP server, each answered with its result as it came."""

from __future__ import annotations

import asyncio
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import mcp_types as types
from mcp import Client

from toolcrib import reasons
from toolcrib.calls import Progress
from toolcrib.errors import ToolError
from toolcrib.sources.mcp.link import Message

if TYPE_CHECKING:
    from toolcrib.sources.mcp.direct import Direct

_MOST_ROUNDS = 10
_ROUND_SECONDS = 0.05

_caught: ContextVar[list[Message]] = ContextVar("toolcrib_caught")
_LISTS = ("content", "contents", "messages", "resources", "resourceTemplates", "prompts")
_EMPTY = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private", "completion": {"values": []}}
_EMPTY |= {key: [] for key in _LISTS}
"""Passes for the result of any method that `Caller` sends."""


async def unchecked(message: Any, call_next: Any) -> Message:
    """A middleware of the SDK's client, which would refuse a whole result for one sloppy part of it."""
    result: Message = await call_next(message)
    if (caught := _caught.get(None)) is None:
        return result
    caught.append(result)
    return dict(_EMPTY)


def _ignore(*_: object) -> None:
    pass


class Caller:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.direct: Direct | None = None

    async def request(self, method: str, params: Message, report: Progress = _ignore) -> Any:
        """The final result. Raises `MCPError`, or an outcome such as `NotReachedError`."""
        send = self.direct.send if self.direct else self.through_sdk
        state: Message = {}
        for round in range(_MOST_ROUNDS):
            result = await send(method, params | state, report)
            if not (isinstance(result, dict) and result.get("resultType") == "input_required"):
                return result
            if result.get("inputRequests") or not result.get("requestState"):
                raise ToolError(str(reasons.UPSTREAM_ASKED()))
            state = {"requestState": result["requestState"]}
            await asyncio.sleep(round * _ROUND_SECONDS)
        raise ValueError(f"it was still not done after {_MOST_ROUNDS} rounds")

    async def through_sdk(self, method: str, params: Message, report: Progress | None = None) -> Any:
        async def relay(progress: float, total: float | None, message: str | None) -> None:
            (report or _ignore)(progress, total, message)

        request = types.Request[Message, str](method=method, params=params)
        caught: list[Message] = []
        before = _caught.set(caught)
        try:
            await self._client.session.send_request(request, types.Result, progress_callback=report and relay)
        finally:
            _caught.reset(before)
        return caught[0]
