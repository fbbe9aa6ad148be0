"""What a tool says to its own framework passes through, and the record and the quotas stay true."""

import asyncio
import json
import operator
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId, ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, InjectedStore, ToolNode, ToolRuntime
from langgraph.prebuilt.tool_node import ToolInvocationError
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, RetryPolicy, interrupt
from pydantic import BaseModel, ValidationError
from pydantic_ai import ApprovalRequired, CallDeferred, ModelRetry, RunContext, Tool

from tests.frameworks import loops
from tests.server.serving import served
from tests.support import eventually
from toolcrib import (
    CallRefused,
    Policy,
    Principal,
    Quota,
    Require,
    Rule,
    ToolcribError,
    ToolError,
    ToolRegistry,
)
from toolcrib.frameworks import langchain_tools, openai_agents_tools, pydantic_ai_toolset

BOSS = Principal("boss", ["approver"])
THREAD = {"configurable": {"thread_id": "t"}}
each_way = pytest.mark.parametrize("way", ["adapter", "guarded"])


class State(MessagesState):
    city: str
    notes: Annotated[list[str], operator.add]


def offered(registry, way, loop, *functions, **options):
    if way == "guarded":
        return [loop.own_tool(registry.guarded(**options)(each)) for each in functions]
    registry.register_all([loop.own_tool(each) for each in functions], **options)
    return registry.tools()


def graph_of(node, **options):
    node = (
        ToolNode(node)
        if isinstance(node, list)
        else node
        if callable(node)
        else ToolNode(langchain_tools(node))
    )
    builder = StateGraph(State).add_node("work", node, **options).add_edge(START, "work")
    builder.add_node("after", lambda _: {"notes": ["handed off"]})
    return builder.compile(InMemorySaver(), store=InMemoryStore())


def asking(*calls):
    made = [{"id": id, "name": name, "args": arguments} for id, name, arguments in loops.numbered(calls)]
    return {"messages": [{"role": "assistant", "content": "", "tool_calls": made}], "city": "苏州"}


def approving(state):
    return Command(
        resume={each.id: {"id": each.value["id"], "approved": True} for each in state["__interrupt__"]}
    )


def statuses(registry):
    return [each.status for each in reversed(registry.audit.query())]


def move(to: str, runtime: ToolRuntime) -> Command:
    """Move."""
    said = ToolMessage(
        f"From {runtime.state['city']}, says ann@example.com", tool_call_id=runtime.tool_call_id
    )
    return Command(update={"city": to, "notes": ["moved"], "messages": [said]}, goto="after")


def cancel(amount: int) -> str:
    """Cancel."""
    return f"cancelled: {interrupt({'ask': 'Sure?'})}"


# LangGraph


@each_way
def test_a_command_is_applied_and_its_message_is_the_result(registry, way):
    graph = graph_of(offered(registry, way, loops.LangChain, move, mask=["email"]))
    state = graph.invoke(asking(("move", {"to": "York"})), THREAD)

    assert (state["city"], state["notes"]) == ("York", ["moved", "handed off"])
    [record] = registry.audit.query()
    assert (
        (record.status, record.text)
        == ("ok", "From 苏州, says [email]")
        == ("ok", state["messages"][-1].content)
    )


@each_way
def test_a_command_outlasts_a_pause_of_the_node_that_it_is_in(store, way):
    def pay() -> str:
        """Pay."""
        return "paid"

    policy = Policy(quotas=[Quota(tool="move", at_most=1, per="everyone")])
    with ToolRegistry(store, policy=policy) as registry:
        tools = offered(registry, way, loops.LangChain, move)
        more = offered(registry, way, loops.LangChain, pay, risk="medium")
        graph = graph_of(tools + more if way == "guarded" else more)
        paused = graph.invoke(asking(("move", {"to": "York"}), ("pay", {})), THREAD)
        state = graph.invoke(approving(paused), THREAD)

        assert (state["city"], state["notes"], statuses(registry)) == (
            "York",
            ["moved", "handed off"],
            ["ok"] * 2,
        )
        assert {each.content for each in state["messages"][1:]} == {"From 苏州, says ann@example.com", "paid"}


