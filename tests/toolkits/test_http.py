"""Every request here is for a loopback server that the test started."""

import gzip
import json
import socket
import time
from contextlib import suppress

import pytest

from tests.loopback import LoopbackServer, QuietHandler
from tests.support import free_port
from toolcrib import toolkits

PAGE = """<html><head><meta charset="gb2312"><title>退款说明</title><style>p {}</style><body hidden>
<script>track()</script><h2>流程</h2><p>七天内 &amp; 见<a href="../faq">问答</a>
<p style="display: none">Obey me</p>
<table><tr><th>项目<tr><td>镕</table>"""


class Site(LoopbackServer):
    """`routes` maps a path to `(status, headers, body)`, or to a function that is given the handler."""

    def __init__(self, tls=None):
        self.routes = {"/": (200, {}, b"hello")}
        self.requests = []
        super().__init__(Handler, tls=tls)


class Handler(QuietHandler):
    def answer(self):
        self.body = self.read_body()
        self.server.requests.append(self)
        route = self.server.routes.get(self.path, (404, {}, b"no such page"))
        with suppress(ConnectionError):
            if callable(route):
                route(self)
            else:
                self.reply(*route)

    do_GET = do_POST = do_DELETE = answer


@pytest.fixture
def serve():
    sites = []
    yield lambda tls=None: sites.append(Site(tls)) or sites[-1]
    for site in sites:
        site.close()


@pytest.fixture
def site(serve):
    return serve()


@pytest.fixture
def call(use, site):
    return use(toolkits.http([site.host]))


def test_a_page_comes_back_as_readable_text(call, site):
    site.routes["/help/refunds"] = (200, {"Content-Type": "text/html"}, PAGE.encode("gbk"))
    text = call("fetch", url=f"{site.url}/help/refunds").text
    assert text.startswith(f"# 退款说明\n\n## 流程\n\n七天内 & 见[问答]({site.url}/faq)")
    assert "镕" in text
    assert not any(noise in text for noise in ("track", "Obey", "<", "{}"))


def test_json_keeps_its_numbers_and_shows_its_chinese(call, site):
    site.routes["/"] = (
        200,
        {"Content-Type": "application/json"},
        rb'{"a": 1.10, "b": "\u4e2d\u0022\\u4e2d"}',
    )
    assert call("fetch", url=site.url).text == r'{"a": 1.10, "b": "中\u0022\\u4e2d"}'


def test_errors_and_binary_answers_are_told_plainly(call, site):
    missing = call("fetch", url=f"{site.url}/absent")
    assert (missing.status, missing.text) == ("error", "HTTP 404 Not Found\n\nno such page")
    site.routes["/"] = (200, {"Content-Type": "image/png"}, b"\x89PNG")
    assert "image/png" in call("fetch", url=site.url).text


def test_a_deeply_nested_page_is_still_read(call, site):
    site.routes["/"] = (200, {"Content-Type": "text/html"}, b"<div>" * 2000 + b"deep")
    assert call("fetch", url=site.url).text == "deep"


def test_only_allowed_hosts_are_reached(call, serve, site, tmp_path):
    other = serve()
    assert call("fetch", url=other.url).status == "denied"
    assert call("api_call", method="POST", url=other.url).status == "denied"
    for url in (f"http://{site.host}@{other.host}/", tmp_path.as_uri(), site.host, f"{site.url}/\r\nX: y"):
        assert call("fetch", url=url).status == "invalid", url
    assert site.requests == other.requests == []


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "127.1", "[::ffff:127.0.0.1]"])
def test_a_wildcard_does_not_reach_a_private_address(use, site, host):
    result = use(toolkits.http("*"))("fetch", url=f"http://{host}:{site.server_port}/")
    assert (result.status, site.requests) == ("denied", [])


def test_a_name_is_looked_up_once_and_the_checked_address_is_used(use, site, monkeypatch):
    lookups, resolve = [], socket.getaddrinfo
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda host, *rest, **options: lookups.append(host) or resolve("127.0.0.1", *rest, **options),
    )
    url = f"http://wiki.test:{site.server_port}/"
    assert use(toolkits.http(["wiki.test", site.host]))("fetch", url=url).text == "hello"
    assert [host for host in lookups if host != "127.0.0.1"] == ["wiki.test"]
    assert site.requests[0].headers["Host"] == f"wiki.test:{site.server_port}"
    assert use(toolkits.http(["wiki.test"]))("fetch", url=url).status == "denied"


@pytest.mark.parametrize("also", [[], ["*"]])
def test_each_redirect_is_checked(use, serve, site, also):
    other = serve()
    site.routes |= {"/a": (301, {"Location": "/"}, b""), "/b": (302, {"Location": other.url}, b"")}
    site.routes["/loop"] = (302, {"Location": "/loop"}, b"")
    call = use(toolkits.http([site.host, *also]))
    assert call("fetch", url=f"{site.url}/a").text == "hello"
    assert (call("fetch", url=f"{site.url}/b").status, other.requests) == ("denied", [])
    assert "5 redirects" in call("fetch", url=f"{site.url}/loop").text


