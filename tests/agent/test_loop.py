import asyncio
import json
import threading

import pytest
from pydantic import BaseModel, Field

from tests.model_servers import Fail, Say
from tests.support import free_port
from toolcrib import Agent, AgentError, Principal, Selection, ToolcribError, ToolRegistry

ADD = ("add", {"a": 1, "b": 2})


@pytest.fixture
def registry(registry):
    @registry.tool(group="sums")
    def add(a: int, b: int):
        return a + b

    return registry


def goes_on(server, agent, run):
    """The server checks the history, so an answer shows that it is valid."""
    server.script[:] = [Say("Fine.")]
    return agent.run("Go on.", history=run.messages).output == "Fine."


def names(request):
    return [tool.get("function", tool)["name"] for tool in request["tools"]]


def test_calls_run_side_by_side_and_are_answered_in_order(registry, chat, drive):
    both = threading.Barrier(2, timeout=20)

    @registry.tool
    def meet(name: str):
        both.wait()
        return name

    chat.script += [Say(calls=[("meet", {"name": "甲"}), ("meet", {"name": "乙"})]), Say("Met.")]
    assert drive(Agent(chat.model, registry), "run", "Meet.").output == "Met."
    assert chat.results() == ["甲", "乙"]


@pytest.mark.parametrize("streamed", [False, True])
def test_a_refusal_is_fed_back_and_the_history_stays_json(registry, server, streamed):
    server.script += [Say(calls=[("add", '{"a": 1, "b":')]), Say(calls=[ADD]), Say("3")]
    agent = Agent(server.model, registry)
    run = list(agent.stream("1+2"))[-1].run if streamed else agent.run("1+2")
    assert (run.status, server.results()[1]) == ("done", "3")
    assert [record.status for record in registry.audit.query()] == ["ok", "invalid"]


def test_repaired_arguments_are_replayed_as_json(registry, chat):
    chat.script += [Say(calls=[("add", "{'a': 1, 'b': 2}")]), Say("3")]
    [call] = Agent(chat.model, registry).run("1+2").messages[1]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == ADD[1]


@pytest.mark.parametrize("streamed", [False, True])
def test_nothing_in_a_cut_off_reply_runs(registry, server, streamed):
    server.script += [Say(calls=[ADD], cut_off=True), Say(cut_off=True)]
    agent = Agent(server.model, registry)
    run = list(agent.stream("1+2"))[-1].run if streamed else agent.run("1+2")
    assert "cut off" in server.results()[0] and registry.get("add").stats.calls == 0
    assert run.status == "limit" and "cut off" in run.reason
    assert goes_on(server, agent, run)


@pytest.mark.parametrize("limit", [{"max_iterations": 2}, {"token_budget": 200}])
def test_a_limit_ends_the_run_with_a_valid_history(registry, server, limit):
    server.script += [Say(calls=[ADD])] * 3
    agent = Agent(server.model, registry, **limit)
    run = agent.run("Count.")
    assert (run.status, run.usage.total_tokens, len(server.requests)) == ("limit", 220, 2)
    assert next(iter(limit)) in run.reason
    assert goes_on(server, agent, run)


def test_an_api_error_is_one_sentence_and_carries_the_run(registry, server):
    server.script += [Say(calls=[ADD]), Fail(401, "bad key")]
    agent = Agent(server.model, registry)
    with pytest.raises(
        AgentError, match=r"^The model scripted.* HTTP 401: bad key; check the API key\.$"
    ) as raised:
        agent.run("1+2")
    assert raised.value.run.status == "stopped"
    assert goes_on(server, agent, raised.value.run) and server.results() == ["3"]


def test_cancelling_keeps_finished_results_and_owns_up_to_the_rest(registry, server):
    async def main():
        started = asyncio.Event()

        @registry.tool
        async def quick():
            return "done"

        @registry.tool
        async def slow():
            started.set()
            await asyncio.Event().wait()

        task = asyncio.create_task(agent.arun("Go."))
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError) as raised:
            await task
        return raised.value.run

    server.script += [Say(calls=[("quick", {}), ("slow", {})])]
    agent = Agent(server.model, registry)
    assert goes_on(server, agent, asyncio.run(main()))
    assert server.results()[0] == "done" and "may or may not" in server.results()[1]


def test_ctrl_c_in_a_handler_leaves_a_valid_history(registry, chat):
    @registry.tool
    def interrupted():
        raise KeyboardInterrupt

    chat.script += [Say(calls=[("interrupted", {})])]
    agent = Agent(chat.model, registry)
    with pytest.raises(KeyboardInterrupt) as raised:
        agent.run("Go.")
    assert goes_on(chat, agent, raised.value.run)


