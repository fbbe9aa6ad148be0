"""The keys under which secrets are stored. They are kept apart from the store, so no backup has them."""

from __future__ import annotations

import os
from base64 import urlsafe_b64encode
from functools import cached_property
from hashlib import sha256
from typing import TYPE_CHECKING

from toolcrib.base.errors import ToolcribError

if TYPE_CHECKING:
    from cryptography.fernet import MultiFernet

VARIABLE = "TOOLCRIB_ENCRYPTION_KEY"
MARK = "encrypted:"
"""Starts an encrypted value, in a column that holds clear ones where no key is set."""
_SHORTEST = 32


class Cipher:
    """Encrypts with the first key, and decrypts with any. The variable's come before those given."""

    def __init__(self, keys: str = "") -> None:
        self._keys = f"{os.environ.get(VARIABLE, '')} {keys}".replace(",", " ").split()
        if self._keys:
            self.require_key()

    def __bool__(self) -> bool:
        return bool(self._keys)

    def require_key(self) -> None:
        if min(map(len, self._keys), default=0) < _SHORTEST:
            raise ToolcribError(
                f"Secrets are stored encrypted, so set {VARIABLE} to a random key of {_SHORTEST} characters "
                "or more, and keep it. `openssl rand -hex 32` makes one."
            )

    def encrypt(self, text: str) -> str:
        return self._fernet.encrypt(text.encode(errors="surrogatepass")).decode()

    def decrypt(self, sealed: str) -> str | None:
        """None if no key fits, or it was changed."""
        from cryptography.fernet import InvalidToken

        try:
            return self._fernet.decrypt(sealed.encode()).decode(errors="surrogatepass") if self else None
        except InvalidToken:
            return None

    def hide(self, text: str) -> str:
        """Encrypted and marked, if there is a key."""
        return MARK + self.encrypt(text) if self and text and not is_encrypted(text) else text

    def reveal(self, stored: str) -> str:
        """What no key here decrypts stays hidden, so that it can still be written back."""
        return (is_encrypted(stored) and self.decrypt(stored.removeprefix(MARK))) or stored

    @cached_property
    def _fernet(self) -> MultiFernet:
        from cryptography.fernet import Fernet, MultiFernet

        return MultiFernet([Fernet(urlsafe_b64encode(sha256(os.fsencode(k)).digest())) for k in self._keys])


def is_encrypted(text: str) -> bool:
    return text.startswith(MARK)
