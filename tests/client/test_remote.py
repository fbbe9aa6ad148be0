"""A remote registry behaves like a local one."""

import json

import pytest

from tests.support import eventually
from toolcrib import Agent, Context, Media, Principal, ToolcribError
from toolcrib.testing import ScriptedModel

ANN = Principal("ann", ["support"], {"tier": "金卡"})
BOSS = Principal("boss", ["approver"])


@pytest.fixture
def server(registry, serve):
    @registry.tool(group="maths", rate_limit="1000/minute", examples=[{"a": 1, "b": 2}])
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    @registry.tool(group="orders", roles=["support"], risk="high")
    def refund(order_id: str, context: Context) -> str:
        """为订单退款。"""
        return f"{order_id} {context.principal.attributes.get('tier')}"

    registry.add_scene("support", ["orders"])
    return serve(registry)


def reply_with(*calls):
    calls = [
        {"id": f"c{n}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for n, (name, arguments) in enumerate(calls)
    ]
    return {"role": "assistant", "tool_calls": calls}


def test_a_remote_registry_lists_and_selects_what_the_server_would(registry, server, connect):
    remote = connect(server.url, server.key("support"))
    assert remote.tools().export("gemini") == registry.tools(principal=ANN).export("gemini")
    assert [tool.name for tool in remote.tools(scene="support")] == ["refund"]
    assert [tool.name for tool in remote.select("我要退款", limit=1)] == ["refund"]
    assert (remote.scenes, remote.groups, remote.stale) == (registry.scenes, registry.groups, False)
    assert (remote.get("refund").risk, remote.get("add", "1").groups) == ("high", ("maths",))
    assert remote.versions("add")[0].created_at == registry.get("add").created_at
    for mistake in (
        lambda: remote.get("ad"),
        lambda: remote.tools(scene="x"),
        lambda: remote.select("a", scene="x"),
    ):
        with pytest.raises(LookupError):
            mistake()
    registry.register_all([{"name": f"t{n}", "description": "x"} for n in range(1100)])
    eventually(lambda: len(remote.tools()) == 1102)


def test_a_remote_call_has_the_outcome_of_a_local_one(registry, server, connect, execute):
    remote = connect(server.url, server.key(name="agent"))
    for name in ("..", "a/b?c#d", "查询"):
        registry.register(lambda: ["图", Media(b"\x00\xff", "image/png")], name=name)
        assert execute(remote, name).media == (Media(b"\x00\xff", "image/png"),)
    result = execute(remote, "add", '{"a": "1", "b": 2}', idempotency_key="订单 1")
    assert (result.status, result.value, len(result.repairs)) == ("ok", 3, 1)
    assert execute(remote, "add", {"a": 1, "b": 2}, idempotency_key="订单 1").id == result.id
    assert remote.result(result.id).value == 3
    for name, arguments, status in [
        ("add", {"a": object()}, "invalid"),
        ("x", {}, "not_found"),
        ("refund", {}, "denied"),
    ]:
        refused = execute(remote, name, arguments)
        assert refused.status == registry.audit.get(refused.id).status == status
    assert execute(remote, "add", {"a": 1, "b": 2}, principal=ANN).status == "denied"
    assert remote.result("nothing").status == remote.result("a/b").status == "not_found"


def test_misuse_is_explained(server, connect):
    with pytest.raises(ToolcribError, match="unknown or revoked"):
        connect(server.url, "tcrib_wrong")
    with pytest.raises(ToolcribError, match="url must be"):
        connect("localhost:8000", None)
    remote = connect(server.url, server.key())
    with pytest.raises(ToolcribError, match="delegate"):
        remote.tools(principal=ANN)
    with pytest.raises(ToolcribError, match="on the server"):
        remote.tool(lambda: None)
    remote.close()
    with pytest.raises(ToolcribError, match="closed"):
        remote.execute("add")


def test_a_delegate_follows_a_call_through_its_approval(registry, server, connect):
    remote = connect(server.url, server.key("delegate"))
    assert [len(remote.tools(principal=who)) for who in (None, ANN)] == [1, 2]
    first, second = (
        remote.tools(principal=ANN)
        .respond(
            reply_with(("refund", {"order_id": "A"}), ("refund", {"order_id": "B"})),
            "openai",
            wait_seconds=0.05,
        )
        .pending
    )
    assert remote.result(first.id, principal=Principal("bob")).status == "not_found"
    assert remote.cancel(second.id, principal=ANN).status == "cancelled"
    registry.approvals.approve(first.id, by=BOSS)
    assert remote.wait(first.id, 20).value == remote.resume(first.id, principal=ANN).value == "A 金卡"


def test_a_tool_set_runs_only_its_own_tools_on_the_versions_it_exported(registry, server, connect):
    registry.register(lambda: "one", name="greet", version="1", description="One", group="talk")
    remote = connect(server.url, server.key())
    tools = remote.tools(group="talk")
    registry.register(lambda: "two", name="greet", version="2", description="Two", group="talk")
    greeting, outside = tools.respond(reply_with(("greet", {}), ("add", {"a": 1, "b": 2})), "openai").results
    assert (greeting.value, remote.execute("greet").value) == ("one", "two")
    assert outside.status == registry.audit.get(outside.id).status == "not_found"
    assert registry.get("add").stats.calls == 0


def test_tools_load_on_demand_and_a_cut_result_can_be_read_on(registry, server, connect):
    registry.register(lambda: "x" * 20_000 + "end", name="dump")
    tools = connect(server.url, server.key()).tools().on_demand()
    assert tools.execute("search_tools", {"query": "add numbers"}).value[0]["name"] == "add"
    assert tools.execute("search_tools", {}).status == "invalid"
    cut = tools.execute("call_tool", {"name": "dump"})
    assert tools.execute("get_call_result", {"id": cut.id, "offset": 20_000}).text == "end"


def test_an_agent_pauses_and_resumes_on_a_remote_registry(registry, server, connect):
    model = ScriptedModel([[("add", {"a": 1, "b": 2}), ("refund", {"order_id": "A"})], "已退款。"])
    agent = Agent(model, connect(server.url, server.key("delegate")))
    paused = agent.run("我要退款", principal=ANN)
    registry.approvals.approve(paused.pending[0].id, by=BOSS)
    assert agent.resume(paused.id).output == "已退款。"
    assert [each["content"] for each in model.requests[-1]["messages"][-2:]] == ["3", "A 金卡"]
