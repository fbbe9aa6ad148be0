"""What the calls that a policy remembers or counts cost, against release 0.2 and two peers, in one run.

    python benchmarks/engine.py [--rounds 5] [ROW ...]    # such as: read quota/sync "rest/*/large"
    python benchmarks/engine.py trace [--list]            # the files, statements and commits of one call

Each contestant is a process of its own, and they take turns, so that a noisy machine slows all alike. A
figure is the median of the rounds, and a ratio the median of the rounds' ratios. Figures are the CPU time
of the whole process (for REST and MCP, of the server), on a SQLite file. The PostgreSQL rows are calls a
second, through a proxy that adds 2 ms to each round trip. Large arguments are 100 KB, in 1,000 texts.

A `lookup` row is a read-only call whose condition makes two lookups, and a `claim` row the same for a call
that writes. Both stand against 0.2's read and the call that goes by it. `calls` is a condition that reads
`calls` after 5,000 other calls, against the same in a new conversation.

The peers are in the `bench` group: a DBOS workflow of one step, and LangGraph's `interrupt()` and resume
on a SQLite checkpointer.
"""

import argparse
import json
import os
import queue
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import NamedTuple

from startup import QUIET

ROOT = Path(__file__).absolute().parent.parent
RELEASE = "bc5b0af4dca5fd98292d8edf62518d46799edf5d"
KINDS = {"read": (0.25, 0.1), "quota": (0.5, 0.3), "approval": (0.6, 0.35)}
MODES = ("sync", "async")
PEERS = {"quota/sync": ("dbos", "dbos"), "approval/sync": ("langgraph", "langgraph.checkpoint.sqlite")}
"""The function in engine_rows.py, and the module that it needs."""
ROUND_TRIP_SECONDS = 0.002


class Row(NamedTuple):
    function: str
    settings: dict
    targets: tuple = ()
    """The ratio to 0.2 that it must reach, and the one to aim at."""
    seconds: float = 0.3
    """About how long a round takes."""


def all_rows():
    for kind, targets in KINDS.items():
        for mode in MODES:
            yield f"{kind}/{mode}", Row("direct", {"kind": kind, "mode": mode}, targets)
    for name, callers, targets in (("crowd", 200, (0.2, 0.1)), ("postgres", 100, (15, 60))):
        for mode in MODES:
            settings = {"kind": "quota", "mode": mode, "callers": callers}
            yield f"{name}/{mode}", Row("direct", settings, targets, 1 if name == "postgres" else 0.5)
    for mode in MODES:
        yield f"lookup/{mode}", Row("direct", {"kind": "lookup", "mode": mode}, (0.3, 0.3))
        yield f"claim/{mode}", Row("direct", {"kind": "claim", "mode": mode})
    yield "calls", Row("recalling", {"others": 5000}, (), 0.05)
    yield "plain", Row("plain", {}, (1.0, 0.7))
    yield "import", Row("start", {}, (1.0, 0.7))
    for kind in (*KINDS, "lookup"):
        yield f"python/{kind}/large", Row("direct", {"kind": kind, "mode": "sync", "size": "large"}, (), 0.15)
        for size in ("small", "large"):
            settings = {"kind": kind, "size": size}
            yield f"agent/{kind}/{size}", Row("agent", settings, (), 0.15)
            for front in ("rest", "mcp"):
                yield f"{front}/{kind}/{size}", Row("served", settings | {"front": front}, (), 0.15)


