import asyncio
import json
import uuid
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field, SecretStr

import toolcrib
from tests.in_process import run_in
from tests.server.serving import served
from tests.store.marks import sqlite_only
from toolcrib import (
    Agent,
    ApprovalError,
    Context,
    DefinitionError,
    Policy,
    Principal,
    Quota,
    Require,
    Rule,
    ToolRegistry,
)
from toolcrib.testing import ScriptedModel

ANN, MEI, LEE = Principal("ann"), Principal("mei", ["approver"]), Principal("lee", ["approver"])


def ask(registry, amount=80, **more):
    return registry.execute("refund", {"amount": amount}, principal=ANN, **more)


def test_the_edited_call_runs_and_both_the_model_and_the_record_know(shop, effects):
    first, second = shop(editable="amount"), shop(editable="amount")
    id = ask(first).id
    approval = second.approvals.approve(id, by=MEI, arguments={"amount": 50})
    assert (approval.status, approval.revision, approval.arguments) == ("approved", 1, {"amount": 50})
    for result in (first.resume(id), second.result(id)):
        assert result.value == {"refunded": 50}
        assert result.text.startswith(
            '[An approver changed this call before it ran. It ran with {"amount": 50}.]\n'
        )
    (record,) = first.audit.query()
    assert record.arguments == {"amount": 50}
    assert record.repairs == ('An approver changed {"amount": 80} to {"amount": 50}.',)
    assert ("edited", "mei") in [(each.kind, each.actor) for each in first.audit.events(call_id=id)]
    assert effects == [50]


@pytest.mark.parametrize(("amount", "key"), [(80, None), (50, None), (80, "first"), (80, "new")])
@sqlite_only
def test_a_repeat_reaches_the_edited_call(shop, effects, amount, key):
    registry, seen = shop(editable="amount"), []
    id = ask(registry, idempotency_key="first").id
    registry.approvals.approve(id, by=MEI, arguments={"amount": 50})

    @registry.use
    async def watch(call, next):
        seen.append(call.arguments["amount"])
        return await next(call)

    result = ask(registry, amount, idempotency_key=key)
    assert (result.id, result.status, seen) == (id, "ok", [50])
    assert "It ran with" in result.text
    assert (ask(registry, amount, idempotency_key=key).id == id) == bool(key)
    assert effects == [50]


def test_earlier_approvals_lapse_and_later_ones_name_the_revision(shop, effects):
    registry = shop(editable="amount", policy=Policy(approvers=2))
    id = ask(registry).id
    registry.approvals.approve(id, by=LEE)
    approval = registry.approvals.approve(id, by=MEI, arguments={"amount": 50})
    assert (approval.status, [each.by for each in approval.decisions]) == ("pending", ["mei"])
    assert ask(registry).id == id
    for stale in ({}, {"revision": 0}, {"arguments": {"amount": 1}}):
        with pytest.raises(ApprovalError, match="revision 1"):
            registry.approvals.approve(id, by=LEE, **stale)
    registry.approvals.approve(id, by=MEI, arguments={"amount": 40}, revision=1)
    assert registry.approvals.approve(id, by=LEE, revision=2).status == "approved"
    assert ask(registry).status == "ok"
    assert effects == [40]


@pytest.mark.parametrize(
    ("by", "arguments", "why"),
    [
        (MEI, {"amount": "much"}, "amount"),
        (MEI, {"amount": object()}, "no JSON form"),
        (MEI, {"other": 1}, "not editable"),
        (MEI, {"amount": 13}, "Unlucky"),
        (MEI, {"amount": 2000}, "quota"),
        (MEI, {"amount": 900}, "finance"),
        (MEI, [50], "by name"),
        (ANN, {"amount": 50}, "not the requester"),
        (Principal("mei", ["approver"], tenant="other"), {"amount": 50}, "tenant"),
    ],
)
def test_an_edit_that_fails_changes_nothing(by, arguments, why):
    policy = Policy(
        require=[Require(tool="refund", that=lambda args: args["amount"] != 13, message="Unlucky.")],
        quotas=[Quota(tool="refund", sum="amount", at_most=1000)],
        rules=[Rule(tool="refund", when={"amount": {"above": 500}}, role="finance")],
    )
    with ToolRegistry(policy=policy) as registry:

        @registry.tool(risk="high", editable="amount")
        def refund(amount: float): ...

        id = ask(registry).id
        before = registry.approvals.get(id), registry.audit.events(call_id=id)
        with pytest.raises(ApprovalError, match=why):
            registry.approvals.approve(id, by=by, arguments=arguments)
        assert (registry.approvals.get(id), registry.audit.events(call_id=id)) == before


def test_an_edit_is_judged_as_its_callers_own_in_its_own_conversation():
    policy = Policy(
        require=[
            Require(tool="refund", after=["look"], same=["order"], that=lambda _, f: f.caller.id == "ann")
        ],
        rules=[Rule(tool="refund", when={"order": {"equals": "订单2"}}, approvers=2)],
    )
    with ToolRegistry(policy=policy) as registry:
        registry.register(lambda order: "seen", name="look")
        registry.register(
            lambda order: order, name="refund", risk="high", editable="order", approval_note=str
        )
        chat, other = registry.conversation(principal=ANN), registry.conversation(principal=ANN)
        chat.execute("look", {"order": "订单1"})
        chat.execute("look", {"order": "订单2"})
        other.execute("look", {"order": "订单3"})
        id = chat.execute("refund", {"order": "订单1"}).id
        with other, pytest.raises(ApprovalError, match="Call look"):
            registry.approvals.approve(id, by=MEI, arguments={"order": "订单3"})
        approval = registry.approvals.approve(id, by=MEI, arguments={"order": "订单2"})
        assert (approval.status, approval.approvers, approval.note) == ("pending", 2, "{'order': '订单2'}")


