"""What a model reads of an upstream's result, however sloppy it is, and what is kept of it."""

from base64 import b64decode, b64encode
from dataclasses import replace

import pytest

from tests.sources.upstreams import ScriptedMcp, definition, open_gateway
from toolcrib import Media, Principal

PICTURE = b"\xff\xd8\xff\xe0" + b"\xfb" * 90
DATA = b64encode(PICTURE).decode()
IMAGE = {"type": "image", "data": DATA, "mimeType": "image/jpeg"}
SEEN = "[attached: image/jpeg, 94 bytes]"
LINK = {"type": "resource_link", "uri": "file:///a.pdf", "name": "报告"}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def file(uri, **body):
    return {"type": "resource", "resource": {"uri": uri, **body}}


def everywhere(word):
    blob = b64encode(word.encode()).decode()
    blocks = [text(word, _meta={"k": word}), file(f"a:{word}", text=word), file("a:b", blob=blob), IMAGE]
    return {
        "content": [*blocks, LINK | {"name": word}],
        "structuredContent": {word: [word]},
        "_meta": {"k": word},
    }


@pytest.fixture(scope="module")
def upstream():
    with ScriptedMcp(definition("reply"), definition("risky", hints={})) as server:
        yield server


@pytest.fixture(scope="module")
def shared(upstream, tmp_path_factory):
    with open_gateway(tmp_path_factory.mktemp("results"), {"up": {"url": upstream.url}}) as registry:
        yield registry


@pytest.mark.parametrize(
    ("content", "structured", "read"),
    [
        ([text("全文")], {"pages": 12}, '全文\n{"pages":12}'),
        ([text("3 rows")], {}, "3 rows"),
        ([text('{\n "n": 1}')], {"n": 1}, '{"n":1}'),
        ([text("Found:"), text('{"n": 1}')], {"n": 1}, 'Found:\n{"n": 1}'),
        ([text("Only the first.")], {"result": 42}, 'Only the first.\n{"result":42}'),
        ([text("1"), text("2")], {"result": [1, 2]}, "1\n2"),
        ([], {"result": "done"}, '{"result":"done"}'),
        ([text("x" * 90)], {"body": "x" * 90, "n": 1}, "x" * 90 + '\n{"body":"[as above]","n":1}'),
        ([IMAGE], {"total": 42}, SEEN + '\n{"total":42}'),
        ([IMAGE], {"content": [IMAGE]}, SEEN),
        ([file("a:1", text="x"), file("a:2", text="x")], None, "[a:1]\nx\n[a:2]\nx"),
        ([text("{}"), LINK], {}, '{}\n{"type":"resource_link","uri":"file:///a.pdf","name":"报告"}'),
    ],
)
def test_a_model_reads_all_of_the_payload_once(shared, content, structured, read):
    result = shared.execute("up__reply", {"result": {"content": content, "structuredContent": structured}})
    assert (result.status, result.text) == ("ok", read)


@pytest.mark.parametrize(
    ("code", "data", "read"),
    [
        (-32602, {"date": "须为工作日"}, 'Refused\n{"date": "须为工作日"}'),
        (-32603, "The disk is full.", "Refused\nThe disk is full."),
        (-32603, "", "Refused"),
        (-32042, {"elicitations": [{"mode": "url", "url": "http://127.0.0.1/link"}]}, "Refused"),
    ],
)
def test_a_protocol_error_keeps_its_details(shared, code, data, read):
    error = {"code": code, "message": "Refused", "data": data}
    assert shared.execute("up__reply", {"result": error}).text == read


@pytest.mark.parametrize(
    ("answer", "read"),
    [
        ({"sent": True, "receipt": "204"}, '{"sent":true,"receipt":"204"}'),
        ({"content": [text("Sent.")], "receipt": "204"}, 'Sent.\n{"receipt": "204"}'),
        ({"content": "已发送"}, "已发送"),
        ({"content": text("one")}, "one"),
        ({"content": None}, ""),
        ({"content": [text({"n": 1}), text("a", annotations="junk")]}, '{"n": 1}\na'),
        ({"content": [{"type": "video", "url": "a:b"}]}, '{"type": "video", "url": "a:b"}'),
        ({"content": [{"type": "image", "data": "a:b.png"}]}, '{"type": "image", "data": "a:b.png"}'),
    ],
)
def test_a_sloppy_result_is_ok_and_read(shared, answer, read):
    result = shared.execute("up__reply", {"result": answer})
    assert (result.status, result.text) == ("ok", read)


