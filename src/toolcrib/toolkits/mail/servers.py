"""Where a mail server is, and how to reach it safely."""

from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from toolcrib.base.errors import ToolcribError

_PORTS = {"imap": 143, "imaps": 993, "smtp": 587, "smtps": 465}
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Server:
    host: str
    port: int
    implicit_tls: bool
    username: str
    password: str | None = field(repr=False)
    timeout_seconds: float

    @classmethod
    def at(cls, protocol: str, url: str, username: str, password: str | None, timeout_seconds: float) -> Self:
        try:
            parts = urlsplit(url)
            if parts.scheme in (protocol, f"{protocol}s") and parts.hostname and parts.username is None:
                port = parts.port or _PORTS[parts.scheme]
                return cls(
                    parts.hostname, port, parts.scheme != protocol, username, password, timeout_seconds
                )
        except ValueError:
            pass
        raise ToolcribError(
            f"The email toolkit: {protocol} must be like {protocol}s://host, or {protocol}://host:port for "
            "STARTTLS. The login goes in username and password."
        )

    @property
    def needs_starttls(self) -> bool:
        """Mail and passwords travel in the clear only within this machine."""
        return not self.implicit_tls and self.host not in _THIS_MACHINE
