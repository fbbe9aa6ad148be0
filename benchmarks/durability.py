"""The at-most-once promises at full size, on both databases.

    python -m benchmarks.durability [--step 1] [--kills 200] [--only sqlite|postgres] [SCENARIO ...]

race         Eight processes resume the same approved calls.
kills        A worker that asks, approves and resumes is killed at seeded moments.
lines        The same, at each line of engine/, store/, approvals/ and base/batching.py that it runs.
batches      16 threads and 48 tasks share commits under a quota, and are killed at seeded moments.
quota-lines  A read, a refund that uses it up and three tasks under a quota, killed at each line.
restart      PostgreSQL is crashed under load.
"""

import argparse
import logging
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.services import Postgres
from tests.store import chaos
from toolcrib import ToolRegistry

SEED = 2026


def race(store, folder, *_):
    effects = chaos.race(store, folder, processes=8, calls=200)
    return f"8 processes, 200 approved calls: {len(effects)} effects, {len(set(effects))} distinct"


def kills(store, folder, _, options):
    chaos.kill_at_random(store, folder, kills=options.kills, seed=SEED)
    return f"{options.kills} kills: {chaos.reckon(store, folder)}"


def lines(store, folder, _, options):
    count = chaos.kill_line_by_line(store, folder, step=options.step, seed=SEED)
    return f"{count} kills, one in {options.step} lines: {chaos.reckon(store, folder)}"


def batches(store, folder, _, options):
    chaos.kill_at_random(store, folder, kills=options.kills, seed=SEED, work=chaos.crowd)
    return f"{options.kills} kills: {chaos.reckon_spending(store, folder)}"


def quota_lines(store, folder, _, options):
    count = chaos.kill_line_by_line(store, folder, step=options.step, seed=SEED, work=chaos.die_spending)
    return f"{count} kills, one in {options.step} lines: {chaos.reckon_spending(store, folder)}"


def restart(store, _, server, __):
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
    scenarios = {
        each.__name__.replace("_", "-"): each for each in (race, kills, lines, batches, quota_lines, restart)
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(scenarios), metavar="SCENARIO")
    parser.add_argument("--step", type=int, default=1, help="kill at a seeded one of each so many lines")
    parser.add_argument("--kills", type=int, default=200, help="at seeded moments")
    parser.add_argument("--only", choices=("sqlite", "postgres"))
    options = parser.parse_args()
    if unknown := set(options.names) - set(scenarios):
        parser.error(f"There is no scenario {min(unknown)!r}. Choose from {', '.join(scenarios)}.")
    logging.disable()
    postgres = None if options.only == "sqlite" else Postgres()
    try:
        for name in options.names:
            for server in [postgres] if options.only else [None, postgres]:
                with tempfile.TemporaryDirectory() as scratch:
                    store = server.new_database() if server else f"{scratch}/toolcrib.db"
                    outcome = scenarios[name](store, Path(scratch), server, options)
                print(f"{name}, {'PostgreSQL' if server else 'SQLite'}: {outcome}", flush=True)
    finally:
        if postgres:
            postgres.remove()
