"""Turns that go back to the model: a call in text, one that the API rejects, and a wrong answer."""

import json
from dataclasses import dataclass
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from tests.model_servers import Fail, Say, sse
from toolcrib import Agent, AgentError, Principal, ToolcribError
from toolcrib.testing import ScriptedModel

FIND = ("find_train", {"origin": "York"})
CALL = '{"name": "find_train", "arguments": {"origin": "Hull"}}'


@pytest.fixture
def ran(registry):
    ran = []
    registry.register(lambda origin: ran.append(origin) or "09:14", name="find_train")
    registry.register(lambda: ran.append("晴"), name="查天气")
    return ran


@pytest.mark.parametrize(
    "text",
    [
        f"<think>\n</think>\n<tool_call>\n{CALL}\n</tool_call>",
        f"<think>I will look. <tool_call>{CALL}</tool_call></think>",
        '<tool_call>{"name": "invented"}</tool_call>',
        "我来查一下。<tool_call><function=查天气></function></tool_call>",
        "好的。<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>find_train<｜tool▁sep｜>{}",
        "Looking.<|tool_call_begin|>functions.find_train:0<|tool_call_argument_begin|>{}",
        'Looking. [TOOL_CALLS]find_train[ARGS]{"origin": "Hull"}',
        'Looking. <invoke name="find_train"></invoke>',
        "commentary to=functions.find_train json{}",
        f"```json\n{CALL}\n```",
        '[find_train(origin="Hull")]',
        'find_train({"origin": "Hull"})',
        'find_train\n{"origin": "Hull"}',
        '{"arguments": {"origin": "Hull"}, "name": "find_train"}',
        "```json\n[{'tool': 'find_train', 'args': {'origin': 'Hull'}}]\n```",
        'I must look.\nAction: find_train\nAction Input: {"origin": "Hull"}',
        "好的。✿FUNCTION✿: 查天气\n✿ARGS✿: {}",
    ],
)
def test_a_call_in_text_never_runs_and_the_model_is_asked_again(registry, ran, text):
    model = ScriptedModel([text, FIND, "At 09:14."])
    run = Agent(model, registry).run("When?")
    assert (run.status, run.output, ran) == ("done", "At 09:14.", ["York"])
    assert "nothing was run" in model.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    "text",
    [
        "I used find_train(origin='York'), which says 09:14.",
        "Qwen wraps its calls in <tool_call> tags.",
        '{"name": "Ann", "arguments": 3}',
        f"<think>Shall I send {CALL}? No.</think>Where from?",
        f"Shall I send {CALL}? No.\n</think>\nWhere from?",
        '{"name": "find_train", "description": "Finds a train.", "parameters": {}}',
        "Action: find_train says 09:14.",
    ],
)
def test_other_text_is_an_answer(registry, ran, text):
    assert Agent(ScriptedModel([text]), registry).run("When?").status == "done"


def test_a_run_that_only_writes_its_calls_ends_at_the_limit(registry, ran, server):
    server.script += [Say(f"<tool_call>{CALL}</tool_call>")] * 2 + [Say("Hello.")]
    agent = Agent(server.model, registry, max_iterations=2)
    run = agent.run("When?")
    assert (run.status, ran) == ("limit", []) and "calls as text" in run.reason
    assert agent.run("Never mind.", history=run.messages).status == "done"


REJECTED = {"code": "tool_use_failed", "message": "origin is no string"}


