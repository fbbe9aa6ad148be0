"""Peak memory while the toolkits serve a 1 GB file and a ten-million-row table.

    python benchmarks/toolkits.py [--postgres URL]

Each case runs in a fresh process, through a registry. It needs Linux and 1.5 GB of temporary space. With
`--postgres`, it creates and drops a table there. Exits 1 if an answer is wrong or memory is over the bound.
"""

import argparse
import multiprocessing
import re
import sqlite3
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from toolcrib import ToolRegistry, toolkits

ROWS = LINES = 10_000_000
BOUND_MIB = 200
TABLE = "benchmark_orders"
FILL = f"""
    CREATE TABLE {TABLE} AS
    WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < {ROWS})
    SELECT id, id % 100 AS shop, '订单 ' || id AS note FROM n"""
QUERIES = {
    "select everything": (f"SELECT * FROM {TABLE}", "first 100 rows"),
    "aggregate": (f"SELECT count(*), sum(shop) FROM {TABLE}", f"[{ROWS},{ROWS // 100 * 4950}]"),
    "sort everything": (f"SELECT note FROM {TABLE} ORDER BY shop DESC, id DESC", f'[["订单 {ROWS - 1}"]'),
}


def line(number):
    """100 bytes."""
    return f"{number:08} 订单已发货 {'.' * 74}\n"


def peak_mib(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def watch_children(peaks):
    """Sampled, because the system's own figure for a child includes its parent's memory at the fork."""
    while True:
        with suppress(OSError, TypeError):
            for listing in Path("/proc/self/task").glob("*/children"):
                for pid in listing.read_text().split():
                    if b"sqlite_worker" in Path(f"/proc/{pid}/cmdline").read_bytes():
                        peaks.append(peak_mib(pid))
        time.sleep(0.005)


def measure(toolkit, place, tool, arguments, expected, to_the_end=False):
    children = [0]
    if toolkit == "sql":
        threading.Thread(target=watch_children, args=[children], daemon=True).start()
    with tempfile.TemporaryDirectory() as folder, ToolRegistry(Path(folder, "store.db")) as registry:
        registry.register_all(getattr(toolkits, toolkit)(place, timeout_seconds=120))
        start, calls = time.perf_counter(), 1
        text = registry.execute(tool, arguments).text
        while to_the_end and (more := re.search(r"offset=(\d+)\.\]$", text[-40:])):
            text = registry.execute(tool, {**arguments, "offset": int(more[1])}).text
            calls += 1
        return expected in text, calls, time.perf_counter() - start, peak_mib("self"), max(children)


def cases(folder, postgres):
    log = {"path": "big.log"}
    with (folder / "big.log").open("w", encoding="utf-8") as file:
        file.writelines(map(line, range(1, LINES + 1)))
    yield "file: first page", ("files", folder, "read_file", log, line(1))
    yield "file: last line, by number", ("files", folder, "read_file", {**log, "line": LINES}, line(LINES))
    yield "file: every page", ("files", folder, "read_file", log, line(LINES), True)
    with closing(sqlite3.connect(folder / "big.db")) as connection:
        connection.execute(FILL)
    for name, (sql, expected) in QUERIES.items():
        yield f"SQLite: {name}", ("sql", folder / "big.db", "query_data", {"sql": sql}, expected)
    if postgres:
        import psycopg

        with psycopg.connect(postgres, autocommit=True) as connection:
            connection.execute(FILL)
            try:
                for name, (sql, expected) in QUERIES.items():
                    yield f"PostgreSQL: {name}", ("sql", postgres, "query_data", {"sql": sql}, expected)
            finally:
                connection.execute(f"DROP TABLE {TABLE}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", metavar="URL")
    postgres, passed = parser.parse_args().postgres, True
    print(f"{'case':32}{'calls':>7}{'seconds':>9}{'peak MiB':>10}{'worker MiB':>12}")
    with tempfile.TemporaryDirectory() as folder, closing(cases(Path(folder), postgres)) as all_cases:
        for name, case in all_cases:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                right, calls, seconds, peak, worker = fresh.submit(measure, *case).result()
            fault = "  WRONG ANSWER" if not right else "  OVER THE BOUND" if peak + worker > BOUND_MIB else ""
            print(f"{name:32}{calls:7}{seconds:9.2f}{peak:10.0f}{worker:12.0f}{fault}", flush=True)
            passed &= not fault
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
