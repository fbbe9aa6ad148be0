"""The console as an OpenID Connect client: where to send a person, and who has come back."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any, NamedTuple

import httpx2
import jwt
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.httpx_client import OAuth2Client
from authlib.oidc.core import CodeIDToken
from joserfc.errors import JoseError

from toolcrib.base.calls import Principal
from toolcrib.base.checks import make
from toolcrib.base.errors import ToolcribError, log
from toolcrib.server.console.settings import SignOnSettings
from toolcrib.server.signing_keys import FETCH_FAULTS, FETCH_SECONDS, KEPT_SECONDS, discover, is_safe
from toolcrib.server.tokens import CLOCK_SKEW_SECONDS, Tokens, TokenSettings, claim_value
from toolcrib.sources.secrets import Secrets

_SHARED = ("issuer", "subject_claim", "roles_claim", "tenant_claim")
_KEYCLOAK_ROLES = ("realm_access.", "resource_access.")
"""These say whose roles they are. A plain `roles` means those of the token's audience."""
_FAULTS = (*FETCH_FAULTS, AuthlibBaseError, JoseError)


class Attempt(NamedTuple):
    """What ties the provider's answer to the browser that asked."""

    redirect_uri: str
    state: str
    nonce: str
    verifier: str


class Provider:
    """Every method blocks, and raises `ToolcribError` with words for the log."""

    def __init__(self, table: Mapping[str, Any], api: Mapping[str, Any] | None) -> None:
        """`api` is `[server.jwt]`. Claims are read as it reads them, so that a person has one id in both."""
        table = {key: api[key] for key in _SHARED if api and key in api} | dict(table)
        self._settings = settings = make(SignOnSettings, "[console.sso]", table)
        if api and api["issuer"] != settings.issuer:
            raise ToolcribError(
                "[console.sso]: issuer must be that of [server.jwt], or one subject could be two people. "
                "Leave it out."
            )
        shared = {key: value for key, value in asdict(settings).items() if key in _SHARED}
        self._tokens = Tokens(make(TokenSettings, "[console.sso]", shared | {"audience": settings.client_id}))
        self._needs_public_subjects = bool(api) and "subject_claim" not in table
        self._api = make(TokenSettings, "[server.jwt]", api) if api else None
        self._known: tuple[dict[str, Any], float] = {}, 0

    def authorization_url(self, attempt: Attempt, *, afresh: bool) -> str:
        """`afresh` has the provider ask for the person's credentials even if it has a session."""
        metadata, more = self._metadata(), {"prompt": "login", "max_age": "0"} if afresh else {}
        with self._client(metadata, attempt) as client:
            return client.create_authorization_url(
                metadata["authorization_endpoint"],
                attempt.state,
                attempt.verifier,
                nonce=attempt.nonce,
                **more,
            )[0]

    def principal(self, attempt: Attempt, code: str) -> Principal:
        """Who signed in, with their claims as attributes. No token is kept."""
        metadata, settings = self._metadata(), self._settings
        try:
            with self._client(metadata, attempt) as client:
                reply = client.fetch_token(
                    metadata["token_endpoint"],
                    grant_type="authorization_code",
                    code=code,
                    code_verifier=attempt.verifier,
                )
                claims = self._tokens.claims(reply["id_token"])
                expected = {"nonce": attempt.nonce, "client_id": settings.client_id}
                header = jwt.get_unverified_header(reply["id_token"])
                CodeIDToken(claims, header, params=expected).validate(leeway=CLOCK_SKEW_SECONDS)
                is_verified = "email_verified" if settings.subject_claim == "email" else None
                wanted = settings.subject_claim, is_verified, settings.roles_claim, settings.tenant_claim
                if any(claim_value(claims, name) is None for name in wanted if name):
                    claims = _user_info(client, metadata, claims["sub"]) | claims
        except _FAULTS as error:
            # Its `repr` would leave out the provider's description.
            said = Secrets([settings.client_secret or ""]).mask(f"{type(error).__name__}: {error}")
            raise ToolcribError(f"{settings.issuer} gave no usable ID token: {said!r:.1000}") from None
        access_token, name = reply.get("access_token", ""), settings.roles_claim
        if claim_value(claims, name) is None and (roles := self._roles_in(access_token, claims)) is not None:
            claims[name] = roles
        person = self._tokens.principal_of(claims)
        self._check_one_id(person.attributes["subject"], claims, access_token)
        if claim_value(claims, name) is None:
            log.warning(
                "%r signs in with no role: the claim %r (roles_claim) is not in their ID token or user info, "
                "nor in an access token for toolcrib.",
                *(person.id, name),
            )
        return person

    def _roles_in(self, access_token: str, identity: dict[str, Any]) -> Any:
        """Keycloak puts them only there. It counts if the issuer signed it, for this person and for us."""
        settings, api, name = self._settings, self._api, self._settings.roles_claim
        try:
            access = self._tokens.claims(access_token, for_anyone=True)
        except ToolcribError:  # It may well be opaque.
            return None
        audiences = access["aud"] if isinstance(access.get("aud"), list) else [access.get("aud")]
        is_for_us = any(each in audiences for each in (settings.client_id, *(api.audiences if api else ())))
        is_keycloaks = name.startswith(_KEYCLOAK_ROLES) and access.get("azp") == settings.client_id
        is_theirs = access["sub"] == identity["sub"] or (
            api and claim_value(access, api.subject_claim) == claim_value(identity, settings.subject_claim)
        )
        return claim_value(access, name) if is_theirs and (is_for_us or is_keycloaks) else None

    def _check_one_id(self, subject: str, identity: dict[str, Any], access_token: str) -> None:
        """Their agent calls with such a token. If that names them otherwise, they count as two people."""
        claims = identity | {"sub": None}  # Any claim but this one is the same in all of a person's tokens.
        with suppress(jwt.PyJWTError):  # An opaque one tells nothing.
            access = jwt.decode(access_token, options={"verify_signature": False})  # It can only refuse.
            claims |= access if access.get("iss") == self._settings.issuer else {}
        if self._api and claim_value(claims, api_claim := self._api.subject_claim) not in (None, subject):
            same = next((name for name, value in claims.items() if value == subject), None)
            remedy = (
                f'Set subject_claim = "{same}" under [server.jwt], and '
                f'subject_claim = "{self._settings.subject_claim}" under [console.sso]'
                if same
                else "Set subject_claim under [server.jwt] to a claim that all its tokens share"
            )
            raise ToolcribError(
                f"The ID token's {self._settings.subject_claim} and the access token's {api_claim} "
                f"differ, so a person could approve their own agent's calls. {remedy}."
            )

    def _client(self, metadata: Mapping[str, Any], attempt: Attempt) -> OAuth2Client:
        settings, methods = self._settings, metadata.get("token_endpoint_auth_methods_supported")
        only_post = settings.client_secret and methods and "client_secret_basic" not in methods
        return OAuth2Client(
            settings.client_id,
            settings.client_secret,
            "client_secret_post" if only_post else None,
            scope=list(dict.fromkeys(["openid", *settings.scopes])),
            redirect_uri=attempt.redirect_uri,
            code_challenge_method="S256",
            timeout=FETCH_SECONDS,
        )

    def _metadata(self) -> dict[str, Any]:
        metadata, until = self._known
        if time.monotonic() >= until:
            try:
                metadata = discover(self._settings.issuer)
                self._check(metadata)
            except FETCH_FAULTS as error:
                raise ToolcribError(f"{self._settings.issuer} cannot be used: {error!r:.500}") from None
            self._known = metadata, time.monotonic() + KEPT_SECONDS
        return metadata

    def _check(self, metadata: Mapping[str, Any]) -> None:
        if metadata["issuer"] != self._settings.issuer:
            raise ValueError(f"it calls itself {metadata['issuer']}")
        for name in ("authorization_endpoint", "token_endpoint"):
            if not is_safe(metadata[name]):
                raise ValueError(f"its {name} is not an https:// URL")
        if self._needs_public_subjects and metadata.get("subject_types_supported") == ["pairwise"]:
            raise ValueError(
                "it gives each application its own `sub`, so a person could approve their own agent's calls. "
                "Set subject_claim under [server.jwt] to a claim that all its tokens share, such as oid"
            )


def _user_info(client: OAuth2Client, metadata: Mapping[str, Any], subject: str) -> dict[str, Any]:
    """Some providers keep claims out of the ID token. Without these, a person can only have less."""
    if is_safe(url := metadata.get("userinfo_endpoint", "")):
        try:
            # Left to itself, the client takes a token for expired a minute early, and sends nothing.
            claims = client.get(url, auth=client.token_auth).raise_for_status().json()
        except (httpx2.HTTPError, AuthlibBaseError, ValueError) as error:
            log.warning("The identity provider's user info cannot be read: %r", error)
        else:
            if isinstance(claims, dict) and claims.get("sub") == subject:
                return claims
    return {}
