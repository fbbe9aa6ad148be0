"""Assembling the app: the guard first, then the front ends."""

import traceback
from typing import Any

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from toolcrib.api.registry import ToolRegistry
from toolcrib.base.checks import make
from toolcrib.server.console.app import console_routes
from toolcrib.server.console.settings import ConsoleSettings
from toolcrib.server.guard import Guard
from toolcrib.server.mcp.http import Mcp
from toolcrib.server.replies import Refusal, route_path
from toolcrib.server.rest.api import Rest
from toolcrib.server.service import Service
from toolcrib.server.settings import Settings
from toolcrib.server.tokens import TokenSettings


def create_app(registry: ToolRegistry, **settings: Any) -> "App":
    """An ASGI app that serves a registry's REST API, MCP endpoint and web console.

    Run it with any ASGI server, or mount it in your own app. It does not close the registry.
    The keywords are the keys of `[server]` in the config, and `console=` is the table `[console]`.

    Raises `ToolcribError` for an unknown key, a wrong value, or a registry from `connect()`.
    """
    return App(Service(registry, make(Settings, "create_app", settings)))


class App:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._guard = Guard(service.settings, service.runtime.limits.request_bytes)
        self._entry: ASGIApp = self._serve
        if origins := service.settings.allowed_origins:
            self._entry = CORSMiddleware(self._serve, origins, ["*"], ["*"], expose_headers=["*"])
        self._rest: ASGIApp = Rest(service)
        # By the first part of the path, which each is given whole. A `Refusal` that it raises is sent.
        self._routes: dict[str, ASGIApp] = {"mcp": (mcp := Mcp(service)), ".well-known": mcp.metadata}
        self._routes |= console_routes(service)
        if service.settings.notifications:
            from toolcrib.server.notifying import notify_from  # Apprise is slow to import.

            notify_from(service)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._entry(scope, receive, send)
        elif scope["type"] == "lifespan":
            await self._lifespan(receive, send)
        else:
            await send({"type": "websocket.close"})

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        try:
            self._guard.check(scope, headers)
            if not self._service.started:
                await self._service.start()
            if self._service.draining and route_path(scope) != "/healthz":
                raise Refusal(503, "This server is stopping. Try again.", {"retry-after": "1"})
            receive = await self._guard.measured(receive, headers)
            front_end = self._routes.get(route_path(scope)[1:].partition("/")[0], self._rest)
            await front_end(scope, receive, send)
        except Refusal as refusal:
            await refusal(scope, receive, send)

    async def _lifespan(self, receive: Receive, send: Send) -> None:
        for phase, work in (("startup", self._service.start), ("shutdown", self._service.stop)):
            await receive()
            try:
                await work()
            except Exception:  # noqa: BLE001 - the ASGI server logs it and exits
                await send({"type": f"lifespan.{phase}.failed", "message": traceback.format_exc()})
                break
            await send({"type": f"lifespan.{phase}.complete"})


def check_tables(settings: Settings) -> None:
    """Check the tables within `[server]` without using them, so that a reload refuses what a start would."""
    if settings.jwt is not None:
        make(TokenSettings, "[server.jwt]", settings.jwt)
    console = make(ConsoleSettings, "[console]", settings.console)
    if console.enabled and console.sso is not None:
        from toolcrib.server.console.openid import Provider

        Provider(console.sso, settings.jwt)
    if settings.notifications:
        from toolcrib.server.notifying import read_targets

        read_targets(settings.notifications)
