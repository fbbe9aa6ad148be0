"""How well and how fast `registry.select` ranks. Times are CPU time.

python benchmarks/selection.py recall [--embeddings MODEL]
python benchmarks/selection.py learning [--embeddings MODEL]
python benchmarks/selection.py learning-noise [--seeds 10]
python benchmarks/selection.py learnt-speed [--tasks 100000]
python benchmarks/selection.py speed [--tools 100000]
"""

import argparse
import asyncio
import json
import os
import random
import resource
import statistics
import sys
import time
from itertools import cycle, islice
from pathlib import Path

from toolcrib import Principal, Selection, ToolRegistry
from toolcrib.api.registry import runtime_of
from toolcrib.selection.evaluation import FOLDS, cross_validate, evaluate, folds_of_queries, read_queries
from toolcrib.tools.definitions.files import read_definitions

HERE = Path(__file__).parent
DATA = Path(os.environ.get("TOOLCRIB_TEST_DATA", HERE.parent.parent / "shared" / "data"))
SETS = ("bfcl", "seal-tools", "toole", "acebench-zh", "livemcpbench")


def definitions(name):
    return read_definitions(DATA / "selection" / name / "tools.jsonl")


def queries(name):
    return read_queries(DATA / "selection" / name / "queries.jsonl")


def labelled_sets():
    for name in SETS:
        yield name, definitions(name), queries(name)
    servers = [
        tool | {"name": f"{file.stem}__{tool['name']}", "group": file.stem}  # As when they are imported.
        for file in sorted((DATA / "catalogs").glob("*.json"))
        for tool in read_definitions(file)
    ]
    # Model-labelled tasks of several steps. They were written after the ranking was settled.
    for language in ("en", "zh"):
        yield f"mcp-tasks-{language}", servers, read_queries(HERE / f"mcp-tasks-{language}.jsonl")
    # Chinese requests, with nothing but English names to find.
    names = [{"name": tool["name"], "description": ""} for tool in definitions("acebench-zh")]
    yield "acebench-zh, names only", names, queries("acebench-zh")


def register(registry, tools):
    for tool in tools:
        registry.register(tool, nothing)


def recall(embeddings):
    print(f"{'set':<24} {'tools':>6} {'queries':>8} {'recall@15':>10} {'complete':>9} {'MRR':>6}")
    for name, tools, asked in labelled_sets():
        with ToolRegistry(selection=Selection(embeddings=embeddings)) as registry:
            register(registry, tools)
            result = evaluate(registry.select, asked)
        shares = f"{result.recall:>10.1%} {result.complete:>9.1%} {result.mrr:>6.2f}"
        print(f"{name:<24} {len(tools):>6} {result.queries:>8} {shares}", flush=True)


def learning(embeddings):
    columns = ("without", "taught", "ten callers", "one caller", "never used")
    print(f"{'recall@15':<28} {'queries':>8}", *(f"{column:>11}" for column in columns))
    for name, tools, asked in labelled_sets():
        with ToolRegistry(selection=Selection(embeddings=embeddings, learn=True)) as registry:
            register(registry, tools)
            results = [
                evaluate(registry.select, asked),
                after_learning(registry, "taught", folds_of_queries(asked)),
                after_use(registry, asked, callers=10),
                after_use(registry, asked, callers=1),
                after_learning(registry, "never used", folds_of_tools(asked)),
            ]
        rows = {name: asked}
        if name == "seal-tools":
            rows["seal-tools, several tools"] = [query for query in asked if len(query.relevant) > 1]
        for label, some in rows.items():
            print(
                f"{label:<28} {len(some):>8}",
                *(f"{recall_of(some, each):>11.1%}" for each in results),
                flush=True,
            )


