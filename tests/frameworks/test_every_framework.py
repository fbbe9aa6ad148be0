import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from pydantic import BaseModel

from tests.frameworks.desk import open_desk
from tests.frameworks.loops import AsyncToolNode, LangChain, OpenAIAgents, PydanticAI, ToolNode
from tests.frameworks.shop import effects_in
from tests.server.serving import served
from tests.support import ROOT
from toolcrib import Context, Media, Policy, Principal, Rule, connect

BOSS = Principal("boss", ["approver"])
DISCOUNT, REFUND = ("discount", {"amount": 5}), ("refund", {"amount": 9})

each_framework = pytest.mark.parametrize("loop", [LangChain, PydanticAI, OpenAIAgents])
each_loop = pytest.mark.parametrize("loop", [LangChain, ToolNode, AsyncToolNode, PydanticAI, OpenAIAgents])


@each_framework
def test_the_pipeline_repairs_refuses_and_records(loop, shop, effects):
    registry = shop()
    tools = registry.tools(principal=Principal("ann"))
    turn = loop(tools).start(("note", {"amount": "3"}), ("note", {"amount": "many"}), ("refund", {"sum": 1}))

    assert (turn.pauses, effects()) == ([], ["note 3"])
    records = registry.audit.query(principal="ann")
    assert sorted((r.status, bool(r.repairs)) for r in records) == [("invalid", False)] * 2 + [("ok", True)]
    assert sorted(turn.read) == sorted(registry.result(r.id).text for r in records)


@each_framework
def test_illegal_and_reserved_names_map_back_and_images_arrive(loop, registry):
    seen, names = [], ["订单号", "self", "config", "run_manager", "runtime", "ctx"]
    schema = {"type": "object", "properties": {name: {"type": "integer"} for name in names}}
    definition = {"name": "订单.查询", "description": "Look.", "parameters": schema}
    registry.register(definition, lambda **given: seen.append(given) or ["看", Media(b"png", "image/png")])
    [shown] = registry.tools().export("openai-responses")

    turn = loop(registry.tools()).start((shown["name"], dict.fromkeys(shown["parameters"]["properties"], 1)))

    assert shown["name"].isascii()
    assert seen == [dict.fromkeys(names, 1)]
    [(words, image)] = turn.read
    assert "看" in str(words)
    assert "image/png" in str(image)


@each_loop
def test_resuming_an_approved_state_again_has_one_effect_and_siblings_none(loop, shop, effects):
    paused = loop(shop().tools()).start(DISCOUNT, ("note", {"amount": 1}))
    assert effects() == ["note 1"]

    with ThreadPoolExecutor() as pool:
        turns = list(
            pool.map(lambda tools: loop(tools).resume(paused, True), [shop().tools(), shop().tools()])
        )
    turns.append(loop(shop().tools()).resume(paused, True))

    assert effects() == ["discount 5", "note 1"]
    assert [turn.read for turn in turns] == [["discount 5, effect 2", "note 1, effect 1"]] * 3


def test_openai_agents_needs_a_new_approval_for_a_call_id_that_recurs(shop, effects):
    agent = OpenAIAgents(shop().tools())
    agent.resume(agent.start(DISCOUNT), True)
    again = agent.start(DISCOUNT)

    assert (len(again.pauses), effects()) == (1, ["discount 5"])
    assert agent.resume(again, True).read == ["discount 5, effect 2"]


@each_framework
def test_an_approval_outlasts_the_process_and_its_result_comes_back(loop, tmp_path):
    with ExitStack() as stack:
        runs, desks = [], []
        for way in ("adapter", "guarded"):
            (folder := tmp_path / way).mkdir()
            registry, agent = open_desk(folder, loop, way)
            with stack.enter_context(registry).conversation("c"):
                paused = agent.start(DISCOUNT)
            cannot_pause = (loop, way) == (OpenAIAgents, "guarded")  # Its model makes the call again.
            assert (len(paused.pauses), effects_in(folder)) == (0 if cannot_pause else 1, [])
            if cannot_pause:
                assert "needs a person's approval" in paused.read[0]
                registry.approvals.approve(registry.approvals.pending()[0].id, by=BOSS)
            runs.append((folder, way, paused))
            desks.append((registry, agent))

        program = [sys.executable, "-m", "tests.frameworks.desk"]
        there = subprocess.check_output(program, input=pickle.dumps((loop, DISCOUNT, runs)), cwd=ROOT)
        assert list(map(json.loads, there.splitlines())) == [["discount 5, effect 1"]] * 2
        for (folder, _, paused), (registry, agent) in zip(runs, desks, strict=True):
            with registry.conversation("c"):
                assert not paused.pauses or agent.resume(paused, True).read == ["discount 5, effect 1"]
            assert effects_in(folder) == ["discount 5"]
            assert [each.status for each in registry.audit.query()] == ["ok"]


