"""The `[server]` table, which is also the keywords of `create_app`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from toolcrib.checks import expect, is_url
from toolcrib.errors import ToolcribError


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 8000
    auth: bool = True
    """Without it every caller is anonymous, and only this machine is served."""
    public_url: str | None = None
    """Where people reach the server, with any prefix. For links, and allowed as a host and an origin."""
    allowed_hosts: Sequence[str] = ()
    """Host names besides localhost and IP addresses, such as "tools.example.com" or "*.internal"."""
    allowed_origins: Sequence[str] = ()
    """Other sites whose pages may call the server, such as "https://app.example.com"."""
    drain_seconds: float = 20
    """How long running calls get after SIGTERM. Closing may take 5 more, and Kubernetes kills at 30."""
    console: Mapping[str, Any] = field(default_factory=dict)
    """The `[console]` table: see `console.settings`."""
    jwt: Mapping[str, Any] | None = None
    """See `tokens.TokenSettings`."""
    notifications: Mapping[str, Any] | None = None
    """See `notifying`."""

    def __post_init__(self) -> None:
        expect(isinstance(self.host, str) and bool(self.host), "host", "a name or an address", self.host)
        expect(type(self.port) is int and 0 <= self.port < 65536, "port", "from 0 to 65535", self.port)
        expect(isinstance(self.auth, bool), "auth", "true or false", self.auth)
        url, hosts, origins = self.public_url, self.allowed_hosts, self.allowed_origins
        expect(url is None or is_url(url), "public_url", "like 'https://tools.example.com'", url)
        expect(are_texts(hosts), "allowed_hosts", "a list of host names", hosts)
        are_origins = are_texts(origins) and all(is_url(o) and not urlsplit(o).path for o in origins)
        expect(are_origins, "allowed_origins", "a list like ['https://app.example.com']", origins)
        seconds = self.drain_seconds
        expect(type(seconds) in (int, float) and 0 <= seconds < 1e6, "drain_seconds", "0 or more", seconds)
        expect(isinstance(self.console, Mapping), "console", "a table", type(self.console))
        expect(self.jwt is None or isinstance(self.jwt, Mapping), "jwt", "a table", type(self.jwt))
        table = self.notifications
        expect(table is None or isinstance(table, Mapping), "notifications", "a table", type(table))
        if not self.auth and not is_loopback(self.host):
            raise ToolcribError(
                f"--no-auth works only on loopback, not on {self.host}. "
                "Leave it out, and make a key with `toolcrib keys create NAME`."
            )


def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def are_texts(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(each, str) and each for each in value)
