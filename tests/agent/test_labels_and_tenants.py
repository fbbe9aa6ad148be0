"""A run keeps to its conversation and its tenant, on a local registry and on a remote one."""

import asyncio
import json
from contextlib import ExitStack

import pytest

from tests.policy.conftest import Shop
from tests.server.serving import served
from toolcrib import Agent, Policy, Principal, Rule, ToolcribError, ToolRegistry, connect
from toolcrib.testing import ScriptedModel

ANN, BOSS = Principal("ann", tenant="acme"), Principal("boss", ["approver"])
FETCH, SEND, WIRE = ("fetch", {}), ("send", {}), ("wire", {})


def open_host(store=None):
    host = ToolRegistry(store, policy=Policy(rules=[Rule(label="outbound", seen="untrusted")]))
    Shop().add_to(host)
    host.register(lambda: "已转账", name="wire", risk="high")
    return host


@pytest.fixture
def host():
    with open_host() as host:
        yield host


@pytest.fixture(params=["local", "remote"])
def front(request, host):
    with ExitStack() as stack:
        if request.param == "remote":
            server = stack.enter_context(served(host))
            yield stack.enter_context(connect(server.url, api_key=server.key("delegate")))
        else:
            yield host


def agent(registry, *turns):
    return Agent(ScriptedModel([*turns, "好的"]), registry)


def test_messages_carry_the_conversation_and_a_new_run_starts_another(front, host):
    read = agent(front, FETCH).run("读", principal=ANN)
    fresh = agent(front, SEND).run("发", history=[], principal=ANN)
    held = agent(front, SEND).run("发", history=read.messages, principal=ANN)

    assert (fresh.status, held.status) == ("done", "paused")
    assert fresh.conversation_id != read.conversation_id == held.conversation_id
    [approval] = host.approvals.pending()
    assert (approval.run_id, approval.conversation, approval.tenant) == (
        held.id,
        read.conversation_id,
        "acme",
    )


def test_a_history_reloaded_from_json_has_no_conversation_and_keeps_the_label(front):
    read = agent(front, FETCH).run("读", principal=ANN)
    reloaded = agent(front).run("嗯", history=json.loads(json.dumps(read.messages)), principal=ANN)
    held = agent(front, SEND).run("发", history=reloaded.messages, principal=ANN)
    assert (reloaded.conversation_id, held.conversation_id, held.status) == (None, None, "paused")


def test_a_pause_sheds_no_label(front, host, drive):
    chat = front.conversation("工单 81", principal=ANN)
    run = drive(agent(front, FETCH, WIRE), "run", "转账", conversation=chat)
    host.approvals.approve(run.pending[0].id, by=BOSS)

    run = drive(agent(front, SEND), "resume", run.id, conversation=front.conversation(principal=ANN))

    assert (run.status, run.conversation_id) == ("paused", "工单 81")
    assert [(r.tool, r.status) for r in chat.records()] == [
        ("fetch", "ok"),
        ("wire", "ok"),
        ("send", "pending"),
    ]


def test_a_with_block_is_the_conversation_of_a_run_that_names_none(front):
    with front.conversation("c", principal=ANN):
        agent(front, FETCH).run("读", principal=ANN)
        run = agent(front, SEND).run("发", history=[{"role": "user", "content": "你好"}], principal=ANN)
    assert (run.conversation_id, run.status) == ("c", "paused")


def test_another_tenant_finds_no_run(front):
    run, namesakes = (
        agent(front, WIRE).run("转账", principal=ANN),
        [Principal("ann", tenant="b"), Principal("ann")],
    )
    for other in namesakes:
        assert agent(front).paused(principal=other) == []
        with pytest.raises(ToolcribError, match="no run"):
            agent(front).resume(run.id, conversation=front.conversation(run.conversation_id, principal=other))
    assert agent(front).paused(principal=ANN) == [run]


def test_a_nested_agent_neither_sheds_a_label_nor_keeps_one_to_itself(host):
    inner = []

    @host.tool
    def delegate(tool: str):
        elsewhere = host.conversation("elsewhere", principal=BOSS)
        inner.append(agent(host, (tool, {})).run("去", conversation=elsewhere))

    outer = agent(host, ("delegate", {"tool": "fetch"}), SEND).run("去", principal=ANN)
    assert outer.status == "paused"

    outer = agent(host, FETCH, ("delegate", {"tool": "send"})).run("去", principal=ANN)
    assert (inner[-1].status, inner[-1].conversation_id) == ("paused", outer.conversation_id)
    assert host.approvals.get(inner[-1].pending[0].id).run_id == inner[-1].id


def test_a_run_resumed_by_another_conversations_handler_keeps_its_labels(host):
    run = agent(host, FETCH, WIRE).run("转账", principal=ANN)
    host.approvals.approve(run.pending[0].id, by=BOSS)
    host.register(lambda: agent(host, SEND).resume(run.id).status, name="go_on")
    assert host.conversation(principal=ANN).execute("go_on").value == "paused"


def test_paused_runs_are_listed_until_they_end_in_any_process(store):
    with open_host(store) as first:
        run = agent(first, FETCH, WIRE).run("转账", conversation=first.conversation("c", principal=ANN))
    with open_host(store) as second:
        assert agent(second).paused(conversation=second.conversation("d", principal=ANN)) == []
        assert asyncio.run(agent(second).apaused(conversation=second.conversation("c", principal=ANN))) == [
            run
        ]
        second.approvals.approve(run.pending[0].id, by=BOSS)
        held = agent(second, SEND).resume(second.approvals.get(run.pending[0].id).run_id)
        second.approvals.reject(held.pending[0].id, by=BOSS)
        assert agent(second).resume(run.id).status == "done"
        assert agent(second).paused(principal=ANN) == []


def test_a_wrong_conversation_is_explained(host):
    with pytest.raises(ToolcribError, match=r"registry\.conversation"):
        agent(host).run("去", conversation="c")
    with pytest.raises(ToolcribError, match="another caller"):
        agent(host).run("去", conversation=host.conversation(principal=ANN), principal=BOSS)
