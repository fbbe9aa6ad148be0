"""Puts one caller's access token on a request, and tries once more with a new one if it is refused."""

from collections.abc import AsyncGenerator, Callable

import httpx2
from mcp.client.oauth import AuthorizationRequiredError, Challenge, OAuthError, UserAuth

from toolcrib.sources.http import StatusError, same_origin
from toolcrib.sources.oauth.problems import problem_of

Flow = AsyncGenerator[httpx2.Request, httpx2.Response]


class Bearer(httpx2.Auth):
    """Raises the SDK's `OAuthError`, or `StatusError` where connecting again would not help."""

    def __init__(self, source: str, user: UserAuth, on_token: Callable[[str], object]) -> None:
        self._source, self._user = source, user
        self._url = httpx2.URL(user.server_url)
        self._on_token = on_token

    async def async_auth_flow(self, request: httpx2.Request) -> Flow:
        if not same_origin(request.url, self._url):  # Such as wherever an API's document is hosted.
            yield request
            return
        await request.aread()
        token = await self._token()
        for is_last in (False, True):
            self._on_token(token)
            request.headers["Authorization"] = f"Bearer {token}"
            response = yield request
            if (challenge := Challenge.from_response(response, self._user.server_url)) is None:
                return
            await _discard(response)
            if is_last or (challenge.insufficient_scope and await self._has_asked_for(challenge)):
                raise StatusError(response.status_code, response.headers)
            token = await self._token(token, challenge)

    async def _token(self, rejected: str | None = None, challenge: Challenge | None = None) -> str:
        try:
            return await self._user.get_access_token(rejected_token=rejected, challenge=challenge)
        except OAuthError as error:
            error.args = (str(problem_of(self._source, error)),)  # It may become the source's `problem`.
            raise

    async def _has_asked_for(self, challenge: Challenge) -> bool:
        tokens = await self._user.get_tokens()
        return tokens is not None and set(challenge.scopes) <= set(tokens.requested_scopes)


class NoToken(httpx2.Auth):
    """For asking a server what it shows to anyone."""

    def __init__(self, url: str) -> None:
        self._url = url

    async def async_auth_flow(self, request: httpx2.Request) -> Flow:
        if challenge := Challenge.from_response((yield request), self._url):
            error = AuthorizationRequiredError()
            error.challenge = challenge
            raise error


async def _discard(response: httpx2.Response) -> None:
    """The library would read a refusal's body, however large, before it sends the next request."""
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    await response.stream.aclose()
    response.stream = httpx2.ByteStream(b"")
