"""The endpoint at `/mcp` and `/mcp/{scene}`: the credential and the scene first, then the SDK's transport."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any
from urllib.parse import parse_qsl, quote

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.inbound import x_mcp_header_map
from pydantic_core import to_json
from starlette.datastructures import URL
from starlette.types import Message, Receive, Scope, Send

from toolcrib.approvals.approval import Approval
from toolcrib.base.calls import identity
from toolcrib.base.errors import NotFoundError
from toolcrib.base.tracing import tracer
from toolcrib.server.access import requested_scope
from toolcrib.server.mcp.client import Client, Exchange, Request
from toolcrib.server.mcp.fast_path import FastPathCall, plain_call
from toolcrib.server.mcp.negotiation import BOTH, Accepted, accepted, converting
from toolcrib.server.mcp.server import ToolServer
from toolcrib.server.mcp.sessions import IDLE_SECONDS, Sessions
from toolcrib.server.replies import Refusal, read_body, replaying, route_path, send_json
from toolcrib.server.service import Service
from toolcrib.tools.definitions.tool import ToolVersion

_METADATA = "/.well-known/oauth-protected-resource"
_CLIENT = "toolcrib.client"
"""Where a request's scope holds its client."""
_client: ContextVar[Client] = ContextVar(_CLIENT)
"""The same, for the SDK's header check, which is given no request."""


