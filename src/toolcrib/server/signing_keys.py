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
HELD_SECONDS = 3600
"""How long after their fetch they serve if no newer can be had. A revoked key works that long at most."""
RECHECK_SECONDS = 30
"""Anyone can send a token that no key fits, and must not have the provider asked each time."""
FETCH_SECONDS = 5
FETCH_FAULTS = (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError, LookupError, TypeError)


class SigningKeys:
    def __init__(self, issuer: str, url: str | None) -> None:
        self._issuer, self._url = issuer, url
        self._lock = threading.Lock()
        self._keys: list[dict[str, Any]] = []
        self._fetched_at = self._retry_at = -math.inf
        self._pause = 0
        """Between fetches while they fail, in seconds. 0 if the last did not."""

    def signer(self, token: str) -> jwt.PyJWK:
        """The key that signed it. Blocks while keys are fetched, and raises a `Refusal` if they cannot be."""
        header = jwt.get_unverified_header(token)
        # Two looks, as the provider may have changed its keys, which need not have ids to tell by.
        for seconds in (KEPT_SECONDS, RECHECK_SECONDS):
            self._renew(seconds)
            if not self._older_than(HELD_SECONDS) and (key := self._signer(token, header)):
                return key
        if self._pause:
            raise unchecked("the identity provider's keys cannot be fetched")
        raise jwt.InvalidSignatureError(
            "none of the issuer's keys signed it, with an algorithm that it allows"
        )

    def _older_than(self, seconds: float) -> bool:
        return time.monotonic() >= self._fetched_at + seconds

    def _renew(self, seconds: float) -> None:
        """Once the provider is known to be down, nobody waits for another's attempt."""
        if self._older_than(seconds) and self._lock.acquire(blocking=not self._pause):
            try:
                if self._older_than(seconds) and time.monotonic() >= self._retry_at:
                    self._fetch()
            finally:
                self._lock.release()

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
        try:
            self._url = self._url or str(discover(self._issuer)["jwks_uri"])
            # Even if none is left: the provider has then withdrawn those that we hold.
            self._keys = [
                key for key in _get(self._url)["keys"] if isinstance(key, dict) and _algorithms(key)
            ]
            if not self._keys:
                raise ValueError("there is no public signing key among them")
        except FETCH_FAULTS as error:
            self._pause = min(2 * self._pause or 2, RECHECK_SECONDS)
            self._retry_at = time.monotonic() + self._pause
            left = max(self._fetched_at + HELD_SECONDS - time.monotonic(), 0) if self._keys else 0
            message = (
                "The signing keys of %s cannot be fetched: %r. Those that are held count for %d seconds more."
            )
            log.error(message, self._issuer, error, left)
        else:
            self._fetched_at, self._pause = time.monotonic(), 0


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
