"""Connecting one's own account at an upstream, by the link that a refused call gives."""

import html
import re
import subprocess
import time
from contextlib import ExitStack
from http.client import HTTPConnection
from itertools import count

import httpx2
import psycopg
import pytest
from playwright.sync_api import expect

from tests.loopback import LoopbackServer, QuietHandler
from tests.server.console.people import press, text_of
from tests.server.processes import serving
from tests.server.serving import http_client
from tests.sources.oauth.conftest import encryption_key, provider, shared_tracker, tracker  # noqa: F401
from tests.sources.oauth.protected import secrets_from
from tests.sources.upstreams import open_gateway, write_config
from tests.support import eventually
from toolcrib import Principal

API = "urn:jwt:toolcrib"
NOT_YOURS = "for another person or another browser"


@pytest.fixture
def registry(tmp_path, tracker):  # noqa: F811
    with open_gateway(tmp_path, {"工单": tracker.settings}) as gateway:
        yield gateway


@pytest.fixture
def come_back(openid_provider):
    """Opens a link and signs in at the upstream. Gives the address that the browser is sent back to."""

    def follow(visitor, link, subject):
        there = html.unescape(re.search(r'class="button primary" href="(.*?)"', visitor.get(link).text)[1])
        return httpx2.URL(openid_provider.authorize(there, subject)).raw_path.decode()

    return follow


def link_for(registry, name):
    result = registry.execute("工单__connect", {}, principal=Principal(f"user:{name}"))
    return httpx2.URL(result.reason.values["how"].values["url"]).raw_path.decode()


def test_a_link_connects_only_the_caller_that_it_was_made_for(registry, visitor, come_back):
    ann, eve, link = visitor("ann"), visitor("eve"), link_for(registry, "ann")
    assert visitor().get(link).headers["location"].startswith("/sign-in?next=")
    assert (refused := eve.get(link)).status_code == 403
    assert NOT_YOURS in text_of(refused)

    # Eve starts for herself, and Ann is led to sign in there. Or Eve's own code is sent to Ann's browser.
    for subject in ("ann-there", "eve-there"):
        assert NOT_YOURS in text_of(ann.get(come_back(eve, link_for(registry, "eve"), subject)))
    back, elsewhere = come_back(ann, link, "ann-there"), visitor()
    elsewhere.sign_in("ann")
    for other in (eve, elsewhere):
        assert NOT_YOURS in text_of(other.get(back))
    assert all("工单 Not connected" in each.read("/account") for each in (ann, eve))

    assert ann.get(back).headers["location"] == "/account"
    assert "工单 Connected" in ann.read("/account")
    assert "工单 Not connected" in eve.read("/account")
    eventually(lambda: registry.tools()[0].name != "工单__connect")
    assert registry.execute("工单__whoami", {}, principal=Principal("user:ann")).text == "ann-there"

    assert eve.post("/account/disconnect", source="工单").status_code == 303
    assert "工单 Connected" in ann.read("/account")


def test_a_person_who_declines_is_told_so_in_their_language(registry, visitor, come_back):
    ann = visitor("ann")
    page = ann.get(come_back(ann, link_for(registry, "ann"), ""), headers={"Accept-Language": "zh-CN"})
    assert "未获得 工单 的授权" in text_of(page)
    assert ann.get("/connect/nothing").status_code == 404


def test_a_caller_who_cannot_sign_in_gets_the_command(server):
    reply = server.client(name="ci").post("/v1/tools/工单__connect/call").json()
    assert reply["text"].endswith("toolcrib login '工单' --caller key:ci")


class Balancer(LoopbackServer):
    """Takes turns, but sends each return from the provider to the replica that did not begin it."""

    def __init__(self):
        self.replicas, self.turns = [], count()
        super().__init__(_Forwarder)

    def handle_error(self, request, client_address):
        """A browser hangs up when it likes."""


class _Forwarder(QuietHandler):
    def forward(self):
        is_start = re.match(r"/(sign-in/sso|connect/[^/?]+)(\?|$)", self.path)
        turn = 0 if is_start else 1 if "code=" in self.path else next(self.server.turns) % 2
        replica = HTTPConnection(self.server.replicas[turn].url.removeprefix("http://"))
        replica.request(self.command, self.path, self.read_body(), self.headers)
        reply = replica.getresponse()
        self.send_response(reply.status)
        for name, value in reply.getheaders():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.read())
        replica.close()

    do_GET = do_POST = forward


