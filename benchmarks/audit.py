"""The sealed log at full size, on both databases.

    python -m benchmarks.audit [--rows 1000000] [--only sqlite|postgres] [SCENARIO ...]

upgrade    Release 0.1 writes the log. Its migration is killed and repeated; then it is verified and pruned.
pages      The slowest filtered pages. One tool, caller and tenant are busy, and never meet: the hard case.
approvals  Ask, approve and resume, beside release 0.1, whose processes take turns with ours. SQLite only.
backlog    How late records are committed, and peak memory, while one caller never pauses. SQLite only.
huge       One result of a billion characters, then a small one.

Times are the CPU time of our process, unless they say "by the clock".
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.release.conftest import check_out
from tests.services import Postgres
from toolcrib import Principal, ToolRegistry
from toolcrib.store import open_database, writer
from toolcrib.store.log.records import CallRow

FILL = """
import random, sys, time, toolcrib
from toolcrib.store.records import CallRow
with toolcrib.ToolRegistry(sys.argv[1]) as registry:
    dice, count, database = random.Random(0), int(sys.argv[2]), registry._runtime.database
    start = time.time_ns() // 1000 - count * 1000
    for first in range(0, count, 1000):
        rows = [
            CallRow(f"{start + n * 1000:014x}{n:012x}", f"tool_{dice.randrange(300)}", "1", "low",
                    f"user-{dice.randrange(5000)}", "ok", dice.random(), '{"order_id": "ORD%010d"}' % n,
                    "", "Shipped. " * 10, "", "text", "")
            for n in range(first, first + 1000)
        ]
        database.upsert("toolcrib_calls", CallRow._fields, rows)
"""
SEAL_AND_DIE = """
import os, sys, toolcrib
from toolcrib.store.log import chains
def extend(session, head, *rest, original=chains.extend):
    if head.number * 1000 > int(sys.argv[2]) / 2:
        os.kill(os.getpid(), 9)
    return original(session, head, *rest)
chains.extend = extend
toolcrib.ToolRegistry(sys.argv[1])
"""
COUNT = "import sys, toolcrib; print(len(toolcrib.ToolRegistry(sys.argv[1]).audit.query(principal='user-7')))"
APPROVALS = """
import os, sys, time, toolcrib
def written():
    return int(open("/proc/self/io").read().split("wchar: ")[1].split()[0])
with toolcrib.ToolRegistry(sys.argv[1]) as registry:
    for n in range(30):
        registry.register(lambda order: "Refunded.", name=f"refund_{n}", roles=["support"], risk="high")
    boss = toolcrib.Principal("boss", ["approver"])
    for n in range(-50, 200):
        if n == 0:
            began = time.process_time(), written()
        caller = toolcrib.Principal(os.urandom(8).hex(), ["support"])
        id = registry.execute(f"refund_{n % 30}", {"order": n}, principal=caller).id
        registry.approvals.approve(id, by=boss)
        assert registry.resume(id).status == "ok"
    print((time.process_time() - began[0]) / 200 * 1000, (written() - began[1]) / 200 / 1000)
"""
BACKLOG = """
import os, sys, time, toolcrib
from toolcrib.store import writer
answered, late = {}, []
def save_rows(database, rows, original=writer.save_rows):
    original(database, rows)
    late.append(time.monotonic() - answered.pop(rows[0].id, time.monotonic()))
    for row in rows:
        answered.pop(row.id, None)
writer.save_rows = save_rows
page = os.urandom(int(sys.argv[2]) // 2).hex()
with toolcrib.ToolRegistry(sys.argv[1]) as registry:
    registry.register(lambda n: page + str(n), name="fetch")
    for n in range(int(sys.argv[3])):
        id = registry.execute("fetch", {"n": n}).id
        answered[id] = time.monotonic()
late.sort()
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])  # ru_maxrss has the parent's.
print(f"a batch's oldest record committed after {late[len(late) // 2] * 1000:.0f} ms by the clock, at worst"
      f" {late[-1] * 1000:.0f}; peak {peak // 1024} MiB")
