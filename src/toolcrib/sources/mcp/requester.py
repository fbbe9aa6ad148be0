"""Requests on one connection to an MCP server, each answered with its result as it came."""

from __future__ import annotations

import asyncio
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import mcp_types as types
from mcp import Client
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from toolcrib.base import reasons
from toolcrib.base.calls import Progress
from toolcrib.base.questions import UnansweredError
from toolcrib.sources.mcp.apps import CAPABILITY
from toolcrib.sources.mcp.eliciting import User, Users
from toolcrib.sources.mcp.link import Message

if TYPE_CHECKING:
    from toolcrib.sources.mcp.direct import Direct

_MOST_ROUNDS = 10
_ROUND_SECONDS = 0.05

_caught: ContextVar[list[Message]] = ContextVar("toolcrib_caught")
_declared: ContextVar[Message | None] = ContextVar("toolcrib_declared", default=None)
_LISTS = ("content", "contents", "messages", "resources", "resourceTemplates", "prompts")
_EMPTY = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private", "completion": {"values": []}}
_EMPTY |= {key: [] for key in _LISTS}
"""Passes for the result of any method that `Requester` sends."""


async def unchecked(message: Any, call_next: Any) -> Message:
    """A middleware of the SDK's client, which would refuse a whole result for one sloppy part of it."""
    result: Message = await call_next(message)
    if (caught := _caught.get(None)) is None:
        return result
    caught.append(result)
    return dict(_EMPTY)


async def declaring(message: Any, call_next: Any) -> Any:
    """Another, since the SDK declares the same in each request. A list is for every kind of client."""
    if types.CLIENT_CAPABILITIES_META_KEY in message.meta:
        has = _capabilities(has_user=True, shows_apps=True) if (own := _declared.get()) is None else own
        message = message.with_meta({types.CLIENT_CAPABILITIES_META_KEY: has})
    return await call_next(message)


def _capabilities(*, has_user: bool, shows_apps: bool) -> Message:
    """A server that knows that nobody can be asked, or be shown its app, may have another way."""
    has: Message = {"elicitation": {"form": {}}} if has_user else {}
    return has | {"extensions": CAPABILITY} if shows_apps else has


def _ignore(*_: object) -> None:
    pass


class Requester:
    def __init__(self, client: Client, users: Users) -> None:
        self._client = client
        self._users = users
        self.direct: Direct | None = None

    async def request(
        self,
        method: str,
        params: Message,
        report: Progress = _ignore,
        user: User | None = None,
        *,
        shows_apps: bool = False,
    ) -> Any:
        """The final result. Raises `MCPError`, or an outcome such as `NotReachedError`."""
        if self._client.protocol_version in MODERN_PROTOCOL_VERSIONS:
            has = _capabilities(has_user=bool(user and user.asker), shows_apps=shows_apps)
            return await self._in_rounds(method, params, report, user, has)
        if user is None:
            return await self.through_sdk(method, params, report)
        try:
            with self._users.calling(user):
                result = await self.through_sdk(method, params, report)
        except MCPError:
            if user.failure:
                raise user.failure from None
            raise
        if user.failure and isinstance(result, dict) and result.get("isError"):
            raise user.failure
        return result

    async def _in_rounds(
        self, method: str, params: Message, report: Progress, user: User | None, has: Message
    ) -> Any:
        """The newer protocol: a server that has questions is sent the request again, with their answers."""
        send = self.direct.send if self.direct else self.through_sdk
        state: Message = {}
        idle = 0
        while idle < _MOST_ROUNDS:
            result = await send(method, params | state, report, has)
            if not (isinstance(result, dict) and result.get("resultType") == "input_required"):
                return result
            state = {} if result.get("requestState") is None else {"requestState": result["requestState"]}
            if requests := result.get("inputRequests"):
                if user is None:
                    raise UnansweredError(reasons.NOBODY_TO_ASK())
                state["inputResponses"] = {key: await user.respond(key, requests[key]) for key in requests}
            elif not state:
                raise ValueError("it asked for input, and did not say which")
            else:
                await asyncio.sleep(idle * _ROUND_SECONDS)
                idle += 1
        raise ValueError(f"it was still not done after {_MOST_ROUNDS} rounds")

    async def through_sdk(
        self, method: str, params: Message, report: Progress | None = None, has: Message | None = None
    ) -> Any:
        async def relay(progress: float, total: float | None, message: str | None) -> None:
            (report or _ignore)(progress, total, message)

        request = types.Request[Message, str](method=method, params=params)
        caught: list[Message] = []
        before, declared = _caught.set(caught), _declared.set(has)
        try:
            await self._client.session.send_request(request, types.Result, progress_callback=report and relay)
        finally:
            _caught.reset(before)
            _declared.reset(declared)
        return caught[0]
