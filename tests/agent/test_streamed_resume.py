"""`astream_resume`: its events, and what is left when it ends early."""

import asyncio
import sys
from contextlib import aclosing

import pytest

from tests.model_servers import Fail, Say
from toolcrib import Agent, AgentError, Principal, ToolcribError, ToolRegistry

pytestmark = pytest.mark.anyio

ANN, BOSS = Principal("ann"), Principal("boss", ["approver"])
PAY, LOOK = Say(calls=[("pay", {"amount": 5})]), Say(calls=[("look", {})])


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def effects():
    return []


@pytest.fixture
def registry(tmp_path, effects, monkeypatch):
    monkeypatch.setattr("toolcrib.store.runs.LEASE_SECONDS", 3600)  # One that is left held must not lapse.
    with ToolRegistry(tmp_path / "t.db") as registry:
        registry.register(lambda amount: effects.append(amount) or "已付款", name="pay", risk="high")
        registry.register(lambda: effects.append("looked") or "seen", name="look")
        yield registry


def approved(server, registry, *script):
    """An agent, and the id of its paused run, whose call may now go ahead."""
    server.script += script
    agent = Agent(server.model, registry)
    run = agent.run("Pay.", principal=ANN)
    registry.approvals.approve(run.pending[0].id, by=BOSS)
    return agent, run.id


async def events_of(agent, id, **options):
    async with asyncio.timeout(60):
        return [event async for event in agent.astream_resume(id, **options)]


async def test_the_approved_result_comes_first_and_the_answer_in_pieces(server, registry, effects):
    answer = "已经付款，并且查看过了，一切都很顺利。"
    agent, id = approved(server, registry, PAY, LOOK, Say(answer))
    paid, call, seen, *pieces, end = await events_of(agent, id, principal=ANN)
    assert [(e.type, e.name) for e in (paid, call, seen)] == [
        ("result", "pay"),
        ("call", "look"),
        ("result", "look"),
    ]
    assert (paid.text, paid.result.status, seen.call_id) == ("已付款", "ok", call.call_id)
    assert len(pieces) > 1 and "".join(piece.text for piece in pieces) == answer
    assert (end.type, end.run.id, end.run.status, end.run.output) == ("end", id, "done", answer)
    [again] = await events_of(agent, id)
    assert (again.type, again.run, effects) == ("end", end.run, [5, "looked"])


async def test_an_undecided_run_only_ends_paused_and_only_for_its_caller(chat, registry, effects):
    chat.script += [PAY]
    agent = Agent(chat.model, registry)
    run = await agent.arun("Pay.", principal=ANN)
    with pytest.raises(ToolcribError, match="There is no run"):
        await events_of(agent, run.id, principal=Principal("bob"))
    [end] = await events_of(agent, run.id)
    assert (end.run.status, end.run.pending, effects) == ("paused", run.pending, [])


async def test_of_two_at_once_one_streams_and_the_other_gets_the_end(chat, registry, effects):
    agent, id = approved(chat, registry, PAY, Say("Done."))
    short, long = sorted(await asyncio.gather(events_of(agent, id), events_of(agent, id)), key=len)
    assert [[event.type for event in each] for each in (short, long)] == [["end"], ["result", "text", "end"]]
    assert (short[-1].run, effects) == (long[-1].run, [5])


async def test_a_failed_model_call_is_raised_after_the_result_and_repeats_nothing(chat, registry, effects):
    agent, id = approved(chat, registry, PAY, Fail(), Say("Done."))
    events = agent.astream_resume(id)
    assert (await anext(events)).text == "已付款"
    with pytest.raises(AgentError, match="overloaded") as failed:
        await anext(events)
    assert failed.value.run.status == "stopped"
    assert ((await events_of(agent, id))[-1].run.output, effects) == ("Done.", [5])


STOPS = {"result": [], "call": [LOOK], "text": [Say("Never finished.")]}


@pytest.mark.parametrize("at", STOPS)
async def test_closing_early_leaves_the_run_to_be_resumed(chat, registry, effects, at):
    agent, id = approved(chat, registry, PAY, *STOPS[at], Say("Done."))
    async with aclosing(agent.astream_resume(id)) as events:
        async for event in events:
            if event.type == at:
                break
    assert event.run.status == "stopped"
    assert ((await events_of(agent, id))[-1].run.output, effects) == ("Done.", [5])
    assert chat.results()[0] == "已付款"


@pytest.mark.parametrize("kept", [False, True], ids=["dropped", "kept"])
@pytest.mark.parametrize("at", STOPS)
def test_a_stream_left_open_when_its_loop_ends_can_be_resumed(chat, registry, effects, caplog, at, kept):
    agent, id = approved(chat, registry, PAY, *STOPS[at], Say("Done."))
    streams = []

    async def leave():
        events = agent.astream_resume(id)
        streams.extend([events] * kept)
        async for event in events:
            if event.type == at:
                break

    asyncio.run(leave())
    assert (asyncio.run(events_of(agent, id))[-1].run.output, effects) == ("Done.", [5])
    assert chat.results()[0] == "已付款"
    assert caplog.text == ""


@pytest.mark.parametrize("first", range(4))
async def test_the_order_in_which_a_loop_closes_its_generators_does_not_matter(
    server, registry, effects, first
):
    agent, id = approved(server, registry, PAY, *STOPS["text"], Say("Done."))
    known, hooks = [], sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=known.append)
    try:
        events = agent.astream_resume(id)
        assert [(await anext(events)).type for _ in range(2)] == ["result", "text"]
    finally:
        sys.set_asyncgen_hooks(*hooks)
    # As a loop that ends does. Its own order is that of a set, so it goes by memory addresses.
    known = [each for each in known if each.ag_frame]
    await asyncio.gather(*(each.aclose() for each in known[first:] + known[:first]))
    assert ((await events_of(agent, id))[-1].run.output, effects) == ("Done.", [5])


async def test_cancelling_during_the_approved_call_never_repeats_it(chat, registry, effects):
    started = asyncio.Event()

    @registry.tool(risk="high")
    async def transfer():
        effects.append("began")
        started.set()
        await asyncio.Event().wait()

    agent, id = approved(chat, registry, Say(calls=[("transfer", {})]), Say("I cannot tell."))
    reading = asyncio.create_task(events_of(agent, id))
    await started.wait()
    reading.cancel()
    with pytest.raises(asyncio.CancelledError):
        await reading
    assert ((await events_of(agent, id))[-1].run.output, effects) == ("I cannot tell.", ["began"])
    assert registry.audit.query(tool="transfer")[0].status == "unknown"
