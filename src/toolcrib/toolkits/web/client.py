"""HTTP requests that go only where the rules allow, within limits of time and size."""

import asyncio
import socket
import ssl
from contextlib import aclosing
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import httpx2

from toolcrib.base.errors import ConnectionLostError, FailedUpstreamError, ToolError
from toolcrib.toolkits.web.addresses import Rule, address_allowed, host_allowed, may_send_headers

_MAX_REDIRECTS = 5
_CONNECT_SECONDS = 5  # For each address, so that a dead one leaves time for the next.


class Answer(NamedTuple):
    url: httpx2.URL
    response: httpx2.Response
    body: bytes
    cut: bool
    was_redirected: bool = False


@dataclass
class _Progress:
    sent: bool = False


@dataclass(repr=False)
class Client:
    rules: list[Rule]
    headers: list[tuple[Rule, dict[str, str]]]
    timeout_seconds: float
    max_bytes: int

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return httpx2.create_ssl_context()

    async def request(self, method: str, url: str, **content: Any) -> Answer:
        """Only GET follows redirects: an approval is for one request to one place."""
        progress = _Progress()
        try:
            async with asyncio.timeout(self.timeout_seconds):
                target = httpx2.URL(url)
                for hop in range(_MAX_REDIRECTS + 1):
                    answer = await self._exchange(method, target, content, progress)
                    if method != "GET" or not answer.response.has_redirect_location:
                        return answer._replace(was_redirected=hop > 0)
                    target = target.join(answer.response.headers["location"])
        except ToolError as error:
            if progress.sent:  # It is a redirect that was refused.
                raise FailedUpstreamError(str(error), status=error.status) from error
            raise
        except (httpx2.InvalidURL, httpx2.LocalProtocolError, UnicodeError) as error:
            kind = FailedUpstreamError if progress.sent else ToolError
            raise kind(f"The request cannot be made: {error}", status="invalid") from error
        except (httpx2.RequestError, OSError) as error:
            late = isinstance(error, TimeoutError)
            cause = (
                f"no full answer in {self.timeout_seconds:g} s"
                if late
                else str(error) or type(error).__name__
            )
            if not progress.sent:  # No fault of the tool: its breaker would shut off every other host too.
                raise ToolError(f"Nothing was sent: the server cannot be reached ({cause}).") from error
            if method == "GET":
                raise FailedUpstreamError(f"The request failed: {cause}.") from error
            raise ConnectionLostError(
                f"The request was sent and may have had its effect: {cause}."
            ) from error
        raise FailedUpstreamError(f"Gave up after {_MAX_REDIRECTS} redirects.")

    async def _exchange(
        self, method: str, url: httpx2.URL, content: dict[str, Any], progress: _Progress
    ) -> Answer:
        host, port = self._checked(url)
        addresses = await self._resolved(host, port)
        headers = httpx2.Headers({"User-Agent": "toolcrib", "Accept": "*/*", "Accept-Encoding": "gzip"})
        # Chosen afresh at each redirect, so credentials stay with their host.
        for rule, values in self.headers:
            if host_allowed([rule], host, port) and may_send_headers(rule, url.scheme, addresses):
                headers.update(values)
        headers["Host"] = url.netloc.decode()

        async def trace(event: str, details: object) -> None:
            progress.sent |= event.endswith("send_request_headers.started")

        extensions = {"sni_hostname": host, "timeout": {"connect": _CONNECT_SECONDS}, "trace": trace}
        # A bare transport has no proxy, cookies or pool. It is given the address that was checked, so a
        # second look-up cannot answer differently; the certificate is still checked against the name.
        async with httpx2.AsyncHTTPTransport(verify=self._tls) as transport:
            while True:
                pinned = url.copy_with(host=addresses.pop(0))
                request = httpx2.Request(method, pinned, headers=headers, extensions=extensions, **content)
                try:
                    response = await transport.handle_async_request(request)
                except (httpx2.ConnectError, httpx2.ConnectTimeout):
                    if not addresses:
                        raise
                else:
                    async with aclosing(response):
                        return await self._read(url, response)

    def _checked(self, url: httpx2.URL) -> tuple[str, int]:
        if url.scheme not in ("http", "https") or not url.host or url.userinfo or (url.port or 0) > 65535:
            raise ToolError("A URL must be like https://host/path, with no login in it.", status="invalid")
        host = url.raw_host.decode()
        port = (443 if url.scheme == "https" else 80) if url.port is None else url.port
        if not host_allowed(self.rules, host, port):
            raise ToolError(f"{url.netloc.decode()} is not among the allowed hosts.", status="denied")
        return host, port

    async def _resolved(self, host: str, port: int) -> list[str]:
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        addresses = dict.fromkeys(str(entry[4][0]) for entry in found)
        if allowed := [address for address in addresses if address_allowed(self.rules, host, address, port)]:
            return allowed
        raise ToolError(f"{host} is at a private address, which is not allowed.", status="denied")

    async def _read(self, url: httpx2.URL, response: httpx2.Response) -> Answer:
        body = bytearray()
        async for chunk in response.aiter_bytes():  # Counted after decompression.
            body += chunk
            if len(body) > self.max_bytes:
                break
        return Answer(url, response, bytes(body[: self.max_bytes]), len(body) > self.max_bytes)
