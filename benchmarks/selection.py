"""How well and how fast `registry.select` ranks. Times are CPU time.

python benchmarks/selection.py recall [--embeddings MODEL]
python benchmarks/selection.py speed [--tools 100000]
"""

import argparse
import asyncio
import json
import os
import resource
import statistics
import sys
import time
from itertools import cycle, islice
from pathlib import Path

from toolcrib import Selection, ToolRegistry
from toolcrib.definitions.files import read_definitions
from toolcrib.selection.evaluation import evaluate, read_queries

HERE = Path(__file__).parent
DATA = Path(os.environ.get("TOOLCRIB_TEST_DATA", HERE.parent.parent / "shared" / "data"))
SETS = ("bfcl", "seal-tools", "toole", "acebench-zh")


def definitions(name):
    return read_definitions(DATA / "selection" / name / "tools.jsonl")


def queries(name):
    return read_queries(DATA / "selection" / name / "queries.jsonl")


def labelled_sets():
    for name in SETS:
        yield name, definitions(name), queries(name)
    servers = [
        tool | {"name": f"{file.stem}__{tool['name']}"}
        for file in sorted((DATA / "catalogs").glob("*.json"))
        for tool in read_definitions(file)
    ]
    # Model-labelled tasks of several steps. They were written after the ranking was settled.
    for language in ("en", "zh"):
        yield f"mcp-tasks-{language}", servers, read_queries(HERE / f"mcp-tasks-{language}.jsonl")
    # Chinese requests, with nothing but English names to find.
    names = [{"name": tool["name"], "description": ""} for tool in definitions("acebench-zh")]
    yield "acebench-zh, names only", names, queries("acebench-zh")


def recall(embeddings):
    print(f"{'set':<24} {'tools':>6} {'queries':>8} {'recall@15':>10} {'complete':>9} {'MRR':>6}")
    for name, tools, asked in labelled_sets():
        with ToolRegistry(selection=Selection(embeddings=embeddings)) as registry:
            for tool in tools:
                registry.register(tool, nothing)
            result = evaluate(registry.select, asked)
        shares = f"{result.recall:>10.1%} {result.complete:>9.1%} {result.mrr:>6.2f}"
        print(f"{name:<24} {len(tools):>6} {result.queries:>8} {shares}", flush=True)


def speed(count):
    """seal-tools, repeated under new names. Its queries are the longest, and most have several steps."""
    originals = [json.dumps(tool) for tool in definitions("seal-tools")]
    asked = [query.text for query in queries("seal-tools")]

    def catalog():
        for number, text in enumerate(islice(cycle(originals), count)):
            tool = json.loads(text)
            yield number, tool | {"name": f"{tool['name']}_{number}"}

    with ToolRegistry() as registry:
        start = time.process_time()
        for number, tool in catalog():
            registry.register(tool, nothing, group="narrow" if number % (count // 20) == 0 else "wide")
        registered = time.process_time()
        registry.select("")
        indexed = time.process_time()
        print(f"{count:,} tools: register {registered - start:.1f} s, index {indexed - registered:.1f} s")
        ours = median_ms(registry.select, asked)
        print(f"query: {ours:.2f} ms")
        narrow = median_ms(lambda task: registry.select(task, scene="narrow"), asked)
        print(f"query in a scene of 20: {narrow:.2f} ms")

        def add_and_select(task):
            registry.register({"name": f"added_{time.monotonic_ns()}", "description": task}, nothing)
            registry.select(task)

        print(f"add a tool, then query: {median_ms(add_and_select, asked[:50]):.2f} ms")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"peak memory: {peak:.0f} MiB", flush=True)
    theirs = fastmcp_ms([tool for _, tool in catalog()], asked[: 40 if count < 10_000 else 5])
    print(f"fastmcp's search: {theirs:.0f} ms, {theirs / ours:.0f} times as long")


def fastmcp_ms(tools, asked):
    """Its ranking alone, over a list that is ready, after its index is built."""
    os.environ.update(FASTMCP_CHECK_FOR_UPDATES="off", FASTMCP_TELEMETRY_MODE="off")
    from fastmcp.server.transforms.search import BM25SearchTransform
    from fastmcp.tools import Tool

    search, listed = BM25SearchTransform(max_results=15), [Tool(**tool) for tool in tools]
    with asyncio.Runner() as runner:
        runner.run(search._search(listed, "first"))
        return median_ms(lambda task: runner.run(search._search(listed, task)), asked)


def median_ms(function, tasks):
    times = []
    for task in tasks:
        start = time.process_time()
        function(task)
        times.append(time.process_time() - start)
    return statistics.median(times) * 1000


def nothing(**arguments):
    pass


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["recall", "speed"])
    parser.add_argument("--embeddings", default=False, help="a hub id or a folder")
    parser.add_argument("--tools", type=int, default=4000)
    options = parser.parse_args()
    if options.measure == "recall":
        recall(options.embeddings)
    else:
        speed(options.tools)
