"""The feed, erasure and suspension on a long log, on both databases.

    python -m benchmarks.operating [--rows 1000000] [--only sqlite|postgres]

Times are by the clock.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.services import Postgres
from toolcrib import Principal, ToolRegistry
from toolcrib.store import writer
from toolcrib.store.log.records import CallRow

# Another process. It says when its calls start and stop being denied, and how long each took.
CALLER = """
import sys, time, toolcrib
with toolcrib.ToolRegistry(sys.argv[1], policy=toolcrib.Policy(threshold="high")) as registry:
    registry.register(lambda: "paid", name="pay", risk="medium")
    while True:
        began = time.time()
        status = registry.execute("pay", principal=toolcrib.Principal("bot")).status
        print(status, time.time(), time.time() - began, flush=True)
        time.sleep(0.02)
"""


def fill(registry, rows):
    """A thousand callers, each with a thousandth of the calls."""
    start = time.time_ns() // 1000 - rows * 1000
    for first in range(0, rows, 1000):
        batch = [
            CallRow(
                *(f"{start + n * 1000:014x}{n:012x}", f"tool{n % 300}", "1", "low", f"user{n % 1000}", "ok"),
                *(1.0, json.dumps({"order": n}), "", "Shipped. " * 10, "", "text", ""),
            )
            for n in range(first, first + 1000)
        ]
        writer.save_rows(registry._runtime.store.database, batch)


def follow(registry, store, folder, rows):
    began, page, count = time.perf_counter(), registry.audit.changes(), 0
    while page:
        count, page = count + len(page), registry.audit.changes(page.cursor)
    assert count == rows
    print(f"  audit.changes: {count / (time.perf_counter() - began):,.0f} records a second")
    began = time.perf_counter()
    for _ in range(100):
        registry.audit.changes(page.cursor)
    print(f"  a poll that finds nothing: {(time.perf_counter() - began) * 10:.2f} ms")
    (folder / "toolcrib.toml").write_text(f"store = {json.dumps(store)}\n")
    began, command = time.perf_counter(), [sys.executable, "-m", "toolcrib", "audit", "follow", "--once"]
    subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
    print(f"  audit follow: {rows / (time.perf_counter() - began):,.0f} records a second")


def suspend(registry, calls):
    delays = []
    for _ in range(20):
        registry.suspend(principal=Principal("bot"))
        began = time.time()
        delays.append(next(at for status, at, _ in calls if status == "denied" and at > began) - began)
        registry.unsuspend(principal=Principal("bot"))
        next(status for status, _, _ in calls if status == "ok")
        time.sleep(len(delays) / 80)  # Or each would fall at the same point between two looks.
    print(
        f"  suspend, in another process: median {statistics.median(delays):.2f} s, worst {max(delays):.2f} s"
    )


def erase(registry, calls):
    began = time.time()
    count = registry.audit.erase("user7")
    ended, longest, refused = time.time(), 0.0, 0
    for status, at, seconds in calls:
        if at > began:
            longest, refused = max(longest, seconds), refused + (status != "ok")
        if at > ended:
            break
    print(f"  erasing {count} calls: {ended - began:.1f} s; longest wait {longest:.1f} s; {refused} refused")


def measure(store, folder, rows):
    with ToolRegistry(store) as registry:
        fill(registry, rows)
        follow(registry, store, folder, rows)
        with subprocess.Popen(
            [sys.executable, "-c", CALLER, store], stdout=subprocess.PIPE, text=True
        ) as other:
            try:
                calls = (
                    (status, float(at), float(took)) for status, at, took in map(str.split, other.stdout)
                )
                next(calls)
                suspend(registry, calls)
                erase(registry, calls)
            finally:
                other.kill()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000, help="a multiple of 1000")
    parser.add_argument("--only", choices=("sqlite", "postgres"))
    options = parser.parse_args()
    postgres = None if options.only == "sqlite" else Postgres(autovacuum=True)
    try:
        for kind in [options.only] if options.only else ["sqlite", "postgres"]:
            print(kind, flush=True)
            with tempfile.TemporaryDirectory() as scratch:
                store = postgres.new_database() if kind == "postgres" else f"{scratch}/toolcrib.db"
                measure(store, Path(scratch), options.rows)
    finally:
        if postgres:
            postgres.remove()
