"""The `[server]` table, which is also the keywords of `create_app`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Annotated, Any
from urllib.parse import urlsplit

from toolcrib.base.checks import is_url
from toolcrib.base.errors import ToolcribError
from toolcrib.base.validation import Flag, Must, Text, check_fields

_Table = Annotated[Mapping[str, Any], Must("a table")]
_Origin = Annotated[str, Must("an origin", lambda url: is_url(url) and not urlsplit(url).path)]


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    host: Annotated[Text, Must("a name or an address", quote=True)] = "127.0.0.1"
    port: Annotated[int, Must("from 0 to 65535", ge=0, le=65535, quote=True)] = 8000
    auth: Flag = True
    """Without it every caller is anonymous, and only this machine is served."""
    public_url: Annotated[str, Must("like 'https://tools.example.com'", is_url)] | None = None
    """Where people reach the server, with any prefix. For links, and allowed as a host and an origin."""
    allowed_hosts: Annotated[Sequence[Text], Must("a list of host names", quote=True)] = ()
    """Host names besides localhost and IP addresses, such as "tools.example.com" or "*.internal"."""
    allowed_origins: Annotated[Sequence[_Origin], Must("a list like ['https://app.example.com']")] = ()
    """Other sites whose pages may call the server, such as "https://app.example.com"."""
    drain_seconds: Annotated[float, Must("0 or more", ge=0, lt=1e6, quote=True)] = 20
    """How long running calls get after SIGTERM. Closing may take 5 more, and Kubernetes kills at 30."""
    read_timeout_seconds: Annotated[float, Must("1 or more", ge=1, quote=True)] = 30
    """How long a client may stall over sending a request, or reading its reply."""
    portable_names: Flag = False
    """List tools over MCP only under names of at most 64 letters, digits, `_` and `-`."""
    console: _Table = field(default_factory=dict)
    """The `[console]` table: see `console.settings`."""
    jwt: _Table | None = None
    """See `tokens.TokenSettings`."""
    notifications: _Table | None = None
    """See `notifying.NotificationSettings`."""

    def __post_init__(self) -> None:
        check_fields(Settings, self)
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
