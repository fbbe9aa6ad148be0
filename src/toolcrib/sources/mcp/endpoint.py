"""An MCP server behind a URL: Streamable HTTP, or the HTTP+SSE that came before it."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from toolcrib.sources.http import MAY_FOLLOW_WORK, StatusError, bounded, new_client
from toolcrib.sources.settings import Settings

STREAM = "text/event-stream"


class EndpointLink:
    def __init__(
        self, settings: Settings, on_end: Callable[[], None], auth: httpx2.Auth | None, *, sse: bool
    ) -> None:
        self._auth = auth
        self._settings = settings
        self._limit = settings.max_response_bytes
        self._on_end = on_end
        self._sse = sse
        self.ending: str | None = None
        self.may_speak_otherwise = False
        """The server answered as one of the other transport would."""
        self.has_lost_session = False
        """The server refused a request as it does for a session that it no longer knows."""
        self.listing: httpx2.Request | None = None
        """The last stateless request for tools that succeeded, past any redirect and with its credentials."""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        url = self._settings.own["url"]
        if self._sse:
            async with sse_client(
                url, httpx_client_factory=self._client, max_sse_event_size=self._limit
            ) as s:
                yield s
            return
        async with (
            self._client() as client,
            streamable_http_client(
                url, http_client=client, max_sse_event_size=self._limit, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    def _client(self, *_: Any, **__: Any) -> httpx2.AsyncClient:
        headers = {**self._settings.own.get("headers", {}), "Accept-Encoding": "identity"}
        client = new_client(headers, self._settings.connect_timeout_seconds)
        if self._auth:
            client.auth = self._auth
        client.event_hooks["response"].append(self._inspect)
        return client

    async def _inspect(self, response: httpx2.Response) -> None:
        """Sees each response to the SDK's client."""
        request, status = response.request, response.status_code
        kind, method = response.headers.get("content-type", "").lower(), request.headers.get("mcp-method")
        self.may_speak_otherwise = status in (400, 404, 405, 406) or (
            response.is_success and "json" not in kind
        )
        if request.method == "POST" and status in (400, 404):
            self.has_lost_session |= self._sse or "mcp-session-id" in request.headers
        if self._auth and _is_challenge(response):
            return  # It is for `auth` to answer.
        if self._sse and request.method == "POST" and status >= 400:
            # The SDK would stop sending without a word, and leave its calls to wait.
            self._end(str(StatusError(status, response.headers)))
            raise StatusError(status, response.headers)
        # Older servers refuse the newer protocol's first request in every way. The handshake follows it.
        if method != "server/discover" and (
            status not in (404, *MAY_FOLLOW_WORK) or request.method == "POST"
        ):
            check_status(status, response.headers)
        if method == "tools/list" and response.is_success:
            self.listing = request
        if not kind.startswith(STREAM):  # A stream may last for ever; each of its events is bounded.
            if response.headers.get("content-encoding", "identity") != "identity":
                raise httpx2.DecodingError("it compressed its answer, which was not asked for")
            response.stream = _Body(response.stream, lambda chunks: bounded(chunks, self._limit))
        elif self._sse and request.method == "GET":
            response.stream = _Body(response.stream, self._until_its_end)

    async def _until_its_end(self, chunks: Any) -> AsyncIterator[bytes]:
        try:
            async for chunk in chunks:
                yield chunk
        except httpx2.RequestError:
            pass  # It has ended all the same.
        self._end("its stream of events ended")

    def _end(self, why: str) -> None:
        self.ending = self.ending or why
        self._on_end()


async def either_transport(
    settings: Settings,
    on_end: Callable[[], None],
    auth: httpx2.Auth | None,
    connect: Callable[[EndpointLink, str], Awaitable[None]],
) -> None:
    """Nothing says which transport a URL has. The likelier is tried first, and its failure is told."""
    sse = urlsplit(settings.own["url"]).path.rstrip("/").endswith("/sse")
    link, other = (EndpointLink(settings, on_end, auth, sse=each) for each in (sse, not sse))
    try:
        await connect(link, "legacy" if sse else "auto")
    except Exception as error:
        if not link.may_speak_otherwise:
            raise
        try:
            await connect(other, "auto" if sse else "legacy")
        except Exception:  # noqa: BLE001
            other.ending = link.ending
            raise error from error.__cause__


def check_status(status: int, headers: Any) -> None:
    """Raise for a status that is not the protocol's to explain."""
    is_json = "json" in headers.get("Content-Type", "").lower()
    if status in (*MAY_FOLLOW_WORK, 401, 403, 413, 429, 502, 503, 504) or (
        (status == 404 or status >= 500) and not is_json
    ):
        raise StatusError(status, headers)


def _is_challenge(response: httpx2.Response) -> bool:
    from mcp.client.oauth import Challenge  # Slow to import, for a source that has no use for it.

    return Challenge.from_response(response, str(response.url)) is not None


class _Body(httpx2.AsyncByteStream):
    def __init__(self, stream: Any, read: Callable[[Any], AsyncIterator[bytes]]) -> None:
        self._stream = stream
        self._read = read

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._read(self._stream)

    async def aclose(self) -> None:
        await self._stream.aclose()
