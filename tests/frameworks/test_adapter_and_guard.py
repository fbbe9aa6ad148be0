"""The same cases through each framework's real runner, by its adapter and by `@guarded`."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from copy import copy
from threading import Barrier

import pytest

from tests.frameworks.desk import open_desk
from tests.frameworks.loops import AGUI, AsyncToolNode, LangChain, OpenAIAgents, PydanticAI, ToolNode
from toolcrib import Principal

BOSS = Principal("boss", ["approver"])
VERIFY, REFUND, DISCOUNT = ("verify", {}), ("refund", {"amount": 9}), ("discount", {"amount": 5})
CANCEL = ("cancel", {"amount": 10})

pytestmark = pytest.mark.parametrize("way", ["adapter", "guarded"])
PAUSING = [LangChain, ToolNode, AsyncToolNode, PydanticAI, AGUI]
each_loop = pytest.mark.parametrize("loop", [*PAUSING, OpenAIAgents])
each_pausing_loop = pytest.mark.parametrize("loop", PAUSING)


@pytest.fixture
def desk(tmp_path, loop, way):
    """Opens one more registry on the same store."""
    with ExitStack() as stack:

        def opened(**settings):
            registry, agent = open_desk(tmp_path, loop, way, **settings)
            return stack.enter_context(registry), agent

        yield opened


@pytest.fixture
def cannot_pause(loop, way):
    """A running tool cannot pause this SDK. Its model is told that the call waits, and makes it again."""
    return (loop, way) == (OpenAIAgents, "guarded")


def statuses(registry, tool):
    return [each.status for each in reversed(registry.audit.query(tool=tool))]


@pytest.mark.parametrize("loop", [LangChain, ToolNode, PydanticAI, OpenAIAgents])
def test_the_model_reads_a_refusal_and_the_run_goes_on(desk, effects):
    registry, agent = desk()
    with registry.conversation("c"):
        turn = agent.start(REFUND)

    assert (turn.pauses, effects(), statuses(registry, "refund")) == ([], [], ["denied"])
    assert "Verify first. 请先验证。" in turn.read[0]


@each_pausing_loop
def test_a_saved_run_has_one_effect_however_often_it_is_resumed(desk, effects):
    paused = desk()[1].start(DISCOUNT)
    turns = [desk()[1].resume(paused, True) for _ in range(3)]

    assert ([turn.read for turn in turns], effects()) == ([["discount 5, effect 1"]] * 3, ["discount 5"])


@pytest.mark.parametrize("loop", [LangChain, PydanticAI])
def test_a_run_that_is_resumed_during_a_suspension_can_be_resumed_after_it(desk, effects):
    registry, agent = desk()
    paused = agent.start(DISCOUNT)
    registry.suspend(everyone=True)
    with pytest.raises(Exception, match="suspended everyone"):
        agent.resume(paused, True)
    assert effects() == []
    registry.unsuspend(everyone=True)
    assert agent.resume(paused, True).read == ["discount 5, effect 1"]


@each_pausing_loop
def test_a_second_run_with_the_same_call_id_needs_its_own_approval(desk, effects):
    agent = desk()[1]
    agent.resume(agent.start(DISCOUNT), True)
    again = agent.start(DISCOUNT)

    assert (len(again.pauses), effects()) == (1, ["discount 5"])
    assert agent.resume(again, True).read == ["discount 5, effect 2"]


@each_pausing_loop
def test_a_rejection_reaches_the_model_and_nothing_runs(desk, effects, loop, way):
    registry, agent = desk()
    done = agent.resume(agent.start(DISCOUNT), "太多了")

    assert ("太多了" in done.read[0], done.pauses, effects()) == (True, [], [])
    # Pydantic AI calls no function for a denied call, so only its adapter hears of it.
    assert bool(registry.approvals.pending()) == (issubclass(loop, PydanticAI) and way == "guarded")


@each_loop
def test_the_frameworks_own_pause_leaves_one_effect_and_one_charge(desk, effects):
    registry, agent = desk()
    paused = agent.start(CANCEL)
    assert (len(paused.pauses), effects()) == (1, [])

    registry, agent = desk()
    assert agent.resume(paused, True).read == ["cancel 10, effect 1"]
    assert [each for each in statuses(registry, "cancel") if each != "cancelled"] == ["ok"]

    more = agent.start(("cancel", {"amount": 1}))
    if more.pauses:
        agent.resume(more, True)
    assert (statuses(registry, "cancel")[-1], effects()) == ("rate_limited", ["cancel 10"])


@each_pausing_loop
def test_our_approval_does_not_answer_the_tools_own_question(desk, effects):
    registry, agent = desk(risk="medium")
    ours = agent.start(CANCEL)
    own = desk(risk="medium")[1].resume(ours, True)
    assert ("Sure?" in str(own.pauses), "Sure?" in str(ours.pauses), effects()) == (True, False, [])

    assert desk(risk="medium")[1].resume(own, True).read == ["cancel 10, effect 1"]
    [record] = registry.audit.query()
    events = [each.kind for each in registry.audit.events(call_id=record.id) if each.kind != "asked again"]
    assert (record.status, events) == ("ok", ["requested", "approved", "started", "paused", "started"])


@each_pausing_loop
def test_an_approval_elsewhere_does_not_answer_the_tools_own_question(desk, effects):
    registry, agent = desk(risk="high")
    ours = agent.start(CANCEL)
    registry.approvals.approve(registry.approvals.pending()[0].id, by=BOSS)
    own = agent.resume(ours, True)
    assert ("Sure?" in str(own.pauses), effects()) == (True, [])

    assert "no, keep it" in agent.resume(own, "no, keep it").read[0]
    assert effects() == []


@each_loop
def test_two_customers_at_once_keep_their_own_history_and_approvals(desk, effects, cannot_pause):
    (registry, shared), together = desk(), Barrier(2)

    def serve(name, first):
        agent = copy(shared)  # Only its saved state is its own.
        with registry.conversation(name, principal=Principal(name)):
            agent.start(first)
            together.wait(30)
            turn = agent.start(REFUND)
            together.wait(30)
            if cannot_pause and name == "ann":
                registry.approvals.approve(registry.approvals.pending()[0].id, by=BOSS)
                return agent.start(REFUND).read[0]
            return (agent.resume(turn, True) if turn.pauses else turn).read[0]

    with ThreadPoolExecutor() as pool:
        ann, bob = pool.map(serve, ["ann", "bob"], [VERIFY, REFUND])

    assert (ann, "Verify first" in bob, effects()) == ("refund 9, effect 1", True, ["refund 9"])
    calls = {(each.principal, each.conversation, each.status) for each in registry.audit.query(tool="refund")}
    assert calls == {("ann", "ann", "ok"), ("bob", "bob", "denied")}
