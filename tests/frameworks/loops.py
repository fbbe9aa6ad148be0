"""Each framework's real agent loop, with its own fake model, behind one small interface.

The model makes the given calls in one turn, always under the same call ids, and then says "done". A paused
run is only its saved bytes, as it would be for another process.
"""

import asyncio
import json
import os
import pickle
from dataclasses import dataclass
from typing import Any

from toolcrib import frameworks

os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false", DO_NOT_TRACK="1")


@dataclass
class Turn:
    pauses: list[Any]
    saved: bytes
    read: list[Any]
    """What the model was given for each call, once it was."""


def numbered(calls):
    return [(f"call_{number}", name, arguments) for number, (name, arguments) in enumerate(calls)]


class Loop:
    """In `resume`, an answer is True, or the reason for a rejection; there is one for each pause.

    `tools` is a tool set for the adapter, or a list of the framework's own tools.
    """

    def __init__(self, tools, approver=None):
        is_own = isinstance(tools, list)
        self.tools = tools if is_own else getattr(frameworks, self.adapter)(tools, approver=approver)


class LangChain(Loop):
    adapter = "langchain_tools"

    @staticmethod
    def own_tool(function):
        from langchain_core.tools import tool

        return tool(function)

    def graph(self, calls=()):
        from langchain.agents import create_agent
        from langgraph.checkpoint.memory import InMemorySaver

        self.saver = InMemorySaver()
        return create_agent(self.model(calls), self.tools, checkpointer=self.saver)

    def model(self, calls):
        from langchain_core.language_models import GenericFakeChatModel
        from langchain_core.messages import AIMessage

        class Model(GenericFakeChatModel):
            def bind_tools(self, tools, **_):
                return self

        made = [{"id": id, "name": name, "args": arguments} for id, name, arguments in numbered(calls)]
        return Model(messages=iter([AIMessage("", tool_calls=made)] * bool(made) + ["done"] * 3))

    def start(self, *calls):
        return self.run(self.graph(calls), {"messages": [("user", "go")]})

    def resume(self, turn, *answers):
        return self.run(self.restored(turn), self.command(turn, answers))

    def restored(self, turn):
        graph = self.graph()
        self.saver.storage["t"][""], writes, blobs = pickle.loads(turn.saved)
        self.saver.writes.update(writes)
        self.saver.blobs.update(blobs)
        return graph

    def command(self, turn, answers):
        from langgraph.types import Command

        return Command(
            resume={
                pause.id: {
                    "id": pause.value["id"],
                    "approved": answer is True,
                    "reason": answer is not True and answer,
                }
                if "tool_call_id" in pause.value
                else answer
                for pause, answer in zip(turn.pauses, answers, strict=True)
            }
        )

    def run(self, graph, given, **where):
        state = self.invoke(graph, given, {"configurable": {"thread_id": "t", **where}})
        saved = pickle.dumps((self.saver.storage["t"][""], dict(self.saver.writes), dict(self.saver.blobs)))
        results = sorted((m.tool_call_id, m.content) for m in state["messages"] if m.type == "tool")
        pauses = sorted(state.get("__interrupt__", []), key=lambda pause: pause.value.get("tool_call_id", ""))
        return Turn(pauses, saved, [content for _, content in results])

    def invoke(self, graph, given, config):
        return graph.invoke(given, config)


class ToolNode(LangChain):
    """A hand-made graph, whose one node runs all the calls, and all of them again on resuming."""

    def graph(self, calls=()):
        from langgraph import prebuilt
        from langgraph.checkpoint.memory import InMemorySaver
        from langgraph.graph import START, MessagesState, StateGraph

        self.saver, model, graph = InMemorySaver(), self.model(calls), StateGraph(MessagesState)
        graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        graph.add_node("tools", prebuilt.ToolNode(self.tools))
        graph.add_edge(START, "model").add_edge("tools", "model")
        return graph.add_conditional_edges("model", prebuilt.tools_condition).compile(self.saver)


