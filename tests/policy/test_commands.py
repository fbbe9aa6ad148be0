"""`toolcrib policy check` and `toolcrib policy replay`."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.in_process import run_in
from toolcrib import Principal, ToolRegistry

TOOLS = """
from decimal import Decimal
from pathlib import Path
from toolcrib import tool

@tool(labels=["untrusted"])
def query_order(order_id: str):
    return {"total": Decimal("80.00")}

@tool(redact=["pin"])
def refund(order_id: str, amount: Decimal, pin: int = 0):
    with Path(__file__).with_name("paid").open("a") as file:
        file.write("x")

@tool(risk="high")
def close_account(): ...
"""
SOURCE = '[sources.shop]\nmodule = "replayed_shop"\n'
PROPOSED = """
[[policy.require]]
name = "先查询"
tool = "refund"
after = ["query_order"]
same = ["order_id"]
that = "args.amount <= earlier.result.total"

[[policy.require]]
name = "pin"
tool = "refund"
that = "args.pin != 1234"

[[policy.require]]
name = "staff"
tool = "query_order"
that = "'staff' in caller.roles"

[[policy.quotas]]
name = "daily"
tool = "refund"
sum = "amount"
at_most = 100
window = "1 day"

[[policy.rules]]
name = "careful"
tool = "refund"
seen = "untrusted"
enforce = false
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "replayed_shop.py").write_text(TOOLS)
    (tmp_path / "toolcrib.toml").write_text(SOURCE + PROPOSED, encoding="utf-8")
    return tmp_path


def test_check_lists_what_covers_each_tool_and_fails_on_what_only_warns_at_start(folder):
    done = run_in(folder, "policy", "check")
    assert done.returncode == 0 and "先查询, pin, daily, careful (not enforced)" in done.stdout
    with (folder / "toolcrib.toml").open("a") as file:
        file.write('[[policy.rules]]\nlabel = "outbound"')
    done = run_in(folder, "policy", "check", "--json")
    assert done.returncode == 1 and "'outbound', which no tool has" in json.loads(done.stdout)["problems"][0]
    assert not (folder / "toolcrib.db").exists()


def test_replay_judges_the_record_and_says_what_it_lacks(folder):
    def dump():
        with closing(sqlite3.connect(folder / "toolcrib.db")) as db:
            return list(db.iterdump())

    (folder / "today.toml").write_text(SOURCE)
    with ToolRegistry.from_config(folder / "today.toml") as registry:
        chat = registry.conversation(principal=Principal("ann", ["staff"]))
        chat.execute("refund", {"order_id": "A7", "amount": 1})
        chat.execute("query_order", {"order_id": "A7"})
        for amounts in ((100, 60, 60), (60, "lots")):  # The first that is paid uses the read up.
            for amount in amounts:
                chat.execute("refund", {"order_id": "A7", "amount": amount})
            chat.execute("query_order", {"order_id": "A7"})
        chat.execute("refund", {"order_id": "A7", "amount": 5, "pin": 1234})
        chat.execute("close_account")
    before = dump(), (folder / "paid").read_text()

    report = json.loads(run_in(folder, "policy", "replay", "--json").stdout)
    assert {each["entry"]: [call["effect"] for call in each["calls"]] for each in report["entries"]} == {
        "先查询": ["denied", "denied", "denied"],
        "staff": ["unjudged"] * 3,
        "careful": ["held", "held"],
        "daily": ["rate_limited"],
        "pin": ["unjudged"],
        "threshold": ["held"],
    }
    assert [report[key] for key in ("calls", "skipped", "refused", "held", "unjudged")] == [11, 1, 4, 1, 4]
    printed = run_in(folder, "policy", "replay", "--since", "1h").stdout
    assert "the record lacks pin, which is masked" in printed and "lacks the caller's roles" in printed
    assert (dump(), (folder / "paid").read_text()) == before


def test_replay_names_what_it_cannot_read(folder):
    assert "There is no store" in run_in(folder, "policy", "replay").stderr
    (folder / "calls.jsonl").write_text('{"id": 1, "calls": []}\n\n{"id": 2, "calls": [{}]}')
    assert "entry 2: calls.0.tool" in run_in(folder, "policy", "replay", "calls.jsonl").stderr
    (folder / "calls.jsonl").write_text("\n")
    assert "is empty" in run_in(folder, "policy", "replay", "calls.jsonl").stderr


def test_replay_reads_a_list_of_conversations(folder):
    calls = [{"tool": "refund", "arguments": {"order_id": "A7", "amount": 1}}]
    (folder / "calls.json").write_text(json.dumps([{"id": 1, "calls": calls}], indent=2))
    assert "1 would have been refused" in run_in(folder, "policy", "replay", "calls.json").stdout


def test_check_lists_every_entry_however_many_there_are(folder):
    entries = (
        f'[[policy.require]]\nname = "a business rule number {n}"\ntool = "refund"\nthat = false\n'
        for n in range(12)
    )
    (folder / "toolcrib.toml").write_text(SOURCE + "".join(entries))
    assert "number 11" in run_in(folder, "policy", "check").stdout
