"""The audit key, and the signatures made with it."""

import hmac
from typing import Any

from toolcrib.base.errors import ToolcribError

_SHORTEST_KEY = 16


class Signer:
    """With no key anyone can sign, so a signature then shows only accidents and careless changes."""

    def __init__(self, log: str = "", key: bytes = b"") -> None:
        self.log, self.key = log, key
        """The log's random name, so that nothing signed in one store passes in another with the same key."""
        self.signed: dict[str, Any] = {}
        """Some calls that it has just signed, by id. One that is read back unchanged needs no check."""
        self.head: Any = None
        """Likewise, the head of the chain that it signed last."""
        self._keyed = hmac.new(key, f"{log} ".encode(), "sha256")

    def sign(self, text: str) -> str:
        (mac := self._keyed.copy()).update(text.encode())
        return f"key:{mac.hexdigest()[:32]}" if self.key else mac.hexdigest()[:32]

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
