"""The option `mask`."""

import asyncio
import json
import random
import threading
from base64 import b64encode
from dataclasses import dataclass
from decimal import Decimal

import pytest

from tests.server.mcp.clients import MODERN, connected
from tests.server.serving import served
from tests.sources.upstreams import McpUpstream, definition, open_gateway
from tests.support import ROOT, eventually
from toolcrib import Context, DefinitionError, Media, Policy, Require, ToolError, ToolRegistry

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
    for frame in ("{}", "Reach {}.", "客户是{}，请联系", "1.{0}\n2.{0}"):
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
        "region,ratio\neast,1.5083608265421726\nwest,6.6789781431331825",
        f"比率为{wide('1.5083608265421726')}，市值15000000000.25元",
        "-28.18578326737,-29.17627989835",
        "loss=0.5083608265421726.pt 0.312 555 1024",
        "[.5083608265421726, 1.5083608265421726e-05] at 39.1381234 2024-01-15, 116.13812345678",
        "工单6040bc3b-0734-4324-8267-657a3ba6d3f2和v1.b18c8632-2266-4668-8665-0967dbc38a39",
        "SM9f4111111111111111ab34cd56ef7890 65a4111111111111111bcdef",
        "logo@2x.png 图标icon@1.5x.min.webp vue@3.4.0-rc.final getty@tty1.service git@example.com:a/b.git",
        "order 7204418853, 203-5550143-1234567, ?q=order+7204418853, 512 300 1200.5",
        "parts 610-2330093 and 401-000-1000 at 800/600 1024 in font@bold.woff2",
        "1.13812345678",
        "39.13812345678, 116.40741234567",
        "east,1.13812345678\nwest,2.40741234567\nnorth,3.90741234567",
        "The mean is 25.5083608265421726 s",
        '{"lat": "39.13812345678", "lon": "116.40741234567"}',
        "iPhone 1234567890, phone: 2024-01-15 10:30, 手机3999-4999元, name,phone\n1000000001,none",
    ],
)
def test_numbers_that_are_no_card_phone_or_id_are_not_masked(masked, text):
    assert masked(text).text == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"cc{CARD} Visa{CARD}exp ID110105194912310038", "cc[card] Visa[card]exp ID[cn_id]"),
        (f"{CARD}D25121010000000000", "[card]D25121010000000000"),
        (f"13812345678.0,{CARD}.0,{CARD}.1225", "[phone].0,[card].0,[card].1225"),
        ("13812345678.13912345678 010-62345678.13812345678", "[phone].[phone] [phone].[phone]"),
        ("1．13812345678", "1．[phone]"),
        ("+86 138 1234 5678 25岁, +1 202 555 0143 9 am", "[phone] 25岁, [phone] 9 am"),
        ("+86.13812345678", "[phone]"),
        (f"?to=%2B8613812345678&q=a%20{CARD} 'a\\n13812345678'", "?to=%2B[phone]&q=a%20[card] 'a\\n[phone]'"),
        ("ring(202)5550143 or 202-555-0143x12", "ring[phone] or [phone]x12"),
        (f"{EMAIL}+bob@example.com {EMAIL}.png Ann—{EMAIL}", "[email] [email] Ann—[email]"),
        ("6040bc3b-0734-4324-8267-657a3ba6d3f2@example.com", "[email]"),
    ],
)
def test_a_value_is_found_where_it_touches_other_text(masked, text, expected):
    assert masked(text).text == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1.110101199003077758", "1.[cn_id]"),
        ("身份证：\n1.110101199003077758", "身份证：\n1.[cn_id]"),
        ("1.6222021234567890128", "1.[card]"),
        ("378282246310005.1227", "[card].1227"),
        ("20240115.13812345678", "20240115.[phone]"),
        ("1.13812345678（张三）", "1.[phone]（张三）"),
        ("联系方式：\n3.13812345678", "联系方式：\n3.[phone]"),
        ("1.13812345678（张三）\n2.010-62345678", "1.[phone]（张三）\n2.[phone]"),
        ("1.13812345678\n3.13912345678", "1.[phone]\n3.[phone]"),
        ("99.13812345678 100.13912345678", "99.[phone] 100.[phone]"),
        ("1.13812345678 Ann 0.5083608265421726", "1.[phone] Ann 0.5083608265421726"),
        ('["1.13812345678（张三）"]', '["1.[phone]（张三）"]'),
        ('["1.13812345678", "2.13912345678"]', '["1.[phone]", "2.[phone]"]'),
        (f'["1.{CARD}", "2.{CARD}"]', '["1.[card]", "2.[card]"]'),
        ("备用电话1.13812345678，0.5083608265421726", "备用电话[phone]，0.5083608265421726"),
        ('{"phone": "1.13812345678"}', '{"phone": "[phone]"}'),
        ("tel:86.13812345678", "tel:[phone]"),
        ("Tel .13812345678", "Tel .[phone]"),
    ],
)
def test_a_value_beside_a_point_is_found_where_it_is_unlikely_to_be_a_decimal(masked, text, expected):
    assert masked(text).text == expected