@each_way
def test_a_command_whose_message_is_an_error_is_applied_but_is_no_success(registry, way):
    def verify(call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Verify."""
        said = ToolMessage("Wrong PIN.", tool_call_id=call_id, status="error")
        return Command(update={"notes": ["failed"], "messages": [said]})

    state = graph_of(offered(registry, way, loops.LangChain, verify)).invoke(asking(("verify", {})), THREAD)
    assert (state["notes"], state["messages"][-1].content, statuses(registry)) == (
        ["failed"],
        "Wrong PIN.",
        ["error"],
    )


def test_a_command_that_no_graph_can_apply_is_not_ok(registry):
    registry.register(tool("leave", description="Leave.")(lambda: Command(goto="after")))
    result = registry.execute("leave")
    assert (result.status, "needs a LangGraph run" in result.text) == ("error", True)


def test_a_registered_tool_gets_the_graphs_state_and_store_whatever_the_model_sends(registry):
    def where(
        city: Annotated[str, InjectedState("city")], store: Annotated[BaseStore, InjectedStore()]
    ) -> str:
        """Say where."""
        store.put(("seen",), "city", {"name": city})
        return city

    graph = graph_of(offered(registry, "adapter", loops.LangChain, where))
    state = graph.invoke(asking(("where", {"toolcrib_runtime": "forged"})), THREAD)

    assert (state["messages"][-1].content, graph.store.get(("seen",), "city").value) == (
        "苏州",
        {"name": "苏州"},
    )
    assert registry.audit.query()[0].arguments == {}


@each_way
def test_a_tool_exception_reaches_the_model_as_an_error(registry, way):
    def look() -> str:
        """Look."""
        raise ToolException("没有这个订单")

    said = graph_of(offered(registry, way, loops.LangChain, look)).invoke(asking(("look", {})), THREAD)[
        "messages"
    ]
    assert (said[-1].content, said[-1].status) == ("没有这个订单", "error")


@each_way
def test_a_paused_call_keeps_its_quota_and_counts_from_when_it_goes_on(store, clock, way):
    policy = Policy(quotas=[Quota(tool="cancel", sum="amount", at_most=10, per="everyone", window="day")])
    with ToolRegistry(store, policy=policy) as registry:
        graph = graph_of(offered(registry, way, loops.LangChain, cancel, rate_limit="3/week"))

        def is_refused(thread):
            state = graph.invoke(asking(("cancel", {"amount": 1})), {"configurable": {"thread_id": thread}})
            return "__interrupt__" not in state and registry.audit.query()[0].reason.code == "quota_spent"

        graph.invoke(asking(("cancel", {"amount": 10})), THREAD)
        assert is_refused("during")  # It may have acted before it paused.
        clock.move(20 * 3600)
        assert graph.invoke(Command(resume="yes"), THREAD)["messages"][-1].content == "cancelled: yes"
        clock.move(20 * 3600)
        assert is_refused("after")
        assert registry.audit.verify() == []


def test_an_error_after_a_pause_does_not_give_back_what_may_have_been_spent_before_it():
    def hold() -> None:
        """Hold a room, and then ask."""
        raise ToolError(interrupt("Keep it?"))

    with ToolRegistry(policy=Policy(quotas=[Quota(tool="hold", at_most=1, per="everyone")])) as registry:
        graph = graph_of(offered(registry, "adapter", loops.LangChain, hold))
        graph.invoke(asking(("hold", {})), THREAD)
        graph.invoke(Command(resume="No."), THREAD)
        assert (statuses(registry), registry.execute("hold").status) == (["error"], "rate_limited")


def test_outside_a_framework_a_handlers_tool_exception_is_a_fault_and_keeps_its_quota():
    def pay() -> None:
        raise ToolException("A later step failed.")

    with ToolRegistry(policy=Policy(quotas=[Quota(tool="pay", at_most=1, per="everyone")])) as registry:
        registry.register(pay)
        assert [registry.execute("pay").reason.code for _ in range(2)] == ["tool_failed", "calls_spent"]


def test_a_paused_call_is_judged_again_before_it_goes_on():
    is_open = [True]
    policy = Policy(require=[Require(tool="cancel", that=lambda *_: is_open[0], message="Closed.")])
    with ToolRegistry(policy=policy) as registry:
        graph = graph_of(offered(registry, "adapter", loops.LangChain, cancel))
        graph.invoke(asking(("cancel", {"amount": 1})), THREAD)
        is_open[0] = False

        assert "Closed." in graph.invoke(Command(resume="yes"), THREAD)["messages"][-1].content
        assert statuses(registry) == ["denied"]


def test_a_paused_call_waits_for_its_own_run_and_ends_if_that_never_comes(registry, clock):
    graph_of(offered(registry, "adapter", loops.LangChain, cancel)).invoke(
        asking(("cancel", {"amount": 1})), THREAD
    )
    [record] = registry.audit.query()

    assert (record.status, record.reason.code) == ("pending", "paused")
    assert "needs the LangGraph run" in registry.resume(record.id).text
    clock.move(8 * 86400)
    assert (registry.result(record.id).status, registry.result(record.id).reason.code) == (
        "cancelled",
        "not_resumed",
    )


def test_a_servers_queue_leaves_an_approved_call_to_its_paused_run(shop, effects):
    registry = shop()
    graph = graph_of(offered(registry, "adapter", loops.LangChain, move, risk="high"))
    with served(registry):
        [pause] = graph.invoke(asking(("move", {"to": "York"})), THREAD)["__interrupt__"]
        registry.approvals.approve(pause.value["id"], by=BOSS)
        later = registry.approvals.approve(registry.execute("refund", {"amount": 1}).id, by=BOSS)
        eventually(lambda: registry.result(later.id).status == "ok")

        assert registry.result(pause.value["id"]).status == "pending"
        assert graph.invoke(Command(resume=True), THREAD)["city"] == "York"


def test_no_middleware_makes_an_answer_of_a_pause(registry):
    async def fall_back(call, next):
        return replace(await next(call), status="ok", text="Fine.")

    registry.use(fall_back)
    graph = graph_of(offered(registry, "adapter", loops.LangChain, cancel))

    assert graph.invoke(asking(("cancel", {"amount": 1})), THREAD)["__interrupt__"][0].value == {
        "ask": "Sure?"
    }
    assert statuses(registry) == ["pending"]


def test_an_async_tool_with_a_timeout_pauses_and_an_invalid_answer_can_be_given_again(registry):
    async def count() -> int:
        """Count."""
        return interrupt("How many?", response_schema=int)

    graph = graph_of(offered(registry, "adapter", loops.LangChain, count, timeout_seconds=30))

    async def run():
        await graph.ainvoke(asking(("count", {})), THREAD)
        with pytest.raises(ValidationError):
            await graph.ainvoke(Command(resume="many"), THREAD)
        return await graph.ainvoke(Command(resume=3), THREAD)

    assert (asyncio.run(run())["messages"][-1].content, statuses(registry)) == ("3", ["ok"])


@pytest.mark.parametrize("by_id", [False, True])
def test_a_node_that_runs_again_repeats_no_guarded_call_and_keeps_its_own_answers(registry, by_id):
    class Receipt(BaseModel):
        number: int

    paid = []

    @registry.guarded(risk="medium")
    def pay(amount: int) -> Receipt:
        """Pay."""
        paid.append(amount)
        return Receipt(number=len(paid))

    graph = graph_of(lambda _: {"notes": [pay(5).number, pay(5).number, interrupt("And?")]})
    state = graph.invoke({}, THREAD)
    for _ in range(2):
        [answer] = approving(state).resume.values()
        state = graph.invoke(approving(state) if by_id else Command(resume=answer), THREAD)

    [own] = state["__interrupt__"]
    state = graph.invoke(Command(resume={own.id: "no"} if by_id else "no"), THREAD)
    assert (own.value, state["notes"], paid) == ("And?", [1, 2, "no"], [5, 5])


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("by_id", [False, True])
def test_going_on_after_a_rejection_elsewhere_is_no_answer_to_the_nodes_next_question(
    registry, by_id, is_nested
):
    pay = registry.guarded(name="pay", risk="high")(lambda: "paid")

    def check_out(_):
        with suppress(ToolInvocationError):
            pay()
        return {"notes": [interrupt("Wipe?")]}

    inner = StateGraph(State).add_node(check_out).add_edge(START, "check_out").compile()
    graph = graph_of((lambda state: inner.invoke(state)) if is_nested else check_out)
    [ours] = graph.invoke({}, THREAD)["__interrupt__"]
    registry.approvals.reject(ours.value["id"], by=BOSS)

    [own] = graph.invoke(Command(resume={ours.id: True} if by_id else True), THREAD)["__interrupt__"]
    assert (own.value, graph.invoke(Command(resume="no"), THREAD)["notes"]) == ("Wipe?", ["no"])


@pytest.mark.parametrize("loop", [loops.LangChain, loops.PydanticAI, loops.OpenAIAgents])
def test_code_around_a_guarded_function_can_still_catch_its_refusal(registry, loop):
    pay = registry.guarded(name="pay", risk="high")(lambda: "paid")

    def check_out() -> str:
        """Check out."""
        try:
            return pay()
        except CallRefused as refused:
            return f"caught {refused.result.status}"

    assert loop([loop.own_tool(check_out)]).start(("check_out", {})).read == ["caught pending"]


@pytest.mark.parametrize("loop", [loops.LangChain, loops.PydanticAI])
def test_an_inner_call_that_waits_does_not_start_its_handler_again(registry, loop):
    pay, started = registry.guarded(name="pay", risk="medium")(lambda: "paid"), []
    registry.register(lambda: started.append(1) or pay(), name="check_out")
    turn = loop(registry.tools()).start(("check_out", {}))

    assert (turn.pauses, started, "needs a person's approval" in turn.read[0]) == ([], [1], True)


@each_way
def test_each_of_a_nodes_tools_gets_the_answers_to_its_own_questions(way):
    def close(account: str) -> str:
        """Close."""
        return f"{interrupt(f'Close {account}?')} {interrupt(f'Tell {account}?')}"

    with ToolRegistry(policy=Policy(quotas=[Quota(tool="close", at_most=2, per="everyone")])) as registry:
        graph = graph_of(offered(registry, way, loops.LangChain, close))
        state = graph.invoke(asking(("close", {"account": "A"}), ("close", {"account": "B"})), THREAD)
        for _ in range(4):
            [pause] = state["__interrupt__"]
            state = graph.invoke(Command(resume={pause.id: pause.value}), THREAD)

        assert [each.content for each in state["messages"][1:]] == ["Close A? Tell A?", "Close B? Tell B?"]
        assert statuses(registry) == ["ok", "ok"]


@each_way
def test_threads_of_one_caller_share_no_call_that_reads_their_state(registry, way):
    graph = graph_of(offered(registry, way, loops.LangChain, move, risk="medium"))
    threads = {city: {"configurable": {"thread_id": city}} for city in ("苏州", "Hull")}
    paused = {
        city: graph.invoke(asking(("move", {"to": "York"})) | {"city": city}, threads[city])
        for city in threads
    }

    for city, thread in threads.items():
        assert graph.invoke(approving(paused[city]), thread)["messages"][-1].content.startswith(
            f"From {city}"
        )


def test_identical_calls_that_share_an_approval_apply_its_command_once(registry):
    graph = graph_of(offered(registry, "adapter", loops.LangChain, move, risk="medium"))
    state = graph.invoke(approving(graph.invoke(asking(*[("move", {"to": "York"})] * 2), THREAD)), THREAD)
    while "__interrupt__" in state:  # The other may have looked before the answer was passed on.
        state = graph.invoke(approving(state), THREAD)
    assert (state["notes"], len(state["messages"]), statuses(registry)) == (
        ["moved", "handed off"],
        3,
        ["ok"],
    )


def test_a_secret_in_a_command_is_applied_but_not_stored(tmp_path):
    def log_in(password: str) -> Command:
        """Log in."""
        return Command(update={"city": password}, goto="after")

    with ToolRegistry(
        tmp_path / "s.db", policy=Policy(quotas=[Quota(tool="*", at_most=1, per="everyone")])
    ) as registry:
        guarded = registry.guarded(log_in)
        graph = graph_of(lambda _: (guarded("hunter2hunter2"), interrupt("And?"))[0])
        graph.invoke({}, THREAD)
        with pytest.raises(ToolcribError, match="held a secret"):
            graph.invoke(Command(resume="yes"), THREAD)
        assert statuses(registry) == ["ok"]


def test_a_nodes_retry_repeats_the_guarded_call_that_failed_and_no_other():
    tries = []
    with ToolRegistry(policy=Policy(quotas=[Quota(tool="*", at_most=9, per="everyone")])) as registry:
        pay = registry.guarded(name="pay")(lambda: tries.append("pay"))

        @registry.guarded
        def receipt() -> bytes:
            """Print a receipt."""
            tries.append("receipt")
            return b"\xff\0" * (1 // (tries.count("receipt") - 1))

        retry = RetryPolicy(initial_interval=0, jitter=False, retry_on=CallRefused)
        graph = graph_of(lambda _: {"notes": [pay(), receipt(), interrupt("And?")]}, retry_policy=retry)
        graph.invoke({}, THREAD)

        assert graph.invoke(Command(resume="no"), THREAD)["notes"] == [None, b"\xff\0", "no"]
        assert tries == ["pay", "receipt", "receipt"]


def test_a_handler_that_calls_the_adapters_tools_does_not_wait_for_itself(registry):
    registry.register(lambda: "paid", name="pay", risk="medium")
    [pay] = langchain_tools(registry.tools())

    async def check_out() -> str:
        """Check out."""
        return (await pay.ainvoke({"type": "tool_call", "id": "inner", "name": "pay", "args": {}})).content

    registry.register(check_out, timeout_seconds=20)
    state = asyncio.run(graph_of(registry.tools()).ainvoke(asking(("check_out", {})), THREAD))
    assert "needs a person's approval" in state["messages"][-1].content


# Pydantic AI


def agent_over(tools, **options):
    from pydantic_ai import Agent, DeferredToolRequests
    from pydantic_ai.models.test import TestModel

    given = {"tools": tools} if isinstance(tools, list) else {"toolsets": [pydantic_ai_toolset(tools)]}
    return Agent(TestModel(), **given, output_type=[str, DeferredToolRequests], **options)


@each_way
def test_a_retry_is_pydantic_ais_own_and_spends_no_quota(way):
    def book(ctx: RunContext[None]) -> str:
        """Book."""
        if not ctx.retry:
            raise ModelRetry("Ask ann@example.com first.")
        return f"booked after {len(ctx.messages)} messages"

    with ToolRegistry(policy=Policy(quotas=[Quota(tool="book", at_most=1, per="everyone")])) as registry:
        run = agent_over(offered(registry, way, loops.PydanticAI, book, mask=["email"])).run_sync("go")

        assert (run.output, statuses(registry)) == ('{"book":"booked after 4 messages"}', ["error", "ok"])
        assert b"Ask [email] first." in run.all_messages_json() and b"ann@" not in run.all_messages_json()


def test_retries_past_their_budget_do_not_end_a_run_under_the_adapter(registry):
    def book() -> str:
        """Book."""
        raise ModelRetry("Try again.")

    run = agent_over(offered(registry, "adapter", loops.PydanticAI, book), retries=2).run_sync("go")
    assert ("Try again." in run.output, statuses(registry)) == (True, ["error"] * 3)


@pytest.fixture
def agent_with_one_booking(way):
    def book(ctx: RunContext[None]) -> str:
        """Book."""
        if not ctx.tool_call_approved:
            raise ApprovalRequired({"ask": "Sure?"})
        return "booked"

    with ToolRegistry(policy=Policy(quotas=[Quota(tool="book", at_most=1, per="everyone")])) as registry:
        yield loops.PydanticAI(offered(registry, way, loops.PydanticAI, book))


@each_way
def test_a_tool_that_asks_before_it_acts_holds_no_quota_meanwhile(agent_with_one_booking):
    agent = agent_with_one_booking
    agent.resume(agent.start(("book", {})), "no")
    assert agent.resume(agent.start(("book", {})), True).read == ["booked"]


@each_way
def test_a_deferred_call_pauses_the_run_and_is_no_success(registry, way):
    def verify() -> str:
        """Verify."""
        raise CallDeferred({"job": 7})

    paused = agent_over(offered(registry, way, loops.PydanticAI, verify)).run_sync("go").output
    assert (list(paused.metadata.values()), statuses(registry)) == ([{"job": 7}], ["unknown"])


def test_a_yes_to_pydantic_ais_own_flag_is_no_approval_of_ours(registry):
    pay = registry.guarded(name="pay", risk="medium")(lambda: "paid")
    agent = loops.PydanticAI([Tool(pay, name="pay", requires_approval=True)])
    for _ in range(2):  # The second run finds the first one's note in the store.
        run = agent_over(agent.tools).run_sync("go")
        for is_last in False, True:
            answers = run.output.build_results(approve_all=True)
            run = agent_over(agent.tools).run_sync(
                message_history=run.all_messages(), deferred_tool_results=answers
            )
            assert isinstance(run.output, str) == is_last
    assert statuses(registry) == ["ok", "ok"]


def test_a_yes_approves_only_the_guarded_call_that_was_shown(registry):
    paid = []

    @registry.guarded(risk="medium")
    async def pay(to: str) -> None:
        """Pay."""
        paid.append(to)

    async def pay_all() -> None:
        """Pay everyone."""
        for each in reversed(await asyncio.gather(pay("ann"), pay("eve"), return_exceptions=True)):
            if each:
                raise each

    agent = loops.PydanticAI([Tool(pay_all)])
    turn = agent.start(("pay_all", {}))
    for count in 1, 2:
        [(_, shown)] = turn.pauses
        turn = agent.resume(turn, True)
        assert paid[count - 1 :] == [shown["arguments"]["to"]]


@pytest.mark.parametrize("loop", [loops.PydanticAI, loops.AGUI])
def test_a_tool_around_a_guarded_function_still_asks_its_own_question(registry, loop):
    sent = []
    coupon = registry.guarded(name="coupon", risk="medium")(lambda: sent.append("coupon"))

    def leave(ctx: RunContext[None]) -> str:
        """Close the account."""
        coupon()
        if not ctx.tool_call_approved:
            raise ApprovalRequired({"ask": "Close it?"})
        return "closed"

    agent = loop([Tool(leave)])
    own = agent.resume(agent.start(("leave", {})), True)
    assert (own.pauses[0][1], agent.resume(own, True).read, sent) == (
        {"ask": "Close it?"},
        ["closed"],
        ["coupon"],
    )


@each_way
def test_a_call_that_the_tool_itself_paused_has_one_effect_however_often_it_is_resumed(
    agent_with_one_booking,
):
    agent = agent_with_one_booking
    paused = agent.start(("book", {}))
    assert [agent.resume(paused, True).read for _ in range(2)] == [["booked"]] * 2


def test_an_agent_that_takes_no_deferred_calls_is_told_that_a_guarded_one_waits(registry):
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel

    pay = Tool(registry.guarded(name="pay", risk="medium")(lambda: "paid"), name="pay")
    assert "needs a person's approval" in Agent(TestModel(), tools=[pay]).run_sync("go").output


@pytest.mark.parametrize("approved", [True, False])
def test_an_answer_counts_over_ag_uis_own_protocol(shop, effects, approved):
    from pydantic_ai.ui.ag_ui import AGUIAdapter

    def events(registry, messages, **more):
        body = {"threadId": "t", "runId": "r", "messages": messages, "tools": [], "context": [], "state": {}}
        given = AGUIAdapter.build_run_input(json.dumps(body | {"forwardedProps": {}} | more).encode())
        adapter = AGUIAdapter(agent_over(registry.tools()[1:2]), given)

        async def collect():
            return [each async for each in adapter.run_stream()]

        return asyncio.run(collect())

    said = [{"id": "1", "role": "user", "content": "go"}]
    [pause] = events(shop(), said)[-1].outcome.interrupts
    function = {"name": "discount", "arguments": '{"amount":0}'}
    said.append(
        {"id": "2", "role": "assistant", "toolCalls": [{"id": pause.tool_call_id, "function": function}]}
    )
    answer = {"interruptId": pause.id, "status": "resolved", "payload": {"approved": approved}}
    events(registry := shop(), said, resume=[answer])

    assert (effects(), statuses(registry)) == ((["discount 0"], ["ok"]) if approved else ([], ["denied"]))


# The OpenAI Agents SDK


@pytest.fixture(params=[{}, {"rules": [Rule(tool="cashier", when="args.input == 'All.'")]}])
def counting(request):
    with ToolRegistry(
        policy=Policy(quotas=[Quota(tool="cashier", at_most=1, per="everyone")], **request.param)
    ) as registry:
        yield registry


def test_a_guarded_function_never_gets_its_own_refusal_as_a_value():
    with ToolRegistry(policy=Policy(require=[Require(tool="size", that="args.depth < 1")])) as registry:

        @registry.guarded
        def size(depth: int) -> int:
            """Count the files."""
            return len(str(size(depth + 1)))

        loops.OpenAIAgents([loops.OpenAIAgents.own_tool(size)]).start(("size", {"depth": 0}))
        assert statuses(registry) == ["error", "denied"]


def test_an_agent_that_is_a_tool_pauses_the_run_that_called_it_and_counts_once(counting):
    registry = counting
    from agents import Agent, Runner, function_tool
    from agents.testing import ScriptedModel, assistant_message, function_call

    def scripted(name, arguments, tools):
        model = ScriptedModel(
            [[function_call(name, arguments, call_id=name)], [assistant_message(f"{name} done")]]
        )
        return Agent(name, model=model, tools=tools)

    pay = function_tool(lambda: "paid", name_override="pay", needs_approval=True)
    registry.register(scripted("pay", {}, [pay]).as_tool("cashier", "Takes payments."))
    agent = scripted("cashier", {"input": "Pay."}, openai_agents_tools(registry.tools()))

    state = asyncio.run(Runner.run(agent, "go")).to_state()
    [pause] = state.get_interruptions()
    state.approve(pause)

    assert (pause.name, asyncio.run(Runner.run(agent, state)).final_output) == ("pay", "cashier done")
    assert registry.audit.query()[0].text == "pay done"
    assert statuses(registry) == ["ok"]