def test_events_come_in_order_and_leaving_early_runs_nothing_more(registry, server):
    server.script += [Say("Let me add those up.", [ADD]), Say("3"), Say(calls=[ADD])]
    agent = Agent(server.model, registry)
    events = list(agent.stream("1+2"))
    assert [event.type for event in events] == [*["text"] * 3, "call", "result", "text", "end"]
    assert "".join(event.text for event in events[:3]) == "Let me add those up."
    assert (events[3].name, json.loads(events[3].arguments), events[4].result.value) == (*ADD, 3)

    stream = agent.stream("Again.")
    event = next(stream)
    stream.close()
    assert (event.type, event.run.status, registry.get("add").stats.calls) == ("call", "stopped", 1)
    assert goes_on(server, agent, event.run) and "did not run" in server.results()[0]


def test_a_model_can_call_only_what_it_was_offered(registry, chat):
    registry.register(lambda: 1, name="elsewhere", group="other")
    registry.register(lambda: 1, name="guarded", group="sums", roles="admin")
    chat.script += [Say(calls=[("elsewhere", {}), ("guarded", {})]), Say("No.")]
    Agent(chat.model, registry, scene="sums").run("Try.", principal=Principal("ann"))
    assert names(chat.requests[0]) == ["add"]
    assert [record.status for record in registry.audit.query()] == ["not_found"] * 2


def test_a_tool_is_forced_once_and_under_its_wire_name(registry, server):
    registry.register(lambda: "晴", name="查天气")
    server.script += [Say(calls=[("查天气", {})]), Say("晴")]
    Agent(server.model, registry).run("天气？", tool_choice="查天气")
    first, second = (request.get("tool_choice") or request.get("toolConfig") for request in server.requests)
    assert '"tool_' in json.dumps(first) and second is None


def test_with_tool_choice_none_no_call_runs(registry, chat):
    chat.script += [Say(calls=[ADD]), Say("3")]
    Agent(chat.model, registry).run("1+2", tool_choice="none")
    assert [request["tool_choice"] for request in chat.requests] == ["none", "none"]
    assert registry.get("add").stats.calls == 0


@pytest.mark.parametrize(
    ("model", "settings", "choice", "words"),
    [
        ("deepseek:deepseek-v4-pro", {}, "required", "while thinking"),
        ("qwen:qwen-plus", {"extra_body": {"enable_thinking": True}}, "add", "while thinking"),
        ("ollama:qwen3:8b", {}, "add", "Ollama ignores it"),
        ("anthropic:claude-opus-5-5", {}, "required", "this model refuses it"),
        ("anthropic:claude-haiku-4-5", {"thinking": {"type": "enabled"}}, "add", "extended thinking"),
        ("openai:any", {}, "ad", "Did you mean"),
    ],
)
def test_an_unsupported_tool_choice_is_explained_before_any_request(registry, model, settings, choice, words):
    with pytest.raises(ToolcribError, match=words):
        Agent(model, registry, settings=settings, client=object()).run("Go.", tool_choice=choice)


def test_a_missing_key_and_an_unreachable_server_are_named(registry, server, monkeypatch):
    url_variable, key_variable = server.environment
    port = free_port()
    monkeypatch.setenv(url_variable, f"http://127.0.0.1:{port}")
    with pytest.raises(AgentError, match=rf"^Cannot reach the model scripted at 127\.0\.0\.1:{port} "):
        Agent(server.model, registry).run("Hello.")
    monkeypatch.delenv(key_variable)
    monkeypatch.delenv("ANTHROPIC_AUTH_TOKEN", raising=False)
    with pytest.raises(AgentError, match=f"no API key: set {key_variable}"):
        Agent(server.model, registry).run("Hello.")


@pytest.mark.parametrize(("prefix", "variables"), [("deepseek", "DEEPSEEK"), ("qwen", "DASHSCOPE")])
def test_a_short_form_uses_its_own_key_and_never_openais(registry, chat, monkeypatch, prefix, variables):
    monkeypatch.setenv(f"{variables}_BASE_URL", chat.url)
    monkeypatch.delenv(f"{variables}_API_KEY", raising=False)
    with pytest.raises(AgentError, match=f"{variables}_API_KEY"):
        Agent(f"{prefix}:m", registry).run("你好")
    monkeypatch.setenv(f"{variables}_API_KEY", "own")
    chat.script += [Say("你好")]
    Agent(f"{prefix}:m", registry, settings={"temperature": 0}).run("你好")
    assert (chat.headers[0]["Authorization"], chat.requests[0]["temperature"]) == ("Bearer own", 0)


