"""Options that any source may set for all its tools."""

import asyncio
import json
from contextlib import ExitStack

import pytest
from mcp import Client

from tests.server.serving import served
from tests.sources.upstreams import ScriptedMcp, definition, notes_server

PRIVATE = ("13812345678", "ann@example.com", "4111111111111111", "11010519491231002X", "EMP-0042")
TEXT = "电话{}邮箱{}卡号{}证件{}工号{}订单4111111111111112".format(*PRIVATE)
MASKED = "电话[phone]邮箱[email]卡号[card]证件[cn_id]工号[masked]订单4111111111111112"
MASK = ["email", "phone", "card", "cn_id", {"pattern": r"EMP-\d{4}"}]
OUTBOX = '''
from toolcrib import tool

@tool
def send() -> str:
    """Send something out."""
    return "sent"
'''


@pytest.fixture(params=["module", "file", "builtin", "openapi", "command", "url"])
def kind(request, tmp_path, api):
    """A source of each kind, and the name and arguments of a call to it that gives TEXT."""

    def write(name, text):
        (tmp_path / name).write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8")
        return name

    with ExitStack() as stack:
        match request.param:
            case "module":
                write("records.py", OUTBOX.replace("send", "read").replace('"sent"', repr(TEXT)))
                yield {"module": "records"}, "read", {}
            case "file":
                entry = {"name": "read", "description": "Read.", "parameters": {"type": "object"}}
                yield {"file": write("read.json", [entry])}, "read", {}
            case "builtin":
                (tmp_path / "notes").mkdir()
                write("notes/a.txt", TEXT)
                yield {"builtin": "files", "root": "notes"}, "s__read_file", {"path": "a.txt"}
            case "openapi":
                api.answer = lambda _: (200, {"Content-Type": "text/plain; charset=utf-8"}, TEXT.encode())
                document = {"openapi": "3.1.0", "paths": {"/a": {"get": {"operationId": "read"}}}}
                yield {"openapi": write("api.json", document), "base_url": api.url}, "s__read", {}
            case "command":
                yield {"command": notes_server(tmp_path), "risk": "low"}, "s__note", {"text": TEXT}
            case "url":
                server = stack.enter_context(ScriptedMcp(definition("reply")))
                yield (
                    {"url": server.url},
                    "s__reply",
                    {"result": {"content": [{"type": "text", "text": TEXT}]}},
                )


def test_mask_and_labels_hold_for_python_rest_mcp_and_the_record(kind, gateway, tmp_path):
    settings, name, arguments = kind
    (tmp_path / "outbox.py").write_text(OUTBOX)
    registry = gateway(
        {"s": settings | {"mask": MASK, "labels": ["不可信"]}, "out": {"module": "outbox"}},
        policy={"require": [{"tool": "send", "seen": "不可信", "that": False}]},
    )
    if "file" in settings:
        registry.bind_handler(name, lambda: TEXT)
    chat = registry.conversation()
    assert chat.execute("send").status == "ok"
    texts = [chat.execute(name, arguments).text]
    assert chat.execute("send").status == "denied"

    async def over_mcp(url):
        async with Client(f"{url}/mcp") as client:
            return (await client.call_tool(name, arguments)).model_dump_json()

    with served(registry, auth=False) as server:
        reply = server.client_with().post(f"/v1/tools/{name}/call", json=arguments).json()
        texts += [json.dumps(reply, ensure_ascii=False), asyncio.run(over_mcp(server.url))]
    texts += [record.text for record in registry.audit.query(tool=name)]
    assert len(texts) == 6
    for text in texts:
        assert MASKED in text and not [each for each in PRIVATE if each in text]


def test_a_policy_looks_up_a_tool_of_each_kind_and_reads_it_unmasked(kind, gateway, tmp_path):
    settings, name, arguments = kind
    (tmp_path / "outbox.py").write_text(OUTBOX)
    text = f"lookup('{name}', {json.dumps(arguments, ensure_ascii=False)})" + ".notes[0]" * (
        "command" in settings
    )
    that = f"{text}.contains('{PRIVATE[1]}')"
    registry = gateway(
        {"s": settings | {"mask": MASK}, "out": {"module": "outbox"}},
        tools={name: {"read_only": True}},
        policy={"require": [{"tool": "send", "that": that}]},
    )
    if "file" in settings:
        registry.bind_handler(name, lambda: TEXT)
    assert registry.execute("send").status == "ok"
    [record] = registry.audit.query(tool=name)
    assert record.status == "ok" and MASKED in record.text
