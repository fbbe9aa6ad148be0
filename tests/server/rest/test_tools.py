from tests.server.insides import versions
from toolcrib import Principal


def names(reply):
    return [tool["name"] for tool in reply.json()["tools"]]


def test_each_caller_sees_only_their_tools(shop):
    guest, support = shop.client(), shop.client("support")
    assert names(guest.get("/v1/tools")) == ["add", "notify", "refund"]
    assert names(support.get("/v1/tools?scene=support")) == ["query_order", "notify", "refund"]
    assert names(support.post("/v1/search", json={"query": "查订单", "limit": 1})) == ["query_order"]
    assert "query_order" not in guest.post("/v1/search", json={"query": "查订单"}).text
    assert "query_order" not in guest.get("/v1/tools/query_ordr").text
    for path in ("/v1/tools/query_order", "/v1/tools/query_order/versions", "/v1/tools?scene=sales"):
        assert guest.get(path).status_code == 404
    assert guest.get("/v1/tools?all=true").status_code == 403


def test_lists_come_in_every_export_format(shop, registry):
    agent, tools = shop.client("support"), registry.tools(principal=Principal("ann", ["support"]))
    for format in ("openai", "openai-responses", "anthropic", "gemini", "mcp"):
        assert agent.get(f"/v1/tools?format={format}").json()["tools"] == tools.export(format)
    assert agent.get("/v1/tools?format=openai&strict=1").json()["tools"] == tools.export(
        "openai", strict=True
    )
    refused = agent.get("/v1/tools?format=xml")
    assert refused.status_code == 422 and "anthropic" in refused.json()["detail"]


def test_paging_misses_no_tool_when_an_earlier_one_goes(shop, registry):
    agent = shop.client("support")
    first = agent.get("/v1/tools?limit=2")
    registry.disable("add")
    registry.disable("query_order")
    second = agent.get("/v1/tools", params={"limit": 2, "cursor": first.json()["next_cursor"]})
    assert names(first) + names(second) == ["add", "query_order", "notify", "refund"]
    assert second.json()["next_cursor"] is None
    assert agent.get("/v1/tools?cursor=gone").status_code == 409


def test_an_etag_holds_until_the_list_changes_on_any_page(shop, registry):
    agent = shop.client()
    known = {"If-None-Match": agent.get("/v1/tools?limit=1").headers["etag"]}
    agent.post("/v1/tools/add/call", json={"a": 1, "b": 2})
    assert agent.get("/v1/tools?limit=1", headers=known).status_code == 304
    assert agent.get("/v1/tools?limit=1&format=mcp", headers=known).status_code == 200
    assert shop.client("support").get("/v1/tools?limit=1", headers=known).status_code == 200
    registry.disable("refund")
    assert agent.get("/v1/tools?limit=1", headers=known).status_code == 200


def test_managing_takes_an_admin_and_is_on_record(shop, registry):
    registry.register(lambda: "old", name="greet", version="1", description="One")
    registry.register(lambda: "new", name="greet", version="2", description="Two")
    agent, admin = shop.client("approver"), shop.client("admin", name="ops")

    def outcome():
        result = agent.post("/v1/tools/greet/call").json()
        return result["value"] or result["status"]

    for action, body, expected in [
        ("rollback", {"version": "1"}, "old"),
        ("unpin", None, "new"),
        ("disable", None, "unavailable"),
        ("enable", None, "new"),
        ("accept", None, "new"),
    ]:
        assert agent.post(f"/v1/tools/greet/{action}", json=body).status_code == 403
        assert admin.post(f"/v1/tools/greet/{action}", json=body).status_code == 200
        assert outcome() == expected
        assert "greet" in names(admin.get("/v1/tools?all=true"))
    assert registry.audit.events(tool="greet")[-2].actor == "key:ops"
    assert admin.post("/v1/tools/greet/rollback", json={"version": "9"}).status_code == 404
    assert [v["served"] for v in agent.get("/v1/tools/greet/versions").json()["versions"]] == [False, True]


def test_a_caller_can_name_only_a_version_that_was_served_lately(registry, serve, monkeypatch):
    registry.register(lambda: "lax", name="pay", version="1", description="One")
    registry.register(lambda: "two", name="pay", version="2", description="Two")
    agent = serve(registry).client()
    registry.register(lambda: "three", name="pay", version="3", description="Three")

    def call(version, **headers):
        return agent.post(f"/v1/tools/pay/call?version={version}", headers=headers).json()

    assert call("1")["status"] == call("9")["status"] == "unavailable"
    assert call("2", **{"idempotency-key": "k"})["value"] == "two"
    monkeypatch.setattr(versions, "GRACE_SECONDS", 0)
    assert "Version 3 is served now" in call("2")["text"]
    assert call("2", **{"idempotency-key": "k"})["value"] == "two"
    assert call("3")["value"] == "three"
