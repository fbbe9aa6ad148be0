"""Searches give what a scan would, however the calls fall into SQLite's segments."""

import random
from collections import Counter

from toolcrib import ToolRegistry
from toolcrib.store.log.counts import CallFilter, find_calls
from toolcrib.store.log.names import NameMatch
from toolcrib.store.log.records import CallRow, time_of
from toolcrib.store.writer import save_rows

CHOICES = {
    "tool": ["查询", "查询", "refund"],
    "principal": ["ann"] * 50 + ["bob"],
    "status": ["ok", "ok", "error"],
    "tenant": ["", "acme"],
    "conversation": ["", "a", "b"],
}


def test_filters_and_pages_agree_with_a_scan(store):
    dice, rows = random.Random(3), []
    for number in range(7000):
        at = (
            1_700_000_000_000_000 + number - (dice.randrange(5000) if number % 50 == 0 else 0)
        )  # A slow call.
        row = CallRow(f"{at:014x}{number:012x}", "", "1", "low", "", "", 1.0, *[""] * 6)
        rows.append(row._replace(**{name: dice.choice(values) for name, values in CHOICES.items()}))
    with ToolRegistry(store) as registry:
        database = registry._runtime.store.database
        for start in range(0, len(rows), 500):
            save_rows(database, rows[start : start + 500])
        rows.sort(reverse=True)
        for _ in range(60):
            wanted = {
                name: dice.choice(list(dict.fromkeys(CHOICES[name])))
                for name in dice.sample(list(CHOICES), dice.randrange(4))
            }
            high, low = sorted(dice.sample(rows, 2), reverse=True)
            found = [
                r for r in rows if r.id >= low.id[:14] and all(getattr(r, c) == v for c, v in wanted.items())
            ]
            page = registry.audit.query(**wanted, since=time_of(low.id), before=high.id, limit=200)
            assert [each.id for each in page] == [each.id for each in found if each.id < high.id][:200], (
                wanted
            )
            assert registry.audit.count(**wanted, since=time_of(low.id)) == Counter(r.status for r in found)

        part = CallFilter(principal=NameMatch("AROL", is_part=True))
        assert find_calls(database, part, 10) == []
        save_rows(database, [rows[-1]._replace(id=rows[-1].id[:-1] + "g", principal="carol")])
        assert [each.principal for each in find_calls(database, part, 10)] == ["carol"]
        assert registry.audit.verify() == []