"""


def run(program, *arguments):
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)


@contextmanager
def timed(what):
    cpu, clock = time.process_time(), time.perf_counter()
    yield
    print(f"  {what}: {time.process_time() - cpu:.1f} s; {time.perf_counter() - clock:.1f} s by the clock")


def mebibytes(store):
    if "://" not in store:
        return sum(each.stat().st_size for each in Path(store).parent.glob(f"{Path(store).name}*")) >> 20
    with closing(open_database(store)) as database:
        return database.query("SELECT pg_database_size(current_database())")[0][0] >> 20


def upgrade(store, folder, rows):
    release = check_out(folder)
    release.run(FILL, store, rows)
    before = release.run(COUNT, store)
    assert run(SEAL_AND_DIE, store, rows).returncode == -9
    assert release.run(COUNT, store) == before, "After the kill, the release must still read its store."
    with timed("migrate, after a kill -9 halfway through sealing"):
        registry = ToolRegistry(store)
    with registry:
        with timed("verify"):
            assert registry.audit.verify() == []
        assert registry.audit.count() == {"ok": rows}
        full, checkpoint = mebibytes(store), registry.audit.checkpoint()
        with timed("prune"):
            assert registry.audit.prune(timedelta(0)) == rows
        assert registry.audit.verify(checkpoint) == []
        print(f"  {full} MiB before pruning, {mebibytes(store)} after")


def pages(store, _, rows):
    dice, start = random.Random(1), time.time_ns() // 1000 - rows * 1000

    def row(n):
        busy = dice.randrange(3)  # Whose call this is: the busy tool's, caller's or tenant's.
        tool, caller, tenant = (
            0 if busy == place else dice.randrange(1, most) for place, most in enumerate((300, 5000, 50))
        )
        status = "ok" if dice.random() < 0.95 else "invalid"
        return CallRow(
            *(f"{start + n * 1000:014x}{n:012x}", f"tool{tool}", "1", "low", f"user{caller}", status, 1.0),
            *(json.dumps({"order": n}), "", "Shipped. " * 10, "", "text", ""),
            tenant=f"tenant{tenant}",
            conversation=f"chat{(n + dice.randrange(2000)) // 10}",
        )

    middle = datetime.fromtimestamp((start + rows * 500) / 1e6, UTC)
    choices = {
        "tool": ("tool0", "tool7", "none"),
        "principal": ("user0", "user7", "none"),
        "tenant": ("tenant0", "tenant7", "none"),
        "status": ("ok", "invalid", "unknown"),
        "conversation": ("chat500",),
        "since": (middle,),
        "until": (middle,),
    }
    singles = [{name: value} for name, values in choices.items() for value in values]
    pairs = [a | b for place, a in enumerate(singles) for b in singles[:place] if a.keys() != b.keys()]
    triples = [pair | {"status": "invalid"} for pair in pairs if "status" not in pair]
    triples += [pair | {"tenant": "tenant7"} for pair in pairs if pair.keys() == {"tool", "principal"}]
    with ToolRegistry(store) as registry:
        database = registry._runtime.store.database
        for first in range(0, rows, 1000):
            writer.save_rows(database, [row(n) for n in range(first, first + 1000)])
        servers = []
        if "://" in store:
            registry._runtime.threads.ticker.stop()  # So that no connection is opened later.
            with database.session() as session:
                database.take_time(session.connection)
                session.connection.execute("VACUUM ANALYZE")  # Autovacuum would, within a minute.
                session.execute("SET max_parallel_workers_per_gather = 0")
                servers = session.query(
                    "SELECT pid FROM pg_stat_activity"
                    " WHERE datname = current_database() AND backend_type = 'client backend'"
                )
        times = [
            (milliseconds(registry, page, servers), str(page)) for page in [{}, *singles, *pairs, *triples]
        ]
        print(f"  {len(times)} pages: the median {statistics.median(t for t, _ in times):.1f} ms")
        for slow, page in sorted(times, reverse=True)[:8]:
            print(f"  {slow:6.1f} ms  {page}")
        with timed("verify"):
            assert registry.audit.verify() == []


def milliseconds(registry, page, servers):
    """The median of three, with the CPU time of PostgreSQL's processes."""

    def spent():
        nanoseconds = (int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for (pid,) in servers)
        return time.process_time() * 1000 + sum(nanoseconds) / 1e6

    times = []
    for _ in range(3):
        began = spent()
        registry.audit.query(**page)
        times.append(spent() - began)
    return statistics.median(times)


def approvals(store, folder, _):
    release, rounds = check_out(folder), []
    for n in range(5):
        outputs = release.run(APPROVALS, f"{store}-old-{n}"), run(APPROVALS, f"{store}-{n}").stdout
        rounds.append([float(figure) for each in outputs for figure in each.split()])
    old, old_size, new, size = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"  {new:.2f} ms and {size:.0f} KB written; 0.1: {old:.2f} ms and {old_size:.0f} KB;"
        f" {new / old:.2f} times"
    )


def backlog(store, _, __):
    for size, count in ((200_000, 4000), (20, 200_000)):
        print(
            f"  {count} results of {size} bytes: {run(BACKLOG, f'{store}-{size}', size, count).stdout}",
            end="",
        )


def huge(store, _, __):
    with ToolRegistry(store) as registry:
        registry.register(lambda n: "x" * n, name="read")
        results = [registry.execute("read", {"n": n}, principal=Principal("ann")) for n in (1_010_000_000, 1)]
        print(f"  {[each.status.value for each in results]}, on record {dict(registry.audit.count())}")
        print(f"  {results[0].text.splitlines()[-1]}")


if __name__ == "__main__":
    scenarios = {each.__name__: each for each in (upgrade, pages, approvals, backlog, huge)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(scenarios), metavar="SCENARIO")
    parser.add_argument("--rows", type=int, default=1_000_000, help="a multiple of 1000")
    parser.add_argument("--only", choices=("sqlite", "postgres"))
    options = parser.parse_args()
    postgres = None if options.only == "sqlite" else Postgres(autovacuum=True)
    try:
        for name in options.names:
            for kind in [options.only] if options.only else ["sqlite", "postgres"]:
                if kind == "sqlite" or name not in ("approvals", "backlog"):
                    print(f"{name}, {kind}", flush=True)
                    with tempfile.TemporaryDirectory() as scratch:
                        store = (
                            os.fspath(Path(scratch, "toolcrib.db"))
                            if kind == "sqlite"
                            else postgres.new_database()
                        )
                        scenarios[name](store, Path(scratch), options.rows)
    finally:
        if postgres:
            postgres.remove()