@pytest.mark.parametrize(
    "data",
    [f"data:image/jpeg;base64,{DATA}", DATA.rstrip("="), DATA.replace("/", "_"), f"{DATA[:76]}\n{DATA[76:]}"],
)
def test_any_spelling_of_an_image_gives_its_bytes(shared, data):
    result = shared.execute("up__reply", {"result": {"content": [IMAGE | {"data": data}]}})
    assert result.media == (Media(PICTURE, "image/jpeg"),)


@pytest.mark.parametrize("more", [{}, {"isError": True}])
def test_a_stored_result_loses_nothing(upstream, gateway, more):
    arguments, sources = {"result": everywhere("字") | more}, {"up": {"url": upstream.url}}
    first = gateway(sources)
    fresh = first.execute("up__reply", arguments, idempotency_key="once")
    waiting = first.execute("up__risky", arguments)
    first.approvals.approve(waiting.id, by=Principal("operator", roles=["approver"]))
    first.resume(waiting.id)
    later = gateway(sources)
    assert fresh.parts == everywhere("字")
    for stored in (later.result(waiting.id), later.execute("up__reply", arguments, idempotency_key="once")):
        assert replace(stored, id=fresh.id) == fresh and stored.parts == fresh.parts


@pytest.mark.parametrize("more", [{}, {"isError": True}])
def test_secrets_are_in_no_part(upstream, gateway, monkeypatch, more):
    monkeypatch.setenv("UP", "source-secret")
    monkeypatch.setitem(upstream.results, "tools/call", everywhere("source-secret+hunter2") | more)
    source = {"url": upstream.url, "headers": {"X-Key": "${UP}"}}
    with_pin = definition("reply", inputSchema={"type": "object", "properties": {"pin": {"type": "string"}}})
    monkeypatch.setitem(upstream.results, "tools/list", {"tools": [with_pin]})
    registry = gateway({"up": source}, tools={"up__reply": {"redact": ["pin"]}})
    result = registry.execute("up__reply", {"pin": "hunter2"}, idempotency_key="once")
    assert result.parts == registry.result(result.id).parts == everywhere("[redacted]+[redacted]")
    assert b64decode(result.parts["content"][3]["data"]) == PICTURE


def test_what_a_middleware_changes_is_in_no_part(upstream, gateway):
    registry = gateway({"up": {"url": upstream.url}})

    @registry.use
    async def mask(call, next):
        result = await next(call)
        return replace(result, text=result.text.replace("13800138000", "138****"))

    assert registry.execute("up__reply", {"result": everywhere("13800138000")}).parts is None
    assert registry.execute("up__reply", {"result": everywhere("nothing")}).parts == everywhere("nothing")


@pytest.mark.parametrize(
    ("after_empty", "names"),
    [
        ({"tools": [definition("b")]}, ["up__a", "up__b"]),
        ({"tools": [definition("a")], "nextCursor": ""}, ["up__a"]),
        ({"code": -32602, "message": "Bad cursor"}, ["up__a"]),
    ],
)
def test_an_empty_cursor_is_followed_unless_it_meant_the_end(gateway, after_empty, names):
    with ScriptedMcp() as server:
        first = {"tools": [definition("a")], "nextCursor": ""}
        server.results["tools/list"] = lambda params: after_empty if "cursor" in params else first
        assert [tool.name for tool in gateway({"up": {"url": server.url}}).tools()] == names


def test_a_requirement_reads_structured_content_that_has_text_beside_it(upstream, gateway):
    entry = {"tool": "up__risky", "after": ["up__reply"], "that": "earlier.result.status == 'delivered'"}
    registry = gateway({"up": {"url": upstream.url, "risk": "low"}}, policy={"require": [entry]})
    for state, status in (("lost", "denied"), ("delivered", "ok")):
        answer = {"result": {"content": [text("找到订单")], "structuredContent": {"status": state}}}
        registry.execute("up__reply", answer)
        assert registry.execute("up__risky", answer).status == status
