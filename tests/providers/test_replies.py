import base64
import json

import pytest

from tests.providers.replies import FORMATS, MODEL_FORMATS, reply_with
from toolcrib import Media, ToolcribError

PNG = b"\x89PNG\r\n\x1a\n\xfb\xff"


@pytest.fixture
def tools(registry):
    @registry.tool
    def echo(text: str):
        return text

    @registry.tool
    def snap():
        return ["A chart.", Media(PNG, "image/png"), Media(b"RIFF", "audio/wav")]

    registry.register(lambda: None, name="wipe", risk="high")
    return registry.tools()


def as_sdk_object(format, reply):
    if format == "openai":
        from openai.types.chat import ChatCompletion as Reply
    elif format == "openai-responses":
        from openai.types.responses import Response as Reply
    elif format == "anthropic":
        from anthropic.types import Message as Reply
    elif format == "gemini":
        from google.genai.types import GenerateContentResponse

        return GenerateContentResponse.model_validate(reply)
    else:
        from mcp.types import CallToolRequest

        return [CallToolRequest.model_validate(request) for request in reply]
    return Reply.model_construct(**reply)


@pytest.mark.parametrize("format", FORMATS)
def test_sdk_objects_and_dicts_get_the_same_answers_in_order(tools, format):
    reply = reply_with(format, ("echo", {"text": "你好"}), ("nothing", {}), ("echo", {}))
    messages = tools.respond(as_sdk_object(format, reply), format)
    assert [result.status for result in messages.results] == ["ok", "not_found", "invalid"]
    assert messages == tools.respond(reply, format)
    assert len(messages) == (1 if format in ("anthropic", "gemini") else 3)


@pytest.mark.parametrize("format", MODEL_FORMATS)
def test_calls_in_a_cut_off_reply_are_answered_and_recorded_but_not_run(registry, tools, format):
    reply = as_sdk_object(format, reply_with(format, ("echo", {"text": "whole"}), cut_off=True))
    messages = tools.respond(reply, format)
    assert "cut off" in json.dumps(messages)
    assert registry.get("echo").stats.calls == 0
    assert [record.status for record in registry.audit.query()] == ["invalid"]


def test_only_failures_are_flagged_as_errors(tools):
    calls = ("echo", {"text": "a"}), ("wipe", {}), ("echo", {})
    [message] = tools.respond(reply_with("anthropic", *calls), "anthropic")
    assert [block["is_error"] for block in message["content"]] == [False, False, True]
    [content] = tools.respond(reply_with("gemini", *calls), "gemini")
    keys = [key for part in content["parts"] for key in part["functionResponse"]["response"]]
    assert keys == ["output", "output", "error"]


@pytest.mark.parametrize("format", FORMATS)
def test_images_reach_the_apis_that_take_them(tools, format):
    [message] = tools.respond(reply_with(format, ("snap", {})), format)
    sent = json.dumps(message)
    assert "A chart." in sent
    assert (base64.b64encode(PNG).decode() in sent) == (format != "openai")
    assert ("audio/wav cannot be shown" in sent) == (format != "mcp")
    if format == "gemini":
        from google.genai.types import Content

        assert Content.model_validate(message).parts[0].function_response.parts[0].inline_data.data == PNG
    elif format == "mcp":
        from mcp.types import CallToolResult

        assert [block.type for block in CallToolResult.model_validate(message).content][1:] == [
            "image",
            "audio",
        ]


def test_missing_and_repeated_ids_are_replaced_on_both_sides(tools):
    reply = reply_with("openai", *[("echo", {"text": text}) for text in "abc"])
    for call, id in zip(reply["choices"][0]["message"]["tool_calls"], ["", "same", "same"], strict=True):
        call["id"] = id
    message = as_sdk_object("openai", reply).choices[0].message
    ids = [answer["tool_call_id"] for answer in tools.respond(message, "openai")]
    assert ids == [call.id for call in message.tool_calls]
    assert all(ids) and len(set(ids)) == 3


@pytest.mark.parametrize(
    ("format", "items", "kind", "key"),
    [("anthropic", "content", "tool_use", "id"), ("openai-responses", "output", "function_call", "call_id")],
)
def test_ids_are_replaced_in_the_other_formats_that_pair_by_them(tools, format, items, kind, key):
    reply = reply_with(format, *[("echo", {"text": text}) for text in "abc"])
    calls = [item for item in reply[items] if item["type"] == kind]
    for call, id in zip(calls, ["", "same", "same"], strict=True):
        call[key] = id
    answers = json.dumps(tools.respond(reply, format))
    assert [answers.count(f'_id": "{call[key]}"') for call in calls] == [1, 1, 1] and calls[0][key]


def test_a_call_written_in_prose_is_not_run(tools):
    text = '```json\n{"name": "echo", "arguments": {"text": "hi"}}\n```'
    assert tools.respond({"role": "assistant", "content": text}, "openai") == []


@pytest.mark.parametrize("sent", MODEL_FORMATS)
@pytest.mark.parametrize("named", FORMATS)
def test_a_reply_of_another_format_is_an_error_not_silence(tools, sent, named):
    reply = reply_with(sent, ("echo", {"text": "a"}))
    if sent == named:
        assert len(tools.respond(reply, named)) == 1
    else:
        with pytest.raises(ToolcribError, match=f"not a reply in the '{named}' format"):
            tools.respond(reply, named)
