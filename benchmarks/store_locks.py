"""The scenarios of `load.py` in which the store hangs. Times are by the clock."""

import asyncio
import logging
import os
import signal
import sqlite3
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing

import psycopg

from tests.services import Postgres, Redis
from toolcrib import ToolRegistry


async def echo(i: int) -> int:
    return i


def lock(store, seconds):
    """Holds the write lock from now on, as another program would. Returns the thread that lets go."""
    if store.startswith("postgres"):
        other = psycopg.connect(store)
        other.execute("LOCK TABLE toolcrib_tickets, toolcrib_calls IN EXCLUSIVE MODE")
    else:
        other = sqlite3.connect(store, check_same_thread=False)
        other.execute("BEGIN IMMEDIATE")
    timer = threading.Timer(seconds, other.close)
    timer.start()
    return timer


def freeze(store, seconds):
    """Stops the PostgreSQL server's processes, whose kernel goes on accepting connections."""
    with closing(psycopg.connect(store)) as connection:
        ours = "SELECT pid FROM pg_stat_activity WHERE application_name = 'toolcrib'"
        main = "SELECT split_part(pg_read_file('postmaster.pid'), E'\\n', 1)::int"
        pids = [pid for (pid,) in connection.execute(f"{main} UNION ALL {ours}")]
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    timer = threading.Timer(seconds, lambda: [os.kill(pid, signal.SIGCONT) for pid in pids])
    timer.start()
    return timer


async def timed(registry, name, key=None, after=0):
    await asyncio.sleep(after)
    began = time.monotonic()
    result = await registry.aexecute(name, {"i": 1}, idempotency_key=key)
    return result.status.value, time.monotonic() - began


async def locked_store_freezes_loop(store):
    async def caller():
        while held.is_alive():
            statuses[(await timed(registry, "echo", after=0.04))[0]] += 1

    with ToolRegistry(store) as registry:
        registry.register(echo)
        await timed(registry, "echo")
        statuses, stall, held = Counter(), 0, lock(store, 8)
        callers = asyncio.gather(*(caller() for _ in range(100)))
        while not callers.done():
            began = time.monotonic()
            await asyncio.sleep(0.01)
            stall = max(stall, time.monotonic() - began - 0.01)
        yield "100 low-risk callers, locked for 8 s", f"{dict(statuses)}, worst stall {stall * 1000:.0f} ms"


async def hung_store_starves_low_risk(store):
    redis = Redis()
    try:
        with ToolRegistry(store, redis=redis.url) as registry:
            registry.register(echo)
            registry.register(echo, name="limited", rate_limit="1000/minute")
            await timed(registry, "limited")
            lock(store, 4)
            keyed = asyncio.gather(*(timed(registry, "echo", str(i)) for i in range(32)))
            status, seconds = await timed(registry, "limited", after=0.3)
            await keyed
            yield "a call limited through Redis, behind 32 keyed ones", f"{status} in {seconds * 1000:.0f} ms"
    finally:
        redis.stop()


async def long_lock_refusal_time(store):
    for hang in (lock, freeze) if store.startswith("postgres") else (lock,):
        with ToolRegistry(store) as registry:
            registry.register(echo)
            await timed(registry, "echo", "first")
            held = hang(store, 22)
            delays = [0] * 100 + [i / 10 for i in range(100)]
            calls = await asyncio.gather(
                *(timed(registry, "echo", str(i), after) for i, after in enumerate(delays))
            )
            held.join()
            statuses, slowest = Counter(status for status, _ in calls), max(seconds for _, seconds in calls)
            label = f"a 22 s {hang.__name__}, 100 keyed calls at once and 100 over 10 s"
            yield label, f"{dict(statuses)}, the slowest in {slowest:.2f} s"


def on_both_databases(measure):
    async def figures(store):
        return [each async for each in measure(store)]

    logging.getLogger("toolcrib").setLevel(logging.CRITICAL)  # Each refusal is logged.
    postgres = Postgres()
    try:
        with tempfile.TemporaryDirectory() as folder:
            for kind, store in (("SQLite", f"{folder}/a.db"), ("PostgreSQL", postgres.new_database())):
                for label, figure in asyncio.run(figures(store)):
                    yield f"{kind}, by the clock: {label}", figure
    finally:
        postgres.remove()