@each_framework
def test_parallel_pauses_show_at_once_and_each_gets_its_own_answer(loop, shop, effects):
    agent = loop((registry := shop()).tools())
    paused = agent.start(DISCOUNT, ("discount", {"amount": 6}))
    [refused] = [each for each in registry.approvals.pending() if each.arguments == {"amount": 5}]

    done = agent.resume(paused, "太多了", True)

    assert effects() == ["discount 6"]
    assert "太多了" in done.read[0]
    assert [(d.approved, d.reason) for d in registry.approvals.get(refused.id).decisions] == [
        (False, "太多了")
    ]
    assert "太多了" in agent.resume(paused, True, True).read[0]
    assert effects() == ["discount 6"]


@each_framework
def test_the_requester_cannot_approve_high_risk_but_a_decision_elsewhere_counts(loop, shop, effects):
    agent = loop((registry := shop()).tools())
    paused = agent.start(REFUND)

    again = agent.resume(paused, True)
    assert effects() == []
    assert (
        ("needs a person's approval" in again.read[0])
        if loop is OpenAIAgents
        else ("not the requester" in str(again.pauses))
    )

    [approval] = registry.approvals.pending()
    shop().approvals.approve(approval.id, by=BOSS)
    assert agent.resume(again if again.pauses else paused, True).read == ["refund 9, effect 1"]


@each_framework
@pytest.mark.parametrize(
    ("rule", "runs"), [(Rule(), True), (Rule(second_factor=True), False), (Rule(approvers=2), False)]
)
def test_a_named_approver_is_one_person_without_a_second_factor(loop, shop, effects, rule, runs):
    agent = loop((registry := shop(policy=Policy(rules=[rule]))).tools(), approver=BOSS)
    paused = agent.start(REFUND)
    [approval] = registry.approvals.pending()
    for _ in range(2):
        agent.resume(paused, True)

    assert effects() == ["refund 9"] * runs
    assert [each.by for each in registry.approvals.get(approval.id).decisions] == ["boss"] * (
        not rule.second_factor
    )


@each_framework
def test_a_rejection_by_the_requester_withdraws_the_call(loop, shop, effects):
    agent = loop((registry := shop()).tools())
    paused = agent.start(REFUND)
    [approval] = registry.approvals.pending()

    assert "never mind" in agent.resume(paused, "never mind").read[0]
    assert (registry.result(approval.id).status, effects()) == ("cancelled", [])


@each_framework
def test_a_rejection_elsewhere_outweighs_the_frameworks_approval(loop, shop, effects):
    agent = loop((registry := shop()).tools())
    paused = agent.start(DISCOUNT)
    registry.approvals.reject(registry.approvals.pending()[0].id, by=BOSS, reason="No discounts today.")

    assert "No discounts today." in agent.resume(paused, True).read[0]
    assert effects() == []


@each_framework
def test_another_caller_cannot_use_the_saved_state(loop, shop, effects):
    registry = shop()
    paused = loop(registry.tools(principal=Principal("ann"))).start(DISCOUNT)
    loop(registry.tools(principal=BOSS)).resume(paused, True)

    assert effects() == []
    assert "ann" in [each.principal.id for each in registry.approvals.pending()]


@pytest.mark.parametrize("loop", [LangChain, PydanticAI, OpenAIAgents])
def test_an_approval_does_not_carry_over_to_a_new_version(loop, shop, effects):
    paused = loop((old := shop()).tools()).start(DISCOUNT)
    old.approvals.approve(old.approvals.pending()[0].id, by=BOSS)
    new, ran = shop(), []
    new.register(
        lambda amount: ran.append(amount), name="discount", description="New.", version="9", risk="medium"
    )

    loop(new.tools()).resume(paused, True)

    assert ran == []


@each_framework
def test_a_tool_found_on_demand_pauses_too(loop, shop, effects):
    agent = loop(shop().tools().on_demand())
    paused = agent.start(("call_tool", {"name": "discount", "arguments": {"amount": 5}}))
    assert effects() == []
    assert agent.resume(paused, True).read == ["discount 5, effect 1"]


@each_framework
def test_a_remote_registry_decides_by_its_key(loop, shop, effects):
    with served(registry := shop()) as server, connect(server.url, api_key=server.key()) as remote:
        agent = loop(remote.tools())
        paused = agent.start(DISCOUNT, REFUND)
        assert [agent.resume(paused, True, "no").read[0] for _ in range(2)] == ["discount 5, effect 1"] * 2
        assert (registry.approvals.pending(), effects()) == ([], ["discount 5"])


@each_framework
@pytest.mark.parametrize("is_remote", [False, True])
def test_a_handlers_question_finds_nobody_to_ask(loop, registry, is_remote):
    class Seat(BaseModel):
        row: int

    @registry.tool
    async def book(context: Context) -> int:
        """Book a seat."""
        return (await context.ask("Which row?", Seat)).row

    with ExitStack() as stack:
        if is_remote:
            server = stack.enter_context(served(registry))
        backend = stack.enter_context(connect(server.url, api_key=server.key())) if is_remote else registry
        turn = loop(backend.tools()).start(("book", {}))
    [record] = registry.audit.query()
    assert (turn.pauses, turn.read, record.reason.code) == ([], [record.text], "nobody_to_ask")
