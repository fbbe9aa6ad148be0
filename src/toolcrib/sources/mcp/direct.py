"""A stateless request over HTTP as one POST through aiohttp.

Everything else goes through the SDK. This is here because a call through the SDK's client and its HTTP
library more than doubles the gateway's CPU: `benchmarks/server.py` measures both.
"""

from collections.abc import Iterable
from itertools import count
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2
import mcp_types as types
from mcp.shared import inbound
from mcp.shared.exceptions import MCPError
from opentelemetry.propagate import inject
from pydantic_core import to_json
from yarl import URL

from toolcrib.base.calls import Progress
from toolcrib.base.errors import ConnectionLostError, NotReachedError
from toolcrib.sources.http import KEEP_ALIVE_SECONDS, StatusError, bounded, failure, trusted
from toolcrib.sources.imported_tools import UpstreamTool
from toolcrib.sources.mcp.endpoint import STREAM, check_status
from toolcrib.sources.mcp.link import Message, decode
from toolcrib.sources.settings import Settings

_NOTHING_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)


def is_proxied(url: str) -> bool:
    """Then the SDK's HTTP client sends everything, so that only one library reads the proxy settings."""
    return bool(getproxies().keys() - {"no"}) and not proxy_bypass(httpx2.URL(url).host)


class Direct:
    _listing: httpx2.Request

    def __init__(self, source: str, settings: Settings, envelope: Message) -> None:
        self._source = source
        self._limit = settings.max_response_bytes
        self._envelope = envelope
        self._ids = count(1)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS, ssl=trusted()),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, connect=min(settings.connect_timeout_seconds, 10)),
            auto_decompress=False,
        )

    def follow(self, listing: httpx2.Request, offers: Iterable[UpstreamTool]) -> None:
        """Send where the list came from, with its headers and those that each tool asks for."""
        self._listing = listing
        self._url = URL(str(listing.url.copy_with(userinfo=b"")), encoded=True)
        self._headers = {k: v for k, v in listing.headers.items() if k != "content-length"}
        self._mirrored = {offer.name: inbound.x_mcp_header_map(offer.parameters) for offer in offers}

    async def close(self) -> None:
        await self._session.close()

    async def send(self, method: str, params: Message, report: Progress, has: Message) -> object:
        id = next(self._ids)
        ours = {**self._envelope, types.CLIENT_CAPABILITIES_META_KEY: has, "progressToken": id}
        meta = params.get("_meta", {}) | ours
        inject(meta)
        headers = {**self._headers, inbound.MCP_METHOD_HEADER: method}
        if key := inbound.NAME_BEARING_METHODS.get(method):
            headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(params[key])
        if method == "tools/call" and (mirrored := self._mirrored.get(params["name"])):
            headers |= inbound.mcp_param_headers(mirrored, params["arguments"])
        body = to_json({"jsonrpc": "2.0", "id": id, "method": method, "params": {**params, "_meta": meta}})
        try:
            # Leaving this block early closes the connection, which is how this protocol cancels.
            async with self._session.post(
                self._url, data=body, headers=headers, allow_redirects=False
            ) as got:
                reply = await self._read(got, report)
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
        if reply.get("error") is not None:
            raise MCPError.from_error_data(types.ErrorData.model_validate(reply["error"]))
        return reply.get("result")

    async def _read(self, response: aiohttp.ClientResponse, report: Progress) -> Message | None:
        if response.status != 200:
            check_status(response.status, response.headers)
        chunks = response.content.iter_any()
        if not response.headers.get("Content-Type", "").lower().startswith(STREAM):
            body = b"".join([chunk async for chunk in bounded(chunks, self._limit)])
            if (reply := decode(body.decode(errors="replace"))) is None and response.status >= 300:
                raise StatusError(response.status, response.headers)
            return reply
        stream = httpx2.Response(200, headers={"Content-Type": STREAM}, content=chunks, request=self._listing)
        async for event in httpx2.EventSource(stream, max_event_size=self._limit):
            match decode(event.data):
                case {"method": "notifications/progress", "params": {"progress": int() | float()} as notice}:
                    total, words = notice.get("total"), notice.get("message")
                    total = total if isinstance(total, int | float) else None
                    report(notice["progress"], total, words if isinstance(words, str) else None)
                case dict(message) if "method" not in message:
                    return message
        return None
