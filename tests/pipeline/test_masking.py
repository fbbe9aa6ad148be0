"""The option `mask`."""

import asyncio
import json
import random
import threading
from base64 import b64encode
from dataclasses import dataclass
from decimal import Decimal

import pytest
from mcp import Client

from tests.sources.upstreams import McpUpstream, definition, open_gateway
from tests.support import eventually
from toolcrib import Context, DefinitionError, Media, Policy, Principal, Require, ToolError, ToolRegistry
from toolcrib.server.mcp.client import Client as McpClient
from toolcrib.server.mcp.server import ToolServer

ALL = ["email", "phone", "card", "cn_id"]
EMAIL, CARD = "ann@example.com", 4111111111111111


def wide(text):
    return "".join(chr(ord(each) + 0xFEE0) for each in text)


@pytest.fixture
def registry():
    with ToolRegistry() as registry:
        yield registry


@pytest.fixture
def masked(registry):
    def call(value, mask=ALL):
        registry.register(lambda: value, name="give", description="Give it.", mask=mask)
        try:
            return registry.execute("give")
        finally:
            registry.unregister("give")

    return call


@pytest.mark.parametrize(
    ("kind", "found"),
    [
        ("email", [EMAIL, "a.b+c@mail.example.com.cn", "13812345678@qq.com", wide(EMAIL)]),
        (
            "phone",
            ["13812345678", "+86 138-1234-5678", "010-62345678", "（0755）2345 6789", wide("13812345678")],
        ),
        ("phone", ["(415) 555-2671", "415-555-2671", "+1 (415) 555-2671", "+44 20 7946 0958"]),
        (
            "card",
            [str(CARD), "4111 1111 1111 1111", "3782-822463-10005", "6205500000000000004", wide(str(CARD))],
        ),
        ("card", ["6205 5000 0000 0000 004", "2223003122003222"]),
        ("cn_id", ["11010519491231002X", "110105 19491231 002x", wide("11010519491231002X")]),
    ],
)
def test_each_kind_is_found_in_english_and_in_chinese_without_spaces(masked, kind, found):
    for frame in ("{}", "Reach {}.", "客户是{}，请联系", "1.{}"):
        for each in found:
            if not (kind == "email" and frame[0] == "1"):
                assert masked(frame.format(each)).text == frame.format(f"[{kind}]")


@pytest.mark.parametrize(
    "text",
    [
        "订单4111111111111112已发货",
        "110105194912310021",
        "SO13812345678 and 2024010113812345678",
        "2024-01-15 10:30:00+08:00, 1735689600000 ms, 192.168.100.200",
        "0.4111111111111111, +12345678.90, react@18.2.0",
    ],
)
def test_other_numbers_survive(masked, text):
    assert masked(text).text == text


def test_order_numbers_that_start_with_a_date_survive_whatever_their_last_digit(masked):
    chance = random.Random(1)
    text = " ".join(f"20250314{chance.randrange(10**n):0{n}}" for n in range(5, 12) for _ in range(200))
    assert masked(text).value == text


def test_a_card_is_found_between_other_groups_of_digits(masked):
    assert masked("2024 4111 1111 1111 1111 123").text == "2024 [card] 123"


def test_json_stays_json(masked):
    data = {
        "card": CARD,
        "float": float(CARD),
        "n": 1.5,
        "note": f'"电话"\n{EMAIL}',
        EMAIL: 1,
        "b@example.com": 2,
    }
    expected = {"card": "[card]", "float": "[card]", "n": 1.5, "note": '"电话"\n[email]'}
    expected |= {"[email]": 1, "[email] (2)": 2}
    result = masked(data)
    assert result.value == json.loads(result.text) == expected
    assert json.loads(masked(json.dumps(data, indent=2)).text) == expected
    assert json.loads(masked({"body": json.dumps([wide(str(CARD))])}).value["body"]) == ["[card]"]


def test_objects_generators_and_text_files_are_masked(masked):
    @dataclass
    class Customer:
        email: str
        owes: Decimal

    assert masked(Customer(EMAIL, Decimal("8.50"))).value == {"email": "[email]", "owes": Decimal("8.50")}
    assert masked(each for each in [EMAIL]).value == ["[email]"]
    image = Media(b"\x89PNG", "image/png")
    result = masked([EMAIL, Media(EMAIL.encode(), "text/csv", f"mailto:{EMAIL}"), image])
    assert result.media == (Media(b"[email]", "text/csv", "mailto:[email]"), image) and EMAIL not in repr(
        result
    )


def test_a_pattern_of_ones_own(masked):
    mask = [{"pattern": r"EMP-\d{4}", "name": "工号"}, {"pattern": "密码：.+"}]
    assert masked(f"员工{wide('EMP-1234')}的{EMAIL}密码：abc", mask).text == f"员工[工号]的{EMAIL}[masked]"