def test_ollama_is_shown_what_it_would_drop(registry, chat, monkeypatch):
    class Tree(BaseModel):
        age: int = Field(ge=1)
        shoots: list["Tree"]

    @registry.tool
    def plant(tree: Tree): ...

    monkeypatch.setenv("OLLAMA_BASE_URL", chat.url)
    chat.script += [Say("Planted.")]
    Agent("ollama:qwen3:8b", registry).run("Plant.")
    tree = chat.requests[0]["tools"][1]["function"]["parameters"]["properties"]["tree"]
    assert chat.requests[0]["model"] == "qwen3:8b" and "$ref" not in json.dumps(tree)
    assert tree["properties"]["age"]["description"] == "(minimum: 1)"


@pytest.mark.parametrize("kind", ["OpenAI", "AsyncOpenAI"])
def test_either_kind_of_client_serves_every_kind_of_run(registry, chat, drive, kind):
    import openai

    client = getattr(openai, kind)(base_url=chat.url, api_key="mine")
    chat.script += [Say(calls=[ADD]), Say("3")]
    assert drive(Agent("openai:m", registry, client=client), "run", "1+2").output == "3"
    assert chat.headers[0]["Authorization"] == "Bearer mine" and not client.is_closed()


def test_a_large_scene_is_searched_and_called_on_demand(registry, chat):
    registry.register_all([{"name": f"other_{number}"} for number in range(14)])
    chat.script += [Say("Hi.")]
    Agent(chat.model, registry).run("Hi.")
    assert len(names(chat.requests[0])) == 15

    registry.register(lambda: "noon", name="clock", resident=True)
    wrapped = ("call_tool", {"name": "add", "arguments": ADD[1]})
    chat.script += [Say(calls=[("search_tools", {"query": "add"})]), Say(calls=[wrapped]), Say("3")]
    Agent(chat.model, registry).run("1+2")
    assert [names(request) for request in chat.requests[1:]] == [["clock", "search_tools", "call_tool"]] * 3
    assert '"add"' in chat.results()[0] and chat.results()[1] == "3"


def test_the_tool_list_holds_through_a_conversation(registry, server):
    agent = Agent(server.model, registry)
    server.script += [Say("Hello."), Say(calls=[ADD, ("later", {})]), Say("Sorry.")]
    run = agent.run("Hello.")
    registry.disable("add")
    registry.register(lambda: 1, name="later")
    agent.run("1+2", history=run.messages)
    assert server.requests[0]["tools"] == server.requests[2]["tools"]
    assert {record.status for record in registry.audit.query()} == {"unavailable", "not_found"}


def test_another_caller_or_a_new_version_gets_a_new_list(registry, chat):
    registry.register(lambda: 1, name="guarded", roles="admin")
    agent = Agent(chat.model, registry)
    chat.script += [Say("Hello.")] * 3
    run = agent.run("Hello.", principal=Principal("ann", ["admin"]))
    run = agent.run("Hello.", history=run.messages, principal=Principal("ann"))
    assert names(chat.requests[1]) == ["add"]
    registry.register(lambda numbers: 0, name="add", version="2")
    agent.run("Hello.", history=run.messages, principal=Principal("ann"))
    assert "numbers" in json.dumps(chat.requests[2]["tools"])


def test_a_tool_that_has_left_the_scene_cannot_be_called_through_an_old_history(registry, chat):
    registry.register(lambda: 1, name="other", group="others")
    registry.add_scene("desk", groups=["sums", "others"])
    agent = Agent(chat.model, registry, scene="desk")
    chat.script += [Say("Hello."), Say(calls=[ADD]), Say("Sorry.")]
    run = agent.run("Hello.")
    registry.add_scene("desk", groups=["others"])
    agent.run("1+2", history=run.messages)
    assert names(chat.requests[1]) == ["other"]
    assert [record.status for record in registry.audit.query()] == ["not_found"]


def test_the_residents_hold_through_a_conversation(chat):
    with ToolRegistry(selection=Selection(resident_after_calls=1)) as registry:
        registry.register_all([{"name": f"other_{number}"} for number in range(15)])
        registry.register(lambda: "noon", name="clock", resident=True)
        registry.register(lambda: "sunny", name="weather")
        agent = Agent(chat.model, registry)
        chat.script += [Say(calls=[("call_tool", {"name": "weather"})]), Say("Sunny.")]
        run = agent.run("How is the weather?")
        registry.disable("clock")
        chat.script += [Say(calls=[("search_tools", {"query": "weather"}), ("clock", {})]), Say("Sunny.")]
        agent.run("And now?", history=run.messages)
        assert chat.requests[0]["tools"] == chat.requests[3]["tools"]
        assert json.loads(chat.results()[1])[0]["name"] == "weather"
        assert registry.audit.query(tool="clock")[0].status == "unavailable"


