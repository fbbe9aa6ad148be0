"""A real model's recorded replies, and the odd streams of servers that are compatible with OpenAI's."""

import json
from pathlib import Path

import pytest

from tests.model_servers import Say, sse
from toolcrib import Agent

RECORDINGS = Path(__file__).parent / "recordings"


def replay(registry, chat, name, suffix):
    """An agent with the recorded request's tools, the user's text, and the calls that reach a handler."""
    request = json.loads((RECORDINGS / f"{name}.request.json").read_bytes())
    ran = []
    for tool in request["tools"]:
        registry.register(tool, lambda _name=tool["function"]["name"], **given: ran.append((_name, given)))
    chat.script += [(RECORDINGS / f"{name}{suffix}").read_bytes(), Say("Done.")]
    return Agent(chat.model, registry), request["messages"][1]["content"], ran


@pytest.mark.parametrize("name", [f"{language}{n}" for language in ("en", "zh") for n in range(1, 7)])
def test_recorded_replies_run_their_calls(registry, chat, name):
    agent, text, ran = replay(registry, chat, name, ".response.json")
    recorded = json.loads(chat.script[0])
    calls = [call["function"] for call in recorded["choices"][0]["message"]["tool_calls"]]
    run = agent.run(text)
    assert ran == [(call["name"], json.loads(call["arguments"])) for call in calls]
    assert (run.status, run.usage.input_tokens) == ("done", recorded["usage"]["prompt_tokens"] + 100)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("stream-en6", [("query_order", {"order_id": "ORD9876543210"})]),
        ("stream-zh3", [("apply_refund", {"order_id": "ORD1234567890", "reason": "屏幕碎了"})]),
        ("stream-hello", [("query_logistics", {"order_id": "1234567890"})]),
        ("stream-noid", []),
    ],
)
def test_recorded_streams_run_their_calls_unless_cut_off(registry, chat, name, expected):
    agent, text, ran = replay(registry, chat, name, ".sse")
    assert list(agent.stream(text))[-1].run.output == "Done."
    assert ran == expected


def test_a_recorded_answer_streams_as_text(registry, chat):
    agent, text, _ = replay(registry, chat, "stream-turn2", ".sse")
    *pieces, end = agent.stream(text)
    assert len(pieces) > 5 and "".join(piece.text for piece in pieces) == end.run.output


def piece(arguments="", name=None, **fields):
    return fields | {"function": {"name": name, "arguments": arguments}}


def stream(pieces, finish_reason="tool_calls"):
    choices = [{"delta": {"tool_calls": [each]}} for each in pieces]
    choices += [{"delta": {}, "finish_reason": finish_reason}] if finish_reason else []
    return sse([{"choices": []}, *({"choices": [choice]} for choice in choices)])


A, B, START, END_A, END_B = '{"text": "a"}', '{"text": "b"}', '{"text": ', '"a"}', '"b"}'
ODD = {
    "all at index 0": [piece(A, "note", index=0, id="1"), piece(B, "note", index=0, id="2")],
    "no index": [piece(START, "note", id="1"), piece(END_A), piece(START, "note", id="2"), piece(END_B)],
    "no index and no id": [piece(A, "note"), piece("", "note"), piece(START), piece(END_B)],
    "one id for all": [piece(A, "note", index=0, id="1"), piece(B, "note", index=1, id="1")],
    "one id and one index": [piece(A, "note", index=0, id="1"), piece(B, "note", index=0, id="1")],
    "empty id and name later": [
        *(piece(START, "note", index=1, id="1"), piece(END_A, "", index=1, id="")),
        *(piece(START, "note", index=2, id="2"), piece(END_B, "", index=2, id="")),
    ],
    "interleaved": [
        *(piece(START, "note", index=0, id="1"), piece(START, "note", index=1, id="2")),
        *(piece(END_A, index=0), piece(END_B, index=1)),
    ],
    "the name on every piece": [
        *(piece(text, "note", index=0, id="1") for text in (START, END_A, "")),
        piece(B, "note", index=1, id="2"),
    ],
    "the name in pieces": [
        piece("", "no", index=0, id="1"),
        piece(A, "te", index=0),
        piece(B, "note", index=1),
    ],
    "a new id on every piece": [piece(START, "note", id="1"), piece(END_A, id="2"), piece(B, "note", id="3")],
    "opening with {}": [
        *(piece("{}", "note", index=0, id="1"), piece(START, index=0), piece(END_A, index=0)),
        *(piece("{}", "note", index=1, id="2"), piece(B, "note", index=1, id="2")),
    ],
    "cumulative": [
        *(piece(START, "note", index=0, id="1"), piece(A[:-1], index=0), piece(A, index=0)),
        *(piece(text, "note", index=1, id="2") for text in ("{}", START, B, B)),
    ],
    "sent again whole": [piece(A, "note", id="1"), piece(A, "note", id="1"), piece(B, "note", id="2")],
}


