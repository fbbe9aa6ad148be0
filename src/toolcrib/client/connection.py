"""One request to the server, and what can honestly be said when it fails."""

import json
import ssl
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

from toolcrib.base.attributes import encode_attributes
from toolcrib.base.calls import ANONYMOUS, Principal
from toolcrib.base.errors import (
    ConnectionLostError,
    NotFoundError,
    NotReachedError,
    ToolcribError,
    needs_extra,
)
from toolcrib.base.messages import Reason, reason_from
from toolcrib.base.scope import current_scope

if TYPE_CHECKING:
    import httpx2

_CONNECT_SECONDS = 3
_ADDED_IN_0_2 = {"text": "reason", "parameters": "redact", "decisions": "revision"}
"""For a result, a tool and an approval: a field that it has always had, and one that it has gained."""


class RefusedError(ToolcribError):
    """The server answered that it will not do this."""

    def __init__(self, status: int, message: str, reason: Reason | None) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason or self.reason


class OldServerError(ConnectionLostError):
    """The answer cannot be used, though the request may have been carried out."""


class Connection:
    def __init__(self, url: str, api_key: str | None, timeout_seconds: float) -> None:
        # Not at the top, or `help(toolcrib)` and `from toolcrib import *` would need the extra.
        with needs_extra("http"):
            import httpx2

        try:
            parts = urlsplit(url)
            is_sound = parts.scheme in ("http", "https") and httpx2.URL(url).host and parts.port != 0
        except (ValueError, TypeError, AttributeError, httpx2.InvalidURL):
            is_sound = False
        if not is_sound or parts.username or parts.query or parts.fragment:
            raise ToolcribError("url must be like https://tools.example.com, with the key in api_key=.")
        key = api_key.strip() if isinstance(api_key, str) else api_key
        if key is not None and not (isinstance(key, str) and key and key.isascii() and key.isprintable()):
            raise ToolcribError("api_key must be a key from `toolcrib keys create`, or a JWT.")
        self.url = url.rstrip("/")
        self.timeout_seconds = timeout_seconds
        self._http = httpx2.Client(
            headers={"authorization": f"Bearer {key}"} if key else {},
            limits=httpx2.Limits(max_connections=256, max_keepalive_connections=32),
            # Certificates are slow to load. Plain HTTP follows no redirect, so its context can trust nobody.
            verify=parts.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        )

    def ask(
        self,
        method: str,
        path: str,
        principal: Principal | None = None,
        *,
        query: Mapping[str, Any] | None = None,
        body: bytes | Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        seconds: float | None = None,
    ) -> tuple[dict[str, Any] | None, str]:
        """The reply's data, or None for "not modified"; and its ETag.

        Raises `NotReachedError` if nothing can have been done, `ConnectionLostError` if something may have,
        and `NotFoundError` or `RefusedError` for a refusal.
        """
        import httpx2

        if self._http.is_closed:
            raise ToolcribError("This registry is closed.")
        if isinstance(body, Mapping):
            body = json.dumps(body, ensure_ascii=False).encode(errors="replace")
        seconds = seconds or self.timeout_seconds
        headers = {**_acting_for(principal), **_conversation(), **(headers or {})}
        try:
            reply = self._http.request(
                method,
                f"{self.url}/v1/{path}",
                params=query,
                content=body,
                headers={"content-type": "application/json", **headers},
                timeout=httpx2.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS)),
            )
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError) as error:
            raise NotReachedError(f"{self.url} cannot be reached ({_cause(error)})") from error
        except httpx2.RequestError as error:
            raise ConnectionLostError(f"{self.url} gave no answer ({_cause(error)})") from error
        return None if reply.status_code == 304 else self._read(reply), reply.headers.get("etag", "")

    def data(self, method: str, path: str, principal: Principal | None = None, **more: Any) -> dict[str, Any]:
        return self.ask(method, path, principal, **more)[0] or {}

    def close(self) -> None:
        self._http.close()

    def _read(self, reply: "httpx2.Response") -> dict[str, Any]:
        status = reply.status_code
        try:
            data = reply.json()
        except ValueError:
            data = None
        if isinstance(data, dict) and (status == 200 or (status == 404 and "text" in data)):
            if is_from_0_1(data):
                raise OldServerError(
                    f"{self.url} runs toolcrib 0.1, and this client needs 0.2 or later. "
                    "The versions differ: upgrade the server"
                )
            return data
        detail = data.get("detail") if isinstance(data, dict) else None
        if status == 503 and detail:  # Our own. A proxy may say 503 after it has passed the request on.
            raise NotReachedError(f"{self.url} cannot serve now ({str(detail).rstrip('.')})")
        if not 300 <= status < 500:
            raise ConnectionLostError(f"{self.url} gave no usable answer (HTTP {status})")
        reason = reason_from(data.get("reason")) if isinstance(data, dict) else None
        if status == 404 and reason:
            error = NotFoundError(detail)
            error.reason = reason
            raise error
        if status == 404 or not detail:
            raise NotReachedError(
                f"{self.url} answered HTTP {status}, unlike a server of toolcrib 0.2 or later"
            )
        raise RefusedError(status, f"{self.url} refused the request: {detail}", reason)


def is_from_0_1(data: dict[str, Any]) -> bool:
    """A server does not name its version, so this goes by what its reply lacks."""
    first = (data.get("tools") or data.get("versions") or data.get("approvals") or [data])[0]
    return any(old in first and new not in first for old, new in _ADDED_IN_0_2.items())


def segment(name: object) -> str:
    """Text as one part of a path. Dots are escaped too, or ".." would climb."""
    return quote(str(name)[:300], safe="", errors="replace").replace(".", "%2E") or "%20"


def _acting_for(principal: Principal | None) -> dict[str, str]:
    if principal is None or principal is ANONYMOUS or principal == ANONYMOUS:
        return {}
    typed, plain = encode_attributes(principal.attributes), dict(principal.attributes)
    claim = {"id": principal.id, "roles": principal.roles, "attributes": plain}
    if principal.tenant is not None:
        claim["tenant"] = principal.tenant
    headers = {"toolcrib-principal": json.dumps(claim, default=_nearest_json, skipkeys=True)}
    return headers if typed == plain else headers | {"toolcrib-attributes": json.dumps(typed)}


def _conversation() -> dict[str, str]:
    scope = current_scope()
    ids = {"toolcrib-conversation": scope.id, "toolcrib-run": scope.run_id} if scope else {}
    return {name: quote(id, safe="") for name, id in ids.items() if id}


def _nearest_json(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    return sorted(value, key=str) if isinstance(value, set | frozenset) else str(value)


def _cause(error: Exception) -> str:
    return str(error).rstrip(".") or type(error).__name__
