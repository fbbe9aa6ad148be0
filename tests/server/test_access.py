"""API keys, acting for others, and what every request must pass."""

import json
import threading

import jwt
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from tests.server.insides import access, keys_of
from tests.server.serving import hosted, http_client, served
from tests.support import eventually
from toolcrib import Context, Limits, ToolcribError, ToolRegistry
from toolcrib.server import create_app


def whoami(context: Context) -> list:
    return [context.principal.id, context.principal.roles, context.principal.attributes.get("subject")]


def ask(client, **more):
    return client.post("/v1/tools/whoami/call", **more)


@pytest.fixture
def server(registry, serve):
    registry.register(whoami)
    return serve(registry, allowed_hosts=["*.tools.test"], allowed_origins=["https://app.test"])


def test_keys_are_stored_hashed_and_a_name_is_free_again_once_revoked(store):
    with ToolRegistry(store) as registry:
        database = registry._runtime.store.database
        keys = keys_of(registry)
        secret, key = keys.create("客服", ["support"])
        stored = database.query("SELECT * FROM toolcrib_api_keys") + database.query(
            "SELECT * FROM toolcrib_events"
        )
        assert secret.removeprefix(key.id) not in str(stored)
        assert keys.find(secret).roles == ("support",)
        for name in ("客服", "a/b", "", "a b", "a\n"):
            with pytest.raises(ToolcribError, match="name"):
                keys.create(name)
        keys.revoke(key.id)
        assert keys.find(keys.create("客服")[0]) and keys.find(secret) is None
        assert [bool(each.revoked_at) for each in keys.all()] == [True, False]


def test_a_key_works_at_once_and_soon_stops_when_revoked(server):
    key = server.key("support", name="agent")
    for wrong in (
        f"Bearer {key[:-1]}",
        f"Bearer {key}0",
        f"Basic {key}",
        key,
        "Bearer",
        b"Bearer tcrib_\xff",
    ):
        assert ask(server.client_with(), headers={"Authorization": wrong}).status_code == 401
    agent = server.client_with(key)
    assert ask(agent).json()["value"] == ["key:agent", ["support"], None]
    server.keys.revoke("agent")
    eventually(lambda: ask(agent).status_code == 401)


def test_with_the_store_down_a_key_in_use_works_for_a_while(postgres, postgres_url, monkeypatch):
    monkeypatch.setattr(access, "FRESH_SECONDS", 0)
    issuer = {"issuer": "shop", "audience": "tools", "secret": "s" * 32}
    token = jwt.encode({"iss": "shop", "aud": "tools", "sub": "ann", "exp": 2**40}, issuer["secret"])
    with ToolRegistry(postgres_url) as registry, served(registry, jwt=issuer) as server:
        registry.register(whoami)
        registry.register(whoami, name="risky", risk="medium")
        agent, unseen, revoked = server.client(), server.client(), server.client(name="revoked")
        assert ask(agent).status_code == ask(revoked).status_code == 200
        server.keys.revoke("revoked")
        eventually(lambda: len(server.service.access._checked) == 1)  # With no request from that key.
        postgres.stop()
        try:
            assert ask(agent).json()["status"] == ask(server.client_with(token)).json()["status"] == "ok"
            assert agent.post("/v1/tools/risky/call").json()["status"] == "unavailable"
            assert ask(unseen).status_code == ask(revoked).status_code == 503
            assert str(postgres.port) not in ask(unseen).text
            assert agent.get("/v1/calls").status_code == 503
            assert agent.get("/readyz").json()["store"] == "down"
            monkeypatch.setattr(access, "OUTAGE_SECONDS", 0)
            assert ask(agent).status_code == 503
        finally:
            postgres.start()
        eventually(lambda: ask(agent).status_code == agent.get("/readyz").status_code == 200)


def test_a_store_that_hangs_does_not_hold_up_a_key_in_use(server, monkeypatch):
    monkeypatch.setattr(access, "FRESH_SECONDS", 0)
    agent, answers = server.client(), threading.Event()
    assert ask(agent).status_code == 200
    monkeypatch.setattr(server.keys, "find", lambda _: answers.wait() and None)
    try:
        assert [ask(agent).json()["status"] for _ in range(3)] == ["ok"] * 3
    finally:
        answers.set()
    eventually(lambda: ask(agent).status_code == 401)


