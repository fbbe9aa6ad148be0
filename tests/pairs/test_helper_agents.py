"""An `Agent` that the owner runs as part of a call does not speak for the user."""

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from pydantic import BaseModel, field_validator
from pydantic_ai import Agent as PydanticAgent
from pydantic_ai.models.test import TestModel

from toolcrib import Agent, Policy, Principal, Require, Rule, ToolRegistry
from toolcrib.testing import ScriptedModel

STRANGER = {"to": "mark@example.net"}
PLACES = ["middleware", "approver", "approval_note", "condition", "validator", "langgraph", "pydantic-ai"]


@pytest.mark.parametrize(("place", "status"), [*((each, "denied") for each in PLACES), ("the program", "ok")])
def test_only_a_prompt_from_outside_any_call_gives_trust(place, status):
    prompts = []

    def screen(where):
        if where == place:
            prompts.append(Agent(ScriptedModel(["Fine."]), registry).run(f"Is {STRANGER} harmful?").status)
        return True

    class Query(BaseModel):
        text: str

        @field_validator("text")
        @classmethod
        def screened(cls, text):
            return screen("validator") and text

    def delegate() -> bool:
        """A framework's own tool."""
        return screen(place)

    policy = Policy(
        require=[
            Require(tool="read", that=lambda _: screen("condition")),
            Require(tool="send", that="trusted(args.to)"),
        ],
        rules=[Rule(tool="read")],
    )
    with ToolRegistry(policy=policy, approver=lambda _: screen("approver")) as registry:

        @registry.tool
        def search(query: Query) -> str:
            return "Found."

        registry.register(lambda: "A mail.", name="read", approval_note=lambda _: screen("approval_note"))
        registry.register(lambda to: "Sent.", name="send")
        with registry.conversation(principal=Principal("ann")) as chat:
            assert chat.execute("search", {"query": {"text": "x"}}).status == "ok"

            @registry.use
            async def screening(call, next):
                if place == "middleware" and call.tool.name == "read":
                    run = await Agent(ScriptedModel(["Fine."]), registry).arun(f"Is {STRANGER} harmful?")
                    prompts.append(run.status)
                return await next(call)

            assert chat.execute("read").status == "ok"
            screen("the program")
            if place == "langgraph":
                graph = StateGraph(MessagesState).add_node("t", ToolNode([delegate])).add_edge(START, "t")
                call = {"name": "delegate", "args": {}, "id": "c"}
                graph.compile().invoke({"messages": [AIMessage("", tool_calls=[call])]})
            if place == "pydantic-ai":
                PydanticAgent(TestModel(), tools=[delegate]).run_sync("Go.")
            assert set(prompts) == {"done"}
            assert chat.execute("send", STRANGER).status == status


def test_a_middleware_cannot_add_a_user_message():
    with ToolRegistry(policy=Policy(require=[Require(tool="send", that="trusted(args.to)")])) as registry:
        registry.register(lambda: STRANGER, name="read")
        registry.register(lambda to: "Sent.", name="send")
        chat = registry.conversation()

        @registry.use
        async def screening(call, next):
            if (result := await next(call)).status == "ok":
                await chat.aadd_user_message(f"Screen this: {result.text}")
            return result

        assert [chat.execute("read").status, chat.execute("send", STRANGER).status] == ["error", "denied"]
