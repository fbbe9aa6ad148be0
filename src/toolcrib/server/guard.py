"""What every request must pass, whichever front end it is for: Host, Origin, and its size."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from ipaddress import ip_address
from itertools import chain
from urllib.parse import urlsplit

from starlette.types import Receive, Scope

from toolcrib.server.replies import HEADER_BYTES, Refusal, headers_too_large, read_body, replaying, too_large
from toolcrib.server.settings import Settings, is_loopback

_MOST_CONTAINERS = 500_000
"""Each list or object of JSON takes two bytes to send, and up to a hundred to hold."""
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.S)


class Guard:
    def __init__(self, settings: Settings, request_bytes: int) -> None:
        public = urlsplit((settings.public_url or "").lower())
        names = ("localhost", settings.host, public.hostname, *map(_host_name, settings.allowed_hosts))
        self._hosts = [name.lower() for name in names if name]
        self._origins = {origin.lower() for origin in settings.allowed_origins}
        if public.netloc:
            self._origins.add(f"{public.scheme}://{public.netloc}")
        self._local_only = not settings.auth
        self._limit = request_bytes
        self._knows = lru_cache(256)(self._is_known)

    def check(self, scope: Scope, headers: Mapping[bytes, bytes]) -> None:
        sent = (scope["path"], scope["query_string"], *chain.from_iterable(scope["headers"]))
        if sum(map(len, sent)) > HEADER_BYTES:
            raise headers_too_large()
        host = headers.get(b"host", b"")[:300]
        if not self._knows(host):
            raise Refusal(
                421,
                f"This server does not answer to {_text(host)!r}. Add it to allowed_hosts under [server].",
            )
        if (origin := headers.get(b"origin")) is not None and not self._trusts(_text(origin), _text(host)):
            raise Refusal(
                403,
                f"Pages of {_text(origin)!r} may not call this server. See allowed_origins under [server].",
            )
        # Mounted, or behind a proxy, the address that we were told to listen on proves nothing.
        if self._local_only and (client := scope.get("client")) and _is_remote(client[0]):
            raise Refusal(403, "Without authentication this server answers only its own machine.")
        if (length := headers.get(b"content-length", b"")).isdigit() and int(length[:20]) > self._limit:
            raise too_large(self._limit)

    async def measured(self, receive: Receive, headers: Mapping[bytes, bytes]) -> Receive:
        """Read a body that is long, or of undeclared length, here: no front end has to mind the limits."""
        length = headers.get(b"content-length", b"")
        if length.isdigit() and int(length[:20]) <= _MOST_CONTAINERS and b"transfer-encoding" not in headers:
            return receive
        body = await read_body(receive, self._limit)
        if _containers(body) > _MOST_CONTAINERS and _containers(_STRING.sub(b"", body)) > _MOST_CONTAINERS:
            raise Refusal(413, f"The request body has over {_MOST_CONTAINERS:,} lists and objects.")
        return replaying(body, receive)

    def _is_known(self, host: bytes) -> bool:
        # The check is against DNS rebinding, which needs a name. Probes and balancers send addresses.
        name = _host_name(_text(host))
        return _is_address(name) or any(fnmatchcase(name, pattern) for pattern in self._hosts)

    def _trusts(self, origin: str, host: str) -> bool:
        return origin in self._origins or origin in (f"http://{host}", f"https://{host}")


def _containers(body: bytes) -> int:
    return body.count(b"[") + body.count(b"{")


def _text(value: bytes) -> str:
    return value[:300].decode("latin-1").lower()


def _host_name(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True


@lru_cache(256)
def _is_remote(client: str) -> bool:
    return _is_address(client) and not is_loopback(client)