@pytest.mark.parametrize(
    ("format", "rejection", "told"),
    [
        ("openai", Fail(400, **REJECTED), "origin is no string"),
        ("openai", Fail(500, "error parsing tool call: raw='{'"), "error parsing"),
        ("openai", Say(ending="function_call_filter: MALFORMED_FUNCTION_CALL"), "MALFORMED"),
        ("openai-responses", Fail(400, **REJECTED), "origin is no string"),
        ("gemini", Say(ending="MALFORMED_FUNCTION_CALL"), "MALFORMED"),
    ],
)
def test_a_call_that_the_api_rejects_is_asked_for_again(registry, ran, serve, format, rejection, told):
    server = serve(format)
    server.script += [rejection, Say(calls=[FIND]), Say("09:14"), rejection, rejection]
    run = Agent(server.model, registry).run("When?", tool_choice="required")
    assert (run.status, ran, run.usage.requests) == ("done", ["York"], 3)
    again = server.requests[1]
    assert told in json.dumps(again) and again.keys() & {"tool_choice", "toolConfig"}
    run = list(Agent(server.model, registry, max_iterations=2).stream("When?"))[-1].run
    assert run.status == "limit" and "rejects" in run.reason


def test_a_rejection_may_come_with_http_200(registry, ran, chat, drive):
    error = {"error": REJECTED}
    chat.script += [sse([error]) if drive.streams else json.dumps(error).encode(), Say(calls=[FIND]), Say()]
    assert (drive(Agent(chat.model, registry), "run", "When?").status, ran) == ("done", ["York"])


def test_any_other_bad_request_still_raises(registry, chat):
    chat.script += [Fail(400, "too long", "context_length_exceeded")]
    with pytest.raises(AgentError, match="too long"):
        Agent(chat.model, registry).run("When?")


@pytest.mark.parametrize("format", ["openai", "openai-responses"])
def test_a_channel_marker_is_cut_from_a_name_and_from_the_history(registry, ran, serve, format):
    server = serve(format)
    names = ["find_train<|channel|>commentary", "functions.find_train <|constrain|>json", "lost<|channel|>"]
    server.script += [Say(calls=[(name, FIND[1]) for name in names]), Say("09:14")]
    run = Agent(server.model, registry).run("When?")
    assert ran == ["York", "York"] and "find_train<|" not in json.dumps(run.messages)


TAGGED = "<arg_key>origin</arg_key><arg_value>York</arg_value>"


@pytest.mark.parametrize("format", ["openai", "openai-responses"])
def test_arguments_left_in_a_name_are_read_and_the_history_is_mended(registry, ran, serve, format):
    calls = [
        (f"find_train{TAGGED}", {}),
        (f"<tool_call>find_train\n{TAGGED}\n</tool_call>", ""),
        ('find_train{"origin": "York"}', {}),
        ("find_train</arg_value>", FIND[1]),
        ("find_train\n", FIND[1]),
        ('find_train<|channel|>commentary json<|message|>{"origin": "York"}', {}),
    ]
    server = serve(format)
    server.script += [Say(calls=calls), Say("09:14")]
    history = json.dumps(Agent(server.model, registry).run("When?").messages)

    assert ran == ["York"] * 6 and "arg_" not in history and history.count("York") == 6


@pytest.mark.parametrize(
    ("rest", "arguments"),
    [
        ("<arg_key>folder</arg_key><arg_value>dra", {}),
        ("<arg_key>folder</arg_key><arg_value>drafts</arg_value>", {"older_than": 3}),
        (
            "<arg_key>folder</arg_key><arg_value>a</arg_value><arg_key>folder</arg_key><arg_value>b</arg_value>",
            {},
        ),
        ("<arg_key>folder</arg_key><arg_value>a<arg_key>older_than</arg_key><arg_value>3</arg_value>", {}),
        ("<arg_value>drafts</arg_value>", {}),
        ('(folder="drafts")', {}),
        ("\nfolder\ndrafts", {}),
    ],
)
def test_a_call_never_runs_without_what_was_left_in_its_name(registry, rest, arguments):
    registry.register(lambda folder="all", older_than=0: "deleted", name="purge")
    Agent(ScriptedModel([(f"purge{rest}", arguments), "Sorry."]), registry).run("Tidy up.")
    assert [(each.tool, each.status) for each in registry.audit.query()] == [("purge", "invalid")]