@pytest.mark.parametrize("mask", [["emial"], [{"pattern": "("}], [{"pattern": "a*"}], [{"regex": "a"}], True])
def test_a_mistaken_mask_is_refused(masked, mask):
    with pytest.raises(DefinitionError, match="mask must be a list of 'email'"):
        masked("", mask)


def test_errors_progress_pages_and_late_outcomes_are_masked_in_the_store_and_log_too(tmp_path, caplog):
    release = threading.Event()
    with ToolRegistry(tmp_path / "calls.db") as registry:

        @registry.tool(mask="email", max_result_chars=30, timeout_seconds=30)
        def act(how: str) -> str:
            """Act."""
            if how != "long":
                raise (ToolError if how == "refuse" else KeyError)(f"No {EMAIL}")
            return "x" * 25 + f" {EMAIL} end"

        @registry.tool(mask="email", timeout_seconds=0.05)
        def slow() -> str:
            """Be late."""
            return release.wait(30) and EMAIL

        @registry.tool(mask="email", background=True)
        def job(context: Context) -> None:
            """Report."""
            context.progress(1, 2, f"Writing to {EMAIL}")
            release.wait(30)

        assert registry.execute("act", {"how": "refuse"}).text == "No [email]"
        assert registry.execute("act", {"how": "crash"}).status == "error"
        long = registry.execute("act", {"how": "long"})
        assert registry.execute("get_call_result", {"id": long.id, "offset": 26}).text == "[email] end"
        late, running = registry.execute("slow"), registry.execute("job")
        eventually(lambda: "Writing to [email]" in registry.result(running.id).text)
        release.set()
        eventually(lambda: registry.result(late.id).text == "[email]")
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"KeyError: 'No [email]'" in stored and b"ann@" not in stored
    assert "No [email]" in caplog.text and EMAIL not in caplog.text


def test_a_policy_reads_the_masked_result_with_its_decimals():
    that = "has(earlier.result.email) && args.amount <= earlier.result.total"
    with ToolRegistry(
        policy=Policy(require=[Require(tool="refund", after=["order"], that=that)])
    ) as registry:
        order = {"email": EMAIL, "total": Decimal("80.00")}
        registry.register(lambda: order, name="order", description="Read.", mask="email")

        @registry.tool
        def refund(amount: int) -> None:
            """Refund."""

        registry.execute("order")
        assert [registry.execute("refund", {"amount": n}).status for n in (9, 100)] == ["ok", "denied"]


def test_a_local_source_adds_masks_and_labels_to_its_tools_own(tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "a.txt").write_text(f"请联系{EMAIL}", encoding="utf-8")
    (tmp_path / "people.py").write_text(
        "from toolcrib import tool\n@tool(mask='card', labels='own')\n"
        f"def who() -> str:\n    'Who.'\n    return '{EMAIL} {CARD}'\n"
    )
    common = {"mask": ["email"], "labels": ["private"]}
    sources = {"people": {"module": "people"} | common, "fs": {"builtin": "files", "root": "notes"} | common}
    with open_gateway(tmp_path, sources) as registry:
        assert registry.execute("who").text == "[email] [card]"
        assert registry.get("who").labels == ("own", "private")
        assert "请联系[email]" in registry.execute("fs__read_file", {"path": "a.txt"}).text
        assert "private" in registry.get("fs__read_file").labels


def test_every_part_of_an_mcp_answer_is_masked_for_python_and_for_an_mcp_client(tmp_path):
    file = {"uri": f"crm://{EMAIL}", "mimeType": "text/csv", "blob": b64encode(EMAIL.encode()).decode()}
    answer = {
        "content": [
            {"type": "text", "text": f"请联系{EMAIL}"},
            {"type": "resource", "resource": file},
            {"type": "resource_link", "uri": f"mailto:{EMAIL}", "name": EMAIL},
        ],
        "structuredContent": {"card": CARD, EMAIL: 1, "b@example.com": 2},
        "_meta": {"owner": EMAIL},
    }
    upstream = McpUpstream(tmp_path)
    upstream.offer(definition("typed", outputSchema={"type": "object"}))

    async def through_mcp(registry):
        ann = McpClient(Principal("ann"), scene=None, on_demand=False, where=str)
        async with Client(ToolServer(registry, lambda _: ann)) as client:
            assert not any(tool.output_schema for tool in (await client.list_tools()).tools)
            return (await client.call_tool("crm__reply", {"result": answer})).model_dump_json()

    with open_gateway(tmp_path, {"crm": upstream.settings | {"mask": ALL}}) as registry:
        results = [registry.execute("crm__reply", {"result": answer | {"isError": e}}) for e in (False, True)]
        shown = [asyncio.run(through_mcp(registry)), *(f"{result!r} {result.parts}" for result in results)]
    for result in results:
        assert result.parts["structuredContent"] == {"card": "[card]", "[email]": 1, "[email] (2)": 2}
        assert result.media[0].data == b"[email]"
    for text in shown:
        assert "请联系[email]" in text and not any(each in text for each in (EMAIL, str(CARD), file["blob"]))
