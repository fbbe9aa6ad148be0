"""A framework's thread is the conversation, and its run's dependencies are the deps."""

import asyncio
import time

import pytest

from tests.frameworks import loops
from tests.policy.conftest import Shop
from tests.server.serving import served
from toolcrib import Context, Policy, Principal, Require, ToolRegistry, connect

ANN = Principal("ann", tenant="acme")
FETCH, SEND = ("fetch", {}), ("send", {})


@pytest.fixture
def host():
    require = [
        Require(label="outbound", seen="untrusted", that=False),
        Require(tool="refund", after=["query_order"], same=["order_id"]),
    ]
    with ToolRegistry(policy=Policy(require=require)) as host:
        Shop().add_to(host)
        yield host


def langchain(tools, calls, thread=None, deps=None, is_async=False, **config):
    from langchain.agents import create_agent

    loop = loops.LangChain(tools)
    graph, given = create_agent(loop.model(calls), loop.tools), {"messages": [("user", "go")]}
    config["configurable"] = {} if thread is None else {"thread_id": thread}
    if is_async:
        return asyncio.run(graph.ainvoke(given, config, context=deps))
    return graph.invoke(given, config, context=deps)


def async_langchain(*arguments, **options):
    return langchain(*arguments, is_async=True, **options)


def pydantic_ai(tools, calls, thread=None, deps=None, history=None):
    from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    turns = iter([[ToolCallPart(*call) for call in calls], [TextPart("done")]])
    agent = Agent(
        FunctionModel(lambda *_: ModelResponse(next(turns))), toolsets=[loops.PydanticAI(tools).tools]
    )
    return asyncio.run(agent.run("go", conversation_id=thread, deps=deps, message_history=history))


def openai_agents(tools, calls, thread=None, deps=None, **options):
    from agents import Runner

    return asyncio.run(Runner.run(loops.OpenAIAgents(tools).agent(calls), "go", context=deps, **options))


each_framework = pytest.mark.parametrize("run", [langchain, async_langchain, pydantic_ai, openai_agents])


def sends(host):
    return [(record.conversation, record.status) for record in reversed(host.audit.query(tool="send"))]


@pytest.mark.parametrize("run", [langchain, async_langchain, pydantic_ai])
def test_the_thread_is_the_conversation(host, run):
    tools = host.tools(principal=ANN)
    for call, thread in (FETCH, "甲"), (SEND, "乙"), (SEND, "甲"):
        run(tools, [call], thread)
    assert sends(host) == [("乙", "ok"), ("甲", "denied")]


@each_framework
def test_only_what_the_application_adds_to_a_thread_is_trusted(run):
    with ToolRegistry(policy=Policy(require=[Require(tool="send", that="trusted(args.text)")])) as host:
        Shop().add_to(host)
        host.conversation("甲", principal=ANN).add_user_message("Say hi.")
        for text, thread in ("hi", "甲"), ("hi", "乙"), ("go", "甲"):  # "go" is the framework's own prompt.
            chat = host.conversation(thread, principal=ANN)  # The Agents SDK has no thread of its own.
            tools = chat.tools() if run is openai_agents else host.tools(principal=ANN)
            run(tools, [("send", {"text": text})], thread)
        assert sends(host) == [("甲", "ok"), ("乙", "denied"), ("甲", "denied")]


def test_a_session_id_is_the_conversation_outside_a_graph(host):
    tools = {tool.name: tool for tool in loops.LangChain(host.tools()).tools}
    for name in "fetch", "send":
        tools[name].invoke({}, {"configurable": {"session_id": "s"}})
    assert sends(host) == [("s", "denied")]


def test_the_thread_reaches_a_server(host):
    with served(host) as server, connect(server.url, api_key=server.key()) as remote:
        for call, thread in (FETCH, "甲"), (SEND, "乙"), (SEND, "甲"):
            langchain(remote.tools(), [call], thread, deps={"stays": "here"})
    assert sends(host) == [("乙", "ok"), ("甲", "denied")]


@pytest.mark.parametrize("thread", [7, "长" * 300])
def test_any_thread_id_will_do(host, thread):
    for call in FETCH, SEND:
        langchain(host.tools(), [call], thread)
    [(conversation, status)] = sends(host)
    assert conversation and status == "denied"


