"""What a policy adds to a call, beside Microsoft's `govern`; and whether that grows with the store.

Times are the CPU time of the whole process, on SQLite. For the second part, one real call's rows are copied
until the store has that many records, spends, charges and reads.

The peer needs an older `cryptography` than we test with, so it goes in a folder of its own.

    pip install --target .cache/govern agent-governance-toolkit-core==5.0.0
    PYTHONPATH=.cache/govern python benchmarks/policy.py [--records 1000000] [--only-growth]
"""

import argparse
import sqlite3
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from calls import ANN, GUARDS, aforecast, forecast, looped, ours, race

from toolcrib import Policy, Quota, Require, ToolRegistry

GOVERN = """
apiVersion: governance.toolkit/v1
name: bench
agents: ["*"]
default_action: allow
rules:
  - name: near
    condition: "days > 14"
    action: deny
"""
READ_FIRST = Require(
    tool="refund", after="query_order", same="order_id", that="args.amount <= earlier.result.total"
)
DAILY = Quota(tool="pay", sum="amount", at_most=10**12, window="1 day")


def registry_with(store, policy):
    registry = ToolRegistry(store, policy=policy)
    registry.register_all([forecast, aforecast], **GUARDS)
    registry.register(lambda order_id: {"total": 80}, name="query_order", description="")
    for name in ("refund", "pay"):  # Read-only, so that one read serves for every refund.
        registry.register(
            lambda order_id, amount: "sunny", name=name, description="", read_only=name == "refund"
        )
    return registry


def one_call(folder, stack):
    from agentmesh.governance import govern

    policies = {
        "no policy": Policy(),
        "entries for other tools": Policy(require=[READ_FIRST], quotas=[DAILY]),
        "one CEL requirement": Policy(require=[Require(tool="forecast", that="args.days <= 14")]),
    }
    contestants = {
        name: (ours(stack.enter_context(registry_with(folder / f"{place}.db", policy)), "sync"), 5000)
        for place, (name, policy) in enumerate(policies.items())
    }
    governed = govern(forecast, policy=GOVERN)
    contestants["govern, one rule"] = (
        looped(lambda: governed(city="Hangzhou", days=3, metric=True), awaited=False),
        2000,
    )
    times = race(contestants)
    for name, micros in times.items():
        print(f"{name:<28}{micros:8.1f} µs")
    uncovered = times["entries for other tools"] / times["no policy"]
    print(f"Uncovered against no policy: {uncovered:.2f} (at most 1.05)")
    print(f"CEL against govern: {times['one CEL requirement'] / times['govern, one rule']:.2f} (at most 0.5)")


def fill(path, count):
    """Copy the first row of each table that a policy reads, with other ids, conversations and times."""
    varied = {
        "toolcrib_calls": {"id": "printf('0%025x', n)", "conversation": "'c' || (n / 10)"},
        "toolcrib_history": {
            "call_id": "printf('0%025x', n)",
            "conversation": "'c' || n",
            "at": "at - n / 100.0",
        },
        "toolcrib_spends": {"call_id": "printf('0%025x', n)", "at": "at - n / 100.0"},
        "toolcrib_charges": {"call_id": "printf('0%025x', n)", "expires": "expires - n / 100.0"},
    }
    with closing(sqlite3.connect(path)) as db, db:
        for table, changes in varied.items():
            columns = [
                row[1]
                for row in db.execute(f"PRAGMA table_info({table})")
                if not (row[5] and row[2] == "INTEGER")
            ]
            db.execute(
                f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)"
                f" INSERT INTO {table} ({', '.join(columns)})"
                f" SELECT {', '.join(changes.get(each, each) for each in columns)}"
                f" FROM numbers, (SELECT * FROM {table} LIMIT 1)",
                [count],
            )
        db.execute("UPDATE toolcrib_totals SET total = CAST(total + ? AS TEXT)", [count])


def growth(folder, stack, records):
    contestants, order = {}, {"order_id": "A7", "amount": 1}
    for size in (0, records):
        path = folder / f"store-{size}.db"
        registry = stack.enter_context(registry_with(path, Policy(require=[READ_FIRST], quotas=[DAILY])))
        chat = registry.conversation(principal=ANN)
        chat.execute("query_order", {"order_id": "A7"})
        chat.execute("pay", order)
        if size:
            registry.audit.query(limit=1)  # Waits for the writer.
            fill(path, size)
        for kind, tool in (("after", "refund"), ("a quota", "pay")):
            contestants[kind, size] = (
                looped(lambda chat=chat, tool=tool: chat.execute(tool, order).text, awaited=False),
                100,
            )
    times = race(contestants)
    for kind in ("after", "a quota"):
        empty, full = times[kind, 0], times[kind, records]
        print(
            f"Under {kind}: {empty:.0f} µs, and {full:.0f} with {records:,} records:"
            f" {full / empty:.2f} (at most 1.5)"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--only-growth", action="store_true", help="the second part, which needs no peer")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as opened:
        if not options.only_growth:
            one_call(Path(scratch), opened)
        growth(Path(scratch), opened, options.records)