class Login(BaseModel):
    user: str
    password: SecretStr


def test_a_form_sent_back_whole_keeps_its_secrets_and_its_fresh_defaults(registry):
    got = []

    @registry.tool(risk="high", editable=["login", "amount", "pin"], redact="pin")
    def pay(
        login: Login,
        amount: Decimal,
        pin: str,
        reference: str = Field(default_factory=lambda: uuid.uuid4().hex),
    ):
        got.append((login.user, login.password.get_secret_value(), amount, pin, reference))

    sent = {"login": {"user": "a", "password": "hunter22"}, "amount": 8, "pin": "old-pin"}
    id = registry.execute("pay", sent).id
    form = registry.approvals.get(id).arguments
    form["login"]["user"] = "b"
    edited = form | {"amount": Decimal("7.10"), "pin": "new-pin"}
    approval = registry.approvals.approve(id, by=MEI, arguments=edited)
    result = registry.resume(id)
    assert got == [("b", "hunter22", Decimal("7.10"), "new-pin", form["reference"])]
    visible = repr((approval, result, registry.audit.query(), registry.audit.events(call_id=id)))
    assert not [secret for secret in ("hunter22", "old-pin", "new-pin") if secret in visible]


@sqlite_only
def test_a_call_edited_while_the_approver_function_decides_never_runs_as_first_sent(shop, effects):
    def approver(approval):
        registry.approvals.approve(approval.id, by=MEI, arguments={"amount": 5})

    registry = shop(editable="amount", approver=approver)
    assert registry.wait(ask(registry).id, 5).status == "ok"
    assert effects == [5]


def test_editable_must_name_parameters(registry):
    with pytest.raises(DefinitionError, match="amuont"):
        registry.register(lambda amount: 1, name="refund", editable=["amuont"])


def test_editing_over_rest_and_connect(registry):
    registry.register(lambda amount, to="a": amount, name="refund", risk="high", editable="amount")
    with served(registry) as server, toolcrib.connect(server.url, api_key=server.key("approver")) as remote:
        id, client = ask(registry).id, server.client("approver")
        path = f"/v1/approvals/{id}/approve"
        assert client.post(path, json={"arguments": {"to": "b"}}).status_code == 403
        assert client.post(path, json={"revision": 3}).status_code == 409
        assert remote.approvals.pending() == [registry.approvals.get(id)]
        with pytest.raises(ApprovalError, match="not editable"):
            remote.approvals.approve(id, arguments={"to": "b"})
        with pytest.raises(ApprovalError, match="API key"):
            remote.approvals.approve(id, by=MEI)
        assert remote.approvals.approve(id, arguments={"amount": 50}, revision=0).revision == 1
        assert registry.wait(id, 10).value == 50
        assert remote.approvals.reject(ask(registry, 1).id, reason="不行").status == "rejected"


def test_editing_at_the_command_line(tmp_path):
    run_in(tmp_path, "init")
    with (tmp_path / "toolcrib.toml").open("a") as config:
        config.write('\n[tools.save_note]\neditable = ["note"]\n')
    id = json.loads(run_in(tmp_path, "call", "save_note", '{"note": "a"}', "--json").stdout)["id"]
    done = run_in(tmp_path, "approvals", "approve", id, "--arguments", '{"note": "你好"}', "--json")
    assert json.loads(done.stdout)["arguments"] == {"note": "你好"}


def test_a_run_resumes_an_edited_call_with_its_deps_and_the_quota_counts_what_ran():
    with ToolRegistry(policy=Policy(quotas=[Quota(tool="refund", sum="amount", at_most=100)])) as registry:

        @registry.tool(risk="high", editable="amount")
        def refund(amount: int, context: Context[list]):
            context.deps.append(amount)

        turns = [("refund", {"amount": amount}) for amount in (80, 70, 1)]
        agent, paid = Agent(ScriptedModel([*turns, "好的"]), registry), []
        chat = registry.conversation(principal=ANN, deps=paid)
        run = agent.run("退款", conversation=chat)
        for arguments in ({"amount": 30}, None):
            registry.approvals.approve(run.pending[0].id, by=MEI, arguments=arguments)
            assert agent.resume(run.id).status == "paused"
            run = agent.resume(run.id, conversation=chat)
        assert (run.output, paid, chat.records()[-1].status) == ("好的", [30, 70], "rate_limited")
        assert "It ran with" in str(run.messages)


def test_async_code_edits_a_remote_call_and_finds_its_run(registry):
    registry.register(lambda amount: amount, name="refund", risk="high", editable="amount")

    async def talk(user, approver):
        chat = user.conversation("工单")
        assert [tool.name for tool in await chat.aselect("refund")] == ["refund"]
        agent = Agent(ScriptedModel([("refund", {"amount": 80}), "done"]), user)
        await agent.arun("refund", conversation=chat)
        [approval] = await approver.approvals.apending()
        assert [run.id for run in await agent.apaused(conversation=chat)] == [approval.run_id]
        await approver.approvals.aapprove(approval.id, arguments={"amount": 50})
        assert (await chat.await_(approval.id, 10)).value == 50
        assert (await agent.aresume(approval.run_id, conversation=chat)).output == "done"
        assert [record.arguments for record in await chat.arecords()] == [{"amount": 50}]

    with (
        served(registry) as server,
        toolcrib.connect(server.url, api_key=server.key("user")) as user,
        toolcrib.connect(server.url, api_key=server.key("approver")) as approver,
    ):
        asyncio.run(talk(user, approver))
