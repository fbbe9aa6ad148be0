"""Six-digit codes: those of an authenticator app, and those that we send."""

import hashlib
import hmac
import secrets
import time
import unicodedata
from typing import NamedTuple

import pyotp
from pyotp.exceptions import OTPVerificationError


class Setup(NamedTuple):
    secret: str
    """To type into the app."""
    uri: str
    """The same as an `otpauth://` link, to open or to show as a QR code."""


def setup_of(secret: str, name: str) -> Setup:
    return Setup(secret, pyotp.TOTP(secret).provisioning_uri(name, issuer_name="toolcrib"))


def new_secret() -> str:
    return pyotp.random_base32()


def time_step(secret: str, typed: str) -> int | None:
    """The step whose code this is. One step either way is allowed, for clocks and slow fingers."""
    try:
        return pyotp.TOTP(secret).verify_and_get_timecode(_plain(typed), for_time=time.time(), valid_window=1)
    except OTPVerificationError:
        return None


def new_code() -> tuple[str, str]:
    """A code to send, and what to store of it."""
    code = f"{secrets.randbelow(10**6):06}"
    return code, _hashed(code, secrets.token_hex(16))


def is_code(typed: str, stored: str) -> bool:
    return hmac.compare_digest(_hashed(_plain(typed), stored.partition(":")[0]), stored)


def _hashed(code: str, salt: str) -> str:
    # A slow hash, since a fast one gives up six digits in a second.
    return f"{salt}:{hashlib.scrypt(code.encode(), salt=salt.encode(), n=2**14, r=8, p=1).hex()}"


def _plain(typed: str) -> str:
    """Apps show "123 456", and Chinese keyboards type full-width digits."""
    return "".join(c for c in unicodedata.normalize("NFKC", typed[:100]) if c.isascii() and c.isalnum())