@contextmanager
def contestant(source):
    """A function that puts a request to engine_rows.py, which runs on the toolcrib in `source`."""
    path = [source, ROOT / "benchmarks", *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    environment = os.environ | QUIET | {"PYTHONPATH": os.pathsep.join(str(Path(p).absolute()) for p in path)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    command, pipe = [sys.executable, "-m", "engine_rows", source], subprocess.PIPE
    with subprocess.Popen(command, cwd=source.parent, env=environment, stdin=pipe, stdout=pipe) as process:

        def ask(*request):
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
            return json.loads(process.stdout.readline() or sys.exit(f"{source.parent.name} failed."))

        yield ask


def sources(folder):
    """Copies of this tree and of 0.2, so that both are loaded alike, and an edit does not reach a run."""
    now, release = folder / "now" / "src", folder / "0.2" / "src"
    shutil.copytree(ROOT / "src", now, ignore=shutil.ignore_patterns("__pycache__"))
    subprocess.run(["git", "archive", "--output", folder / "0.2.tar", RELEASE, "src"], cwd=ROOT, check=True)
    shutil.unpack_archive(folder / "0.2.tar", release.parent)
    return now, release


@contextmanager
def distant_postgres():
    """A function that makes a database, and gives its URL behind the delay."""
    sys.path.insert(0, str(ROOT))
    from tests.services import Postgres

    def spawn(work, *arguments):
        threading.Thread(target=work, args=arguments, daemon=True).start()

    def accept():
        with suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", postgres.port))
                for each in (near, far):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                # Only requests are delayed, by the whole round trip: each sleep overshoots a little.
                for source, target, delay in ((near, far, ROUND_TRIP_SECONDS), (far, near, 0)):
                    line = queue.SimpleQueue()
                    spawn(receive, source, line, delay)
                    spawn(deliver, line, target)

    def receive(source, line, delay):
        with suppress(OSError):
            while data := source.recv(65536):
                line.put((time.monotonic() + delay, data))
        line.put(None)

    def deliver(line, target):
        with suppress(OSError):
            for due, data in iter(line.get, None):
                if (early := due - time.monotonic()) > 0:
                    time.sleep(early)
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    postgres = Postgres(autovacuum=True)
    try:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            spawn(accept)
            port = listener.getsockname()[1]
            yield lambda: postgres.new_database().replace(f":{postgres.port}/", f":{port}/")
    finally:
        postgres.remove()


def warmed_up(ask, seconds):
    """The count that makes a round last about that long."""
    count = 1
    if ask("run", count)[2] > 3 * seconds:  # Either it is slow, or it had something to load.
        return count if (took := ask("run", count)[2]) > seconds else round(seconds / took)
    while (took := ask("run", count)[2]) < seconds / 3:
        count *= 3
    return max(1, round(count * seconds / took))


def race(entries, rounds, *, is_rate):
    """For each contestant and its row, the figure of each round. Also how many calls did not end well."""
    counts, figures, failed = [], [[] for _ in entries], [0] * len(entries)
    for ask, row in entries:
        ask("open", row.function, row.settings)
        counts.append(warmed_up(ask, row.seconds))
    for number in range(rounds):
        for place in range(len(entries))[:: -1 if number % 2 else 1]:
            ask, row = entries[place]
            done, cpu, wall = ask("run", counts[place])
            failed[place] += counts[place] * row.settings.get("callers", 1) - done
            figures[place].append(done / wall if is_rate else cpu / max(done, 1) * 1e6)
    for ask, _ in entries:
        ask("close")
    return figures, failed


def report(name, ours, theirs, targets, *, is_rate=False, note=""):
    ratios = [mine / other for mine, other in zip(ours, theirs, strict=True)]
    ratio, unit = median(ratios), "/s" if is_rate else "µs"
    if targets:
        met = sum(ratio >= target if is_rate else ratio <= target for target in targets)
        note = f"{targets[0]:>6}{targets[1]:>6}  {('MISSED', 'must', 'aim')[met]}{note}"
    figures = "".join(f"{median(each):>10,.{int(median(each) < 100)}f} {unit}" for each in (ours, theirs))
    spread = f"{min(ratios):.2f}-{max(ratios):.2f}"
    print(f"{name:<22}{figures}{ratio:>8.2f}{spread:>13}{note}", flush=True)


def speed(rows, rounds, trees, now, stack):
    print(f"{'':<22}{'this tree':>13}{'0.2, or peer':>13}{'ratio':>8}{'range':>13}{'must':>6}{'aim':>6}")
    new_database = None
    for name, row in rows.items():
        entries, is_rate = [(ask, row) for ask in trees], name.startswith("postgres")
        if name == "calls":  # Against itself, in a new conversation.
            entries[1] = stack.enter_context(contestant(now)), row._replace(settings={"others": 0})
        if is_rate:
            new_database = new_database or stack.enter_context(distant_postgres())
            entries = [
                (ask, row._replace(settings=row.settings | {"store": new_database()})) for ask in trees
            ]
        with ExitStack() as peers:
            peer, module = PEERS.get(name, ("", ""))
            if peer and find_spec(peer) and find_spec(module):
                entries.append((peers.enter_context(contestant(now)), Row(peer, {})))
            # One round of 0.2 on PostgreSQL takes four seconds.
            figures, failed = race(entries, -(-rounds // 2) if is_rate else rounds, is_rate=is_rate)
        note = f"  (calls that failed: {failed})" if any(failed) else ""
        report(name, *figures[:2], row.targets, is_rate=is_rate, note=note)
        if figures[2:]:
            report(f"  against {peer}", figures[0], figures[2], ())
        elif peer:
            print(f"  against {peer}: not installed")


def trace(trees, *, listing):
    measures = ("files", "function calls", "statements", "commits")
    print(f"{'this tree (0.2)':<16}" + "".join(f"{each:>16}" for each in measures))
    for kind in KINDS:
        found = [ask("trace", kind) for ask in trees]
        counts = [[len(x) if isinstance(x, list) else x for x in map(each.get, measures)] for each in found]
        print(f"{kind:<16}" + "".join(f"{f'{new} ({old})':>16}" for new, old in zip(*counts, strict=True)))
        if listing:
            print(" ".join(found[0]["files"]), *found[0]["statements"], "", sep="\n    ")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", default=["*"], help="names, their first parts, or patterns")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--list", action="store_true", help="with trace: this tree's files and statements")
    options, rows = parser.parse_args(), dict(all_rows())
    chosen = {
        name: row
        for name, row in rows.items()
        if any(fnmatch(name, each) or fnmatch(name, f"{each}/*") for each in options.rows)
    }
    if not chosen and options.rows != ["trace"]:
        parser.error(f"the rows are: {' '.join(rows)}")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        now, release = sources(Path(folder))
        trees = [stack.enter_context(contestant(source)) for source in (now, release)]
        if chosen:
            speed(chosen, options.rounds, trees, now, stack)
        else:
            trace(trees, listing=options.list)


if __name__ == "__main__":
    main()
