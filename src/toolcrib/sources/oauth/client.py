"""One source as an OAuth client: whose token a call gets, and what its failures mean."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import httpx2
from mcp.client.oauth import (
    AuthorizationRequiredError,
    InMemoryOAuthStore,
    OAuthApp,
    OAuthError,
    OAuthStore,
    OAuthUnavailableError,
    ServerSettings,
)

from toolcrib.base import reasons
from toolcrib.base.calls import Principal
from toolcrib.base.errors import NotConnectedError, NoTokenError, ToolcribError
from toolcrib.engine.runtime import Runtime
from toolcrib.sources.http import trusted
from toolcrib.sources.imported_tools import CONTEXT
from toolcrib.sources.oauth.bearer import Bearer
from toolcrib.sources.oauth.logins import Logins
from toolcrib.sources.oauth.settings import server_settings
from toolcrib.sources.oauth.steps import Steps
from toolcrib.sources.oauth.storage import Storage
from toolcrib.sources.secrets import EVERYONE
from toolcrib.sources.settings import Settings
from toolcrib.store.identity.connections import Connections, owner_of

Handle = Callable[..., Awaitable[Any]]


class OAuthClient:
    def __init__(self, runtime: Runtime, source: str, settings: Settings) -> None:
        own = settings.own
        self.url: str = own.get("url") or own.get("base_url", "")
        self._source, self._own, self._secrets = source, own, settings.secrets
        try:
            server = server_settings(own)
            # A service account can always get another token, so its own is never stored.
            stored = None if server.grant else Connections(runtime.store.database, source)
            store = Storage(stored, runtime.threads.awaiting) if stored else InMemoryOAuthStore()
            self._app = self._make_app(server, store)
        except (ToolcribError, ValueError) as error:
            raise ToolcribError(f"Source {source!r}: {error}") from None
        self.logins = Logins(runtime, source, self.url, self._make_app, server, stored) if stored else None
        """None for a service account."""
        self.service = None if stored else self.bearer(EVERYONE)

    def owner(self, caller: Principal) -> str:
        return owner_of(caller) if self.logins else EVERYONE

    def bearer(self, owner: str) -> Bearer:
        user = self._app.auth(self.url, user_id=owner, account=self._source)
        return Bearer(self._source, user, partial(self._secrets.add, owner))

    def guarded(self, handle: Handle) -> Handle:
        """A handler whose results have no token in them, and whose OAuth failures are outcomes."""

        async def guard(**arguments: Any) -> Any:
            caller = arguments[CONTEXT].principal
            with self._secrets.watching(self.owner(caller)):
                try:
                    return await handle(**arguments)
                except OAuthError as error:
                    if self.logins and isinstance(error, AuthorizationRequiredError):
                        raise NotConnectedError(await self.logins.required(caller, error.challenge)) from None
                    why = self._secrets.mask(str(error))
                    if not isinstance(error, OAuthUnavailableError):
                        raise NoTokenError(reasons.TOKEN_REFUSED(source=self._source, problem=why)) from None
                    why = f"{self._source} gave no access token: {why}"
                    raise NoTokenError(reasons.NOTHING_SENT(problem=why)) from None

        return guard

    def _make_app(self, server: ServerSettings, store: OAuthStore) -> OAuthApp:
        return OAuthApp(
            "toolcrib",
            store=store,
            client_metadata_url=self._own.get("client_metadata_url"),
            server_settings={self.url: server},
            steps=Steps(self._source, self._secrets, is_api="openapi" in self._own),
            http_client_factory=_http_client,
        )


def _http_client() -> httpx2.AsyncClient:
    return httpx2.AsyncClient(verify=trusted(), headers={"User-Agent": "toolcrib"})
