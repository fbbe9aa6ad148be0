"""WebAuthn's two ceremonies. Both demand that the device verified its user: a touch is not enough."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import webauthn
from webauthn.helpers import (
    base64url_to_bytes,
    bytes_to_base64url,
    options_to_json_dict,
    parse_authentication_credential_json,
)
from webauthn.helpers.structs import (
    AuthenticatorSelectionCriteria,
    PublicKeyCredentialDescriptor,
    UserVerificationRequirement,
)

from toolcrib.approvals.factors.errors import FactorError
from toolcrib.base import reasons
from toolcrib.base.errors import log
from toolcrib.store.identity.accounts import Account
from toolcrib.store.identity.factors import Factor

_REQUIRED = UserVerificationRequirement.REQUIRED


def creation_options(url: str, account: Account, known: list[Factor]) -> dict[str, Any]:
    options = webauthn.generate_registration_options(
        rp_id=_site(url)[0],
        rp_name="toolcrib",
        user_name=account.name,
        user_id=hashlib.sha256(account.principal.id.encode()).digest(),
        authenticator_selection=AuthenticatorSelectionCriteria(user_verification=_REQUIRED),
        exclude_credentials=_described(known),
    )
    return options_to_json_dict(options)


def created(url: str, challenge: str, response: str, name: str) -> Factor:
    host, origin = _site(url)
    with _checking():
        verified = webauthn.verify_registration_response(
            credential=response,
            expected_challenge=base64url_to_bytes(challenge),
            expected_rp_id=host,
            expected_origin=origin,
            require_user_verification=True,
        )
    id, key = map(bytes_to_base64url, (verified.credential_id, verified.credential_public_key))
    return Factor(id, "passkey", name, key, verified.sign_count)


def request_options(url: str, known: list[Factor]) -> dict[str, Any]:
    options = webauthn.generate_authentication_options(
        rp_id=_site(url)[0], allow_credentials=_described(known), user_verification=_REQUIRED
    )
    return options_to_json_dict(options)


def signer(url: str, challenge: str, response: str, known: list[Factor]) -> tuple[Factor, int]:
    """The passkey that signed this challenge, and its new signature count."""
    host, origin = _site(url)
    with _checking():
        credential = parse_authentication_credential_json(response)
        factor = {each.id: each for each in known}[bytes_to_base64url(credential.raw_id)]
        verified = webauthn.verify_authentication_response(
            credential=credential,
            expected_challenge=base64url_to_bytes(challenge),
            expected_rp_id=host,
            expected_origin=origin,
            credential_public_key=base64url_to_bytes(factor.material),
            credential_current_sign_count=factor.counter,
            require_user_verification=True,
        )
    return factor, verified.new_sign_count


def _site(url: str) -> tuple[str, str]:
    """The host and the origin, as a browser writes them."""
    parts = urlsplit(url)
    host = (parts.hostname or "").encode("idna").decode()
    with suppress(ValueError):
        ip_address(host)
        host = ""
    if not host or (parts.scheme != "https" and host.rpartition(".")[2] != "localhost"):
        raise FactorError(reasons.PASSKEY_NEEDS_NAME())
    is_usual = parts.port in (None, 443 if parts.scheme == "https" else 80)
    return host, f"{parts.scheme}://{host}{'' if is_usual else f':{parts.port}'}"


def _described(passkeys: list[Factor]) -> list[PublicKeyCredentialDescriptor]:
    return [PublicKeyCredentialDescriptor(id=base64url_to_bytes(each.id)) for each in passkeys]


@contextmanager
def _checking() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # A malformed response fails in any of the library's parsers.
        log.info("A passkey's response was refused: %r", error)
        raise FactorError(reasons.FACTOR_WRONG()) from error
