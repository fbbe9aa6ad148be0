"""The policy holds on both backends."""

import time

import pytest

from tests.scripts import calling
from tests.server.serving import served
from toolcrib import Agent, Policy, Principal, Require, Rule, ToolcribError, ToolRegistry
from toolcrib.frameworks import openai_agents_tools
from toolcrib.testing import ScriptedModel

ANN = Principal("ann")


@pytest.fixture
def registry():
    policy = Policy(
        require=[Require(tool="write", after="read")], rules=[Rule(tool="send", seen="untrusted")]
    )
    with ToolRegistry(policy=policy) as registry:
        registry.register(lambda: time.sleep(0.1), name="read", labels="untrusted")
        for name in ("write", "send"):
            registry.register(lambda: None, name=name)
        yield registry


def test_a_server_lists_the_tools_that_need_a_history(registry):
    registry.register(lambda: None, name="other")
    with served(registry) as server:
        listed = server.client().get("/v1/tools").json()["tools"]
    assert sorted(each["name"] for each in listed if each.get("needs_history")) == ["read", "send", "write"]


def test_a_history_needs_a_conversation_and_brings_its_labels_to_it(backend):
    agent = Agent(ScriptedModel(["Done."]), backend)
    history = [calling(("read", {})), {"role": "tool", "tool_call_id": "c0", "content": "A page."}]
    with pytest.raises(ToolcribError, match="neither a caller nor a conversation"):
        agent.run("Go on.", history=history)
    agent.run("Go on.", history=history, conversation=backend.conversation("given", principal=ANN))
    sends = [backend.conversation(id, principal=ANN).execute("send").status for id in ("other", "given")]
    assert sends == ["ok", "pending"]


def test_related_calls_of_one_reply_run_in_order(backend):
    tools = backend.conversation(principal=ANN).tools()
    calls = calling(("write", {}), ("send", {}), ("read", {}), ("write", {}), ("send", {}))
    assert [each.status for each in tools.respond(calls, "openai").results] == [
        "denied",
        "ok",
        "ok",
        "ok",
        "pending",
    ]


def test_a_framework_is_told_which_tools_may_pause(backend):
    tools = openai_agents_tools(backend.conversation(principal=ANN).tools())
    assert [each.name for each in tools if each.needs_approval] == ["send"]


def test_a_result_brings_its_labels_to_another_conversation(backend):
    first, second = (backend.conversation(principal=ANN) for _ in range(2))
    id = first.execute("read").id
    assert second.execute("send").status == "ok"
    second.result(id)
    assert second.execute("send").status == "pending"
    assert second.records()[-1].policy[0].entry == "rules[1]"


def test_a_call_that_names_nobody_is_the_open_conversations(backend, registry):
    tools = backend.tools()
    with backend.conversation("c", principal=ANN):
        ids = [backend.execute("send").id, tools.execute("send").id]
    (caller,) = {registry.audit.get(id).principal for id in ids}
    assert caller.endswith("ann")
    assert not registry.audit.get(tools.execute("send").id).principal.endswith("ann")
