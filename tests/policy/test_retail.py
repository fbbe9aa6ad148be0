"""A shop's written rules, on its own data: live, as a policy's tests, and replayed from the record."""

import json
from copy import deepcopy
from pathlib import Path

import pytest

from tests.in_process import run_in
from tests.store.marks import sqlite_only
from tests.support import data_path, read_jsonl
from toolcrib import ToolError, ToolRegistry

READS = {"get_user_details": "users", "get_order_details": "orders", "get_product_details": "products"}


@pytest.fixture(scope="module")
def conversations():
    return read_jsonl(data_path("retail/conversations.jsonl"))


@pytest.fixture(scope="module")
def stock():
    return json.loads(data_path("retail/shop.json").read_text())


@pytest.fixture
def config(tmp_path):
    source = f"[sources.shop]\nfile = {json.dumps(str(data_path('retail/tools.json')))}\n"
    (path := tmp_path / "toolcrib.toml").write_text(
        Path(__file__).with_name("retail.toml").read_text() + source
    )
    return path


class Shop:
    """Each conversation starts from the stock, and no handler checks a rule."""

    def __init__(self, stock):
        self.stock, self.changed, self.call = stock, {}, None

    def entry(self, table, id):
        return self.changed.get((table, id)) or self.stock[table].get(id)

    def handler(self, name):
        def read(**arguments):
            return self.entry(READS[name], *arguments.values()) or self.fail()

        def play(**_):
            if self.call["expect"] == "error":
                self.fail()
            for table, entries in self.call.get("changes", {}).items():
                for id, fields in entries.items():
                    self.changed[table, id] = deepcopy(self.entry(table, id)) | fields
            return self.call.get("result", "Done.")

        return read if name in READS else play

    def fail(self):
        raise ToolError("Not found.")

    def run(self, registry, conversations):
        for tool in json.loads(data_path("retail/tools.json").read_text()):
            registry.bind_handler(tool["name"], self.handler(tool["name"]))
        for conversation in conversations:
            chat, self.changed = registry.conversation(conversation["id"]), {}
            for self.call in conversation["calls"]:
                yield self.call, chat.execute(self.call["tool"], self.call["arguments"])


@sqlite_only
def test_every_call_gets_what_the_rules_say_and_a_replay_agrees(config, store, stock, conversations):
    config.write_text(f"store = {json.dumps(str(store))}\n{config.read_text()}")
    with ToolRegistry.from_config(config) as registry:
        played = list(Shop(stock).run(registry, conversations))
        assert [result.status for _, result in played] == [call["expect"] for call, _ in played]
        denied = [(call, result) for call, result in played if result.status == "denied"]
        assert (len(denied), len(played) - len(denied)) == (410, 1732)
        assert [registry.audit.get(r.id).policy[0].entry for _, r in denied] == [c["rule"] for c, _ in denied]
        for call, result in denied:  # Only an order that does not exist leaves a rule undecided.
            is_there = call["arguments"].get("order_id") in (None, *stock["orders"])
            assert (result.reason.code == "undecided") != is_there
    done = run_in(config.parent, "policy", "replay", "--fail-on-change", "--json")
    report = json.loads(done.stdout)
    assert [report[key] for key in ("calls", "refused", "unjudged", "changes")] == [2142, 410, 0, []]
    assert done.returncode == 0


def test_the_shops_conversations_pass_as_the_policys_tests(config, stock, conversations):
    rows = deepcopy(conversations)
    shop = Shop(stock)
    with ToolRegistry.from_config(config) as registry:
        calls = {result.id: call for call, result in shop.run(registry, rows)}
        for each in registry.audit.query(limit=10**6):
            if each.lookup_for:
                lookup = {"tool": each.tool, "arguments": each.arguments, "result": each.text}
                calls[each.lookup_for].setdefault("lookups", []).append(lookup | {"status": each.status})
    (config.parent / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
    done = run_in(config.parent, "policy", "test", "cases.jsonl")
    assert done.returncode == 0 and done.stdout.startswith("2142 of 2142 calls were as expected.")
    assert "No case exercised" not in done.stdout
