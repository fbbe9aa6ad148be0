"""An MCP server that each caller reaches as themselves.

Its tools are the same for everyone, and are listed as whoever has been connected longest. Its instructions,
and its lists of resources and prompts, may be that person's own, so they are left out.
"""

import asyncio
from contextlib import AsyncExitStack
from typing import Any

import anyio
from mcp import MCPError
from mcp.client.oauth import AuthorizationRequiredError, OAuthError

from toolcrib.base import reasons
from toolcrib.base.calls import Context, RiskLevel
from toolcrib.base.errors import ConnectionLostError, NotReachedError, StoreError, ToolcribError, ToolError
from toolcrib.sources.http import StatusError, failure
from toolcrib.sources.imported_tools import UpstreamTool
from toolcrib.sources.mcp.features import READ, feature_offers
from toolcrib.sources.mcp.results import outcome_of
from toolcrib.sources.mcp.sessions import Sessions
from toolcrib.sources.mcp.source import LIST_GAP_SECONDS, McpSource
from toolcrib.sources.oauth.bearer import NoToken
from toolcrib.sources.oauth.client import OAuthClient
from toolcrib.sources.oauth.logins import Logins

_CONNECT = "connect"
_NOBODY = ""
_MOST_FAULTS = 3
_POLL_SECONDS = 1
"""How soon a replica sees that somebody has connected through another."""


class PerAccountSource(McpSource):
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
        was_listed = False
        if (owners := await self._owners()) is not None:
            was_listed = await self._list_as_any([*owners, _NOBODY], sessions)
        await asyncio.sleep(LIST_GAP_SECONDS)
        with anyio.move_on_after(min(self._health_seconds, 2) if self.problem else self._health_seconds):
            while not self._stale.is_set() and (was_listed or await self._owners() == owners):
                with anyio.move_on_after(None if was_listed else _POLL_SECONDS):
                    await self._stale.wait()

    async def _owners(self) -> dict[str, str] | None:
        try:
            return await self._runtime.threads.awaiting.call(self.logins.owners)
        except StoreError:  # Calls are refused meanwhile, and say why.
            return None

    async def _list_as_any(self, owners: list[str], sessions: Sessions) -> bool:
        """A server that fails for one person's account is not down, so a few others are tried."""
        faults: list[str] = []
        for owner in owners:
            with self._settings.secrets.watching(owner):
                try:
                    await self._list_as(owner, sessions)
                except OAuthError as error:
                    if owner == _NOBODY and isinstance(error, AuthorizationRequiredError):
                        self.logins.challenge = error.challenge
                except Exception as error:  # noqa: BLE001 - reported, and tried again with the sessions kept
                    if not _refusal_in(error):
                        faults.append(self._settings.secrets.mask(self._explain(error)))
                else:
                    self._report(None)
                    return True
            if len(faults) == _MOST_FAULTS:
                break
        if not self._is_listed:
            await asyncio.to_thread(self._offer, [self._stand_in()], {})
        self._report(faults[0] if faults else None)
        return False

    async def _list_as(self, owner: str, sessions: Sessions, *, is_retry: bool = False) -> None:
        auth = NoToken(self.oauth.url) if owner == _NOBODY else self.oauth.bearer(owner)
        async with sessions.of(owner, auth) as session:
            try:
                with anyio.fail_after(self._patience):
                    offers, unreadable = await self._lister.list(session.client)
            except Exception:
                session.spend()
                if is_retry or not session.link.has_lost_session:
                    raise
                return await self._list_as(owner, sessions, is_retry=True)
            # Reading is kept, so that a caller can follow the links in their results.
            methods = [offer for offer in feature_offers(session.client) if offer.name == READ]
        self._methods = frozenset(offer.name for offer in methods)
        await asyncio.to_thread(self._offer, methods + offers, unreadable)
        self._is_listed = True
        return None

    def _stand_in(self) -> UpstreamTool:
        """The only tool until somebody has connected. A call to it gets the link."""
        description = str(reasons.CONNECT_FIRST(source=self.name))
        parameters = {"type": "object", "properties": {}}
        return UpstreamTool(_CONNECT, description, parameters, "read-only", RiskLevel.LOW, True, is_own=True)

    async def _call(
        self, name: str, arguments: dict[str, Any], context: Context, *, is_retry: bool = False
    ) -> Any:
        if (sessions := self._sessions) is None:
            raise NotReachedError(f"{self.name} is not connected")
        owner = self.oauth.owner(context.principal)
        async with AsyncExitStack() as stack:
            try:
                session = await stack.enter_async_context(sessions.of(owner, self.oauth.bearer(owner)))
                if name == _CONNECT and not self._is_listed:
                    await session.client.list_tools()  # Some servers look at the token only now.
                    self._stale.set()
                    return str(reasons.CONNECTED(source=self.name))
            except OAuthError:
                raise
            except Exception as error:  # noqa: BLE001 - whatever it was, the call was not sent
                raise self._not_opened(error) from None
            try:
                return await self._request(session.requester, session.link, name, arguments, context)
            except ToolcribError as error:
                is_lost = session.link.has_lost_session
                if is_lost or isinstance(error, ConnectionLostError):
                    session.spend()
                if is_retry or not (is_lost and isinstance(error, NotReachedError)):
                    raise
        return await self._call(name, arguments, context, is_retry=True)  # Nothing ran.

    def _not_opened(self, error: Exception) -> Exception:
        if refusal := _refusal_in(error):
            return failure(self.name, refusal)
        self._stale.set()
        if isinstance(error, MCPError) and isinstance(said := outcome_of(self.name, error, None), ToolError):
            return ToolError(str(reasons.UPSTREAM_REFUSED_SESSION(source=self.name, problem=str(said))))
        return NotReachedError(f"{self.name} cannot be reached: {self._explain(error)}")


def _refusal_in(error: Exception) -> StatusError | None:
    """The server does not let this account in, which says nothing of its health."""
    cause = error.__cause__ or error
    return cause if isinstance(cause, StatusError) and cause.status in (401, 403) else None