@each_framework
def test_our_own_conversation_comes_first(host, run):
    chat = host.conversation("ours", principal=ANN)
    run(chat.tools(), [FETCH], "a")
    with chat:
        run(host.tools(principal=ANN), [SEND], "b")
    assert sends(host) == [("ours", "denied")]


@each_framework
def test_an_agent_inside_a_handler_sheds_no_label(host, run):
    host.register(lambda: bool(run(host.tools(), [SEND], "fresh")), name="delegate")
    chat = host.conversation("outer", principal=ANN)
    chat.execute("fetch")
    assert chat.execute("delegate").status == "ok" and sends(host) == [("outer", "denied")]


@pytest.mark.parametrize("run", [langchain, openai_agents])
def test_with_no_thread_all_that_the_caller_has_read_counts(host, run):
    host.conversation(principal=ANN).execute("fetch")
    run(host.tools(principal=ANN), [SEND])
    assert sends(host) == [(None, "denied")]


@pytest.mark.parametrize("keeps_ids", [True, False])
def test_a_reloaded_pydantic_history_sheds_no_label(host, keeps_ids):
    from pydantic_ai import ModelMessagesTypeAdapter

    first = pydantic_ai(host.tools(principal=ANN), [FETCH])
    history = ModelMessagesTypeAdapter.validate_json(first.all_messages_json())
    for message in () if keeps_ids else history:
        message.conversation_id = None
    pydantic_ai(host.tools(principal=ANN), [SEND], history=history)
    assert sends(host) == [(first.conversation_id if keeps_ids else None, "denied")]


def ordered_langchain(*arguments):
    return langchain(*arguments, max_concurrency=1)


def ordered_async_langchain(*arguments):
    return async_langchain(*arguments, max_concurrency=1)


def ordered_openai_agents(*arguments):
    from agents import RunConfig, ToolExecutionConfig

    config = RunConfig(tool_execution=ToolExecutionConfig(max_function_tool_concurrency=1))
    return openai_agents(*arguments, run_config=config)


@pytest.mark.parametrize(
    "run", [pydantic_ai, ordered_langchain, ordered_async_langchain, ordered_openai_agents]
)
def test_related_calls_go_in_order(host, run):
    host.register(lambda order_id: time.sleep(0.05), name="query_order", version="slow")
    calls = [("query_order", {"order_id": "A7"}), ("refund", {"order_id": "A7", "amount": 1})]
    run(host.tools(principal=ANN), calls, "t")
    assert host.audit.query(tool="refund")[0].status == "ok"


@each_framework
def test_deps_reach_typed_handlers_only_and_one_at_a_time(registry, run):
    steps, seen = [], []

    @registry.tool
    def typed(n: int, context: Context[dict]):
        steps.append((n, context.deps))
        time.sleep(0.03)
        steps.append((n, context.deps))

    @registry.tool
    def bare(context: Context):
        seen.append(context.deps)

    run(registry.tools(), [("typed", {"n": 1}), ("bare", {}), ("typed", {"n": 2})], deps={"db": 1})
    assert seen == [None] and steps[::2] == steps[1::2] and [deps for _, deps in steps] == [{"db": 1}] * 4

    run(registry.conversation(deps="ours").tools(), [("bare", {})], deps={"db": 1})
    assert seen == [None, "ours"]


@pytest.mark.parametrize("loop", [loops.LangChain, loops.PydanticAI, loops.OpenAIAgents])
def test_a_resumed_call_gets_the_deps_of_the_resume(registry, loop):
    @registry.tool(risk="medium")
    def whose(context: Context[str]):
        return context.deps

    paused = loop(registry.conversation("c", deps="first").tools()).start(("whose", {}))
    assert loop(registry.conversation("c", deps="second").tools()).resume(paused, True).read == ["second"]


def test_a_frameworks_deps_hold_back_only_the_calls_of_typed_handlers(registry):
    def typed(context: Context[dict]): ...

    def bare(context: Context): ...

    registry.register_all([typed, bare], risk="high")
    langchain(registry.tools(), [("typed", {}), ("bare", {})], deps={"db": 1})
    ended = {}
    for approval in registry.approvals.pending():
        registry.approvals.approve(approval.id, by=Principal("boss", ["approver"]))
        ended[approval.tool] = registry.resume(approval.id).status
    assert ended == {"typed": "unavailable", "bare": "ok"}