@pytest.mark.parametrize(
    "call",
    [
        ("log_in<arg_key>password</arg_key><arg_value>hunter2hunter2</arg_value>", {}),
        ("log_in<arg_key>password</arg_key><arg_value>hunter2hunter2", {}),
        ("log_on<arg_key>password</arg_key><arg_value>hunter2hunter2</arg_value>", {}),
        ("log_in", {"arguments": {"password": "hunter2hunter2"}}),
        ("log_in", {"arguments": '{"password": "hunter2hunter2", "and": 1}'}),
    ],
)
def test_a_secret_in_a_name_or_an_envelope_is_not_shown_or_recorded(registry, call):
    registry.register(lambda password: "in", name="log_in")
    events = list(Agent(ScriptedModel([call, "Done."]), registry).stream("Log in."))
    shown = [(each.name, each.arguments, each.text) for each in events if each.name != "log_on"]
    assert "hunter2" not in repr((shown, registry.audit.query()))


class Trip(BaseModel):
    车次: str
    seats: int = Field(ge=1)


@dataclass
class Step:
    name: str
    arguments: dict[str, str]


def test_a_wrong_answer_is_sent_back_on_every_api(registry, ran, server):
    answers = ["At 09:14.", '{"车次": "G1", "seats": 0}', '```json\n{"车次": "G1", "seats": 2}\n```']
    server.script += [Say(calls=[FIND]), *map(Say, answers)]
    run = Agent(server.model, registry, system="Be brief.", output_type=Trip).run("When?")
    assert (run.status, run.value) == ("done", Trip(车次="G1", seats=2))
    first, *_, last = (json.dumps(request, ensure_ascii=False) for request in server.requests)
    assert "Be brief." in first and "车次" in first
    assert "not one JSON value" in last and "seats: Input should be greater than or equal to 1" in last


@pytest.mark.parametrize(
    ("kind", "answer", "value"),
    [
        (list[int], "<think>Hm.</think>[1, 2,]", [1, 2]),
        (list[int], "Hm.\n</think>\n\n[1, 2]", [1, 2]),
        (Literal["是", "否"], "是", "是"),
        (str, "42", "42"),
        (int | None, "null", None),
        (Step, CALL, Step("find_train", {"origin": "Hull"})),
    ],
)
def test_any_type_can_be_the_answer(registry, ran, kind, answer, value):
    run = Agent(ScriptedModel([answer]), registry, output_type=kind).run("Well?")
    assert (run.status, run.value, run.output) == ("done", value, answer)


@pytest.mark.parametrize("answer", ["", "[1, 2", '["a"]', "NaN"])
def test_a_run_with_no_valid_answer_is_not_done(registry, answer):
    agent = Agent(ScriptedModel([answer] * 2), registry, output_type=list[int] | None, max_iterations=2)
    run = agent.run("Well?")
    assert (run.status, run.value) == ("limit", None) and "output_type" in run.reason


def test_a_resumed_run_has_its_value_each_time(registry):
    registry.register(lambda: "booked", name="book", risk="high")
    agent = Agent(
        ScriptedModel([("book", {}), "?", '{"车次": "G1", "seats": 1}']), registry, output_type=Trip
    )
    run = agent.run("Book it.")
    assert (run.status, run.value) == ("paused", None)
    registry.approvals.approve(run.pending[0].id, by=Principal("lee", roles=["approver"]))
    assert agent.resume(run.id).value == agent.resume(run.id).value == Trip(车次="G1", seats=1)


@pytest.mark.parametrize(
    "options",
    [
        {"output_type": ScriptedModel},
        {"output_type": {"type": "object"}},
        {"output_type": Trip, "settings": {"system": "Be brief."}},
    ],
)
def test_an_output_type_that_cannot_work_is_refused_at_once(registry, options):
    with pytest.raises(ToolcribError, match="output_type"):
        Agent("anthropic:any", registry, **options)
