"""The at-most-once promises at full size, and the audit log at a million rows, on both databases.

python -m benchmarks.durability [race] [kills] [lines] [restart] [million]
"""

import logging
import random
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

from benchmarks import calls
from tests.services import Postgres
from tests.store import chaos
from toolcrib import Policy, Principal, ToolRegistry


def race(store, folder, _):
    effects = chaos.race(store, folder, processes=8, calls=200)
    return f"8 processes, 200 approved calls: {len(effects)} effects, {len(set(effects))} distinct"


def kills(store, folder, _):
    chaos.kill_at_random(store, folder, kills=200, seed=2026)
    return f"200 kills: {chaos.reckon(store, folder)}"


def lines(store, folder, _):
    return f"{chaos.kill_line_by_line(store, folder)} kills, one at each line: {chaos.reckon(store, folder)}"


def restart(store, _, server):
    """Four threads call without a pause while the server is crashed and restarted three times."""
    if server is None:
        return "no server to restart"
    stop, effects = threading.Event(), []

    def load(name):
        results = []
        while not stop.wait(0.001):
            results.append(registry.execute(name))
        return results

    with ToolRegistry(store, approver=lambda _: True) as registry, ThreadPoolExecutor(4) as pool:
        registry.register(lambda: "read", name="low")
        registry.register(lambda: effects.append(1), name="high", risk="high")
        loads = pool.map(load, ["low", "low", "high", "high"])
        for _ in range(3):
            time.sleep(2)
            server.stop("immediate")
            time.sleep(1)
            server.start()
        time.sleep(2)
        stop.set()
        results = [result for each in loads for result in each]
    with ToolRegistry(store) as registry:
        recorded = {record.id: record for record in registry.audit.query(limit=10**7)}
    lost = sum(result.id not in recorded for result in results)
    ran = sum(record.tool == "high" and record.status == "ok" for record in recorded.values())
    return f"{len(results)} calls, {lost} without a record; {len(effects)} risky effects, {ran} recorded ok"


def million(store, _, server):
    chance, people = random.Random(1), [Principal(f"user{n}", ["support"]) for n in range(200)]
    with calls.guarded(store, others=0) as registry:
        for n in range(50):
            registry.register(calls.forecast, name=f"tool{n}")
        registry.execute("forecast", "{}", principal=Principal("rare", ["support"]))
        for n in range(1_000_000):
            if n == 900_000:
                since = datetime.now(UTC)
            arguments = calls.RAW if chance.random() > 0.02 else "{}"
            who = people[0] if chance.random() < 0.5 else chance.choice(people)
            registry.execute(f"tool{int(chance.expovariate(0.2)) % 50}", arguments, principal=who)
    with ToolRegistry(store, policy=Policy(expires_seconds=3600)) as registry:
        registry.register(calls.forecast, name="risky", risk="high")
        for who in people[:100]:
            registry.execute("risky", calls.RAW, principal=who)
        if server:
            with registry._runtime.store.database.session() as session:
                session.execute("ANALYZE")  # Autovacuum would, within a minute.
        pages = [
            *({}, {"tool": "tool0"}, {"tool": "forecast"}, {"principal": "rare"}, {"status": "invalid"}),
            *(
                {"status": "unknown"},
                {"status": "ok", "tool": "tool40"},
                {"since": since, "principal": "user7"},
            ),
            *(
                {"principal": "user0", "tool": "forecast"},
                {"principal": "user9", "tool": "tool9", "status": "invalid"},
            ),
        ]
        lines = [f"{milliseconds(registry.audit.query, **page):6.1f} ms  {page}" for page in pages]
        lines.append(f"{milliseconds(registry.approvals.pending):6.1f} ms  the pending list (100)")
    print("\n".join(lines))
    if server is None:
        with calls.guarded(store, others=0) as registry:
            calls.print_ratios(calls.race(calls.against_openai_agents(registry), rounds=5))
    return "measured at a million rows"


def milliseconds(function, **arguments):
    times = []
    for _ in range(5):
        began = time.perf_counter()
        function(**arguments)
        times.append((time.perf_counter() - began) * 1000)
    return statistics.median(times)


if __name__ == "__main__":
    logging.disable()
    postgres = Postgres()
    try:
        for name in sys.argv[1:] or ["race", "kills", "lines", "restart", "million"]:
            for server in (None, postgres):
                with tempfile.TemporaryDirectory() as scratch:
                    store = server.new_database() if server else f"{scratch}/toolcrib.db"
                    outcome = globals()[name](store, Path(scratch), server)
                print(f"{'PostgreSQL' if server else 'SQLite'}: {outcome}")
    finally:
        postgres.remove()