def test_two_people_on_two_replicas(browse, provider, tracker, postgres, postgres_url, tmp_path):  # noqa: F811
    def start():
        for replica in balancer.replicas:
            replica.process.kill()
        balancer.replicas = [stack.enter_context(serving(tmp_path)) for _ in range(2)]

    def calls(name, tool="whoami"):
        """Their agent's call to each replica."""
        with http_client(url, agents[name]) as http:
            return [http.post(f"{r.url}/v1/tools/tracker__{tool}/call").json() for r in balancer.replicas]

    def texts(name):
        return [reply["text"] for reply in calls(name)]

    def link_in(replies):
        assert {(reply["status"], reply["reason"]["code"]) for reply in replies} == {
            ("denied", "not_connected")
        }
        return replies[0]["text"].split()[-1]

    def sign_in(name, link):
        page = browse(link)
        page.get_by_role("link", name=re.compile("single sign-on")).click()
        page.fill("[name=login]", name)
        page.keyboard.press("Enter")
        return page

    def go_on(page):
        page.get_by_role("link", name=re.compile("^Continue at")).click()
        expect(page.locator("#connections")).to_contain_text("tracker Connected")

    with Balancer() as balancer, ExitStack() as stack:
        url = balancer.url.replace("127.0.0.1", "localhost")
        write_config(
            tmp_path,
            {"tracker": tracker.settings},
            store=postgres_url,
            server={"public_url": url, "jwt": {"issuer": provider.issuer, "audience": API}},
            console={"sso": provider.register(f"{url}/sign-in/callback")},
        )
        start()
        agents = {
            name: provider.tokens(provider.person(name), API)["access_token"] for name in ("ann", "bob")
        }

        anns_link = link_in(calls("ann", "connect"))
        bob = sign_in("bob", anns_link)
        expect(bob.locator("main")).to_contain_text(NOT_YOURS)
        go_on(ann := sign_in("ann", anns_link))
        eventually(lambda: texts("ann") == ["ann"] * 2)
        tracker.calls.clear()
        bob.goto(link_in(calls("bob")))
        assert not tracker.calls

        provider.set_token_seconds(1)
        go_on(bob)
        provider.set_token_seconds(600)
        time.sleep(1)
        assert not provider.introspect(provider.issued()[-1]["access_token"])["active"]
        assert (texts("ann"), texts("bob")) == (["ann"] * 2, ["bob"] * 2)
        assert [reply["sub"] for reply in provider.issued() if reply["grant_type"] == "refresh_token"] == [
            "bob"
        ]
        assert calls("bob", "echo_token")[0]["text"] == "Bearer [redacted]"

        provider.revoke("ann")
        ann.goto(link_in(calls("ann")))
        assert texts("bob") == ["bob"] * 2
        go_on(ann)

        start()
        assert (texts("ann"), texts("bob")) == (["ann"] * 2, ["bob"] * 2)

        press(bob, "Remove")
        expect(bob.locator("#connections")).to_contain_text("tracker Not connected")
        link_in(calls("bob"))
        for page in (ann, bob):
            page.close()

    stored = bytes_of(postgres, postgres_url)
    logged = b"".join(path.read_bytes() for path in tmp_path.glob("*.log"))
    assert b"tracker__echo_token" in stored and b"tools at" in logged
    assert [token for token in map(str.encode, secrets_from(provider)) if token in stored + logged] == []


def bytes_of(postgres, url):
    """A database's files, which keep old rows too, and its dump, in which nothing is compressed."""
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CHECKPOINT")
        [(number,)] = connection.execute("SELECT oid FROM pg_database WHERE datname = current_database()")
    files = (postgres.folder / "data" / "base" / str(number)).iterdir()
    dump = subprocess.run([postgres.bin / "pg_dump", url], capture_output=True, check=True).stdout
    return dump + b"".join(path.read_bytes() for path in files)
