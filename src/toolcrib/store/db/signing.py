"""The audit key, and the signatures made with it."""

import hmac
from dataclasses import dataclass, field
from typing import Any

from toolcrib.base.errors import ToolcribError

_SHORTEST_KEY = 16


@dataclass(frozen=True, slots=True)
class Signer:
    """With no key anyone can sign, so a signature then shows only accidents and careless changes."""

    log: str = ""
    """The log's random name, so that nothing signed in one store passes in another with the same key."""
    key: bytes = field(default=b"", repr=False)
    signed: dict[str, Any] = field(default_factory=dict, init=False, repr=False, compare=False)
    """Some calls that it has just signed, by id. One that is read back unchanged needs no check."""

    def sign(self, text: str) -> str:
        digest = hmac.digest(self.key, f"{self.log} {text}".encode(), "sha256").hex()[:32]
        return f"key:{digest}" if self.key else digest

    def has_signed(self, text: str, signature: object) -> bool:
        return isinstance(signature, str) and hmac.compare_digest(
            self.sign(text).encode(), signature.encode()
        )


def is_keyed(signature: object) -> bool:
    return str(signature).startswith("key:")


def key_bytes(key: str | bytes | None) -> bytes:
    """An empty key is refused too: it is what a variable left blank gives."""
    if key is None:
        return b""
    data = key.encode(errors="surrogateescape") if isinstance(key, str) else key
    if not isinstance(data, bytes) or len(data) < _SHORTEST_KEY:
        raise ToolcribError(
            f"audit_key must be a secret of at least {_SHORTEST_KEY} bytes. Make one: openssl rand -hex 32"
        )
    return data
