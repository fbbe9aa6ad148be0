import asyncio
import base64
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

from tests.support import eventually
from toolcrib import Media


def test_every_outcome_is_a_200_with_one_shape_and_a_record(shop, registry):
    @registry.tool(rate_limit="1/hour")
    def broken() -> str:
        raise RuntimeError("the password is hunter2")

    agent = shop.client(name="agent")
    for name, body, status in [
        ("add", b'{"a": 1, "b": 2}', "ok"),
        ("add", b'{"a": 1', "invalid"),
        ("add", b"\xff\xfe", "invalid"),
        ("subtract", b"{}", "not_found"),
        ("query_order", b'{"order_id": "1"}', "denied"),
        ("refund", b'{"order_id": "1"}', "pending"),
        ("broken", b"", "error"),
        ("broken", b"", "rate_limited"),
    ]:
        reply = agent.post(f"/v1/tools/{name}/call", content=body)
        result = reply.json()
        assert (reply.status_code, result["status"]) == (200, status)
        assert result["text"] and "hunter2" not in reply.text
        assert result["value"] == (3 if status == "ok" else None)
        record = registry.audit.get(result["id"])
        assert (record.principal, record.status) == ("key:agent", status)

    assert "hunter2" not in agent.get("/v1/calls").text
    assert "hunter2" in shop.client("admin").get("/v1/calls").text


def test_the_body_is_repaired_like_any_models_text(shop):
    result = shop.client().post("/v1/tools/add/call", content="```json\n{'a': '1', 'b': 2,}\n```").json()
    assert result["value"] == 3 and result["repairs"]


def test_names_may_hold_dots_slashes_and_chinese(shop, registry):
    agent = shop.client()
    for name in ["files.read", "github/create_issue", "查询 订单", "a/call", "a/versions", "50%?"]:
        registry.register({"name": name, "description": "x"}, lambda name=name: name)
        for path in (quote(name), quote(name, safe="")):
            assert agent.post(f"/v1/tools/{path}/call").json()["value"] == name
            assert agent.post(f"/v1/tools/{path}/call?version=1").json()["value"] == name
            assert agent.get(f"/v1/tools/{path}").json()["name"] == name
            assert agent.get(f"/v1/tools/{path}/versions").json()["versions"][0]["name"] == name


def test_a_call_may_use_the_names_of_an_export(shop, registry):
    @registry.tool(group="天气")
    def 查天气(城市: str) -> str:
        return f"{城市}晴"

    agent = shop.client()
    [shown] = agent.get("/v1/tools?group=天气&format=anthropic").json()["tools"]
    [parameter] = shown["input_schema"]["properties"]
    assert (shown["name"] + parameter).isascii()
    reply = agent.post(f"/v1/tools/{shown['name']}/call?format=anthropic", json={parameter: "北京"})
    assert reply.json()["value"] == "北京晴"


def test_awkward_values_still_make_json(shop, registry):
    registry.register(lambda: [float("nan"), "\ud800"], name="odd")
    registry.register(lambda: "half \ud800", name="half")
    registry.register(lambda: Media(b"\x89PNG", "image/png"), name="chart")
    agent = shop.client()
    assert agent.post("/v1/tools/odd/call").json()["value"] == ["NaN", "?"]
    assert agent.post("/v1/tools/half/call").json()["text"] == "half ?"
    assert base64.b64decode(agent.post("/v1/tools/chart/call").json()["media"][0]["data"]) == b"\x89PNG"


def test_an_idempotency_key_runs_a_call_once_for_its_caller(shop, registry, effects):
    @registry.tool
    def append(text: str) -> int:
        effects.append(text)
        return len(effects)

    def call(client, text, key="k1"):
        return client.post("/v1/tools/append/call", json={"text": text}, headers={"Idempotency-Key": key})

    ann, bob = shop.client(), shop.client()
    with ThreadPoolExecutor(8) as pool:
        assert len({reply.json()["id"] for reply in pool.map(call, [ann] * 8, ["a"] * 8)}) == 1
    assert call(ann, "a").json()["value"] == 1
    assert call(ann, "other").json()["status"] == "invalid"
    assert call(ann, "a", key="").status_code == 422
    assert call(bob, "a").json()["value"] == 2
    assert effects == ["a", "a"]


def test_only_its_caller_and_an_admin_can_reach_a_call(shop):
    ann, bob, admin = shop.client(name="ann"), shop.client(), shop.client("admin")
    id = ann.post("/v1/tools/refund/call", json={"order_id": "A1"}).json()["id"]

    for reply in (
        bob.get(f"/v1/calls/{id}"),
        bob.get(f"/v1/calls/{id}?wait_seconds=1"),
        bob.post(f"/v1/calls/{id}/resume"),
        bob.post(f"/v1/calls/{id}/cancel"),
    ):
        assert (reply.status_code, reply.json()["status"]) == (404, "not_found")
    assert bob.get("/v1/calls").json()["calls"] == []
    assert bob.get("/v1/calls?principal=key:ann").status_code == 403
    assert "waiting" not in bob.post("/v1/tools/get_call_result/call", json={"id": id}).text

    assert admin.get("/v1/calls?principal=key:ann").json()["calls"][0]["arguments"] == {"order_id": "A1"}
    assert admin.get(f"/v1/calls/{id}").json()["status"] == "pending"
    assert ann.post(f"/v1/calls/{id}/cancel").json()["status"] == "cancelled"


def test_calls_are_paged_and_filtered(shop):
    agent = shop.client()
    ids = [agent.post("/v1/tools/add/call", json={"a": n, "b": 0}).json()["id"] for n in range(5)]
    agent.post("/v1/tools/add/call")
    first = agent.get("/v1/calls?status=ok&limit=3").json()
    second = agent.get(f"/v1/calls?status=ok&limit=3&cursor={first['next_cursor']}").json()
    assert [call["id"] for call in first["calls"] + second["calls"]] == ids[::-1]
    assert second["next_cursor"] is None
    assert agent.get("/v1/calls?since=2999-01-01T00:00:00Z").json()["calls"] == []


def test_the_server_runs_background_calls_and_a_caller_can_wait(shop, registry):
    go = threading.Event()
    registry.register(lambda: go.wait(20), name="report", background=True)
    agent = shop.client()
    started = agent.post("/v1/tools/report/call?wait_seconds=0.05").json()
    assert started["status"] == "running"
    go.set()
    assert agent.get(f"/v1/calls/{started['id']}?wait_seconds=20").json()["value"] is True


def test_an_admin_settles_an_unknown_call(shop, registry):
    async def wire():
        await asyncio.sleep(20)

    registry.register(wire, timeout_seconds=0.2)
    agent, admin = shop.client(), shop.client("admin")
    lost = eventually(lambda: (r := agent.post("/v1/tools/wire/call").json())["status"] == "unknown" and r)
    path = f"/v1/calls/{lost['id']}/settle"
    assert agent.post(path, json={"status": "ok"}).status_code == 403
    assert admin.post(path, json={"status": "error", "note": "银行未收到"}).json()["status"] == "error"
    assert admin.post(path, json={"status": "ok"}).json()["reason"]["code"] == "not_unknown"
