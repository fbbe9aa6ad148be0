"""The policy holds on both backends."""

import time

import pytest

from tests.policy.test_requirements import reply
from toolcrib import Policy, Principal, Require, Rule, ToolRegistry
from toolcrib.api.registry import backend_of
from toolcrib.tools.definitions.tool import version_of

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


def test_the_tools_that_need_a_history_are_known(backend, registry):
    registry.register(lambda: None, name="other")
    needing = [each.name for each in backend.tools() if backend_of(backend).needs_history(version_of(each))]
    assert sorted(needing) == ["read", "send", "write"]


def test_a_conversation_takes_the_labels_that_it_is_given(backend):
    with backend.conversation("given", principal=ANN):
        backend_of(backend).take_labels(frozenset({"untrusted", "unwatched"}), ANN)
    sends = [backend.conversation(id, principal=ANN).execute("send").status for id in ("other", "given")]
    assert sends == ["ok", "pending"]


def test_related_calls_of_one_reply_run_in_order(backend):
    tools = backend.conversation(principal=ANN).tools()
    calls = reply(("write", {}), ("send", {}), ("read", {}), ("write", {}), ("send", {}))
    assert [each.status for each in tools.respond(calls, "openai").results] == [
        "denied",
        "ok",
        "ok",
        "ok",
        "pending",
    ]
    assert [each.name for each in tools if backend_of(backend).may_pause(version_of(each))] == ["send"]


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
