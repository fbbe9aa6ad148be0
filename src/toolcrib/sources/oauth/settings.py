"""A source's OAuth keys, as the SDK's settings."""

from collections.abc import Mapping
from typing import Any

import httpx2
from mcp.client.oauth import (
    AssertionProvider,
    AuthorizationServerMetadata,
    RegisteredClient,
    ServerSettings,
    client_credentials,
)

from toolcrib.base.errors import ToolcribError

_NEEDS = {
    "client_secret": ("client_id",),
    "private_key": ("client_id",),
    "token_url": ("client_id",),
    "authorization_url": ("token_url",),
    "openapi": ("base_url",),  # Whoever can change the document must not choose where tokens go.
}
# What the flow sets itself, or what would replace that. A signed `request` overrides every parameter.
_RESERVED = (
    *("response_type", "response_mode", "redirect_uri", "scope", "state"),
    *("resource", "request", "request_uri"),
    *("code", "code_challenge", "code_challenge_method", "code_verifier", "grant_type"),
    *("client_id", "client_secret", "client_assertion", "client_assertion_type"),
)
_CURVES = {256: "ES256", 384: "ES384", 521: "ES512"}


def server_settings(own: Mapping[str, Any]) -> ServerSettings:
    """Raises `ToolcribError` for keys that do not go together."""
    _check(own)
    is_service = own["auth"] == "client_credentials"
    issuer = own.get("issuer") or (origin(own["token_url"]) if "token_url" in own else None)
    # None takes a parameter out, such as the `prompt` that the SDK adds.
    extra = {name: value or None for name, value in own.get("authorization_params", {}).items()}
    resource, omitted = own.get("resource"), {}
    if resource is False:  # The SDK still wants one, or it would insist on that of the upstream's metadata.
        resource, omitted = own.get("url") or own["base_url"], {"resource": None}
    try:
        return ServerSettings(
            client=_client(own, issuer) if issuer and "client_id" in own else None,
            issuer=issuer,
            resource=resource,
            authorization_params=extra | omitted,
            token_params=(extra if is_service else {}) | omitted,
            assume_pkce_support=own.get("assume_pkce", False),
            # The operator chose where the metadata is read. The SDK keeps to that name, not the one in it.
            skip_issuer_metadata_validation="issuer" in own,
            grant=client_credentials if is_service else None,
            scopes=own.get("scopes", () if is_service else None),
            # Each source has its own redirect URI, so with one issuer no code can reach another.
            allow_fixed_redirect_uri=issuer is not None,
        )
    except ValueError as error:
        raise ToolcribError(f"its OAuth settings cannot be used: {error}.") from None


def _check(own: Mapping[str, Any]) -> None:
    for key, needed in _NEEDS.items():
        for other in needed if key in own else ():
            if other not in own:
                raise ToolcribError(f"with auth, {key} needs {other} too.")
    has_issuer = "issuer" in own or "token_url" in own
    if "client_id" in own and not has_issuer:
        raise ToolcribError("client_id needs issuer, the authorization server that it is registered with.")
    if own["auth"] == "client_credentials" and not own.keys() & {"client_secret", "private_key"}:
        raise ToolcribError('auth = "client_credentials" needs client_id, and client_secret or private_key.')
    if own["auth"] == "oauth" and "token_url" in own and "authorization_url" not in own:
        raise ToolcribError('with auth = "oauth", token_url needs authorization_url too.')
    if own.keys() >= {"client_secret", "private_key"}:
        raise ToolcribError("give client_secret or private_key, not both.")
    if own.get("resource") is False and own["auth"] == "oauth" and not (has_issuer and "scopes" in own):
        raise ToolcribError(
            "resource = false needs issuer and scopes, or the upstream could ask for another service's token."
        )
    for name in own.get("authorization_params", ()):
        if name.strip().lower() in _RESERVED:
            raise ToolcribError(f"authorization_params cannot set {name}, which belongs to the flow itself.")
    if any(name.lower() == "authorization" for name in own.get("headers", ())):
        raise ToolcribError("auth sets the Authorization header. Take it out of headers.")


def _client(own: Mapping[str, Any], issuer: str) -> RegisteredClient:
    stated = None
    if "token_url" in own:
        stated = AuthorizationServerMetadata(
            issuer=issuer,
            token_endpoint=own["token_url"],
            authorization_endpoint=own.get("authorization_url"),
            code_challenge_methods_supported=("S256",),
        )
    return RegisteredClient(
        issuer=issuer,
        client_id=own["client_id"],
        client_secret=own.get("client_secret"),
        assertion_provider=_signer(own["client_id"], own["private_key"]) if "private_key" in own else None,
        metadata=stated,
    )


def _signer(client_id: str, pem: str) -> AssertionProvider:
    from cryptography.hazmat.primitives.asymmetric import ec, rsa
    from cryptography.hazmat.primitives.serialization import load_pem_private_key
    from mcp.client.auth.extensions.client_credentials import SignedJWTParameters

    try:
        key = load_pem_private_key(pem.encode(), None)
    except (ValueError, TypeError):
        key = None
    if isinstance(key, ec.EllipticCurvePrivateKey) and key.key_size in _CURVES:
        algorithm = _CURVES[key.key_size]
    elif isinstance(key, rsa.RSAPrivateKey):
        algorithm = "RS256"
    else:
        raise ToolcribError("private_key must be an RSA or elliptic-curve key in PEM, with no password.")
    return SignedJWTParameters(
        issuer=client_id, subject=client_id, signing_key=pem, signing_algorithm=algorithm
    ).create_assertion_provider()


def origin(url: str) -> str:
    parsed = httpx2.URL(url)
    return f"{parsed.scheme}://{parsed.netloc.decode()}"