def test_only_a_delegate_acts_for_others_and_under_its_own_name(server):
    claim = {
        "id": "user:安",
        "roles": ["support", "admin", "approver", "delegate"],
        "attributes": {"subject": "x"},
    }
    headers = {"Toolcrib-Principal": json.dumps(claim)}
    backend = server.client("delegate", name="backend")
    result = ask(backend, headers=headers).json()
    assert result["value"] == ["key:backend/user:安", ["support"], "user:安"]
    assert backend.get(f"/v1/calls/{result['id']}").status_code == 200
    assert server.client("delegate", name="back").get(f"/v1/calls/{result['id']}").status_code == 404
    assert ask(server.client("admin"), headers=headers).status_code == 403
    for bad in ("ann", "[]", "{}", '{"id": 1}', '{"id": "a", "roles": [1]}', '{"id": "a", "attributes": 1}'):
        assert ask(backend, headers={"Toolcrib-Principal": bad}).status_code == 400


def test_host_and_origin_are_checked_on_every_path(server):
    agent = server.client()
    for path in ("/v1/tools", "/healthz", "/mcp", "/"):
        for host in ("other.test", "localhost.other.test", "127.0.0.1.other.test", "tools.test", ""):
            assert agent.get(path, headers={"Host": host}).status_code == 421
        for origin in ("https://other.test", "null", "http://127.0.0.1:1", "http://app.test"):
            assert agent.get(path, headers={"Origin": origin}).status_code == 403
    for host in ("localhost:8000", "[::1]:8000", "EU.tools.test"):
        assert ask(agent, headers={"Host": host}).status_code == 200
    assert ask(agent, headers={"Origin": server.url}).status_code == 200

    page = {"Origin": "https://app.test"}
    assert ask(agent, headers=page).headers["access-control-allow-origin"] == "https://app.test"
    preflight = page | {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    assert server.client_with().options("/v1/search", headers=preflight).status_code == 200


def test_a_body_over_the_limit_is_refused_however_it_is_sent():
    with ToolRegistry(limits=Limits(request_bytes=1000)) as registry, served(registry) as server:
        registry.register(whoami)
        agent = server.client()
        for path in ("/v1/tools/whoami/call", "/v1/search", "/mcp"):
            assert agent.post(path, content=b" " * 1001).status_code == 413
            assert agent.post(path, content=iter([b" " * 600] * 2)).status_code == 413
        assert ask(agent, content=iter([b"{", b" " * 998, b"}"])).json()["status"] == "ok"


def test_without_auth_callers_are_anonymous_and_local(registry, serve):
    registry.register(whoami)
    anyone = serve(registry, auth=False).client_with()
    assert ask(anyone).json()["value"] == ["anonymous", [], None]
    assert anyone.post("/v1/tools/whoami/disable").status_code == 403
    assert ask(anyone, headers={"Toolcrib-Principal": '{"id": "ann"}'}).status_code == 403
    assert ask(anyone, headers={"X-Forwarded-For": "192.0.2.1"}).status_code == 403


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"auth": False, "host": "0.0.0.0"}, "only on loopback"),
        ({"allowed_host": ["a"]}, "allowed_hosts"),
        ({"allowed_hosts": "a"}, "a list"),
        ({"allowed_origins": ["*"]}, "a list like"),
        ({"jwt": {"issuer": "https://id.test"}}, "audience"),
        ({"jwt": {"issuer": "http://id.test", "audience": "a"}}, "https://"),
        ({"jwt": {"issuer": "me", "audience": "a", "secret": "short"}}, "32 characters"),
    ],
)
def test_unsafe_or_misspelt_settings_are_refused(registry, settings, words):
    with pytest.raises(ToolcribError, match=words):
        create_app(registry, **settings)


def test_the_app_works_mounted_under_a_prefix(registry):
    registry.register(lambda: "sent", name="notify", risk="medium")
    app = Starlette(routes=[Mount("/tools", create_app(registry))])
    key, _ = keys_of(registry).create("agent")
    with hosted(app) as url, http_client(f"{url}/tools", key) as agent:
        assert agent.get("/v1/tools", headers={"Authorization": "none"}).status_code == 401
        assert agent.get("/openapi.json").json()["servers"] == [{"url": "/tools"}]
        id = agent.post("/v1/tools/notify/call").json()["id"]
        agent.post(f"/v1/approvals/{id}/approve")
        eventually(lambda: agent.get(f"/v1/calls/{id}").json()["value"] == "sent")
