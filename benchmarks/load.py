"""What stress and hostile input cost. `python -m benchmarks.load [SCENARIO ...]` runs some, or all.

A scenario is a function that yields its figures, each with a label. Times are CPU time of the whole process
unless the label says otherwise. With `PYTHONPATH` set to another release's `src`, it measures that release.
"""

import asyncio
import json
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import psutil

from benchmarks import store_locks
from toolcrib import Limits, Principal, ToolRegistry

SCENARIOS = {}


def scenario(function):
    SCENARIOS[function.__name__.replace("_", "-")] = function
    return function


def cpu_ms(work, rounds=1):
    """The median."""
    times = []
    for _ in range(rounds):
        began = time.process_time()
        work()
        times.append((time.process_time() - began) * 1000)
    return statistics.median(times)


def define(registry, name, properties, defs=None, **options):
    parameters = {"type": "object", "properties": properties} | ({"$defs": defs} if defs else {})
    definition = {"name": name, "description": name.replace("_", " "), "parameters": parameters}
    registry.register(definition, lambda **_: "ok", **options)


@contextmanager
def many_tools(count):
    services = ["github", "slack", "jira", "notion", "drive", "gmail", "stripe", "linear", "figma", "sentry"]
    verbs = ["list", "get", "create", "update", "delete", "search"]
    nouns = [
        "issue",
        "comment",
        "channel",
        "message",
        "page",
        "file",
        "invoice",
        "customer",
        "project",
        "user",
    ]
    names = [f"{s}__{v}_{a}_{b}" for s in services for v in verbs for a in nouns for b in nouns]
    with ToolRegistry() as registry:
        for name in random.Random(1).sample(names, count):
            define(registry, name, {f"p{i}": {"type": "string", "description": "text"} for i in range(5)})
        yield registry


@contextmanager
def server():
    """`toolcrib serve` with one high-risk tool: its process and its port."""
    with tempfile.TemporaryDirectory() as folder:
        source = 'import toolcrib\n@toolcrib.tool(risk="high")\ndef risky(a: int):\n    "Be risky."\n'
        Path(folder, "risky.py").write_text(source)
        Path(folder, "toolcrib.toml").write_text('[sources.risky]\nmodule = "risky"\n')
        command = [sys.executable, "-m", "toolcrib", "serve", "--no-auth", "--port", "0"]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
            try:
                line = next(line for line in process.stderr if line.startswith("Serving"))
                yield psutil.Process(process.pid), int(line.rpartition(":")[2])
            finally:
                process.kill()


@scenario
def slow_refusals():
    def timed(schema, *values, defs=None):
        with ToolRegistry() as registry:
            define(registry, "check", {"x": schema}, defs)
            figures = []
            for value in values:
                text, began = json.dumps({"x": value}), time.process_time()
                status = registry.execute("check", text).status
                figures.append(f"{status} in {(time.process_time() - began) * 1000:.0f} ms")
            return ", ".join(figures)

    timed({}, 1)  # Loads the validator.
    chain = {f"d{i}": {"anyOf": [{"$ref": f"#/$defs/d{i + 1}"}] * 2} for i in range(20)}
    yield (
        "20 levels of anyOf",
        timed({"$ref": "#/$defs/d0"}, "a", [], defs=chain | {"d20": {"type": "string"}}),
    )
    right, wrong = ([f"SKU{mark}{i:06}" for i in range(5000)] for mark in "-_")
    yield "5,000 values of an enum of 5,000", timed({"items": {"enum": right}}, right, wrong)
    ones, integers = [1] * 1_300_000, {"items": {"type": "integer"}}
    yield "1.3 million integers, then one wrong", timed(integers, ones, [*ones, "z"])
    yield "700,000 integers, then all wrong", timed(integers, ones[:700_000], ["z"] * 700_000)
    yield "100,000 characters under a lookahead", timed({"pattern": r"^((?!<script)[\s\S])*$"}, "a" * 100_000)


@scenario
def unknown_name():
    with many_tools(2000) as registry:
        call = partial(registry.execute, "github__list_issue_comments_all", "{}")
        yield "among 2,000 tools", f"{cpu_ms(call, 21):.1f} ms"