class AsyncToolNode(ToolNode):
    def invoke(self, graph, given, config):
        return asyncio.run(graph.ainvoke(given, config))


class PydanticAI(Loop):
    adapter = "pydantic_ai_toolset"

    @staticmethod
    def own_tool(function):
        from pydantic_ai import Tool

        return Tool(function)

    def save(self, result):
        return result.all_messages_json()

    def load(self, saved):
        from pydantic_ai import ModelMessagesTypeAdapter

        return ModelMessagesTypeAdapter.validate_json(saved)

    def start(self, *calls):
        return self.run(calls, user_prompt="go")

    def resume(self, turn, *answers):
        from pydantic_ai import DeferredToolResults, ToolDenied

        approvals = {
            id: ToolDenied(answer) if isinstance(answer, str) else answer
            for (id, _), answer in zip(turn.pauses, answers, strict=True)
        }
        history = self.load(turn.saved)
        return self.run(
            (), message_history=history, deferred_tool_results=DeferredToolResults(approvals=approvals)
        )

    def run(self, calls, **given):
        from pydantic_ai import Agent, DeferredToolRequests, ModelResponse, TextPart, ToolCallPart
        from pydantic_ai.models.function import FunctionModel

        read = {}

        def model(messages, info):
            if len(messages) == 1:
                return ModelResponse(
                    [ToolCallPart(name, text(args), id) for id, name, args in numbered(calls)]
                )
            parts = (part for message in messages for part in message.parts)
            read.update(
                (part.tool_call_id, part.content) for part in parts if part.part_kind == "tool-return"
            )
            return ModelResponse([TextPart("done")])

        tools = {"tools": self.tools} if isinstance(self.tools, list) else {"toolsets": [self.tools]}
        agent = Agent(FunctionModel(model), **tools, output_type=[str, DeferredToolRequests])
        result = asyncio.run(agent.run(**given))
        pauses = [] if result.output == "done" else sorted(result.output.metadata.items())
        return Turn(pauses, self.save(result), [read[id] for id in sorted(read)])


class AGUI(PydanticAI):
    """Its history goes to a browser and back, in messages that carry no metadata."""

    def save(self, result):
        from pydantic_ai.ui.ag_ui import AGUIAdapter

        return pickle.dumps(AGUIAdapter.dump_messages(result.all_messages()))

    def load(self, saved):
        from pydantic_ai.ui.ag_ui import AGUIAdapter

        return AGUIAdapter.load_messages(pickle.loads(saved))


class OpenAIAgents(Loop):
    adapter = "openai_agents_tools"

    @staticmethod
    def own_tool(function, **options):
        from agents import function_tool

        return function_tool(function, **options)

    def agent(self, calls=()):
        from agents import Agent
        from agents.testing import ScriptedModel, assistant_message, function_call

        made = [function_call(name, text(arguments), call_id=id) for id, name, arguments in numbered(calls)]
        model = ScriptedModel([made] * bool(made) + [[assistant_message("done")]])
        return Agent("shop", model=model, tools=self.tools)

    def start(self, *calls):
        return self.run(self.agent(calls), "go")

    def resume(self, turn, *answers, **options):
        from agents import RunState

        state = asyncio.run(RunState.from_string(agent := self.agent(), turn.saved.decode()))
        pauses = sorted(state.get_interruptions(), key=lambda pause: pause.call_id)
        for pause, answer in zip(pauses, answers, strict=True):
            if answer is True:
                state.approve(pause, **options)
            else:
                state.reject(pause, rejection_message=answer)
        return self.run(agent, state)

    def run(self, agent, given):
        from agents import Runner

        result = asyncio.run(Runner.run(agent, given))
        read = {item["call_id"]: item["output"] for item in result.to_input_list() if "output" in item}
        pauses = [pause.call_id for pause in result.interruptions]
        return Turn(pauses, result.to_state().to_string().encode(), [read[id] for id in sorted(read)])


def text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)