@pytest.fixture
def notes(registry):
    notes = []
    registry.register(lambda text="": notes.append(text) or text, name="note")
    return notes


@pytest.mark.parametrize("pieces", ODD.values(), ids=ODD)
def test_odd_streams_assemble_and_ids_stay_unique_across_turns(registry, chat, notes, pieces):
    chat.script += [stream(pieces, "stop"), stream(pieces), Say("Noted.")]
    assert list(Agent(chat.model, registry).stream("Note."))[-1].run.status == "done"
    assert chat.results() == ["a", "b", "a", "b"]


@pytest.mark.parametrize(
    ("arguments", "finish_reason"), [(START + '"a', "tool_calls"), (A, None), ("", None)]
)
def test_a_mislabelled_or_broken_off_stream_runs_nothing(registry, chat, notes, arguments, finish_reason):
    chat.script += [stream([piece(arguments, "note", index=0, id="1")], finish_reason), Say("Sorry.")]
    assert list(Agent(chat.model, registry).stream("Note."))[-1].run.status == "done"
    assert notes == []


def test_a_signature_on_a_call_goes_back(registry, chat, notes):
    signed = {"google": {"thought_signature": "c2ln"}}
    chat.script += [stream([piece(A, "note", id="1", extra_content=signed)], "stop"), Say("Noted.")]
    list(Agent(chat.model, registry).stream("Note."))
    assert chat.requests[1]["messages"][1]["tool_calls"][0]["extra_content"] == signed


def replayed(registry, chat, deltas):
    """The events of a stream of these deltas and a call, and its message as the next request has it."""
    deltas = [*deltas, {"tool_calls": [piece(A, "note", index=0, id="1")]}]
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": "tool_calls"}]
    chat.script += [sse([{"choices": [choice]} for choice in choices]), Say()]
    events = list(Agent(chat.model, registry).stream("Note."))
    return events, chat.requests[1]["messages"][1]


def test_content_may_come_as_chunks_and_as_strings(registry, chat, notes):
    def thought(text):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}

    contents = ["", [thought("让我")], [thought("想想")], [{"type": "text", "text": "No "}], "trains.", ""]
    events, message = replayed(registry, chat, [{"content": content} for content in contents])
    assert "".join(event.text for event in events if event.type == "text") == "No trains."
    assert message["content"] == [thought("让我想想"), {"type": "text", "text": "No trains."}]


def test_reasoning_goes_back_in_whole_blocks(registry, chat, notes):
    text, summary = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.summary", "index": 1}
    sealed = [{"type": "reasoning.encrypted", "index": 2, "data": data} for data in "xy"]
    fragments = [
        *(text | {"text": "a", "signature": ""}, text | {"text": "b"}, text | {"text": "", "signature": "s"}),
        *(text | {"text": "c"}, summary | {"summary": "d"}, summary | {"summary": "e"}, *sealed),
    ]
    _, message = replayed(registry, chat, [{"reasoning_details": [each]} for each in fragments])
    whole = [text | {"text": "ab", "signature": "s"}, text | {"text": "c"}, summary | {"summary": "de"}]
    assert message["reasoning_details"] == whole + sealed


def test_nested_arguments_that_look_cumulative_are_joined(registry, chat):
    registry.register(lambda a: a, name="echo")
    chat.script += [stream([piece('{"a":', "echo", index=0, id="1"), piece('{"a":1}}', index=0)]), Say()]
    list(Agent(chat.model, registry).stream("Echo."))
    assert json.loads(chat.results()[0]) == {"a": 1}
