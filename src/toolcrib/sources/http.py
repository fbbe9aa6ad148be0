"""The HTTP client that every upstream gets, and what its failures mean for a call."""

import os
import ssl
from collections.abc import AsyncIterable, AsyncIterator, Mapping
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2

from toolcrib.base import reasons
from toolcrib.base.errors import ConnectionLostError, NotReachedError, ToolcribError, ToolError

# Many servers close an idle connection after 5 seconds. A call sent into one would have to be `unknown`.
KEEP_ALIVE_SECONDS = 4
_NOTHING_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
_PASSING = (404, 408, 429)
"""Refusals that a later try may get past. A proxy answers 404 while its server is being deployed."""
MAY_FOLLOW_WORK = (301, 302, 303)
"""Unlike 307 and 308, these redirects do not say that the request is still to be made."""


class TooLargeError(httpx2.RequestError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"the answer is larger than max_response_bytes ({limit:,})")


class StatusError(httpx2.RequestError):
    """An HTTP failure from outside MCP, which its SDK would report without its status."""

    def __init__(self, status: int, headers: Mapping[str, str]) -> None:
        hint = "; check the source's headers" if status in (401, 403) else ""
        if (wait := headers.get("Retry-After", "")).isdecimal():
            hint += f", and asks for a pause of {wait[:10]} seconds"
        super().__init__(f"it answered HTTP {status}{hint}")
        self.status = status


def new_client(headers: Mapping[str, str], connect_timeout_seconds: float) -> httpx2.AsyncClient:
    sent = httpx2.Headers({"User-Agent": "toolcrib"})
    sent.update(as_utf8(headers))
    return httpx2.AsyncClient(
        headers=sent,
        verify=trusted(),
        # All callers share this client, so a cookie set for one would be sent for the next.
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        # The pipeline times the call. Connecting gives up sooner, while it is certain that nothing was sent.
        timeout=httpx2.Timeout(None, connect=min(connect_timeout_seconds, 10)),
        limits=httpx2.Limits(
            max_connections=None, max_keepalive_connections=32, keepalive_expiry=KEEP_ALIVE_SECONDS
        ),
    )


def trusted() -> ssl.SSLContext:
    """Made once: loading the certificates would stall the loop at every attempt to connect."""
    return _trusted(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@cache
def _trusted(*_: str | None) -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def as_utf8(headers: Mapping[str, str]) -> httpx2.Headers:
    """The library would refuse a value that is not ASCII."""
    return httpx2.Headers({name: text.strip() for name, text in headers.items()}, encoding="utf-8")


async def bounded(chunks: AsyncIterable[bytes], limit: int) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in chunks:
        size += len(chunk)
        if size > limit:
            raise TooLargeError(limit)
        yield chunk


def failure(source: str, error: httpx2.RequestError) -> ToolcribError:
    """The honest outcome of a request that got no whole answer."""
    reason = str(error) or type(error).__name__
    if isinstance(error, StatusError) and (status := error.status) < 500 and status not in MAY_FOLLOW_WORK:
        if status == 401:
            return NotReachedError(reasons.UPSTREAM_REFUSED_CREDENTIAL(source=source, status=status))
        if status == 403:
            refusal = reasons.UPSTREAM_REFUSED_CREDENTIAL(source=source, status=status)
            return ToolError(f"{refusal}.", status="denied")
        if status == 413:
            return ToolError(str(reasons.UPSTREAM_REFUSED_SIZE(source=source)), status="invalid")
        if status >= 400 and status not in _PASSING:
            return ToolError(str(reasons.UPSTREAM_REFUSED_REQUEST(source=source, status=status)))
        return NotReachedError(f"{source} refused the request: {reason}")
    if isinstance(error, _NOTHING_SENT):
        return NotReachedError(f"{source} cannot be reached: {reason}")
    return ConnectionLostError(f"no whole answer came from {source}: {reason}")


def same_origin(one: httpx2.URL, other: httpx2.URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)
