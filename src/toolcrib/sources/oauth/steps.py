"""Where we depart from the SDK's steps, and the log that alone gets an issuer's own words."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import httpx2
from mcp.client.oauth import (
    Challenge,
    Discovery,
    OAuthError,
    OAuthSteps,
    PendingAuthorization,
    RegisteredClient,
    StepContext,
    Tokens,
)

from toolcrib.base.errors import log
from toolcrib.sources.oauth.problems import problem_of
from toolcrib.sources.oauth.settings import origin
from toolcrib.sources.secrets import Secrets

_log = log.getChild("oauth")


class Steps(OAuthSteps):
    def __init__(self, source: str, secrets: Secrets, *, is_api: bool) -> None:
        self._source, self._secrets, self._is_api = source, secrets, is_api

    async def discover(self, ctx: StepContext, /) -> Discovery:
        # The SDK would post an MCP request to find the metadata, which an API might act on.
        if self._is_api and not (ctx.challenge and ctx.challenge.resource_metadata_url):
            url = httpx2.URL(ctx.server_url)
            place = url.join(f"/.well-known/oauth-protected-resource{url.path.rstrip('/')}")
            params = (ctx.challenge.params if ctx.challenge else {}) | {"resource_metadata": str(place)}
            ctx = replace(ctx, challenge=Challenge(server_url=ctx.server_url, params=params))
        return await super().discover(ctx)

    async def get_client(
        self, ctx: StepContext, discovery: Discovery, scopes: Sequence[str], /
    ) -> RegisteredClient:
        with self._logged("register a client"):
            return await super().get_client(ctx, discovery, scopes)

    async def finish_authorization(
        self, ctx: StepContext, pending: PendingAuthorization, callback_url: str, /, **params: str | None
    ) -> Tokens:
        answer = httpx2.QueryParams(callback_url.partition("?")[2])
        # An issuer that leaves the path out of its name in the metadata does so in its answer too.
        if (issuer := ctx.settings.issuer) and answer.get("iss") == origin(issuer) != issuer.rstrip("/"):
            named = answer.set("iss", pending.discovery.authorization_server.issuer)
            callback_url = f"{callback_url.partition('?')[0]}?{named}"
        sent = answer.get("code"), pending.code_verifier, pending.client.client_secret
        with self._logged("connect an account", *sent):
            return await super().finish_authorization(ctx, pending, callback_url, **params)

    async def refresh(self, ctx: StepContext, tokens: Tokens, /, **params: str | None) -> Tokens:
        sent = tokens.refresh_token, tokens.client.client_secret if tokens.client else None
        with self._logged("refresh a token", *sent):
            return await super().refresh(ctx, tokens, **params)

    async def request_tokens(
        self,
        ctx: StepContext,
        discovery: Discovery,
        client: RegisteredClient | None,
        scopes: Sequence[str],
        /,
        **params: str | None,
    ) -> Tokens:
        with self._logged("get a token"):
            return await super().request_tokens(ctx, discovery, client, scopes, **params)

    @contextmanager
    def _logged(self, purpose: str, *sent: str | None) -> Iterator[None]:
        """The issuer's description may quote the secrets that were `sent`, or address a model."""
        try:
            yield
        except OAuthError as error:
            said = self._secrets.mask(Secrets(filter(None, sent)).mask(error.description or ""))
            _log.warning(
                "Source %r could not %s: %s.%s",
                *(self._source, purpose, self._secrets.mask(str(problem_of(self._source, error)))),
                f" Its issuer says: {said[:1000]!r}" if said else "",
            )
            raise
