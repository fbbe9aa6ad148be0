"""Other frameworks' tools in a registry, and their decorators above a guarded function."""

import asyncio
from typing import Annotated

import agents
import fastmcp
import pydantic_ai
import pytest
from agents.tool_context import ToolContext
from fastmcp.dependencies import Depends
from fastmcp.tools import Tool as FastMCPTool
from langchain_core import tools as langchain
from langchain_core.runnables import RunnableConfig
from langgraph.prebuilt import ToolRuntime
from pydantic import BaseModel, field_validator
from pydantic_ai.models.test import TestModel

from toolcrib import DefinitionError, Principal, ToolRegistry
from toolcrib.frameworks import pydantic_ai_toolset

MAKERS = [langchain.tool, agents.function_tool, pydantic_ai.Tool, FastMCPTool.from_function]


def add(a: int, b: int = 2) -> int:
    """相加。"""
    return a + b


async def add_later(a: int, b: int = 2) -> int:
    """相加。"""
    return a + b


@pytest.mark.parametrize("function", [add, add_later])
@pytest.mark.parametrize("make", MAKERS)
def test_a_frameworks_tool_is_registered_and_guarded_once(registry, execute, make, function):
    with ToolRegistry() as inner:
        tool = registry.register(make(inner.guarded(labels="sums")(function)))
        assert (tool.name, tool.description, tool.labels) == (function.__name__, "相加。", ("sums",))
        assert tool.parameters["required"] == ["a"]
        assert execute(registry, tool.name, {"a": 1}).value == 3
        assert execute(registry, tool.name, {"a": "x"}).status == "invalid"
        assert inner.audit.query() == []


def in_langchain(
    a: int,
    id: Annotated[str, langchain.InjectedToolCallId],
    config: RunnableConfig,
    runtime: ToolRuntime,
    user: Annotated[str, langchain.InjectedToolArg] = "nobody",
):
    """Look."""
    return [id == runtime.tool_call_id, user, config["configurable"]]


def in_agents(ctx: agents.RunContextWrapper, a: int):
    return ctx.context


def in_pydantic_ai(ctx: pydantic_ai.RunContext, a: int):
    return ctx.deps


def in_fastmcp(a: int, user: str = Depends(lambda: "resolved")):
    return user


def marked_in_fastmcp(a: int, user: str = Depends(lambda: "resolved")):
    return user


@pytest.mark.parametrize(
    ("make", "function", "value"),
    [
        (langchain.tool, in_langchain, [True, "nobody", {}]),
        (agents.function_tool, in_agents, None),
        (pydantic_ai.Tool, in_pydantic_ai, None),
        (FastMCPTool.from_function, in_fastmcp, "resolved"),
        (fastmcp.FastMCP().tool, marked_in_fastmcp, "resolved"),
    ],
)
def test_injected_parameters_are_hidden_and_filled(registry, make, function, value):
    tool = registry.register(make(function))
    assert list(tool.parameters["properties"]) == ["a"]
    result = registry.execute(tool.name, {"a": 1})
    assert (result.status, result.value) == ("ok", value)
    for name in ("user", "ctx", "toolcrib_context"):
        assert registry.execute(tool.name, {"a": 1, name: "admin"}).status == "invalid"


@pytest.mark.parametrize(
    "tool",
    [
        agents.function_tool(add, needs_approval=True),
        agents.function_tool(add, needs_approval=lambda *_: False),
        pydantic_ai.Tool(add, requires_approval=True),
        FastMCPTool.from_function(add, annotations={"destructiveHint": True}),
        langchain.StructuredTool.from_function(add, metadata={"requires_approval": True}),
    ],
)
def test_an_approval_flag_is_never_dropped(registry, tool):
    with pytest.raises(DefinitionError, match="needing approval"):
        registry.register(tool, risk="low")
    registry.register_all([tool], prefix="their")
    assert registry.execute("their__add", {"a": 1}).status == "pending"


