"""What each provider needs of a request, or means by a reply, through its real SDK."""

import json
import struct
import warnings
from base64 import b64decode

import pytest

from tests.model_servers import Fail, Say
from toolcrib import Agent, AgentError, Media

SHOT = Say(calls=[("shot", {})])


@pytest.fixture
def claude(serve):
    return serve("anthropic")


def test_anthropic_gets_sampling_settings(registry, claude):
    claude.script += [Say("Hi.")]
    Agent(claude.model, registry, settings={"temperature": 0, "extra_body": {"top_k": 5}}).run("Hello.")
    assert (claude.requests[0]["temperature"], claude.requests[0]["top_k"]) == (0, 5)


@pytest.mark.parametrize(
    ("settings", "max_tokens"),
    [({"max_tokens": 64_000}, 64_000), ({"thinking": {"type": "enabled", "budget_tokens": 20_000}}, 28_192)],
)
def test_anthropic_has_room_for_a_long_answer_and_for_thinking(registry, claude, settings, max_tokens):
    claude.script += [Say("Hi.")]
    assert Agent(claude.model, registry, settings=settings).run("Hello.").status == "done"
    assert claude.requests[0]["max_tokens"] == max_tokens


@pytest.mark.parametrize("say", [{}, {"text": "Step one is"}, {"calls": [("shot", {})]}])
def test_a_refusal_ends_the_run_at_once_and_is_not_done(registry, claude, say):
    tool = registry.register(lambda: "taken", name="shot")
    claude.script += [Say(**say, ending="refusal"), Say("Hi.")]
    agent = Agent(claude.model, registry)
    run = agent.run("Go.")
    assert (run.status, run.reason, len(claude.requests)) == ("limit", "The model refused to answer.", 1)
    assert [record.status for record in registry.audit.query(tool=tool.name)] == ["invalid"] * (
        "calls" in say
    )
    assert agent.run("Hello.", history=run.messages).status == "done"


