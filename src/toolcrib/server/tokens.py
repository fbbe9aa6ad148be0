"""JWTs from the user's identity provider."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any
from urllib.parse import urlsplit

import httpx2
import jwt

from toolcrib.calls import Principal, checked_id
from toolcrib.checks import is_url
from toolcrib.errors import ToolcribError, log
from toolcrib.server.replies import unauthorized, unchecked
from toolcrib.server.settings import is_loopback
from toolcrib.validation import Must, OptionalText, Text, check_fields

# The kind of key decides these, never the token: or a public key could be passed off as a shared secret.
_PUBLIC_KEY_ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)] + [
    "EdDSA"
]
_SECRET_ALGORITHMS = ["HS256", "HS384", "HS512"]
_CLOCK_SKEW_SECONDS = 5
_FETCH_SECONDS = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class TokenSettings:
    """`[server.jwt]`. Without `jwks_url` or `secret`, the issuer's OpenID document names the keys."""

    issuer: Text
    audience: Annotated[Text | Sequence[Text], Must("a name or a list", bool, quote=True)]
    jwks_url: OptionalText = None
    secret: Annotated[str, Must("32 characters or more", min_length=32)] | None = field(
        default=None, repr=False
    )
    roles_claim: Annotated[Text, Must("a claim's name", quote=True)] = "roles"
    """A claim's name, or a path such as "realm_access.roles"."""
    tenant_claim: Annotated[Text, Must("a claim's name", quote=True)] | None = None
    """Likewise. A token without it is refused, since a caller with no tenant reaches them all."""

    def __post_init__(self) -> None:
        check_fields(TokenSettings, self)
        if self.secret and self.jwks_url:
            raise ToolcribError("secret cannot go with jwks_url.")
        if not self.secret and not _is_safe(self.jwks_url or self.issuer):
            name = "jwks_url" if self.jwks_url else "issuer"
            raise ToolcribError(f"{name} must be an https:// URL to find the signing keys at.")


class Tokens:
    def __init__(self, settings: TokenSettings) -> None:
        self._settings = settings
        self._key_set: jwt.PyJWKClient | None = None

    def principal(self, token: str) -> Principal:
        """Blocks while keys are fetched. Raises a `Refusal`."""
        settings = self._settings
        try:
            header = jwt.get_unverified_header(token)
            claims = jwt.decode(
                token,
                settings.secret or self._public_key(header.get("kid")),
                algorithms=_SECRET_ALGORITHMS if settings.secret else _PUBLIC_KEY_ALGORITHMS,
                issuer=settings.issuer,
                audience=settings.audience,
                leeway=_CLOCK_SKEW_SECONDS,
                options={"require": ["exp", "iss", "aud", "sub"]},
            )
            json.dumps(claims, ensure_ascii=False).encode()  # They must be fit to store.
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError) as error:
            raise unauthorized(f"This token is refused: {str(error)[:200].rstrip('.')}.") from None
        if not claims["sub"] or "\0" in claims["sub"]:
            raise unauthorized("This token is refused: its subject is empty or unreadable.")
        roles = _roles(claims, settings.roles_claim)
        try:
            tenant = _tenant(claims, settings.tenant_claim) if settings.tenant_claim else None
            return Principal(f"jwt:{claims['sub']}", roles, {**claims, "subject": claims["sub"]}, tenant)
        except ToolcribError as error:
            raise unauthorized(f"This token is refused. {error}") from None

    def _public_key(self, id: str | None) -> jwt.PyJWK:
        try:
            if self._key_set is None:
                self._key_set = jwt.PyJWKClient(self._keys_url(), timeout=_FETCH_SECONDS)
            keys = self._key_set.get_signing_keys()
        except (jwt.PyJWTError, httpx2.HTTPError, OSError, ValueError, LookupError, TypeError) as error:
            log.error("The signing keys of %s cannot be fetched: %r", self._settings.issuer, error)
            raise unchecked("the identity provider's keys cannot be fetched") from error
        return keys[0] if id is None and len(keys) == 1 else self._key_set.get_signing_key(str(id))

    def _keys_url(self) -> str:
        if self._settings.jwks_url:
            return self._settings.jwks_url
        where = f"{self._settings.issuer.rstrip('/')}/.well-known/openid-configuration"
        url: str = httpx2.get(where, timeout=_FETCH_SECONDS).raise_for_status().json()["jwks_uri"]
        if not _is_safe(url):
            raise ValueError(f"its jwks_uri {url!r} is not an https:// URL")
        return url


def _is_safe(url: str) -> bool:
    return is_url(url) and (url.startswith("https://") or is_loopback(urlsplit(url).hostname or ""))


def _value(claims: dict[str, Any], claim: str) -> Any:
    value: Any = claims
    for name in [claim] if claim in claims else claim.split("."):  # Auth0's claims are URLs, with dots.
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _tenant(claims: dict[str, Any], claim: str) -> str:
    value = _value(claims, claim)
    return checked_id(f"Its claim {claim!r}, the tenant,", str(value) if type(value) is int else value, 200)


def _roles(claims: dict[str, Any], claim: str) -> list[str]:
    value = _value(claims, claim)
    if isinstance(value, str):
        # Only scopes are lists in one text. A role named "not admin" must not grant admin.
        return value.split() if claim in ("scope", "scp") else [value]
    return [role for role in value if isinstance(role, str)] if isinstance(value, list) else []
