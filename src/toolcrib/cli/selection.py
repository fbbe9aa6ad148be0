"""Selecting tools for a task: search, eval."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from toolcrib.cli.context import AppOption, ConfigOption, JsonOption, SceneOption, opened
from toolcrib.cli.printing import print_json, print_table, say
from toolcrib.errors import log
from toolcrib.text import did_you_mean

app = typer.Typer()

LimitOption = Annotated[int, typer.Option("--limit", min=1, help="How many tools to select.")]


@app.command()
def search(
    task: Annotated[list[str], typer.Argument(help="What is to be done, in English or Chinese.")],
    limit: LimitOption = 15,
    scene: SceneOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Rank the tools that you may call for a task, best first."""
    from toolcrib.definitions.tool import tool_data, version_of

    with opened(config, app) as at, _warnings_shown():
        tools = at.registry.select(" ".join(task), limit=limit, scene=scene, principal=at.local)
    if as_json:
        return print_json([tool_data(version_of(tool)) for tool in tools])
    rows = ((tool.name, ",".join(tool.groups), tool.description) for tool in tools)
    return print_table(("name", "groups", "description"), rows, empty="No tools.")


@app.command("eval")
def evaluate_selection(
    file: Annotated[Path, typer.Argument(help='Lines of {"query": text, "relevant": [tool names]}.')],
    limit: LimitOption = 15,
    scene: SceneOption = None,
    min_recall: Annotated[float, typer.Option(min=0, max=1, help="Exit 1 below this, such as 0.95.")] = 0,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Score selection on your own labelled queries, and show the misses."""
    from toolcrib.selection.evaluation import evaluate, read_queries

    queries = read_queries(file)
    with opened(config, app) as at, _warnings_shown():
        registry, caller = at.registry, at.local
        offered = {tool.name for tool in registry.tools(scene=scene, principal=caller)}
        # A wrong label counts as a miss, but no better description would mend it.
        absent = sorted({name for query in queries for name in query.relevant} - offered)
        for name in absent[:10]:
            say(f"{name!r} is not among the tools that you may call.{did_you_mean(name, offered)}", err=True)
        if len(absent) > 10:
            say(f"Nor are {len(absent) - 10} more of the labelled tools.", err=True)
        result = evaluate(
            lambda task: registry.select(task, limit=limit, scene=scene, principal=caller), queries
        )
    if as_json:
        print_json({"limit": limit, **asdict(result)})
    else:
        for miss in result.misses:
            say(" ".join(miss.query.split()))
            say(f"  missing: {', '.join(miss.missing)}\n  ranked first: {', '.join(miss.selected[:3])}")
        say(
            f"{result.queries} queries: recall@{limit} {result.recall:.1%}, "
            f"complete {result.complete:.1%}, MRR {result.mrr:.2f}"
        )
    raise typer.Exit(result.recall < min_recall)


class _Say(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"Warning: {record.getMessage()}", err=True)


@contextmanager
def _warnings_shown() -> Iterator[None]:
    """Ranking goes on when a model fails, and whoever reads the result must know that it did."""
    log.addHandler(handler := _Say(logging.WARNING))
    try:
        yield
    finally:
        log.removeHandler(handler)