def learning_noise(seeds):
    """The column "taught" again, with the queries shuffled before they are dealt into folds."""
    for name, tools, asked in labelled_sets():
        with ToolRegistry(selection=Selection(learn=True)) as registry:
            register(registry, tools)
            orders = (random.Random(seed).sample(asked, len(asked)) for seed in range(seeds))
            recalls = [
                after_learning(registry, f"seed {seed}", folds_of_queries(order)).recall
                for seed, order in enumerate(orders)
            ]
        print(f"{name:<28} mean {statistics.fmean(recalls):.1%}:", *(f"{each:.1%}" for each in recalls))


def folds_of_tools(asked):
    """A query is ranked after learning only queries that share no tool with its fold."""
    firsts = sorted({query.relevant[0] for query in asked})
    for fold in range(FOLDS):
        tested = [query for query in asked if query.relevant[0] in firsts[fold::FOLDS]]
        held_out = {name for query in tested for name in query.relevant}
        yield [query for query in asked if held_out.isdisjoint(query.relevant)], tested


def after_learning(registry, label, folds):
    """Through `learn` and `select`, with a tenant for each fold."""
    callers, asked = {}, []
    for fold, (taught, tested) in enumerate(folds):
        caller = Principal("ann", tenant=f"{label} {fold}")
        for query in taught:
            registry.learn(query.text, query.relevant, tenant=caller.tenant)
        callers |= {query.text: caller for query in tested}
        asked += tested
    return evaluate(lambda task: registry.select(task, principal=callers[task]), asked)


def after_use(registry, asked, callers):
    """The sets have no arguments to make real calls with, so the lessons go straight to the ranking."""
    rank, names = runtime_of(registry).rank, [f"caller {number}" for number in range(callers)]
    return cross_validate(lambda task, learnt: rank(Principal("ann"), task, 15, None, learnt), asked, names)


def recall_of(some, result):
    missing = {miss.query: miss.missing for miss in result.misses}
    return statistics.fmean(
        1 - len({*missing.get(each.text, ())} & {*each.relevant}) / len(each.relevant) for each in some
    )


def learnt_speed(count):
    """Each made-up task has 12 words of a real query and 8 of its tools' descriptions. Every tool is used."""
    for name in ("toole", "seal-tools"):
        tools, asked, chance = definitions(name), [query.text for query in queries(name)], random.Random(0)

        tasks = []
        for _ in range(count):
            used = chance.sample(tools, chance.randint(1, 3))
            own = " ".join(tool["description"] for tool in used).split()
            words = chance.choices(chance.choice(asked).split(), k=12) + chance.choices(own, k=8)
            tasks.append((" ".join(words), [tool["name"] for tool in used]))
        with ToolRegistry() as plain, ToolRegistry(selection=Selection(learn=True)) as taught:
            register(plain, tools)
            register(taught, tools)
            runtime_of(taught).teach(None, tasks)
            start = time.process_time()
            runtime_of(taught).ranking.learning.learnt(None)
            loading = time.process_time() - start
            # In turns, after a round that builds the indexes.
            rounds = [[median_ms(each.select, asked) for each in (plain, taught)] for _ in range(4)][1:]
        without, learnt = map(statistics.median, zip(*rounds, strict=True))
        print(f"{name}, {count:,} tasks: a query {without:.2f} ms without, {learnt:.2f} ms with,", end=" ")
        print(f"{learnt / without:.2f} times as long; reading the lessons {loading:.1f} s", flush=True)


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
    parser.add_argument("measure", choices=["recall", "learning", "learning-noise", "learnt-speed", "speed"])
    parser.add_argument("--embeddings", default=False, help="a hub id or a folder")
    parser.add_argument("--tools", type=int, default=4000)
    parser.add_argument("--tasks", type=int, default=100_000)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    if options.measure == "recall":
        recall(options.embeddings)
    elif options.measure == "learning":
        learning(options.embeddings)
    elif options.measure == "learning-noise":
        learning_noise(options.seeds)
    elif options.measure == "learnt-speed":
        learnt_speed(options.tasks)
    else:
        speed(options.tools)
