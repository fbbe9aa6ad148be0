import json
import threading
import time

from tests.server.serving import served
from tests.support import eventually
from toolcrib import Policy, Principal, Rule, ToolRegistry


def refund(client, **more):
    return client.post("/v1/tools/refund/call", json={"order_id": "A1"}, **more).json()["id"]


def test_the_server_runs_a_call_once_an_approver_approves(shop, effects):
    agent, stranger, boss = shop.client(), shop.client(), shop.client("approver", name="boss")
    id = refund(agent)
    assert stranger.get("/v1/approvals").json() == {"approvals": []}
    assert stranger.get(f"/v1/approvals/{id}").status_code == 404
    [waiting] = boss.get("/v1/approvals").json()["approvals"]
    assert (waiting["id"], waiting["arguments"]) == (id, {"order_id": "A1"})
    for outsider in (agent, stranger, shop.client("admin")):
        assert outsider.post(f"/v1/approvals/{id}/approve").status_code == 403
    assert stranger.post(f"/v1/approvals/{id}/reject").status_code == 403
    assert effects == []

    assert boss.post(f"/v1/approvals/{id}/approve").json()["decisions"][0]["by"] == "key:boss"
    eventually(lambda: agent.get(f"/v1/calls/{id}").json()["value"] == "refunded")
    assert boss.post(f"/v1/approvals/{id}/approve").status_code == 409
    assert agent.post(f"/v1/calls/{id}/resume").json()["value"] == "refunded"
    assert effects == ["A1"]


def test_resuming_a_call_that_the_server_has_begun_gives_its_end(shop, registry):
    begun = threading.Event()
    registry.register(lambda: begun.set() or time.sleep(0.3) or "done", name="slow", risk="medium")
    agent = shop.client()
    id = agent.post("/v1/tools/slow/call").json()["id"]
    agent.post(f"/v1/approvals/{id}/approve")
    assert begun.wait(15)
    assert agent.post(f"/v1/calls/{id}/resume").json()["value"] == "done"


def test_the_model_reads_why_a_call_was_rejected(shop, effects):
    agent, boss = shop.client("approver"), shop.client("approver")
    id = refund(agent)
    assert agent.post(f"/v1/approvals/{id}/approve").status_code == 403
    boss.post(f"/v1/approvals/{id}/reject", json={"reason": "已超过七天"})
    result = agent.get(f"/v1/calls/{id}").json()
    assert result["status"] == "denied" and "已超过七天" in result["text"] and not effects


def test_a_caller_confirms_its_own_medium_risk_call(shop):
    agent = shop.client()
    id = agent.post("/v1/tools/notify/call", json={"text": "hi"}).json()["id"]
    assert agent.post(f"/v1/approvals/{id}/approve").status_code == 200
    assert agent.get(f"/v1/calls/{id}?wait_seconds=20").json()["value"] == "sent"


def test_no_policy_lets_a_plain_key_approve_high_risk_or_skip_a_second_factor():
    policy = Policy(self_approval=True, rules=[Rule(tool="wire", role="finance", second_factor=True)])
    with ToolRegistry(policy=policy) as registry, served(registry) as server:
        registry.register(lambda order_id: "done", name="refund", risk="high")
        registry.register(lambda: "done", name="wire", risk="high")
        agent = server.client()
        assert agent.post(f"/v1/approvals/{refund(agent)}/approve").status_code == 403
        id = agent.post("/v1/tools/wire/call").json()["id"]
        refused = server.client("finance").post(f"/v1/approvals/{id}/approve")
        assert refused.status_code == 403 and "second factor" in refused.json()["detail"]
        assert len(registry.approvals.pending()) == 2


def test_a_key_that_acts_for_others_never_decides_or_manages(shop, effects):
    backend = shop.client("delegate", "approver")
    as_ann = {"Toolcrib-Principal": json.dumps({"id": "ann"})}
    as_boss = {"Toolcrib-Principal": json.dumps({"id": "user:boss", "roles": ["approver", "admin"]})}
    high = refund(backend, headers=as_ann)
    medium = backend.post("/v1/tools/notify/call", json={"text": "hi"}, headers=as_ann).json()["id"]
    for id in (high, medium):
        for headers in ({}, as_ann, as_boss):
            assert backend.post(f"/v1/approvals/{id}/approve", headers=headers).status_code == 403
    assert backend.post("/v1/tools/add/disable", headers=as_boss).status_code == 403
    assert backend.get(f"/v1/calls/{high}", headers=as_boss).status_code == 404
    assert effects == []


def test_a_revoked_keys_approved_call_does_not_run(shop, registry, effects):
    id = refund(shop.client(name="agent"))
    shop.keys.revoke("agent")
    shop.key(name="agent")  # A new key of the same name does not bring it back.
    registry.approvals.approve(id, by=Principal("boss", ["approver"]))
    eventually(lambda: registry.result(id).status == "denied")
    assert effects == []
