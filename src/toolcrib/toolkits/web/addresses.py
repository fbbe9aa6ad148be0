"""Which hosts and addresses may be reached. Pure rules: nothing here looks up a name or connects."""

import re
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import NamedTuple

from toolcrib.base.errors import ToolcribError

Address = IPv4Address | IPv6Address

_ENTRY = re.compile(r"(?:\[(?P<bracketed>[^\]]+)\]|(?P<host>[^:]+))(?::(?P<port>[0-9]{1,5}))?")
_NAME = re.compile(r"\*|(\*\.)?([\w-]+\.)*[\w-]+")
_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# Some Python versions call these global: protocol assignments, tunnels to IPv4, and Azure's host agent.
_NOT_PUBLIC = tuple(map(ip_network, ("192.0.0.0/24", "2001::/23", "2002::/16", "168.63.129.16/32")))


class Rule(NamedTuple):
    """One entry of `allow`: a name, `*.name`, `*`, an address or a network, with or without a port."""

    target: str | IPv4Network | IPv6Network
    port: int | None

    def covers(self, host: str | Address, port: int) -> bool:
        if self.port not in (None, port):
            return False
        if not isinstance(self.target, str):
            return not isinstance(host, str) and host in self.target
        if self.target == "*":
            return True
        wild = self.target.startswith("*.")
        return isinstance(host, str) and (host.endswith(self.target[1:]) if wild else host == self.target)


def read_rule(entry: str) -> Rule:
    with suppress(ValueError):
        return Rule(ip_network(entry), None)
    if match := _ENTRY.fullmatch(entry):
        host, port = match["bracketed"] or match["host"], int(match["port"]) if match["port"] else None
        with suppress(ValueError):
            return Rule(ip_network(host), port)
        with suppress(UnicodeError):
            if _NAME.fullmatch(name := host.lower().removesuffix(".").encode("idna").decode()):
                return Rule(name, port)
    raise ToolcribError(
        f"The http toolkit: {entry!r} is not a host. Write it like example.com, *.example.com, "
        "localhost:8080 or 10.0.0.0/8, with no scheme or path."
    )


def read_host(host: str) -> str | Address:
    """A URL's host, in ASCII, as the rules compare it."""
    try:
        return ip_address(host)
    except ValueError:
        return host.lower().removesuffix(".")


def host_allowed(rules: list[Rule], host: str, port: int) -> bool:
    return any(rule.covers(read_host(host), port) for rule in rules)


def address_allowed(rules: list[Rule], host: str, address: str, port: int) -> bool:
    """Whether `host` may be reached at `address`: a public one, or one that `allow` itself spells out.

    A name never vouches for a private address, since whoever runs its DNS can point it anywhere.
    """
    actual = _unwrapped(ip_address(address))
    if _is_public(actual):
        return True
    return any(
        rule.covers(actual, port)
        if not isinstance(rule.target, str)
        else rule.target == "localhost" and actual.is_loopback and rule.covers(read_host(host), port)
        for rule in rules
    )


def may_send_headers(rule: Rule, scheme: str, addresses: list[str]) -> bool:
    """The model chooses the scheme, so credentials cross the internet in the clear only if a port says so."""
    if scheme == "https" or rule.port not in (None, 443):
        return True
    return not any(_is_public(_unwrapped(ip_address(address))) for address in addresses)


def _unwrapped(address: Address) -> Address:
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address in _NAT64):
        return IPv4Address(address.packed[-4:])
    return address


def _is_public(address: Address) -> bool:
    if address.is_multicast or any(address in network for network in _NOT_PUBLIC):
        return False
    return address.is_global and (address.version == 4 or address in _GLOBAL_UNICAST)
