"""JWTs from the user's identity provider."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import jwt

from toolcrib.api.host import TOKEN_PREFIX
from toolcrib.base.calls import Principal, checked_id
from toolcrib.base.errors import ToolcribError, log
from toolcrib.base.validation import Must, OptionalText, Text, check_fields
from toolcrib.server.replies import Refusal, unauthorized
from toolcrib.server.signing_keys import SigningKeys, is_safe

_SECRET_ALGORITHMS = ["HS256", "HS384", "HS512"]
CLOCK_SKEW_SECONDS = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class TokenSettings:
    """`[server.jwt]`. Without `jwks_url` or `secret`, the issuer's metadata names the keys."""

    issuer: Text
    audience: Annotated[Text | Sequence[Text], Must("a name or a list", bool, quote=True)]
    jwks_url: OptionalText = None
    secret: Annotated[str, Must("32 characters or more", lambda secret: len(secret) >= 32)] | None = field(
        default=None, repr=False
    )
    subject_claim: Annotated[Text, Must("a claim's name", quote=True)] = "sub"
    """What names the person, for a provider whose `sub` differs from one application to the next."""
    roles_claim: Annotated[Text, Must("a claim's name", quote=True)] = "roles"
    """A claim's name, or a path such as "realm_access.roles"."""
    tenant_claim: Annotated[Text, Must("a claim's name", quote=True)] | None = None
    """Likewise. A token without it is refused, since a caller with no tenant reaches them all."""
    scopes: Annotated[Sequence[Text], Must("a list of scopes", quote=True)] = ()
    """What MCP clients are told to ask the issuer for. A token is not checked for them."""

    @property
    def audiences(self) -> Sequence[str]:
        return [self.audience] if isinstance(self.audience, str) else self.audience

    def __post_init__(self) -> None:
        check_fields(TokenSettings, self)
        if self.secret and self.jwks_url:
            raise ToolcribError("secret cannot go with jwks_url.")
        if not self.secret and not is_safe(self.jwks_url or self.issuer):
            name = "jwks_url" if self.jwks_url else "issuer"
            raise ToolcribError(f"{name} must be an https:// URL to find the signing keys at.")


class NoTenant(Refusal):
    """A sound token that puts its person in no tenant. Signing in again would not help them."""

    def __init__(self, claim: str) -> None:
        message = (
            f"This token is refused: it names no tenant in its claim {claim!r}. "
            "Ask whoever manages your identity provider to put you in one."
        )
        super().__init__(401, message, unauthorized(message).headers)


class Tokens:
    def __init__(self, settings: TokenSettings) -> None:
        self._settings = settings
        self._keys = SigningKeys(settings.issuer, settings.jwks_url or None)
        self._has_warned = False

    def principal(self, token: str, resources: Sequence[str] = ()) -> Principal:
        """Blocks while keys are fetched. Raises a `Refusal`. Any of `resources` will do as its audience."""
        return self.principal_of(self.claims(token, resources))

    def claims(
        self, token: str, resources: Sequence[str] = (), *, for_anyone: bool = False
    ) -> dict[str, Any]:
        """With `for_anyone`, it is left to the caller to check whom the token is meant for."""
        settings = self._settings
        try:
            key = settings.secret or self._keys.signer(token)
            claims = jwt.decode(
                token,
                key,
                algorithms=_SECRET_ALGORITHMS if isinstance(key, str) else [key.algorithm_name],
                issuer=settings.issuer,
                audience=[*settings.audiences, *resources],
                leeway=CLOCK_SKEW_SECONDS,
                options={"require": ["exp", "iss", "sub"], "verify_aud": not for_anyone},
            )
            json.dumps(claims, ensure_ascii=False).encode()  # They must be fit to store.
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError) as error:
            raise unauthorized(f"This token is refused: {str(error)[:200].rstrip('.')}.") from None
        return claims

    def principal_of(self, claims: dict[str, Any]) -> Principal:
        settings = self._settings
        if (subject := claim_value(claims, settings.subject_claim)) is None:
            raise unauthorized(f"This token is refused: it lacks the claim {settings.subject_claim!r}.")
        if not isinstance(subject, str) or not subject or "\0" in subject:
            raise unauthorized("This token is refused: its subject is empty or unreadable.")
        if claim_value(claims, f"{settings.subject_claim}_verified") in (False, "false"):
            raise unauthorized(
                f"This token is refused: its {settings.subject_claim} is not verified, and so names nobody."
            )
        if _is_left_out(claims, settings.roles_claim):  # A rule against one of their groups would miss them.
            why = (
                f"The issuer left out the claim {settings.roles_claim!r}, as Entra does for a person in "
                "over 200 groups. Have it send only the groups that are assigned to the application, "
                "or use app roles."
            )
            if not self._has_warned:  # Many clients show nobody the words of a 401.
                self._has_warned = True
                log.warning("A token of %r is refused. %s", subject, why)
            raise unauthorized(f"This token is refused. {why}")
        roles = _roles(claims, settings.roles_claim)
        if settings.tenant_claim and claim_value(claims, settings.tenant_claim) in (None, ""):
            raise NoTenant(settings.tenant_claim)
        try:
            tenant = _tenant(claims, settings.tenant_claim) if settings.tenant_claim else None
            return Principal(TOKEN_PREFIX + subject, roles, {**claims, "subject": subject}, tenant)
        except ToolcribError as error:
            raise unauthorized(f"This token is refused. {error}") from None


def claim_value(claims: dict[str, Any], claim: str) -> Any:
    value: Any = claims
    for name in [claim] if claim in claims else claim.split("."):  # Auth0's claims are URLs, with dots.
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _tenant(claims: dict[str, Any], claim: str) -> str:
    value = claim_value(claims, claim)
    return checked_id(f"Its claim {claim!r}, the tenant,", str(value) if type(value) is int else value, 200)


def _is_left_out(claims: dict[str, Any], claim: str) -> bool:
    """The token says that the claim is to be had elsewhere (OpenID Connect Core, 5.6.2)."""
    elsewhere = claim_value(claims, f"_claim_names.{claim}") or (
        claim == "groups" and claims.get("hasgroups")
    )
    return bool(elsewhere) and claim_value(claims, claim) is None


def _roles(claims: dict[str, Any], claim: str) -> list[str]:
    value = claim_value(claims, claim)
    if isinstance(value, str):
        # Only scopes are lists in one text. A role named "not admin" must not grant admin.
        return value.split() if claim in ("scope", "scp") else [value]
    return [role for role in value if isinstance(role, str)] if isinstance(value, list) else []
