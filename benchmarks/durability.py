"""The at-most-once promises at full size, on both databases.

python -m benchmarks.durability [race] [kills] [lines] [restart]
"""

import logging
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.services import Postgres
from tests.store import chaos
from toolcrib import ToolRegistry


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
        problems = len(registry.audit.verify())
    lost = sum(result.id not in recorded for result in results)
    ran = sum(record.tool == "high" and record.status == "ok" for record in recorded.values())
    return (
        f"{len(results)} calls, {lost} without a record; {len(effects)} risky effects, {ran} recorded ok;"
        f" {problems} problems in the log"
    )


if __name__ == "__main__":
    logging.disable()
    postgres = Postgres()
    try:
        for name in sys.argv[1:] or ["race", "kills", "lines", "restart"]:
            for server in (None, postgres):
                with tempfile.TemporaryDirectory() as scratch:
                    store = server.new_database() if server else f"{scratch}/toolcrib.db"
                    outcome = globals()[name](store, Path(scratch), server)
                print(f"{'PostgreSQL' if server else 'SQLite'}: {outcome}")
    finally:
        postgres.remove()
