"""The address rules, as pure functions. Nothing here looks up a name or connects."""

import pytest

from tests.toolkits.internals import address_allowed, host_allowed, may_send_headers, read_rule


@pytest.mark.parametrize(
    ("entry", "host", "port", "allowed"),
    [
        ("example.com", "example.com", 443, True),
        ("Example.COM", "example.com.", 8443, True),
        ("example.com", "www.example.com", 443, False),
        ("example.com", "example.com.evil.test", 443, False),
        ("*.example.com", "a.b.example.com", 443, True),
        ("*.example.com", "badexample.com", 443, False),
        ("*.example.com", "example.com", 443, False),
        ("example.com:443", "example.com", 22, False),
        ("例子.test", "xn--fsqu00a.test", 443, True),
        ("*", "anything.test", 80, True),
        ("*:443", "anything.test", 80, False),
        ("10.0.0.0/8", "10.1.2.3", 80, True),
        ("10.0.0.0/8", "10.1.2.3.evil.test", 80, False),
        ("127.0.0.1", "2130706433", 80, False),
        ("[::1]:8080", "0:0:0:0:0:0:0:1", 8080, True),
        ("::1", "127.0.0.1", 80, False),
    ],
)
def test_an_entry_allows_exactly_the_hosts_and_ports_that_it_names(entry, host, port, allowed):
    assert host_allowed([read_rule(entry)], host, port) is allowed


NOT_PUBLIC = """0.0.0.0 127.0.0.1 127.9.9.9 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200
    168.63.129.16 192.0.0.192 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 fe80::1%eth0 fd00:ec2::254
    fec0::1 ff02::1 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1"""


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_no_name_or_wildcard_vouches_for_a_private_address(address):
    rules = [read_rule(entry) for entry in ("*", "example.com", "localhost")]
    assert not address_allowed(rules, "example.com", address, 80)


@pytest.mark.parametrize("address", ["93.184.215.14", "172.32.0.1", "2606:4700::1", "64:ff9b::5db8:d70e"])
def test_public_addresses_pass(address):
    assert address_allowed([read_rule("example.com")], "example.com", address, 443)


def test_a_private_address_passes_only_as_listed():
    rules = [read_rule(entry) for entry in ("wiki.test", "10.1.0.0/16", "192.168.0.5:80", "localhost:8080")]
    assert address_allowed(rules, "wiki.test", "10.1.2.3", 443)
    assert not address_allowed(rules, "wiki.test", "10.2.2.3", 443)
    assert address_allowed(rules, "wiki.test", "192.168.0.5", 80)
    assert not address_allowed(rules, "wiki.test", "192.168.0.5", 22)
    assert address_allowed(rules, "localhost", "::1", 8080)
    assert not address_allowed(rules, "localhost", "10.2.2.3", 8080)
    assert not address_allowed(rules, "wiki.test", "127.0.0.1", 8080)


@pytest.mark.parametrize(
    ("entry", "scheme", "address", "sent"),
    [
        ("api.test", "https", "93.184.216.34", True),
        ("api.test", "http", "93.184.216.34", False),
        ("api.test:443", "http", "93.184.216.34", False),
        ("api.test:80", "http", "93.184.216.34", True),
        ("api.test", "http", "10.1.0.7", True),
    ],
)
def test_credentials_do_not_cross_the_internet_in_the_clear_unasked(entry, scheme, address, sent):
    assert may_send_headers(read_rule(entry), scheme, [address]) is sent
