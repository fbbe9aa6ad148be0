"""A user who goes on chatting while a call waits loses no turn."""

import json

import pytest

from tests.model_servers import Say
from toolcrib import Agent, AgentError, Principal, ToolcribError
from toolcrib.testing import ScriptedModel

BOSS = Principal("boss", ["approver"])


@pytest.fixture
def paid(registry):
    paid = []

    @registry.tool(risk="high")
    def pay(order: str):
        paid.append(order)
        return f"已退款 {order}"

    return paid


def agent(registry, *turns):
    return Agent(ScriptedModel(turns), registry)


def approve_all(registry):
    for approval in registry.approvals.pending():
        registry.approvals.approve(approval.id, by=BOSS)


def test_the_later_turns_are_sent_unchanged_with_the_outcome_after_them(registry, paid, server):
    server.script += [Say(calls=[("pay", {"order": "A1"})]), Say("九点开门"), Say("退好了")]
    helper = Agent(server.model, registry)
    paused = helper.run("退款")
    newer = json.loads(json.dumps(helper.run("几点开门？", history=paused.messages).messages))
    assert helper.resume(paused.id, history=newer).messages == newer
    approve_all(registry)

    done = helper.resume(paused.id, history=newer)

    assert (done.status, done.output, paid) == ("done", "退好了", ["A1"])
    assert done.messages[: len(newer)] == newer and "已退款 A1" in str(done.messages[len(newer)])
    assert helper.resume(paused.id, history=newer).messages == done.messages


def test_the_history_of_the_pause_itself_changes_nothing(registry, paid):
    paused = agent(registry, ("pay", {"order": "A1"})).run("退款")
    approve_all(registry)
    for _ in range(2):
        done = agent(registry, "退好了").resume(paused.id, history=paused.messages)
        assert [each["content"] for each in done.messages[2:]] == ["已退款 A1", "退好了"]


def test_two_runs_of_one_conversation_resume_in_any_order(registry, paid):
    first = agent(registry, ("pay", {"order": "A1"})).run("退 A1")
    second = agent(registry, ("pay", {"order": "A2"})).run("退 A2", history=first.messages)
    approve_all(registry)
    history = agent(registry, "A2 好了").resume(second.id, history=second.messages).messages
    history = agent(registry, "A1 好了").resume(first.id, history=history).messages

    assert paid == ["A2", "A1"] and all(
        text in str(history) for text in ("已退款 A1", "已退款 A2", "A2 好了")
    )
    assert agent(registry).resume(second.id, history=history).messages == history


def test_what_a_failed_resume_did_is_still_told(registry, paid):
    registry.register(lambda: "已通知", name="notify")
    paused = agent(registry, ("pay", {"order": "A1"})).run("退款")
    approve_all(registry)
    with pytest.raises(AgentError):
        agent(registry, ("notify", {})).resume(paused.id)
    newer = agent(registry, "在的").run("在吗", history=paused.messages).messages

    note = agent(registry, "好了").resume(paused.id, history=newer).messages[-2]["content"]

    assert "已退款 A1" in note and "已通知" in note and paid == ["A1"]


def test_another_conversations_history_is_refused(registry, paid):
    paused = agent(registry, ("pay", {"order": "A1"})).run("退款")
    with pytest.raises(ToolcribError, match="belongs to conversation"):
        agent(registry).resume(paused.id, history=agent(registry, "你好").run("你好").messages)