@pytest.mark.parametrize(
    "number", ["2025550143", "07400 123456", "06 12 34 56 78", "8 (301) 123-45-67", wide("01062345678")]
)
def test_a_number_in_any_national_form_is_found_where_it_is_called_a_phone(masked, number):
    assert masked(number).text == number
    for frame in ("Tel. {} 9 am", "My phone number is {}.", "联系电话：{}，张三", "{{'fax': '{}'}}"):
        assert masked(frame.format(number)).text == frame.format("[phone]")
    data = {"homePhone": [number, f"{number} (old)"], "电话": 2025550143, "id": number}
    assert masked([data, {"tel": None}, number]).value == [
        {"homePhone": ["[phone]", "[phone] (old)"], "电话": "[phone]", "id": number},
        {"tel": None},
        number,
    ]
    assert masked(data, ["card"]).value == data


@pytest.fixture
def generated(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import masking

    return masking


def test_generated_values_are_found_in_every_surrounding(masked, generated):
    _, _, texts, expected = zip(*generated.personal_texts(random.Random(2), 1), strict=True)
    assert masked(texts).value == list(expected)


def test_generated_floats_uuids_hashes_and_file_names_survive(masked, generated):
    for make in generated.harmless(random.Random(2)).values():
        text = "\n".join(make() for _ in range(5000))
        assert masked(text).value.splitlines() == text.splitlines()


def test_long_repetitive_text_is_searched_to_its_end(masked, generated):
    for unit in generated.HOSTILE:
        assert masked(f"{unit * (50_000 // len(unit))}\n{CARD}").value.endswith("\n[card]")


def test_a_pattern_of_ones_own_holds_inside_decimals_and_hides_more_than_its_groups(masked):
    assert masked("1.5083608265421726", [{"pattern": r"508(36)"}, "card"]).text == "1.[masked]08265421726"


def test_order_numbers_that_start_with_a_date_survive_whatever_their_last_digit(masked):
    chance = random.Random(1)
    text = " ".join(f"20250314{chance.randrange(10**n):0{n}}" for n in range(5, 12) for _ in range(200))
    assert masked(text).value == text


def test_a_card_is_found_between_other_groups_of_digits(masked):
    assert masked("2024 4111 1111 1111 1111 123").text == "2024 [card] 123"


def test_masked_json_stays_json(masked):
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


def test_a_pattern_of_ones_own_masks_what_it_matches(masked):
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

    async def through_mcp(server):
        async with connected(f"{server.url}/mcp", MODERN, server.key()) as client:
            assert not any(tool.output_schema for tool in (await client.list_tools()).tools)
            return (await client.call_tool("crm__reply", {"result": answer})).model_dump_json()

    sources = {"crm": upstream.settings | {"mask": ALL}}
    with open_gateway(tmp_path, sources) as registry, served(registry) as server:
        results = [registry.execute("crm__reply", {"result": answer | {"isError": e}}) for e in (False, True)]
        shown = [asyncio.run(through_mcp(server)), *(f"{result!r} {result.parts}" for result in results)]
    for result in results:
        assert result.parts["structuredContent"] == {"card": "[card]", "[email]": 1, "[email] (2)": 2}
        assert result.media[0].data == b"[email]"
    for text in shown:
        assert "请联系[email]" in text and not any(each in text for each in (EMAIL, str(CARD), file["blob"]))
