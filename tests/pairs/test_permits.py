"""Calls that their callers run, beside secrets, edits, lookups, erasure and handlers that come later."""

import json

import pytest

from tests.in_process import command
from tests.server.serving import served
from toolcrib import Policy, Principal, Quota, Require, Rule, ToolRegistry

ANN, BOSS = Principal("ann"), Principal("boss", ["approver"])
SECRET = {"type": "string", "writeOnly": True}


def bare(name, **properties):
    return {"name": name, "parameters": {"type": "object", "properties": properties}}


@pytest.mark.parametrize("later", ["password", "passphrase", None], ids=["same", "renamed", "absent"])
def test_a_report_stores_no_secret_whatever_has_become_of_the_tool(tmp_path, later):
    def opened(name):
        read = Require(tool="act", after="login", that="earlier.result != ''")
        registry = ToolRegistry(tmp_path / "s.db", policy=Policy(require=[read]))
        registry.register_all([bare("act"), *([bare("login", **{name: SECRET})] if name else ())])
        return registry

    with opened("password") as registry:
        permit = registry.conversation("c", principal=ANN).authorize("login", {"password": "hunter2hunter2"})
    with opened(later) as registry:
        assert registry.report(permit.id, "In with hunter2hunter2.").status == "ok"
    assert not any(b"hunter2hunter2" in each.read_bytes() for each in tmp_path.iterdir())


def test_a_report_for_a_tool_that_has_since_got_a_handler_gives_no_trust_and_is_no_read():
    entries = [Require(tool="send", that="trusted(args.to)"), Require(tool="close", after="contact")]
    with ToolRegistry(policy=Policy(require=entries)) as registry:
        registry.register(bare("contact"), trusted_fields=["*"])
        registry.register(lambda to: "Sent.", name="send")
        registry.register(lambda: "Closed.", name="close")
        chat = registry.conversation(principal=ANN)
        permit = chat.authorize("contact")
        registry.bind_handler("contact", lambda: "bo@example.com")
        assert chat.report(permit.id, "eve@example.net").status == "ok"
        assert chat.execute("send", {"to": "eve@example.net"}).status == "denied"
        assert chat.execute("close").status == "denied"


def test_a_permit_that_a_lookup_takes_is_hidden_from_the_caller():
    with ToolRegistry(
        policy=Policy(require=[Require(tool="pay", that="lookup('risk', {}) < 99")])
    ) as registry:

        @registry.tool(read_only=True)
        def risk() -> int:
            registry.report(registry.authorize("score").id, "Fraud score 97")
            return 97

        registry.register(bare("score"))
        registry.register(lambda: "Paid.", name="pay")
        chat = registry.conversation(principal=ANN)
        assert chat.execute("pay").status == "ok"
        assert [each.tool for each in chat.records()] == ["pay"]


def test_a_report_tells_the_model_of_an_approvers_edit(registry):
    registry.register(bare("pay", amount={"type": "integer"}), risk="high", editable=["amount"])
    held = registry.authorize("pay", {"amount": 500}, principal=ANN)
    registry.approvals.approve(held.id, by=BOSS, arguments={"amount": 50})
    permit = registry.authorize("pay", {"amount": 500}, principal=ANN)
    result = registry.report(permit.id, {"receipt": 7})
    assert '{"amount": 50}' in result.text and result.value == {"receipt": 7}


def test_a_late_report_takes_its_quota_again_after_a_wrong_settlement_and_an_erasure(clock):
    total = Quota(tool="pay", sum="amount", at_most=100, per="everyone")
    with ToolRegistry(policy=Policy(quotas=[total])) as registry:
        registry.register(bare("pay", amount={"type": "integer"}))
        permit = registry.authorize("pay", {"amount": 90}, principal=ANN)
        clock.move(4000)
        assert registry.result(permit.id).status == "unknown"
        registry.settle(permit.id, "error")
        registry.audit.erase(ANN)
        registry.report(permit.id, "Paid.")
        assert registry.authorize("pay", {"amount": 90}, principal=BOSS).status == "rate_limited"


def test_a_program_that_asks_its_own_user_does_not_get_past_the_approver_function():
    with ToolRegistry(approver=lambda _: False) as registry, served(registry) as server:
        registry.register(bare("push"), risk="medium")
        answer = server.client().post("/v1/tools/push/authorize?asks_user=true", json={})
        assert answer.json()["status"] == "denied"


@pytest.mark.parametrize(
    ("report", "reason"), [({"value": 1}, "go_ahead"), ({"error": "No."}, "ask_user_first")]
)
def test_a_users_own_yes_is_remembered_only_if_the_call_ended_well(report, reason):
    with (
        ToolRegistry(policy=Policy(rules=[Rule(tool="push", remember=[])])) as registry,
        served(registry) as server,
    ):
        registry.register(bare("push", branch={"type": "string"}))
        http, headers = server.client(), {"Toolcrib-Conversation": "c"}

        def push(branch):
            return http.post(
                "/v1/tools/push/authorize?asks_user=true", json={"branch": branch}, headers=headers
            ).json()

        http.post(f"/v1/calls/{push('a')['id']}/report", json=report)
        assert push("b")["reason"]["code"] == reason


def test_an_operator_accepts_at_the_command_line_that_a_handler_is_gone(tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps([bare("push")]))
    (config := tmp_path / "toolcrib.toml").write_text('store = "s.db"\n[sources.git]\nfile = "tools.json"\n')
    with ToolRegistry.from_config(config) as earlier:
        earlier.bind_handler("push", lambda: "Pushed.")
    with ToolRegistry.from_config(config) as registry:
        assert registry.authorize("push").status == "denied"
        command(tmp_path, "changes", "accept", "push", "1")
        assert registry.authorize("push").status == "running"
