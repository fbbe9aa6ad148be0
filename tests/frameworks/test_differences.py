import asyncio

import pytest

from tests.frameworks.loops import AsyncToolNode, LangChain, OpenAIAgents, PydanticAI, ToolNode
from toolcrib import Policy, Principal, Rule, ToolcribError
from toolcrib.frameworks import langchain_tools

DISCOUNT = ("discount", {"amount": 5})


def test_misuse_is_explained(registry):
    with pytest.raises(ToolcribError, match=r"registry\.tools\(\)"):
        langchain_tools(registry)
    with pytest.raises(ToolcribError, match="takes the Principal"):
        langchain_tools(registry.tools(), approver="boss")


@pytest.mark.parametrize("loop", [PydanticAI, OpenAIAgents])
def test_the_models_own_text_reaches_the_pipeline(loop, shop, effects):
    registry = shop()
    turn = loop(registry.tools()).start(("note", '```json\n{"amount": 3}\n```'), ("note", '{"amount": 4'))

    assert (len(turn.read), effects()) == (2, ["note 3"])
    assert sorted(record.status for record in registry.audit.query()) == ["invalid", "ok"]


@pytest.mark.parametrize("loop", [ToolNode, AsyncToolNode])
def test_in_one_node_an_answer_reaches_the_call_that_it_names(loop, shop, effects):
    agent = loop(shop().tools())
    turn = agent.start(*[("discount", {"amount": amount}) for amount in (1, 2, 3, 4)])
    for _ in range(4):
        [pause] = turn.pauses
        turn = agent.resume(turn, pause.value["arguments"]["amount"] % 2 == 0 or "odd")

    assert (turn.pauses, effects()) == ([], ["discount 2", "discount 4"])
    assert ["odd" in text for text in turn.read] == [True, False, True, False]


def test_langgraph_asks_again_after_an_answer_that_names_no_approval(shop, effects):
    from langgraph.types import Command

    agent = LangChain(shop().tools())
    again = agent.run(agent.restored(agent.start(DISCOUNT)), Command(resume=True))

    assert ("Resume with" in again.pauses[0].value["problem"], effects()) == (True, [])
    assert agent.resume(again, True).read == ["discount 5, effect 1"]


def test_a_langgraph_checkpoint_holds_none_of_our_classes(shop):
    assert b"RiskLevel" not in (paused := LangChain(shop().tools()).start(("discount", {"amount": 5}))).saved
    assert type(paused.pauses[0].value["risk"]) is str


def test_langgraph_going_back_to_the_paused_checkpoint_has_no_second_effect(shop, effects):
    agent = LangChain(shop().tools())
    graph = agent.restored(paused := agent.start(DISCOUNT))
    checkpoint = graph.get_state({"configurable": {"thread_id": "t"}}).config["configurable"]

    turns = [agent.run(graph, agent.command(paused, [True]), **checkpoint) for _ in range(2)]

    assert ([turn.read for turn in turns], effects()) == ([["discount 5, effect 1"]] * 2, ["discount 5"])


def test_outside_a_graph_a_langchain_tool_says_that_it_waits(shop, effects):
    tools = {tool.name: tool for tool in langchain_tools(shop().tools())}
    assert "needs a person's approval" in tools["refund"].invoke({"amount": 1})
    assert [tools["note"].invoke({"amount": 1}) for _ in range(2)] == ["note 1, effect 1", "note 1, effect 2"]


def test_pydantic_ai_cannot_edit_arguments_under_an_approval(shop, effects):
    from pydantic_ai import ToolApproved

    agent = PydanticAI((registry := shop()).tools())
    done = agent.resume(agent.start(DISCOUNT), ToolApproved(override_args={"amount": 500}))

    assert 'with these arguments: {"amount": 500}' in done.read[0]
    assert (effects(), registry.approvals.pending()) == ([], [])


@pytest.mark.parametrize("loop", [LangChain, PydanticAI])
def test_a_rejection_that_comes_too_late_tells_the_model_the_truth(loop, shop):
    agent = loop((registry := shop()).tools())
    paused = agent.start(DISCOUNT)
    [approval] = registry.approvals.pending()
    registry.resume(registry.approvals.approve(approval.id, by=Principal("boss", ["approver"])).id)

    assert agent.resume(paused, "no").read == ["discount 5, effect 1"]


def test_openai_agents_pauses_only_where_the_policy_says(shop, effects):
    policy = Policy(rules=[Rule(tool="note", when={"amount": {"above": 100}})])
    agent = OpenAIAgents(shop(policy=policy).tools())
    paused = agent.start(("note", {"amount": 1}), ("note", {"amount": 200}))

    assert (paused.pauses, effects()) == (["call_1"], ["note 1"])
    assert agent.resume(paused, True).read == ["note 1, effect 1", "note 200, effect 2"]


def test_openai_agents_pauses_and_resumes_when_streamed(shop, effects):
    from agents import Runner

    async def streamed(given):
        result = Runner.run_streamed(agent, given)
        async for _ in result.stream_events():
            pass
        return result

    registry = shop()
    agent = OpenAIAgents(registry.tools()).agent([DISCOUNT, ("discount", {"amount": 6})])
    state = asyncio.run(streamed("go")).to_state()
    first, second = state.get_interruptions()
    state.approve(first)
    state.reject(second)

    assert asyncio.run(streamed(state)).final_output == "done"
    assert (effects(), registry.approvals.pending()) == (["discount 5"], [])
    assert "toolcrib" not in str(agent.model.calls[-1].input)


def test_openai_agents_always_approve_covers_only_the_call_that_was_shown(shop, effects):
    from agents.testing import assistant_message, function_call

    agent = OpenAIAgents(shop().tools())
    paused, later = agent.start(DISCOUNT), agent.agent()
    later.model = type(later.model)(
        [[function_call("discount", {"amount": 6}, call_id="x")], [assistant_message("done")]]
    )
    agent.agent = lambda: later

    assert "needs a person's approval" in agent.resume(paused, True, always_approve=True).read[1]
    assert effects() == ["discount 5"]