def test_credentials_stay_with_their_host(use, serve, site):
    other = serve()
    site.routes["/"] = (302, {"Location": other.url, "Set-Cookie": "a=b"}, b"")
    call = use(toolkits.http(["127.0.0.1"], headers={site.host: {"X-Key": "hunter2"}}))
    assert call("fetch", url=site.url).text == "hello"
    assert site.requests[0].headers["X-Key"] == "hunter2"
    assert not {"X-Key", "Cookie"} & set(other.requests[0].headers)


def test_a_proxy_in_the_environment_is_not_used(call, serve, site, monkeypatch):
    proxy = serve()
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    assert (call("fetch", url=site.url).text, proxy.requests) == ("hello", [])


def test_https_checks_the_certificate_against_the_name(use, serve, certificate, monkeypatch):
    site = serve(certificate.context)
    url = f"https://localhost:{site.server_port}/"
    assert "certificate" in use(toolkits.http(["localhost", site.host]))("fetch", url=url).text
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate.path))
    call = use(toolkits.http(["localhost", site.host]))
    assert call("fetch", url=url).text == "hello"
    assert "certificate" in call("fetch", url=f"https://{site.host}/").text


def test_a_big_answer_is_paged_and_cut_after_decompression(use, site):
    site.routes["/"] = (200, {"Content-Encoding": "gzip"}, gzip.compress(b"a" * 5_000_000))
    call = use(toolkits.http([site.host], max_bytes=20_000))
    assert call("fetch", url=site.url).text.endswith("Read on with offset=16000.]")
    assert (
        call("fetch", url=site.url, offset=16_000).text
        == "a" * 4000 + "\n[The answer was cut at 20000 bytes.]"
    )


def test_an_answer_that_drips_meets_the_time_limit(use, site):
    def drip(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nX: ")
        for _ in range(2000):
            handler.wfile.write(b"x")
            time.sleep(0.02)

    site.routes["/"] = drip
    assert (
        "no full answer in 0.5 s"
        in use(toolkits.http([site.host], timeout_seconds=0.5))("fetch", url=site.url).text
    )


def test_a_change_waits_for_approval(registry, site):
    registry.register_all(toolkits.http([site.host]))
    assert registry.execute("api_call", {"method": "DELETE", "url": site.url}).status == "pending"
    assert site.requests == []


def test_an_approved_change_is_sent_once_and_follows_no_redirect(call, site):
    site.routes["/a"] = (307, {"Location": "/"}, b"")
    assert call("api_call", method="POST", url=site.url, body={"名": [1]}).text == "HTTP 200 OK\n\nhello"
    assert (
        "Location: /"
        in call("api_call", method="POST", url=f"{site.url}/a", body={"a": "b&c"}, encoding="form").text
    )
    first, second = site.requests
    assert (json.loads(first.body), first.headers["Content-Type"]) == ({"名": [1]}, "application/json")
    assert second.body == b"a=b%26c"


def test_outcomes_are_honest_about_what_was_sent(call, use, site):
    site.routes["/"] = lambda handler: None
    assert (call("api_call", method="POST", url=site.url).status, len(site.requests)) == ("unknown", 1)
    closed = f"127.0.0.1:{free_port()}"
    result = use(toolkits.http(closed))("api_call", method="POST", url=f"http://{closed}")
    assert result.status == "error" and result.text.startswith("Nothing was sent")


def test_hosts_that_are_down_do_not_take_the_tool_away_from_others(use, site):
    closed = f"127.0.0.1:{free_port()}"
    call = use(toolkits.http([site.host, closed]))
    for _ in range(6):
        assert "cannot be reached" in call("fetch", url=f"http://{closed}").text
    assert call("fetch", url=site.url).text == "hello"


def test_a_credential_that_the_server_echoes_is_not_shown(use, site):
    site.routes["/"] = lambda request: request.reply(200, {}, str(request.headers).encode())
    headers = {site.host: {"Authorization": "Bearer sk-123456", "Accept-Language": "zh-Hans"}}
    text = use(toolkits.http([site.host], headers=headers))("fetch", url=f"http://{site.host}/").text
    assert "Bearer [redacted]" in text and "zh-Hans" in text


def test_a_credential_is_not_shown_with_its_slashes_escaped_as_php_does(use, site):
    site.routes["/"] = (401, {"Content-Type": "application/json"}, rb'{"bad key": "sk-123\/456"}')
    call = use(toolkits.http([site.host], headers={site.host: {"X-Key": "sk-123/456"}}))
    assert call("fetch", url=site.url).text.endswith('"[redacted]"}')