def test_the_model_can_read_on_in_a_result_that_was_cut(registry, server):
    def read_on(request):
        assert "get_call_result" in json.dumps(request["tools"])
        [record] = registry.audit.query()
        return Say(calls=[("get_call_result", {"id": record.id, "offset": 30_000})])

    registry.register(lambda: "x" * 30_000 + "the end", name="dump")
    server.script += [Say(calls=[("dump", {})]), read_on, Say("Read.")]
    Agent(server.model, registry).run("Dump.")
    assert "the end" in server.results()[1]


@pytest.mark.parametrize(
    "misuse",
    [
        lambda registry: Agent("gpt-4o", registry),
        lambda registry: Agent("openai:m", registry, max_iterations=0),
        lambda registry: Agent("openai:m", registry).run(""),
        lambda registry: Agent("openai:m", registry).run("Hi.", history="earlier"),
        lambda registry: Agent("openai:m", registry).run("Hi.", principal="ann"),
    ],
)
def test_misuse_is_a_toolcrib_error(registry, misuse):
    with pytest.raises(ToolcribError, match=" not "):
        misuse(registry)


def test_a_conversation_handed_to_another_registry_gets_its_tools(registry, chat):
    chat.script += [Say("Hello.")] * 2
    run = Agent(chat.model, registry).run("Hello.")
    with ToolRegistry() as other:
        other.register(lambda: 1, name="theirs")
        Agent(chat.model, other).run("Hello.", history=run.messages)
    assert names(chat.requests[1]) == ["theirs"]


def test_thinking_that_a_new_system_prompt_has_voided_is_left_out_once_refused(registry, serve):
    server = serve("anthropic")
    server.needs_thinking = False
    server.script += [Say(calls=[ADD]), Say("3"), Say("Still 3.")]
    saved = json.dumps(Agent(server.model, registry, system="Old.").run("1+2").messages)
    assert (
        Agent(server.model, registry, system="New.").run("Sure?", history=json.loads(saved)).status == "done"
    )
    assert "signature" in server.refusals.pop() and server.results() == ["3"]


def test_a_sync_run_works_inside_a_running_loop(registry, chat):
    async def main():
        return list(Agent(chat.model, registry).stream("1+2"))[-1].run.output

    chat.script += [Say(calls=[ADD]), Say("3")]
    assert asyncio.run(main()) == "3"


def test_a_timeout_while_the_model_thinks_still_gives_the_run(registry, chat):
    async def main():
        loop, over = asyncio.get_running_loop(), threading.Event()
        try:
            async with asyncio.timeout(None) as timeout:

                def think(_):
                    loop.call_soon_threadsafe(timeout.reschedule, 0)
                    over.wait(20)
                    return Say("Too late.")

                chat.script += [Say(calls=[ADD]), think]
                await agent.arun("1+2")
        except TimeoutError as error:
            return error.__cause__.run
        finally:
            over.set()

    agent = Agent(chat.model, registry)
    assert goes_on(chat, agent, asyncio.run(main())) and chat.results() == ["3"]


@pytest.mark.parametrize(("reason", "status"), [("eos", "done"), ("", "done"), ("model_length", "limit")])
def test_a_compatible_servers_own_finish_reason_is_understood(registry, chat, reason, status):
    choice = {"message": {"role": "assistant", "content": "Hi."}, "finish_reason": reason}
    chat.script += [json.dumps({"choices": [choice]}).encode()]
    assert Agent(chat.model, registry).run("Hi.").status == status


@pytest.mark.parametrize("format", ["openai", "openai-responses", "anthropic"])
def test_an_error_sent_with_http_200_is_passed_on(registry, serve, format):
    server = serve(format)
    server.script += [json.dumps({"error": {"message": "余额不足"}}).encode()]
    with pytest.raises(AgentError, match="failed: 余额不足"):
        Agent(server.model, registry).run("Hi.")


def test_half_a_character_from_the_user_or_the_model_breaks_no_conversation(registry, server):
    server.script += [Say("Smile \ud83d\ude00 \ud83d")]  # The stream breaks between the halves of the pair.
    agent = Agent(server.model, registry)
    run = list(agent.stream("退\udce6"))[-1].run
    assert run.output == "Smile 😀 \ufffd" and goes_on(server, agent, run)
