"""`deps` reach handlers, are never stored, and must be brought to run a call that waited."""

import asyncio
import threading
import time
from typing import TYPE_CHECKING, Annotated

import pytest

from tests.server.serving import served
from tests.support import eventually
from toolcrib import Agent, Context, Principal, ToolcribError, ToolRegistry, connect
from toolcrib.testing import ScriptedModel

if TYPE_CHECKING:
    pass

ANN, BOSS = Principal("ann", tenant="acme"), Principal("boss", ["approver"])


def whose(context: Context[str]):
    return context.deps


def approved(registry, deps="第一个请求"):
    id = registry.conversation("c", principal=ANN, deps=deps).execute("whose").id
    registry.approvals.approve(id, by=BOSS)
    return id


@pytest.mark.parametrize(
    "hint",
    [
        Context,
        Context[str],
        Context[str] | None,
        Annotated[Context[str], "x"],
        Context["Connection"],
        "Context[Connection]",
        "Context[list[Connection]] | None",
    ],
)
def test_every_spelling_of_context_gets_the_deps_and_hides_them(registry, hint):
    def look(context: hint):
        return context.deps == []

    assert registry.register(look).parameters["properties"] == {}
    assert registry.conversation(deps=[]).tools().execute("look").value is True
    assert registry.execute("look").value is False


def test_only_the_callers_own_resume_with_deps_runs_a_call_that_had_them(store):
    with ToolRegistry(store) as first:
        first.register(whose, risk="high")
        id = approved(first)
    with ToolRegistry(store) as registry:
        registry.register(whose, risk="high")
        with registry.conversation("c", principal=Principal("ann", tenant="other"), deps="别人的"):
            refused = [registry.resume(id)]
        refused += [registry.wait(id, 5), registry.execute("whose", principal=ANN)]
        assert {(r.status, r.reason.values["why"].code, r.id) for r in refused} == {
            ("unavailable", "deps_not_brought", id)
        }
        assert registry.approvals.get(id).status == "approved"
        assert registry.conversation(principal=ANN, deps="第二个请求").resume(id).value == "第二个请求"


@pytest.mark.parametrize("name", ["whose", "get_call_result"])
def test_a_repeat_or_a_question_brings_its_deps(registry, name):
    registry.register(whose, risk="high")
    id = approved(registry)
    chat = registry.conversation("d", principal=ANN, deps="第二个请求")
    assert chat.execute(name, {} if name == "whose" else {"id": id}).text == "第二个请求"
    assert registry.audit.get(id).conversation == "c"


def test_deps_are_not_stored(tmp_path):
    with ToolRegistry(tmp_path / "t.db") as registry:
        registry.register(whose, risk="high")
        chat = registry.conversation(deps="postgres://hunter2")
        model = ScriptedModel([("whose", {})])
        assert Agent(model, registry).run("go", conversation=chat).status == "paused"
    assert not any(b"hunter2" in file.read_bytes() for file in tmp_path.iterdir())
    assert "hunter2" not in str(model.requests)


def test_a_servers_queue_leaves_the_call_alone_and_a_client_has_no_deps(registry):
    registry.register(whose, risk="high")
    with served(registry) as server, connect(server.url, api_key=server.key()) as remote:
        id, without = approved(registry), registry.execute("whose").id
        registry.approvals.approve(without, by=BOSS)
        eventually(lambda: registry.result(without).status == "ok")
        assert registry.result(id).status == "pending"
        with pytest.raises(ToolcribError, match="remote"):
            remote.conversation(deps="db")


def test_a_background_tool_gets_no_deps_and_a_nested_call_gets_its_parents(registry):
    registry.register(whose)
    registry.register(whose, name="later", background=True)
    registry.register(lambda: registry.execute("whose").value, name="inherits")
    registry.register(lambda: registry.conversation(deps="own").execute("whose").value, name="replaces")
    chat = registry.conversation(deps="db")
    ended = chat.wait(chat.execute("later").id, 10)
    assert ended.status == "ok" and "db" not in ended.text
    assert [chat.execute(name).value for name in ("inherits", "replaces")] == ["db", "own"]


@pytest.mark.parametrize("given", [{"deps": "db"}, {"parallel": False}])
@pytest.mark.parametrize("run", [Agent.run, lambda *a, **k: asyncio.run(Agent.arun(*a, **k))])
def test_a_replys_calls_go_in_order(registry, run, given):
    steps = []

    @registry.tool
    def step(n: int):
        steps.append(n)
        time.sleep(0.02 * (3 - n))
        steps.append(n)

    model = ScriptedModel([[("step", {"n": n}) for n in range(3)], "done"])
    run(Agent(model, registry), "go", conversation=registry.conversation(**given))
    assert steps == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(("parallel", "expected"), [(True, ["ok", "ok"]), (None, ["error", "error"])])
def test_parallel_lets_calls_that_share_deps_overlap(registry, parallel, expected):
    both = threading.Barrier(2, timeout=10 if parallel else 0.1)
    registry.register(lambda: both.wait(), name="meet")
    calls = [{"id": id, "type": "function", "function": {"name": "meet", "arguments": "{}"}} for id in "ab"]
    tools = registry.conversation(deps="pool", parallel=parallel).tools()
    answers = tools.respond({"role": "assistant", "tool_calls": calls}, "openai")
    assert [result.status for result in answers.results] == expected


def test_a_run_that_had_deps_goes_on_only_with_deps(registry):
    registry.register(whose, risk="high")
    agent = Agent(ScriptedModel([("whose", {}), "done"]), registry)
    run = agent.run("go", conversation=registry.conversation(principal=ANN, deps="first"))
    registry.approvals.approve(run.pending[0].id, by=BOSS)

    without = agent.resume(run.id)
    done = agent.resume(run.id, conversation=registry.conversation(principal=ANN, deps="second"))

    assert without.status == "paused" and "deps" in without.reason
    assert (done.status, done.reason, done.messages[-2]["content"]) == ("done", "", "second")


def test_the_async_twins_select_decide_and_read_the_record(registry):
    registry.register(whose, risk="high")

    async def main():
        chat = registry.conversation(principal=ANN)
        tools = await chat.aselect("whose")
        assert len(await registry.aselect("whose")) == len(tools) == 1
        id = (await tools.aexecute("whose")).id
        assert await registry.approvals.apending(by=BOSS) == [await registry.approvals.aget(id)]
        assert (await registry.approvals.areject(id, by=BOSS)).status == "rejected"
        assert await registry.audit.aquery() == await chat.arecords() == [await registry.audit.aget(id)]
        assert (await registry.audit.aevents(call_id=id))[-1].kind == "rejected"
        assert (
            await registry.approvals.aapprove((await chat.aexecute("whose")).id, by=BOSS)
        ).status == "approved"

    asyncio.run(main())