@pytest.mark.parametrize(
    ("tool", "check"),
    [
        (agents.function_tool(add, is_enabled=False), "is_enabled"),
        (pydantic_ai.Tool(add, prepare=lambda *_: None), "prepare"),
        (FastMCPTool.from_function(add, auth=lambda _: False), "auth"),
    ],
)
def test_a_guard_that_only_the_framework_can_apply_is_refused(registry, tool, check):
    with pytest.raises(DefinitionError, match=check):
        registry.register(tool)


class Place(BaseModel):
    city: str

    @field_validator("city")
    @classmethod
    def marked(cls, city):
        return f"{city}!"


class Weather(langchain.BaseTool):
    name: str = "weather"
    description: str = "Look."
    args_schema: type = Place

    def _run(self, city, run_manager=None):
        raise langchain.ToolException(f"No weather in {city}")


def test_validators_run_once_before_approval_and_errors_reach_the_model(registry):
    registry.register(Weather(), risk="high")
    id = registry.execute("weather", {"city": "北京"}).id
    assert registry.approvals.approve(id, by=Principal("mei", ["approver"])).arguments == {"city": "北京!"}
    assert registry.resume(id).text == "No weather in 北京!"


def test_tools_that_were_made_from_a_schema_or_a_model(registry):
    async def invoke(_, text):
        return text

    def visit(ctx: pydantic_ai.RunContext, place: Place):
        return place.city

    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    registry.register_all(
        [
            agents.FunctionTool("a", "A.", dict(schema), invoke),
            pydantic_ai.Tool.from_schema(lambda **given: given, "b", "B.", schema),
            langchain.StructuredTool(name="c", description="C.", args_schema=schema, func=lambda city: city),
            langchain.Tool("d", lambda city: city, "D."),
            pydantic_ai.Tool(visit),
        ]
    )
    values = [registry.execute(tool.name, {"city": "x"}).value for tool in registry.tools()]
    assert values == ['{"city": "x"}', {"city": "x"}, "x", "x", "x!"]


def test_each_frameworks_decorator_works_above_a_guard(registry):
    async def run_all():
        tool = agents.function_tool(registry.guarded(in_agents))
        context = ToolContext("theirs", tool_name="in_agents", tool_call_id="1", tool_arguments="")
        assert await tool.on_invoke_tool(context, '{"a": 1}') == "theirs"

        agent = pydantic_ai.Agent(TestModel(), tools=[registry.guarded(in_pydantic_ai)])
        assert "theirs" in (await agent.run("go", deps="theirs")).output

        server = fastmcp.FastMCP()
        server.tool(registry.guarded(in_fastmcp))
        async with fastmcp.Client(server) as client:
            assert (await client.call_tool("in_fastmcp", {"a": 1})).content[0].text == "resolved"

    asyncio.run(run_all())
    assert langchain.tool(registry.guarded(add)).invoke({"a": 1}) == 3
    assert [(record.status, "a" in record.arguments) for record in registry.audit.query()] == [
        ("ok", True)
    ] * 4


@pytest.mark.parametrize(
    ("make", "function"),
    [(langchain.tool, in_langchain), (agents.function_tool, in_agents), (pydantic_ai.Tool, in_pydantic_ai)],
)
def test_injected_parameters_get_the_deps_of_a_conversation_or_of_a_frameworks_run(registry, make, function):
    tool, deps = registry.register(make(function)), {"user": "小安"}
    assert "小安" in registry.conversation(deps=deps).execute(tool.name, {"a": 1}).text
    agent = pydantic_ai.Agent(TestModel(), toolsets=[pydantic_ai_toolset(registry.tools())])
    assert "小安" in agent.run_sync("go", deps=deps).output


def test_a_destructive_hint_is_read_wherever_a_framework_keeps_it(registry):
    from fastmcp import FastMCP
    from langchain_core.tools import StructuredTool

    @FastMCP().tool(annotations={"destructiveHint": True})
    def drop() -> None: ...

    wipe = StructuredTool.from_function(
        lambda: None, name="wipe", description="W.", metadata={"destructiveHint": True}
    )
    assert [registry.register(each).risk for each in (drop, wipe)] == ["high", "high"]
