"""Searches give what a scan would, however the calls fall into SQLite's segments."""

import random
from collections import Counter
from contextlib import nullcontext

from tests.store.by_hand import editor
from tests.store.internals import callers_matching
from toolcrib import Principal, ToolError, ToolRegistry

CHOICES = {
    "tool": ["查询", "查询", "refund"],
    "principal": ["ann"] * 50 + ["bob"],
    "status": ["ok", "ok", "error"],
    "tenant": ["", "acme"],
    "conversation": ["", "a", "b"],
}


def handler(status: str):
    if status == "error":
        raise ToolError("No.")


def make_call(registry, tool, principal, status, tenant, conversation):
    caller = Principal(principal, tenant=tenant or None)
    with registry.conversation(conversation, principal=caller) if conversation else nullcontext():
        registry.execute(tool, {"status": status}, principal=caller)


def test_filters_and_pages_agree_with_a_scan(store, clock):
    dice = random.Random(3)
    with ToolRegistry(store) as registry, editor(store) as sql:
        for name in set(CHOICES["tool"]):
            registry.register(handler, name=name)
        for number in range(7000):
            # A slow call's record is written after those of later calls.
            clock.move(-(seconds := dice.randrange(5) if number % 50 == 0 else 0))
            make_call(registry, **{name: dice.choice(values) for name, values in CHOICES.items()})
            clock.move(seconds + 0.001)
        assert registry.audit.count().total() == 7000
        rows = sql(f"SELECT id, {', '.join(CHOICES)} FROM toolcrib_calls ORDER BY id DESC")
        for _ in range(60):
            wanted = {
                name: dice.choice(list(dict.fromkeys(CHOICES[name])))
                for name in dice.sample(list(CHOICES), dice.randrange(4))
            }
            low, high = sorted(each["id"] for each in dice.sample(rows, 2))
            since = registry.audit.get(low).created_at
            found = [row for row in rows if row["id"] >= low[:14] and wanted.items() <= row.items()]
            page = registry.audit.query(**wanted, since=since, before=high, limit=200)
            assert [each.id for each in page] == [row["id"] for row in found if row["id"] < high][:200], (
                wanted
            )
            assert registry.audit.count(**wanted, since=since) == Counter(row["status"] for row in found)
        assert callers_matching(registry, "AROL") == []
        clock.move(-60)
        make_call(registry, "refund", "carol", "ok", "", "")
        assert registry.audit.verify() == []
        assert callers_matching(registry, "AROL") == ["carol"]