@scenario
def export_again():
    with many_tools(2000) as registry, warnings.catch_warnings(action="ignore"):
        for format, strict in (("openai", True), ("openai", False), ("anthropic", False), ("gemini", False)):
            export = partial(registry.tools().export, format, strict=strict)
            first, again = cpu_ms(export), cpu_ms(export, 7)
            yield f"2,000 tools, {format}{', strict' * strict}", f"{first:.0f} ms, then {again:.1f} ms"


@scenario
def rate_limiter_memory(callers=22_000):  # Just past a size at which a dict grows, so at its emptiest.
    held = []
    for limit in (None, "100/day"):
        with ToolRegistry(limits=Limits(memory_records=1)) as registry:
            define(registry, "limited", {}, rate_limit=limit)
            registry.execute("limited")
            tracemalloc.start()
            for number in range(callers):
                registry.execute("limited", principal=Principal(f"user{number}"))
            registry.audit.query(limit=1)  # Waits for the writer.
            held.append(tracemalloc.get_traced_memory()[0])
            tracemalloc.stop()
    yield "each caller and tool", f"{(held[1] - held[0]) / callers:.0f} bytes"


@scenario
def burst():
    async def send(registry):
        results = await asyncio.gather(*(registry.aexecute("lookup") for _ in range(200)))
        return dict(Counter(str(result.status) for result in results))

    with ToolRegistry() as registry:
        registry.register(lambda: time.sleep(0.5), name="lookup", description="Look up.", timeout_seconds=2)
        yield "200 calls of 0.5 s with a timeout of 2 s", asyncio.run(send(registry))
        yield "the next call", registry.execute("lookup").status


@scenario
def background_queue():
    done = []

    def job():
        """Do nothing."""
        done.append(None)

    for backlog in (500, 5000):
        with tempfile.TemporaryDirectory() as folder:
            with ToolRegistry(f"{folder}/store.db", limits=Limits(background_workers=0)) as registry:
                registry.register(job, background=True)
                for _ in range(backlog):
                    registry.execute("job")
            done.clear()
            with ToolRegistry(f"{folder}/store.db") as registry:
                began = time.process_time()
                registry.register(job, background=True)
                while len(done) < 500:
                    time.sleep(0.05)
                each = (time.process_time() - began) / len(done) * 1000
            yield f"a job, with a backlog of {backlog:,}", f"{each:.1f} ms"


@scenario
def waiters():
    import httpx2

    with server() as (process, port), ExitStack() as stack:
        client = stack.enter_context(httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False))
        ids = [client.post("/v1/tools/risky/call", json={"a": a}).json()["id"] for a in range(1000)]
        for waiting in ([], ids):
            for id in waiting:
                request = f"GET /v1/calls/{id}?wait_seconds=60 HTTP/1.1\r\nHost: localhost\r\n\r\n"
                stack.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(request.encode())
            time.sleep(8 if waiting else 0)
            yield f"the server, with {len(waiting):,} waiting", f"{process.cpu_percent(5):.1f}% of a core"


@scenario
def stalled_clients():
    head = b"POST /v1/tools/risky/call HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n"
    with server() as (process, port), ExitStack() as stack:
        idle, began = process.num_fds(), time.monotonic()
        for sent in (b"", head[:40], head + b"{") * 50:
            stack.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(sent)
        time.sleep(2)
        while (held := process.num_fds() - idle) > 10 and time.monotonic() - began < 120:
            time.sleep(0.5)
        yield (
            "150 stalled clients",
            f"{held} descriptors held after {time.monotonic() - began:.0f} s by the clock",
        )


@scenario
def locked_store_freezes_loop():
    return store_locks.on_both_databases(store_locks.locked_store_freezes_loop)


@scenario
def hung_store_starves_low_risk():
    return store_locks.on_both_databases(store_locks.hung_store_starves_low_risk)


@scenario
def long_lock_refusal_time():
    return store_locks.on_both_databases(store_locks.long_lock_refusal_time)


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SCENARIOS):
        sys.exit(f"There is no scenario {min(unknown)!r}. Choose from {', '.join(SCENARIOS)}.")
    for name in sys.argv[1:] or SCENARIOS:
        for label, figure in SCENARIOS[name]():
            print(f"{name}: {label}: {figure}", flush=True)