class Mcp:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._issuer = (service.settings.jwt or {}).get("issuer")
        self._scopes = list((service.settings.jwt or {}).get("scopes", ()))
        self._mirrors_arguments = lru_cache(4096)(_mirrors_arguments)
        service.lifespans.append(self._life)
        service.on_drain.append(self._drain)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        wanted = accepted(accept := headers.get(b"accept", b""))
        client = await self._client(scope, headers, wanted)
        # The SDK lets only the user who opened a session use it.
        user = _user(identity(client.caller), client.scene, client.on_demand)
        scope = {**scope, _CLIENT: client, "user": user}
        is_endless = scope["method"] == "GET" or headers.get(b"mcp-method") == b"subscriptions/listen"
        if (wanted.stream or (wanted.json and not is_endless)) and not (accept and all(wanted)):
            scope["headers"] = [
                *(each for each in scope["headers"] if each[0] != b"accept"),
                (b"accept", BOTH),
            ]
            send = send if all(wanted) else converting(send, wanted)
        if scope["method"] == "GET":
            await self._stream(scope, receive, send)
        elif scope["method"] == "POST" and headers.get(b"mcp-method") == b"tools/call" and any(wanted):
            await self._call(client, scope, receive, send)
        else:
            await self._through_sdk(scope, receive, send)

    async def metadata(self, scope: Scope, receive: Receive, send: Send) -> None:
        """RFC 9728: tells a client that has no token which identity provider gives them."""
        path = route_path(scope)
        if not self._issuer or not (path == _METADATA or f"{path}/".startswith(f"{_METADATA}/mcp/")):
            raise Refusal(404, "Not Found")
        resource = self._url(scope) + quote(path.removeprefix(_METADATA))
        about = {"resource": resource, "authorization_servers": [self._issuer]}
        # Told of none, a client asks for no scope, and some providers refuse that.
        await send_json(
            send, 200, to_json(about | ({"scopes_supported": self._scopes} if self._scopes else {}))
        )

    @asynccontextmanager
    async def _life(self) -> AsyncIterator[None]:
        self._draining = asyncio.Event()
        self._server = ToolServer(self._service.registry, _client_of)
        self._server.get_tool_input_schema = self._schema_for_headers
        # Host and Origin have been checked by now, for every front end alike.
        limit = self._service.runtime.limits.request_bytes
        manager = StreamableHTTPSessionManager(
            self._server, max_request_body_size=limit, session_idle_timeout=IDLE_SECONDS, max_sessions=None
        )
        self._sessions = Sessions(manager.handle_request)
        self._server_info = self._server.server_info_stamp
        async with manager.run():
            yield

    def _drain(self) -> None:
        if self._service.started:
            self._draining.set()
            self._server.drain()

    async def _client(self, scope: Scope, headers: Mapping[bytes, bytes], wanted: Accepted) -> Client:
        path = route_path(scope)
        try:
            caller = await self._service.access.principal(headers, self._resources(scope, path))
        except Refusal as refusal:
            if refusal.status == 401 and self._issuer:
                link = self._url(scope) + _METADATA + quote(path)
                refusal.headers["www-authenticate"] += f', resource_metadata="{link}"'
            raise
        scene = path.removeprefix("/mcp").strip("/") or None
        try:
            self._service.runtime.catalog.scenes.scope(scene)
        except NotFoundError as error:
            raise Refusal(404, str(error)) from None
        session = headers.get(b"mcp-session-id", b"").decode("latin-1")
        on_demand = bool(query := scope["query_string"]) and _asks_for_on_demand(query)
        where, portable_names = partial(self._where, scope), self._service.settings.portable_names
        conversation = requested_scope(caller, headers).id
        return Client(caller, scene, on_demand, where, session, conversation, portable_names, wanted.stream)

    def _where(self, scope: Scope, approval: Approval) -> str:
        url = self._service.console_url or self._url(scope)
        return f"A person decides it at {url}/approvals/{approval.id} ."

    def _url(self, scope: Scope) -> str:
        host = quote(dict(scope["headers"]).get(b"host", b""), safe=":[]")
        return self._service.url or f"{scope['scheme']}://{host}{quote(scope.get('root_path', ''))}"

    def _resources(self, scope: Scope, path: str) -> tuple[str, ...]:
        """What `metadata` advertises for this path and above it. Never by Host, which the sender chooses."""
        if not self._issuer:
            return ()
        own = URL(
            scope={**scope, "headers": [], "path": quote(scope.get("root_path", "")), "query_string": b""}
        )
        base = self._service.url or str(own)
        return base, f"{base}/", f"{base}/mcp", base + quote(path)

    def _schema_for_headers(self, name: str, client: Client | None = None) -> Mapping[str, Any] | None:
        """Without this the SDK would list every tool for each call."""
        tool = self._server.listing(client or _client.get()._replace(shows_apps=True)).find(name)
        return tool.spec.definition.parameters if tool and self._mirrors_arguments(tool) else None

    async def _through_sdk(self, scope: Scope, receive: Receive, send: Send) -> None:
        client: Client = scope[_CLIENT]
        session = client.session.encode("latin-1") if client.session else None
        before = _client.set(client)
        try:
            await self._sessions.serve(identity(client.caller), session, scope, receive, send)
        finally:
            _client.reset(before)

    async def _call(self, client: Client, scope: Scope, receive: Receive, send: Send) -> None:
        body = await read_body(receive, self._service.runtime.limits.request_bytes)
        # The SDK also makes the request's span, and checks arguments that are repeated in headers.
        request = None if tracer() else plain_call(scope, body)
        client = client.declaring(request["params"]) if request else client
        if request and not self._schema_for_headers(request["params"]["name"], client):
            work = self._server.calls.call_tool(Exchange(client, request["params"]))
            await FastPathCall(receive, send).serve(request["id"], work, self._server_info)
        else:
            await self._through_sdk(scope, replaying(body, receive), send)

    async def _stream(self, scope: Scope, receive: Receive, send: Send) -> None:
        """An older client's standing stream, which is ended when the server drains."""
        is_open = False

        async def watched(message: Message) -> None:
            nonlocal is_open
            is_open = message["type"] == "http.response.start" or message.get("more_body", False)
            await send(message)

        serving = asyncio.create_task(self._through_sdk(scope, receive, watched))
        draining = asyncio.create_task(self._draining.wait())
        try:
            await asyncio.wait([serving, draining], return_when=asyncio.FIRST_COMPLETED)
        finally:
            draining.cancel()
            serving.cancel()
            await asyncio.wait([serving])
        if not serving.cancelled():
            serving.result()
        if is_open:
            await send({"type": "http.response.body", "body": b""})


def _client_of(request: Request) -> Client:
    assert request.request is not None
    return request.request.scope[_CLIENT]  # type: ignore[no-any-return]


@lru_cache(1024)
def _user(id: str, scene: str | None, on_demand: bool) -> AuthenticatedUser:
    return AuthenticatedUser(AccessToken(token="", client_id=id, subject=repr((scene, on_demand)), scopes=[]))


def _asks_for_on_demand(query: bytes) -> bool:
    value = dict(parse_qsl(query.decode("latin-1"), keep_blank_values=True)).get("on_demand", "false")
    if value.lower() not in ("", "true", "1", "false", "0"):
        raise Refusal(400, f"on_demand must be true or false, not {value[:50]!r}.")
    return value.lower() not in ("false", "0")


def _mirrors_arguments(tool: ToolVersion) -> bool:
    return bool(x_mcp_header_map(tool.spec.definition.parameters))
