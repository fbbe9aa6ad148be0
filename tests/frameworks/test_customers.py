"""One customer's calls unlock nothing for another, through a guarded function or an adapter."""

import asyncio
import subprocess
import sys
from contextlib import suppress
from functools import wraps

import pytest

from tests.frameworks import loops
from tests.server.serving import served
from toolcrib import CallRefused, Policy, Principal, Quota, Require, Rule, ToolRegistry, connect, frameworks

ANN = Principal("ann")


@pytest.fixture
def host():
    with ToolRegistry(policy=Policy(require=[Require(tool="refund", after="verify")])) as host:
        yield host


@pytest.fixture
def tracing():
    """The OpenAI Agents SDK has a group only while it traces. With no processor, nothing is sent."""
    import agents

    agents.set_trace_processors([])
    agents.set_tracing_disabled(False)
    yield
    agents.set_tracing_disabled(True)


def guarded(registry, name, is_async=False):
    def function() -> str:
        """Do it."""
        return "done"

    async def async_function() -> str:
        """Do it."""
        return "done"

    function.__name__ = async_function.__name__ = name
    checked = registry.guarded(async_function if is_async else function)

    @wraps(checked)
    def caught():
        with suppress(CallRefused):
            return checked()
        return "refused"

    @wraps(checked)
    async def async_caught():
        with suppress(CallRefused):
            return await checked()
        return "refused"

    return async_caught if is_async else caught


def langchain(tools, name, thread):
    from langchain.agents import create_agent

    graph = create_agent(loops.LangChain.model(None, [(name, {})]), tools)
    config = {"configurable": {"thread_id": thread} if thread else {}}
    asyncio.run(graph.ainvoke({"messages": [("user", "go")]}, config))


def pydantic_ai(tools, name, thread):
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel

    given = {"tools": tools} if isinstance(tools, list) else {"toolsets": [tools]}
    return Agent(TestModel(call_tools=[name]), **given).run_sync("go", conversation_id=thread)


def openai_agents(tools, name, thread, arguments="{}"):
    from agents import Agent, RunConfig, Runner, function_tool
    from agents.testing import ScriptedModel, assistant_message, function_call

    model = ScriptedModel([[function_call(name, arguments, call_id="1")], [assistant_message("done")]])
    tools = [each if hasattr(each, "on_invoke_tool") else function_tool(each) for each in tools]
    agent = Agent("shop", model=model, tools=tools)
    asyncio.run(Runner.run(agent, "go", run_config=RunConfig(group_id=thread)))


ADAPTERS = {
    langchain: frameworks.langchain_tools,
    pydantic_ai: frameworks.pydantic_ai_toolset,
    openai_agents: frameworks.openai_agents_tools,
}
each_way = pytest.mark.parametrize("way", ["guarded", "async guarded", "adapter"])


def tools_for(run, way, host):
    functions = [guarded(host, name, way == "async guarded") for name in ("verify", "refund", "greet")]
    return ADAPTERS[run](host.tools()) if way == "adapter" else functions


def calls(host):
    return [(each.tool, each.conversation, each.status) for each in reversed(host.audit.query())]


@each_way
@pytest.mark.parametrize("run", ADAPTERS)
def test_a_verification_counts_only_in_its_own_thread(host, tracing, run, way):
    tools = tools_for(run, way, host)
    for name, thread in ("verify", "甲"), ("refund", "乙"), ("refund", "甲"):
        run(tools, name, thread)
    assert calls(host) == [("verify", "甲", "ok"), ("refund", "乙", "denied"), ("refund", "甲", "ok")]


@each_way
@pytest.mark.parametrize("run", [langchain, openai_agents])
def test_with_neither_caller_nor_thread_only_calls_that_need_no_history_run(host, run, way):
    tools = tools_for(run, way, host)
    for name in "verify", "refund", "greet":
        run(tools, name, None)
    assert calls(host) == [("verify", None, "denied"), ("refund", None, "denied"), ("greet", None, "ok")]
    assert {each.reason.code for each in host.audit.query(status="denied")} == {"conversation_unknown"}


