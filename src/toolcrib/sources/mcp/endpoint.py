"""An MCP server behind a Streamable HTTP endpoint."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
import anyio
import httpx2
from mcp.client.streamable_http import streamable_http_client
from yarl import URL

from toolcrib.errors import ConnectionLostError, NotReachedError
from toolcrib.sources.http import KEEP_ALIVE_SECONDS, StatusError, bounded, failure, new_client, trusted
from toolcrib.sources.mcp.link import Message, OnProgress, decode, encode, progress_in
from toolcrib.sources.settings import Settings

_STREAM = "text/event-stream"
_NOTHING_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)


class EndpointLink:
    """Stateless calls go through aiohttp, which takes a fraction of the CPU of the SDK's HTTP library."""

    _session: aiohttp.ClientSession
    _listing: httpx2.Request

    def __init__(self, source: str, settings: Settings) -> None:
        self._source = source
        self._settings = settings
        self._limit = settings.max_response_bytes
        self._url = URL()
        self._headers: dict[str, str] = {}
        address = httpx2.URL(settings.own["url"])
        self._is_proxied = bool(getproxies().keys() - {"no"}) and not proxy_bypass(address.host)
        self.ending: str | None = None

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        headers = {**self._settings.own.get("headers", {}), "Accept-Encoding": "identity"}
        async with new_client(headers, self._settings.connect_timeout_seconds) as client:
            client.event_hooks["response"].append(self._inspect)
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS, ssl=trusted()),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(total=None, connect=client.timeout.connect),
                auto_decompress=False,
            )
            try:
                async with streamable_http_client(
                    self._settings.own["url"],
                    http_client=client,
                    max_sse_event_size=self._limit,
                    keep_open_on_network_error=True,
                ) as streams:
                    yield streams
            finally:
                with anyio.CancelScope(shield=True):
                    await self._session.close()

    def carries_calls(self, *, stateless: bool) -> bool:
        # In the older protocol, a call's stream also carries the server's requests, and may be resumed.
        return stateless and not self._is_proxied

    async def exchange(
        self, request: Message, headers: Mapping[str, str], on_progress: OnProgress
    ) -> Message:
        try:
            # Leaving this block early closes the connection, which is how this protocol cancels.
            async with self._session.post(
                self._url, data=encode(request), headers={**self._headers, **headers}, allow_redirects=False
            ) as response:
                reply = await self._read(response, on_progress)
        except _NOTHING_SENT as error:
            raise NotReachedError(f"{self._source} cannot be reached: {error}") from None
        except (aiohttp.ClientError, OSError) as error:
            raise ConnectionLostError(
                f"no whole answer came from {self._source}: {type(error).__name__}"
            ) from None
        except httpx2.RequestError as error:
            raise failure(self._source, error) from None
        if reply is None:
            raise ConnectionLostError(f"the answer of {self._source} is not a message of the protocol")
        return reply

    async def _read(self, response: aiohttp.ClientResponse, on_progress: OnProgress) -> Message | None:
        kind = response.headers.get("Content-Type", "").lower()
        _check_status(response.status, kind)
        chunks = response.content.iter_any()
        if not kind.startswith(_STREAM):
            body = b"".join([chunk async for chunk in bounded(chunks, self._limit)])
            if (reply := decode(body.decode(errors="replace"))) is None and response.status >= 300:
                raise StatusError(response.status)
            return reply
        stream = httpx2.Response(
            200, headers={"Content-Type": _STREAM}, content=chunks, request=self._listing
        )
        async for event in httpx2.EventSource(stream, max_event_size=self._limit):
            if message := decode(event.data):
                if "method" not in message:
                    return message
                if progress := progress_in(message):
                    on_progress(progress)
        return None

    async def _inspect(self, response: httpx2.Response) -> None:
        """Sees each response to the SDK's client."""
        request, kind = response.request, response.headers.get("content-type", "").lower()
        method = request.headers.get("mcp-method")
        # Older servers refuse the newer protocol's first request in every way. The handshake follows it.
        if method != "server/discover":
            _check_status(response.status_code, kind)
        if method == "tools/list" and response.is_success:
            # Calls go where the list came from, which may be past a redirect, and with the same credentials.
            self._listing = request
            self._url = URL(str(request.url.copy_with(userinfo=b"")), encoded=True)
            self._headers = {k: v for k, v in request.headers.items() if k != "content-length"}
        if not kind.startswith(_STREAM):  # A stream may last for ever; each of its events is bounded.
            if response.headers.get("content-encoding", "identity") != "identity":
                raise httpx2.DecodingError("it compressed its answer, which was not asked for")
            response.stream = _Bounded(response.stream, self._limit)


def _check_status(status: int, kind: str) -> None:
    if status in (401, 403, 429, 502, 503, 504) or (status >= 500 and "json" not in kind):
        raise StatusError(status)


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: Any, limit: int) -> None:
        self._stream = stream
        self._limit = limit

    def __aiter__(self) -> AsyncIterator[bytes]:
        return bounded(self._stream, self._limit)

    async def aclose(self) -> None:
        await self._stream.aclose()
