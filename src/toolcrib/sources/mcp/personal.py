"""An MCP server that each caller reaches as themselves.

Its tools are the same for everyone, and are listed as whoever has been connected longest. Its instructions,
and its lists of resources and prompts, may be that person's own, so they are left out.
"""

import asyncio
from contextlib import AsyncExitStack
from typing import Any

import anyio
import httpx2
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.shared.exceptions import MCPError

from toolcrib import reasons
from toolcrib.calls import Context, RiskLevel
from toolcrib.errors import ConnectionLostError, NotReachedError, StoreError, ToolcribError
from toolcrib.sources.http import StatusError, failure
from toolcrib.sources.imports import UpstreamTool
from toolcrib.sources.mcp.features import READ, feature_offers
from toolcrib.sources.mcp.sessions import Sessions
from toolcrib.sources.mcp.source import LIST_GAP_SECONDS, McpSource
from toolcrib.sources.oauth.bearer import NoToken
from toolcrib.sources.oauth.client import OAuthClient
from toolcrib.sources.oauth.logins import Logins

CONNECT = "connect"
_POLL_SECONDS = 1
"""How soon a replica sees that somebody has connected through another."""


class PersonalMcpSource(McpSource):
    oauth: OAuthClient
    logins: Logins
    _sessions: Sessions | None = None
    _is_listed = False
    _ending = None  # Each session has its own link.

    @property
    def may_have_more(self) -> bool:
        return not self._is_listed or super().may_have_more

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"awaits_login": not self._is_listed and not self.problem}

    async def _serve(self) -> None:
        async with anyio.create_task_group() as tasks:
            self._sessions = sessions = Sessions(self._settings, self._new_client, tasks)
            try:
                while True:
                    await self._list_once(sessions)
            finally:
                self._sessions = None

    async def _list_once(self, sessions: Sessions) -> None:
        """List the tools, which is also the health check, and wait until that is due again."""
        self._stale.clear()
        owners, was_listed = await self._owners(), False
        try:
            for owner in (*owners, ""):
                if was_listed := await self._list_as(owner, sessions):
                    break
            if not self._is_listed:
                await asyncio.to_thread(self._offer, [self._stand_in()], {})
            self._report(None)
        except Exception as error:  # noqa: BLE001 - reported, and tried again with the sessions still open
            self._report(self._explain(error))
        await asyncio.sleep(LIST_GAP_SECONDS)
        with anyio.move_on_after(min(self._health_seconds, 2) if self.problem else self._health_seconds):
            while not self._stale.is_set() and (was_listed or await self._owners() == owners):
                with anyio.move_on_after(None if was_listed else _POLL_SECONDS):
                    await self._stale.wait()

    async def _owners(self) -> dict[str, str]:
        try:
            return await self._runtime.threads.awaiting.call(self.logins.owners)
        except StoreError:  # Calls are refused meanwhile, and say why.
            return {}

    async def _list_as(self, owner: str, sessions: Sessions) -> bool:
        """False if the server does not let this owner in, which says nothing of its health."""
        auth = self.oauth.bearer(owner) if owner else NoToken(self.oauth.url)
        with self._settings.secrets.watching(owner):
            try:
                offers, unreadable = await self._list(owner, auth, sessions)
            except OAuthError as error:
                if not owner and isinstance(error, AuthorizationRequiredError):
                    self.logins.challenge = error.challenge
                return False
            except (MCPError, StatusError) as error:
                if isinstance(cause := error.__cause__ or error, StatusError) and cause.status in (401, 403):
                    return False
                raise
            await asyncio.to_thread(self._offer, offers, unreadable)
        self._is_listed = True
        return True

    async def _list(
        self, owner: str, auth: httpx2.Auth, sessions: Sessions
    ) -> tuple[list[UpstreamTool], dict[str, str]]:
        async with sessions.of(owner, auth) as session:
            try:
                with anyio.fail_after(self._patience):
                    offers, unreadable = await self._lister.list(session.client)
            except Exception as error:
                session.spend()
                if not (session.has_answered and isinstance(error, MCPError)):
                    raise
            else:
                # Reading is kept, so that a caller can follow the links in their results.
                methods = [offer for offer in feature_offers(session.client) if offer.name == READ]
                self._methods = frozenset(offer.name for offer in methods)
                return methods + offers, unreadable
        return await self._list(owner, auth, sessions)  # The server may only have forgotten the session.

    def _stand_in(self) -> UpstreamTool:
        """The only tool until somebody has connected. A call to it gets the link."""
        description = str(reasons.CONNECT_FIRST(source=self.name))
        parameters = {"type": "object", "properties": {}}
        return UpstreamTool(CONNECT, description, parameters, "read-only", RiskLevel.LOW, True, is_own=True)

    async def _call(self, name: str, arguments: dict[str, Any], context: Context) -> Any:
        if (sessions := self._sessions) is None:
            raise NotReachedError(f"{self.name} is not connected")
        owner = self.oauth.owner(context.principal)
        async with AsyncExitStack() as stack:
            try:
                session = await stack.enter_async_context(sessions.of(owner, self.oauth.bearer(owner)))
                if name == CONNECT and not self._is_listed:
                    await session.client.list_tools()  # Some servers look at the token only now.
                    self._stale.set()
                    return str(reasons.CONNECTED(source=self.name))
            except OAuthError:
                raise
            except Exception as error:  # noqa: BLE001 - whatever it was, the call was not sent
                raise self._not_opened(error) from None
            try:
                return await self._request(session.caller, session.link, name, arguments, context)
            except ToolcribError as error:
                is_lost = session.link.has_lost_session
                if is_lost or isinstance(error, ConnectionLostError):
                    session.spend()
                if not (is_lost and session.has_answered and isinstance(error, NotReachedError)):
                    raise
        return await self._call(name, arguments, context)  # Nothing ran, so a new session may try.

    def _not_opened(self, error: Exception) -> Exception:
        if isinstance(cause := error.__cause__ or error, StatusError) and cause.status in (401, 403):
            return failure(self.name, cause)
        self._stale.set()
        return NotReachedError(f"{self.name} cannot be reached: {self._explain(error)}")
