"""The keys under which tokens are stored. They come from the environment, so no backup has them."""

import os
from base64 import urlsafe_b64encode
from hashlib import sha256

from toolcrib.errors import ToolcribError, needs_extra

VARIABLE = "TOOLCRIB_ENCRYPTION_KEY"
_SHORTEST = 32


class Cipher:
    """Encrypts with the first of the variable's keys, and decrypts with any."""

    def __init__(self) -> None:
        with needs_extra("mcp"):
            from cryptography.fernet import Fernet, InvalidToken, MultiFernet

        keys = os.environ.get(VARIABLE, "").replace(",", " ").split()
        if not keys or min(map(len, keys)) < _SHORTEST:
            raise ToolcribError(
                f"Tokens are stored encrypted, so set {VARIABLE} to a random key of {_SHORTEST} characters "
                "or more, and keep it. `openssl rand -hex 32` makes one."
            )
        self._keys = MultiFernet([Fernet(urlsafe_b64encode(sha256(os.fsencode(k)).digest())) for k in keys])
        self._unreadable = InvalidToken

    def encrypt(self, text: str) -> str:
        return self._keys.encrypt(text.encode()).decode()

    def decrypt(self, sealed: str) -> str | None:
        """None if no key fits, or it was changed."""
        try:
            return self._keys.decrypt(sealed.encode()).decode()
        except self._unreadable:
            return None