@pytest.mark.parametrize(
    ("format", "reply"),
    [
        (
            "openai",
            {"choices": [{"message": {"role": "assistant", "refusal": "No."}, "finish_reason": "stop"}]},
        ),
        (
            "openai-responses",
            {"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]},
        ),
    ],
)
def test_openais_refusal_is_not_done_either(registry, serve, format, reply):
    server = serve(format)
    server.script += [json.dumps(reply).encode()]
    run = Agent(server.model, registry, output_type=int).run("Go.")
    assert (run.status, run.output) == ("limit", "No.")


def test_a_paused_turn_is_continued(registry, claude, drive):
    claude.script += [Say("Searching.", ending="pause_turn"), Say("Found.")]
    run = drive(Agent(claude.model, registry), "run", "Go.")
    assert (run.status, run.output) == ("done", "Found.")
    assert claude.requests[1]["messages"][-1]["content"][-1] == {"type": "text", "text": "Searching."}


@pytest.mark.parametrize(
    ("format", "tool"),
    [
        ("anthropic", {"type": "web_search_20250305", "name": "web_search"}),
        ("openai-responses", {"type": "web_search"}),
        ("gemini", {"googleSearch": {}}),
    ],
)
def test_the_apis_own_tools_are_listed_with_ours(registry, serve, format, tool):
    registry.register(lambda: "taken", name="shot")
    server = serve(format)
    server.script += [Say("Hi.")]
    Agent(server.model, registry, settings={"tools": [tool]}).run("Hello.")
    listed = server.requests[0]["tools"]
    assert tool in listed and "shot" in json.dumps(listed)


def test_anthropic_is_told_of_an_image_that_is_too_large(registry, claude):
    most = 5 * 2**20 * 3 // 4
    registry.register(lambda: [Media(bytes(size), "image/png") for size in (most, most + 1)], name="shot")
    claude.script += [SHOT, Say("Seen.")]
    Agent(claude.model, registry).run("Look.")
    [[text, image]] = claude.results()
    assert len(image["source"]["data"]) == 5 * 2**20 and f"it has {most + 1:,} bytes" in text["text"]


def header_of(kind, width, height):
    return {
        "png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0),
        "gif": b"GIF89a" + struct.pack("<HH", width, height),
        "jpeg": b"\xff\xd8\xff\xc0\0\x0b\x08" + struct.pack(">HH", height, width),
        "webp": b"RIFF\x16\0\0\0WEBPVP8X\n\0\0\0\0\0\0\0"
        + b"".join((side - 1).to_bytes(3, "little") for side in (width, height)),
    }[kind] + bytes(40)


def images_in(request):
    blocks = [block for message in request["messages"][1:] for block in message["content"]]
    parts = [part for block in blocks if isinstance(block.get("content"), list) for part in block["content"]]
    return [b64decode(part["source"]["data"]) for part in parts if part["type"] == "image"]


@pytest.mark.parametrize("kind", ["png", "gif", "jpeg", "webp"])
def test_anthropic_is_told_of_an_image_with_too_many_pixels(registry, kind):
    images = [Media(header_of(kind, *size), f"image/{kind}") for size in [(1280, 8001), (8000, 8000)]]
    registry.register(lambda: images, name="shot")
    reply = {"content": [{"type": "tool_use", "id": "t", "name": "shot", "input": {}}]}
    [text, image] = registry.tools().respond(reply, "anthropic")[0]["content"][0]["content"]

    assert ("1280 x 8001 pixels" in text["text"], b64decode(image["source"]["data"])) == (
        True,
        images[1].data,
    )


@pytest.mark.parametrize(("side", "sent"), [(2000, 24), (2001, 20)])
def test_anthropic_gets_only_the_newest_twenty_images_if_they_are_large(registry, claude, side, sent):
    heights = iter(range(1, 25))
    registry.register(
        lambda: [Media(header_of("png", side, next(heights)), "image/png") for _ in range(8)], name="shot"
    )
    claude.script += [SHOT, SHOT, SHOT, Say("Seen.")]
    run = Agent(claude.model, registry).run("Look.")

    assert images_in(claude.requests[-1]) == [header_of("png", side, each) for each in range(25 - sent, 25)]
    assert len(images_in({"messages": run.messages[:-1]})) == 24


def test_anthropic_gets_no_more_images_than_one_request_can_hold(registry):
    registry.register(lambda: [Media(bytes(3_000_000), "image/png")] * 9, name="shot")
    reply = {"content": [{"type": "tool_use", "id": "t", "name": "shot", "input": {}}]}
    assert len(images_in({"messages": [{}, *registry.tools().respond(reply, "anthropic")]})) == 6


def test_an_image_that_anthropic_cannot_read_is_left_out_of_later_requests(registry, claude):
    data = iter([header_of("png", 1, 1), b"not an image"])
    registry.register(lambda: Media(next(data), "image/png"), name="shot")
    claude.script += [SHOT, SHOT, Fail(400, "Could not process image"), Say("Seen.")]

    assert Agent(claude.model, registry).run("Look.").status == "done"
    assert images_in(claude.requests[-1]) == [header_of("png", 1, 1)]


@pytest.mark.parametrize(
    ("format", "ending"),
    [
        *(
            ("openai", each)
            for each in ("content_filter", "sensitive", "content_filter: PROHIBITED_CONTENT", "SAFETY")
        ),
        *(("gemini", each) for each in ("SAFETY", "PROHIBITED_CONTENT", "RECITATION", "SPII")),
    ],
)
@pytest.mark.parametrize("calls", [(), [("shot", {})]])
def test_a_content_filter_is_a_refusal_and_is_not_asked_again(registry, serve, format, ending, calls):
    registry.register(lambda: "taken", name="shot")
    server = serve(format)
    server.script += [Say("Well", calls, ending=ending), Say("Hi.")]
    run = Agent(server.model, registry).run("Go.")

    assert (run.status, run.reason, len(server.requests)) == (
        "limit",
        f"The model refused to answer ({ending}).",
        1,
    )
    assert [(each.status, "refusal" in each.text) for each in registry.audit.query()] == [
        ("invalid", True)
    ] * len(calls)


def test_respond_does_not_ask_for_a_filtered_call_again(registry):
    registry.register(lambda: "taken", name="shot")
    call = {"type": "function_call", "call_id": "c", "name": "shot", "arguments": "{}"}
    reply = {"output": [call], "status": "incomplete", "incomplete_details": {"reason": "content_filter"}}
    [answer] = registry.tools().respond(reply, "openai-responses")
    assert answer["output"] == "Not run: the reply that held this call ended in a refusal (content_filter)."


def test_gemini_is_retried_and_has_a_timeout(registry, serve):
    server = serve("gemini")
    server.script += [Fail(503), Say("Hi.")]
    assert Agent(server.model, registry).run("Hello.").output == "Hi."
    assert server.headers[0]["X-Server-Timeout"] == "600"


@pytest.mark.parametrize(("model", "inside"), [("gemini-2.5-flash", False), ("gemini-3.8-flash", True)])
def test_only_newer_gemini_models_get_media_inside_a_response(registry, serve, model, inside):
    registry.register(lambda: Media(b"png", "image/png"), name="shot")
    server = serve("gemini")
    server.script += [SHOT, Say("Seen.")]
    Agent(f"gemini:{model}", registry).run("Look.")
    _, _, response, *rest = server.requests[1]["contents"]
    assert ("cG5n" in json.dumps(response), "cG5n" in json.dumps(rest)) == (inside, not inside)


@pytest.mark.parametrize(
    ("model", "said", "advice"),
    [
        ("openai:gpt-6-luna", "For function tools, use /v1/responses.", "'openai-responses:gpt-6-luna'"),
        ("deepseek:deepseek-chat", "Model Not Exist", "use deepseek-flash or deepseek-v4-pro"),
    ],
)
def test_an_error_names_the_model_to_use(registry, chat, monkeypatch, model, said, advice):
    monkeypatch.setenv("DEEPSEEK_BASE_URL", chat.url)
    monkeypatch.setenv("DEEPSEEK_API_KEY", "test")
    chat.script += [Fail(400, said)]
    with pytest.raises(AgentError, match=advice):
        Agent(model, registry).run("Hello.")


@pytest.mark.parametrize(
    ("words", "context", "warns"),
    [
        ("word " * 900, "", False),
        ("word " * 4000, "", True),
        ("查询订单" * 1200, "", True),
        ("word " * 4000, "32768", False),
    ],
    ids=["short", "long", "long in Chinese", "long with room"],
)
def test_ollama_warns_of_a_request_beyond_its_context(registry, chat, monkeypatch, words, context, warns):
    monkeypatch.setenv("OLLAMA_BASE_URL", chat.url)
    monkeypatch.setenv("OLLAMA_CONTEXT_LENGTH", context)
    registry.register(lambda: "taken", name="shot", description=words)
    chat.script += [Say("Hi.")]
    with warnings.catch_warnings(record=True, action="always") as caught:
        Agent("ollama:qwen3", registry).run("Hello.")
    assert any("OLLAMA_CONTEXT_LENGTH" in str(each.message) for each in caught) == warns


@pytest.mark.parametrize("strict", [False, True])
def test_schemas_that_providers_refuse_are_adapted_and_still_enforced(registry, server, strict):
    tools = {
        "label": {"v": {"type": "string", "pattern": r"^\p{L}+$"}},
        "pick": {"v": {"type": ["string", "null"], "enum": ["a", None]}},
        "keep": {"data": True, "v": False, "rows": {"type": "array", "items": True}},
        "tally": {
            "v": {"type": "object", "patternProperties": {r"^\p{L}+$": True}, "additionalProperties": False}
        },
    }
    for name, properties in tools.items():
        parameters = {"type": "object", "properties": properties}
        registry.register({"name": name, "description": "Act.", "parameters": parameters}, lambda **_: "ran")
    good = [
        ("label", {"v": "杭州"}),
        ("pick", {"v": "a"}),
        ("keep", {"data": [1]}),
        ("tally", {"v": {"é": 1}}),
    ]
    bad = [("label", {"v": "?"}), ("pick", {"v": "b"}), ("keep", {"v": 1}), ("tally", {"v": {"?": 1}})]
    server.script += [Say(calls=good + bad), Say("Done.")]
    Agent(server.model, registry, strict=strict).run("Go.")
    assert [result == "ran" for result in server.results()] == [True] * 4 + [False] * 4
    assert "p{L}" in json.dumps(server.requests[0]["tools"])
