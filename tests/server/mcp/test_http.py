import asyncio
import json
import re
import subprocess
import sys

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from tests.server.insides import sessions
from tests.server.mcp.clients import LEGACY, call_id, connected, post, text
from tests.server.serving import hosted
from tests.support import eventually
from toolcrib.server import create_app

HANDSHAKE = {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


def legacy(http, method, params, session=None, path="/mcp"):
    headers = {"Accept": "application/json, text/event-stream"} | (
        {"Mcp-Session-Id": session} if session else {}
    )
    return http.post(
        path, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, headers=headers
    )


def test_requests_are_refused_as_for_rest(registry, serve):
    server = serve(registry)
    for http in (server.client_with(), server.client_with("wrong")):
        assert post(http, "tools/list", {}, path="/mcp/nowhere").status_code == 401
        assert legacy(http, "initialize", HANDSHAKE).status_code == 401
    http = server.client()
    assert post(http, "tools/list", {}).status_code == 200
    assert post(http, "tools/list", {}, path="/mcp/nowhere").status_code == 404
    assert post(http, "tools/list", {}, path="/mcp?on_demand=maybe").status_code == 400
    assert post(http, "tools/list", {}, headers={"Origin": "https://other.example"}).status_code == 403
    assert http.get("/.well-known/oauth-protected-resource").status_code == 404


def test_a_session_belongs_to_its_caller_and_endpoint(registry, serve):
    registry.add_group("orders", "Orders.")
    server = serve(registry)
    ann, bob = server.client(), server.client()
    session = legacy(ann, "initialize", HANDSHAKE).headers["mcp-session-id"]
    assert legacy(bob, "ping", {}, session).status_code == 404
    assert bob.delete("/mcp", headers={"Mcp-Session-Id": session}).status_code == 404
    assert legacy(ann, "ping", {}, session, "/mcp/orders").status_code == 404
    assert legacy(ann, "ping", {}, session).status_code == 200


def test_a_header_check_does_not_reveal_a_hidden_tool(registry, serve):
    parameters = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
    registry.register({"name": "move", "parameters": parameters}, lambda region="": region, roles=["ops"])
    server, call = serve(registry), {"name": "move", "arguments": {"region": "cn"}}
    assert post(server.client("ops"), "tools/call", call).status_code == 400
    assert post(server.client(), "tools/call", call).json()["error"]["message"] == "There is no tool 'move'."


def test_a_client_with_no_token_is_led_to_the_identity_provider(registry, serve):
    server = serve(registry, jwt={"issuer": "https://id.example", "audience": "tools", "secret": "s" * 32})
    http = server.client_with()
    challenge = post(http, "tools/list", {}, path="/mcp/orders").headers["www-authenticate"]
    metadata = http.get(challenge.partition('resource_metadata="')[2].rstrip('"')).json()
    assert metadata == {
        "resource": f"{server.url}/mcp/orders",
        "authorization_servers": ["https://id.example"],
    }


@pytest.mark.anyio
async def test_the_endpoint_works_mounted_under_a_prefix(registry, protocol):
    registry.register(lambda: "done", name="wipe", risk="high", group="ops")
    with hosted(Starlette(routes=[Mount("/tools", create_app(registry, auth=False))])) as url:
        async with connected(f"{url}/tools/mcp/ops", protocol) as client:
            waiting = await client.call_tool("wipe")
    assert f"{url}/tools/approvals/{call_id(waiting)}" in text(waiting)


SLOW = """
import pathlib, time, toolcrib
registry = toolcrib.ToolRegistry()

@registry.tool
def slow() -> str:
    pathlib.Path("started").touch()
    time.sleep(1)
    return "finished"
"""


@pytest.mark.anyio
async def test_sigterm_lets_an_older_clients_call_end_and_closes_its_stream(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW)
    (tmp_path / "toolcrib.toml").write_text("[server]\ndrain_seconds = 100")
    words = ["-m", "toolcrib", "serve", "--no-auth", "--port=0", "--app=slow", "--config=toolcrib.toml"]
    with subprocess.Popen(
        [sys.executable, *words], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            url = next(line for line in server.stderr if line.startswith("Serving")).split()[-1]
            async with connected(f"{url}/mcp", LEGACY) as client:
                await client.list_tools()
                call = asyncio.create_task(client.call_tool("slow"))
                await asyncio.to_thread(eventually, (tmp_path / "started").exists)
                server.terminate()
                assert text(await call) == "finished"
                assert await asyncio.to_thread(server.wait, 30) == 0
            assert "ERROR" not in server.stderr.read()
        finally:
            server.kill()


@pytest.mark.parametrize("accept", ["application/json", "text/event-stream"])
def test_a_client_that_accepts_one_type_is_answered_in_it(registry, serve, accept):
    registry.register(lambda: "十二", name="count")
    registry.register(lambda: "gone", name="wipe", risk="medium")
    http = serve(registry).client()

    def send(method, params, **headers):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return http.post("/mcp", json=request, headers={"Accept": accept, **headers})

    hello = send("initialize", HANDSHAKE | {"capabilities": {"elicitation": {}}})
    session = {"Mcp-Session-Id": hello.headers["mcp-session-id"]}
    answers = [
        send("tools/call", {"name": "count", "_meta": {"progressToken": 1}}, **session),
        post(http, "tools/call", {"name": "count"}, headers={"Accept": accept}),
    ]
    for answer in answers:
        assert answer.headers["content-type"].startswith(accept)
        reply = json.loads(answer.text.rpartition("data: ")[2])
        assert reply["result"]["content"][0]["text"] == "十二"
    if accept == "application/json":  # No question can reach it, so the call waits for somebody else.
        waiting = send("tools/call", {"name": "wipe"}, **session).json()
        assert waiting["result"]["_meta"]["toolcrib/status"] == "pending"


@pytest.mark.anyio
async def test_portable_names_are_listed_and_called(registry, serve, protocol):
    for name in ("stock.count", "x" * 70, "plain"):
        registry.register(lambda name=name: name, name=name)
    async with connected(f"{serve(registry, auth=False, portable_names=True).url}/mcp", protocol) as client:
        tools = (await client.list_tools()).tools[:-1]
        assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool.name) for tool in tools)
        assert [text(await client.call_tool(tool.name)) for tool in tools] == [
            "plain",
            "stock.count",
            "x" * 70,
        ]


