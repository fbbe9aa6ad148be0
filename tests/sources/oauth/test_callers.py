"""Each caller reaches an MCP upstream as themselves."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from mcp import Client

from tests.server.serving import served
from tests.sources.oauth.protected import Tracker, connect, logins_of, secrets_from
from tests.sources.upstreams import open_gateway, write_config
from tests.support import eventually
from toolcrib import Principal

ANN, BOB = Principal("ann"), Principal("bob")


def names(registry):
    return sorted(tool.name for tool in registry.tools())


def connected(registry, provider, *callers):
    for caller in callers:
        connect(registry, provider, caller)
    eventually(lambda: "tracker__whoami" in names(registry))
    return registry


def whoami(registry, caller):
    result = registry.execute("tracker__whoami", {}, principal=caller)
    return result.text if result.status == "ok" else (result.status, result.reason.code)


NOT_CONNECTED = ("denied", "not_connected")


@pytest.fixture
def gateway(tmp_path, tracker):
    with open_gateway(tmp_path, {"tracker": tracker.settings}) as opened:
        yield opened


def test_until_somebody_connects_one_tool_says_how(tmp_path, tracker, provider, execute):
    source = tracker.settings | {"include": ["whoami"]}
    guards = {
        "tools": {"tracker__whoami": {"roles": ["staff"]}},
        "policy": {"rules": [{"tool": "tracker__x"}]},
    }
    with open_gateway(tmp_path, {"tracker": source}, **guards) as gateway:
        assert names(gateway) == ["tracker__connect"]
        result = execute(gateway, "tracker__connect", {}, principal=Principal("安 娜", tenant="acme"))
        assert (result.status, result.reason.code) == NOT_CONNECTED
        assert result.text.endswith("toolcrib login tracker --caller '安 娜' --tenant acme")

        connect(gateway, provider, ANN)
        eventually(lambda: gateway.tools(principal=Principal("ann", ["staff"]))[0].name == "tracker__whoami")
        assert names(gateway) == []


@pytest.mark.parametrize("protocol", ["stateless", "sessions", "sse"])
def test_calls_side_by_side_each_arrive_as_their_own_caller(tmp_path, provider, protocol):
    callers = {"ann": ANN, "bob": BOB, "acme-ann": Principal("ann", tenant="acme")}
    with (
        Tracker(provider, protocol).running() as tracker,
        open_gateway(tmp_path, {"tracker": tracker.settings}) as gateway,
    ):
        for subject, caller in callers.items():
            connect(gateway, provider, caller, subject)
        connected(gateway, provider)
        with ThreadPoolExecutor(9) as pool:
            answers = pool.map(lambda subject: whoami(gateway, callers[subject]), [*callers] * 6)
        assert list(answers) == [*callers] * 6
        assert whoami(gateway, Principal("ann", tenant="globex")) == NOT_CONNECTED
        assert len(tracker.calls) == 18


def test_a_session_that_the_server_forgot_is_made_again(tmp_path, provider):
    tracker = Tracker(provider, "sessions")
    with tracker.running():
        gateway = connected(open_gateway(tmp_path, {"tracker": tracker.settings}), provider, ANN, BOB)
        assert whoami(gateway, BOB) == "bob"
    with tracker.running(), gateway:
        assert whoami(gateway, BOB) == "bob"
        connect(gateway, provider, BOB, "bobs-other-account")
        assert whoami(gateway, BOB) == "bobs-other-account"
    assert tracker.calls == ["bob", "bob", "bobs-other-account"]


def test_nobody_is_asked_to_approve_a_call_that_cannot_run(gateway, provider, tracker):
    connected(gateway, provider, ANN)
    for _ in range(10):  # Nor does it open the breaker.
        assert gateway.execute("tracker__close_issue", {}, principal=BOB).status == "denied"
    assert not gateway.approvals.pending()

    connect(gateway, provider, BOB)
    waiting = gateway.execute("tracker__close_issue", {}, principal=BOB)
    gateway.approvals.approve(waiting.id, by=Principal("ann", ["approver"]))
    assert gateway.resume(waiting.id).text == "bob"


def test_a_revoked_caller_is_sent_to_connect_and_pays_no_quota(tmp_path, provider, tracker):
    policy = {"quotas": [{"tool": "tracker__whoami", "at_most": 1}]}
    with open_gateway(tmp_path, {"tracker": tracker.settings}, policy=policy) as gateway:
        connected(gateway, provider, ANN, BOB)
        provider.revoke("ann")  # The list was taken as her.
        assert whoami(gateway, ANN) == NOT_CONNECTED
        assert logins_of(gateway).state(ANN) == "expired"
        assert whoami(gateway, BOB) == "bob"
    with open_gateway(tmp_path, {"tracker": tracker.settings}, policy=policy) as gateway:
        assert "tracker__whoami" in names(gateway)
        connect(gateway, provider, ANN)
        assert whoami(gateway, ANN) == "ann"


def test_a_fault_with_one_account_takes_the_source_from_nobody_else(tmp_path, provider):
    with Tracker(provider).running() as tracker:
        with open_gateway(tmp_path, {"tracker": tracker.settings}) as gateway:
            connected(gateway, provider, ANN, BOB)
        tracker.broken.add("ann")
        with open_gateway(tmp_path, {"tracker": tracker.settings}) as gateway:
            assert (whoami(gateway, ANN)[0], whoami(gateway, BOB)) == ("unavailable", "bob")


def test_racing_replicas_refresh_once(tmp_path, store, provider, tracker):
    def refreshes():
        return sum(r["grant_type"] == "refresh_token" and r["sub"] == "cy" for r in provider.issued())

    cy, sources = Principal("cy"), {"tracker": tracker.settings}
    with (
        open_gateway(tmp_path, sources, store=store) as one,
        open_gateway(tmp_path, sources, store=store) as two,
    ):
        connected(one, provider, ANN)
        connected(two, provider)
        provider.set_token_seconds(1)
        connect(one, provider, cy)
        provider.set_token_seconds(600)
        before = refreshes()
        time.sleep(1)
        with ThreadPoolExecutor(12) as pool:
            assert list(pool.map(whoami, [one, two] * 6, [cy] * 12)) == ["cy"] * 12
        assert refreshes() == before + 1


def test_no_token_reaches_a_result_the_store_or_a_log(tmp_path, gateway, provider, caplog):
    caplog.set_level(logging.DEBUG)
    connected(gateway, provider, ANN, BOB)
    result = gateway.execute("tracker__echo_token", {}, principal=BOB)
    assert result.status == "ok"
    assert result.text.startswith("Bearer [")
    gateway.close()
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("toolcrib.db*"))
    # The upstream runs in this process too, and may log what it likes.
    logged = "".join(r.getMessage() for r in caplog.records if not r.name.startswith(("mcp.server", "sse_")))
    for token in secrets_from(provider):
        assert token.encode() not in stored
        assert token not in logged + repr(result) + repr(result.parts)


def test_one_callers_resources_and_instructions_are_not_shown_to_all(gateway, provider):
    async def visit(url):
        async with Client(f"{url}/mcp") as client:
            listed, read = await client.list_resources(), await client.read_resource("tracker://me")
            return client.instructions or "", listed.resources, read.contents[0].text

    connected(gateway, provider, ANN)
    with served(gateway, auth=False) as server:
        connect(gateway, provider, Principal("anonymous"), "bob")
        instructions, listed, read = asyncio.run(visit(server.url))
    assert "For whoever asked" not in instructions and (listed, read) == ([], "bob")


def test_removing_a_connection_revokes_its_tokens(gateway, provider):
    connected(gateway, provider, ANN)
    token = provider.issued()[-1]["refresh_token"]
    assert logins_of(gateway).remove(ANN, by=ANN)
    assert not provider.introspect(token)["active"]
    assert whoami(gateway, ANN) == NOT_CONNECTED
    events = [(event.kind, event.detail) for event in gateway.audit.events()]
    assert events == [("connected", "tracker: ann"), ("disconnected", "tracker: ann")]


def test_connections_outlive_a_reload_but_never_follow_a_new_address(tmp_path, provider, tracker):
    with (
        open_gateway(tmp_path, {}) as gateway,
        Tracker(provider).running() as other,
        served(gateway) as server,
    ):
        reload = partial(server.client("admin").post, "/v1/reload")
        write_config(tmp_path, {"tracker": tracker.settings})
        assert reload().json()["added"] == ["tracker__connect"]
        connected(gateway, provider, ANN)
        for change in ({"labels": ["untrusted"]}, {"connect_timeout_seconds": 9}):
            write_config(tmp_path, {"tracker": tracker.settings | change})
            assert reload().json()["removed"] == []
            assert (whoami(gateway, ANN), whoami(gateway, BOB)) == ("ann", NOT_CONNECTED)

        write_config(tmp_path, {"tracker": tracker.settings | {"url": f"{tracker.url}-misspelt"}})
        assert "cannot be used" in reload().text

        write_config(tmp_path, {"tracker": other.settings})
        reload().raise_for_status()
        assert names(gateway) == ["tracker__connect"]
        assert logins_of(gateway).state(ANN) == "not_authorized"
