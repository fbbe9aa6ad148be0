"""The feed, erasure and suspensions over REST: for administrators, within their tenant."""

from datetime import timedelta

import pytest


@pytest.fixture
def agents(shop):
    agents = {tenant: shop.client(name=f"{tenant}-bot", tenant=tenant) for tenant in ("acme", "globex")}
    for agent in agents.values():
        assert add(agent) == "ok"
    return agents


def add(agent):
    return agent.post("/v1/tools/add/call", json={"a": 1, "b": 2}).json()["status"]


def test_only_an_administrator_may(shop):
    agent = shop.client("approver")
    replies = [agent.get(f"/v1/{path}") for path in ("audit/changes", "suspensions")]
    replies += [
        agent.post(f"/v1/{path}", json={"principal": "x"}) for path in ("audit/erase", "suspend", "unsuspend")
    ]
    assert {each.status_code for each in replies} == {403}


def test_the_feed_keeps_to_the_tenant_and_a_pruned_cursor_is_gone(shop, agents, registry, clock):
    admin = shop.client("admin", tenant="acme")
    page = admin.get("/v1/audit/changes").json()
    assert [each["kind"] for each in page["changes"]] == ["key_created", "key_created", "call"]
    assert "globex" not in str(page) and not page["has_more"]
    assert admin.get("/v1/audit/changes", params={"after": page["cursor"]}).json()["changes"] == []
    assert admin.get("/v1/audit/changes", params={"tenant": "globex"}).status_code == 403
    assert admin.get("/v1/audit/changes", params={"after": "x"}).status_code == 400
    add(agents["acme"])
    clock.move(60)
    registry.audit.prune(timedelta(seconds=30))
    gone = admin.get("/v1/audit/changes", params={"after": page["cursor"]})
    assert (gone.status_code, gone.json()["reason"]["code"]) == (410, "cursor_pruned")


def test_a_tenants_administrator_suspends_and_erases_only_its_own(shop, agents, registry):
    admin = shop.client("admin", name="mei", tenant="acme")
    for path in ("suspend", "audit/erase"):
        assert admin.post(f"/v1/{path}", json={"principal": "key:globex-bot"}).status_code == 404
        assert (
            admin.post(f"/v1/{path}", json={"principal": "key:globex-bot", "tenant": "globex"}).status_code
            == 403
        )
    assert [admin.post("/v1/suspend", json=body).status_code for body in ({}, {"everyone": True})] == [
        400,
        403,
    ]
    registry.suspend(tenant="initech")

    [made] = admin.post("/v1/suspend", json={"principal": "key:acme-bot"}).json()["suspensions"]
    assert (made["principal"], made["tenant"], made["by"]) == ("key:acme-bot", "acme", "key:mei")
    assert list(map(add, agents.values())) == ["denied", "ok"]
    assert admin.post("/v1/unsuspend", json={"principal": "key:acme-bot"}).json() == {"suspensions": []}
    assert admin.post("/v1/audit/erase", json={"principal": "key:acme-bot"}).json() == {"erased": 2}
    assert [each["erased"] for each in agents["acme"].get("/v1/calls").json()["calls"]] == [True, True]
    assert add(agents["acme"]) == "ok"


def test_a_suspended_key_only_follows_and_reports_on_its_own_calls(shop, registry):
    registry.register({"name": "print", "description": "Print a label."})
    mei, agent = shop.client("admin", "approver", name="mei"), shop.client()
    theirs = agent.post("/v1/tools/refund/call", json={"order_id": "A1"}).json()["id"]
    own = mei.post("/v1/tools/print/authorize").json()["id"]
    registry.suspend(principal="key:mei")

    changes = {
        f"approvals/{theirs}/reject": None,
        f"calls/{theirs}/settle": {"status": "ok"},
        "tools/add/disable": None,
        "audit/erase": {"principal": "key:mei"},
        "suspend": {"everyone": True},
    }
    replies = [mei.post(f"/v1/{path}", json=body) for path, body in changes.items()]
    replies += map(mei.get, ["/v1/audit/changes", "/v1/suspensions", "/metrics"])
    assert {(each.status_code, "is suspended" in each.text) for each in replies} == {(403, True)}
    for reply in (
        mei.get(f"/v1/calls/{theirs}"),
        mei.get(f"/v1/approvals/{theirs}"),
        mei.post(f"/v1/calls/{theirs}/cancel"),
    ):
        assert reply.status_code == 404
    assert mei.get("/v1/approvals").json() == {"approvals": []}
    assert [each["id"] for each in mei.get("/v1/calls").json()["calls"]] == [own]
    assert mei.post(f"/v1/calls/{own}/report", json={"value": "printed"}).json()["status"] == "ok"
    assert (add(mei), registry.result(theirs).status) == ("denied", "pending")

    registry.unsuspend(principal="key:mei")
    assert mei.post(f"/v1/approvals/{theirs}/reject").status_code == 200


@pytest.mark.parametrize(("tenant", "whom"), [(None, {"everyone": True}), ("acme", {"tenant": "acme"})])
def test_an_administrator_can_lift_a_suspension_of_everyone_around_them(shop, tenant, whom):
    admin = shop.client("admin", tenant=tenant)
    admin.post("/v1/suspend", json=whom)
    assert add(admin) == "denied"
    assert admin.post("/v1/unsuspend", json=whom).json() == {"suspensions": []}


def test_json_that_is_sent_as_a_form_is_told_its_content_type(shop):
    headers = {"Content-Type": "application/x-www-form-urlencoded", "Toolcrib-Conversation": "c"}
    answer = shop.client().post("/v1/user-messages", content='{"text": "Hi."}', headers=headers)
    assert answer.status_code == 422 and "Content-Type: application/json" in answer.text