def test_one_callers_sessions_cost_no_other_caller_any(registry, serve, monkeypatch):
    monkeypatch.setattr(sessions, "MOST_FOR_ONE", 3)
    monkeypatch.setattr(sessions, "MOST", 5)
    server = serve(registry)
    ann, bob, eve = server.client(), server.client(), server.client()

    def opened(http, count):
        return [legacy(http, "initialize", HANDSHAKE).headers["mcp-session-id"] for _ in range(count)]

    def alive(http, ids):
        return [legacy(http, "ping", {}, id).status_code == 200 for id in ids]

    anns, eves = opened(ann, 1), opened(eve, 5)
    eventually(lambda: alive(eve, eves) == [False, False, True, True, True])
    bobs = opened(bob, 2)
    eventually(lambda: sum(alive(eve, eves)) == 2)
    assert all(alive(ann, anns) + alive(bob, bobs))


@pytest.mark.parametrize(
    ("params", "headers"),
    [
        ({"name": "echo", "arguments": {"word": "茶"}}, {}),
        ({"name": "echo", "arguments": {"other": 1}}, {}),
        ({"name": "echo", "arguments": []}, {}),
        ({"name": "absent"}, {}),
        ({"name": "echo", "requestState": "none"}, {}),
        ({"name": "echo"}, {"Mcp-Name": "other"}),
        ({"name": "echo"}, {"Content-Type": "text/plain"}),
    ],
)
def test_the_fast_path_answers_as_the_sdk_does(registry, serve, monkeypatch, params, headers):
    registry.register(lambda word="": {"word": word}, name="echo")
    http = serve(registry).client()

    def ask():
        answer = post(http, "tools/call", params, headers=headers)
        body = re.sub(r'"toolcrib/id":"\w+"', '"toolcrib/id":""', answer.text)
        return answer.status_code, json.loads(body) if body.startswith("{") else body

    fast = ask()
    monkeypatch.setattr("toolcrib.server.mcp.http.plain_call", lambda *_: None)
    assert fast == ask()
