"""An identity provider's public keys: finding them, keeping them, and which may have signed a token."""

import math
import threading
import time
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import httpx2
import jwt

from toolcrib.base.checks import is_url
from toolcrib.base.errors import log
from toolcrib.server.replies import unchecked
from toolcrib.server.settings import is_loopback

# The kind of key decides these, never the token: or a public key could be passed off as a shared secret.
_ALGORITHMS = {
    "RSA": ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    "EC P-256": ("ES256",),
    "EC P-384": ("ES384",),
    "EC P-521": ("ES512",),
    "OKP Ed25519": ("EdDSA",),
    "OKP Ed448": ("EdDSA",),
}
KEPT_SECONDS = 300
RECHECK_SECONDS = 30
"""Anyone can send a token that no key fits, and must not have the provider asked each time."""
FETCH_SECONDS = 5
FETCH_FAULTS = (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError, LookupError, TypeError)


class SigningKeys:
    def __init__(self, issuer: str, url: str | None) -> None:
        self._issuer, self._url = issuer, url
        self._lock = threading.Lock()
        self._keys: list[dict[str, Any]] = []
        self._fetched_at = self._asked_at = -math.inf

    def signer(self, token: str) -> jwt.PyJWK:
        """The key that signed it. Blocks while keys are fetched, and raises a `Refusal` if they cannot be."""
        header = jwt.get_unverified_header(token)
        if time.monotonic() >= self._fetched_at + KEPT_SECONDS:
            with self._lock:
                if time.monotonic() >= self._fetched_at + KEPT_SECONDS:
                    self._fetch()
        if key := self._signer(token, header):
            return key
        with self._lock:  # The provider may have changed its keys, which need not have ids to tell by.
            if time.monotonic() >= self._asked_at + RECHECK_SECONDS:
                self._fetch()
        if key := self._signer(token, header):
            return key
        raise jwt.InvalidSignatureError(
            "none of the issuer's keys signed it, with an algorithm that it allows"
        )

    def _signer(self, token: str, header: dict[str, Any]) -> jwt.PyJWK | None:
        id, algorithm = header.get("kid"), header.get("alg")
        for data in self._keys:
            if algorithm in _algorithms(data) and (id is None or data.get("kid") in (None, id)):
                with suppress(jwt.PyJWTError):
                    key = jwt.PyJWK(data, algorithm)
                    jwt.PyJWS().decode(token, key)
                    return key
        return None

    def _fetch(self) -> None:
        self._asked_at = time.monotonic()
        try:
            self._url = self._url or str(discover(self._issuer)["jwks_uri"])
            keys = [key for key in _get(self._url)["keys"] if isinstance(key, dict) and _algorithms(key)]
            if not keys:
                raise ValueError("there is no public signing key among them")
        except FETCH_FAULTS as error:
            log.error("The signing keys of %s cannot be fetched: %r", self._issuer, error)
            raise unchecked("the identity provider's keys cannot be fetched") from error
        self._keys, self._fetched_at = keys, time.monotonic()


def is_safe(url: str) -> bool:
    return is_url(url) and (url.startswith("https://") or is_loopback(urlsplit(url).hostname or ""))


def _algorithms(key: dict[str, Any]) -> list[str]:
    """The one that a key names, or else all of its kind."""
    if key.get("use") not in ("sig", None):
        return []
    kind = "RSA" if key.get("kty") == "RSA" else f"{key.get('kty')} {key.get('crv')}"
    return [name for name in _ALGORITHMS.get(kind, ()) if key.get("alg") in (None, name)]


def discover(issuer: str) -> dict[str, Any]:
    """Its metadata. OpenID puts that after the issuer's path, and RFC 8414 before. Providers mix the two."""
    parts = urlsplit(issuer)
    origin, path = f"{parts.scheme}://{parts.netloc}", parts.path.rstrip("/")
    names = ("/.well-known/openid-configuration", "/.well-known/oauth-authorization-server")
    places = dict.fromkeys(origin + each for name in names for each in (path + name, name + path))
    for place in places:
        with suppress(httpx2.HTTPStatusError, ValueError, LookupError, TypeError):
            if "jwks_uri" in (metadata := dict(_get(place))):
                return metadata
    raise LookupError(f"no jwks_uri is named at {', '.join(places)}")


def _get(url: str) -> Any:
    def check(request: httpx2.Request) -> None:
        """Before each redirect too: one step in plain HTTP would let the network choose the keys."""
        if not is_safe(to := str(request.url)) or (
            url.startswith("https:") and request.url.scheme != "https"
        ):
            raise ValueError(f"{to!r} is not an https:// URL")

    with httpx2.Client(
        timeout=FETCH_SECONDS, follow_redirects=True, max_redirects=5, event_hooks={"request": [check]}
    ) as http:
        return http.get(url).raise_for_status().json()