@each_way
def test_pydantic_ai_gives_each_new_run_its_own_conversation(host, way):
    tools = tools_for(pydantic_ai, way, host)
    ids = [pydantic_ai(tools, name, None).conversation_id for name in ("verify", "refund")]
    assert calls(host) == [("verify", ids[0], "ok"), ("refund", ids[1], "denied")]


@each_way
@pytest.mark.parametrize("run", ADAPTERS)
def test_a_with_block_comes_before_the_thread(host, tracing, run, way):
    tools = tools_for(run, way, host)
    with host.conversation("ours", principal=ANN):
        run(tools, "verify", "a"), run(tools, "refund", None)
    assert calls(host) == [("verify", "ours", "ok"), ("refund", "ours", "ok")]


@each_way
def test_a_pydantic_agent_inside_a_graph_keeps_to_the_graphs_thread(host, way):
    tools = tools_for(pydantic_ai, way, host)

    def delegate() -> str:
        """Ask another agent."""
        return pydantic_ai(tools, "verify", None).output

    langchain([delegate], "delegate", "甲")
    assert calls(host) == [("verify", "甲", "ok")]


def test_a_guarded_function_inside_a_handler_keeps_to_the_handlers_caller(host):
    verify = guarded(host, "verify")
    host.register(lambda: langchain([verify], "verify", "other"), name="delegate")
    host.execute("delegate", principal=ANN)
    [record] = host.audit.query(tool="verify")
    assert (record.principal, record.conversation, record.status) == ("ann", None, "ok")


@pytest.mark.parametrize(
    ("policy", "is_refused"),
    [
        ({"require": [Require(tool="act", after="other")]}, True),
        ({"require": [Require(tool="other", after="act")]}, True),
        ({"rules": [Rule(tool="act", seen="mail")]}, True),
        ({"rules": [Rule(tool="other", seen="web")]}, True),
        ({"quotas": [Quota(tool="act", at_most=5, per="conversation")]}, True),
        ({"quotas": [Quota(tool="act", at_most=5, per="everyone")]}, False),
        ({"rules": [Rule(tool="other", seen="mail")]}, False),
        ({"require": [Require(tool="act", after="other", enforce=False)]}, False),
        ({"require": [Require(tool="other", after="act", enforce=False)]}, False),
    ],
)
def test_a_direct_call_by_nobody_is_refused_where_the_policy_needs_a_history(policy, is_refused):
    with ToolRegistry(policy=Policy(**policy)) as registry:
        registry.register(lambda: None, name="other", labels=["mail"])
        act = registry.guarded(name="act", labels=["web"])(lambda: "done")
        if is_refused:
            with pytest.raises(CallRefused, match=r"with registry\.conversation"):
                act()
        else:
            assert act() == "done"


def test_a_remote_adapter_refuses_too_and_the_server_has_it_on_record(host):
    guarded(host, "verify"), guarded(host, "refund")
    with served(host) as server, connect(server.url, api_key=server.key()) as remote:
        openai_agents(frameworks.openai_agents_tools(remote.tools()), "verify", None)
        openai_agents(frameworks.openai_agents_tools(remote.conversation("c").tools()), "verify", None)
    assert calls(host) == [("verify", None, "denied"), ("verify", "c", "ok")]


def test_a_refusal_behind_call_tool_records_no_secret(host):
    host.register(lambda pin: "done", name="verify", redact=["pin"])
    guarded(host, "refund")
    tools = frameworks.openai_agents_tools(host.tools().on_demand())
    openai_agents(tools, "call_tool", None, '{"name": "verify", "arguments": {"pin": "482913"}}')
    [record] = host.audit.query()
    assert (record.tool, record.status) == ("verify", "denied") and "482913" not in repr(record.arguments)


def test_neither_the_adapters_package_nor_a_guarded_function_loads_a_framework():
    program = (
        "import sys, toolcrib.frameworks; toolcrib.ToolRegistry().guarded(name='f')(lambda: 1)();"
        "print({'langchain_core', 'agents', 'pydantic_ai'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
