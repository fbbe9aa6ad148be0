"""The policy beside a framework's own pauses and tools."""

from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

from toolcrib import Policy, Principal, Require, ToolRegistry
from toolcrib.frameworks import langchain_tools

ANN = Principal("ann")
THREAD = {"configurable": {"thread_id": "one"}}


def graph_of(tools):
    return (
        StateGraph(MessagesState).add_node("t", ToolNode(tools)).add_edge(START, "t").compile(InMemorySaver())
    )


def calling(name, **arguments):
    return {"messages": [AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": "c"}])]}


def test_a_tool_that_may_have_acted_before_its_own_pause_uses_up_what_it_relied_on():
    paid = Require(tool=["refund", "ship"], after="get", same="id", that="earlier.result == 'paid'")
    with ToolRegistry(policy=Policy(require=[paid])) as registry:
        registry.register(lambda id: "paid", name="get", read_only=True)
        registry.register(lambda id: interrupt("Mail a receipt?"), name="refund")
        registry.register(lambda id: "Shipped.", name="ship")
        one, two = (registry.conversation(id, principal=ANN) for id in ("one", "two"))
        for chat in (one, two):
            chat.execute("get", {"id": "A7"})
        graph = graph_of(langchain_tools(one.tools()))
        assert "__interrupt__" in graph.invoke(calling("refund", id="A7"), THREAD)
        assert two.execute("ship", {"id": "A7"}).status == "denied"
        assert graph.invoke(Command(resume="Yes."), THREAD)["messages"][-1].content == "Yes."
