"""Selecting tools for a task: search, eval, learn."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from toolcrib.base.errors import ToolcribError
from toolcrib.base.text import did_you_mean
from toolcrib.cli.context import AppOption, ConfigOption, JsonOption, SceneOption, opened
from toolcrib.cli.printing import print_json, print_table, say, warnings_shown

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
    from toolcrib.tools.definitions.tool import tool_data, version_of

    with opened(config, app) as at, warnings_shown():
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
    learn: Annotated[
        bool,
        typer.Option("--learn", help="Cross-validate what learning these queries would do. Stores nothing."),
    ] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Score selection on your own labelled queries, and show the misses."""
    from toolcrib.selection.evaluation import cross_validate, evaluate, read_queries

    queries = read_queries(file)
    with opened(config, app) as at, warnings_shown():
        registry, caller = at.registry, at.local
        offered = {tool.name for tool in registry.tools(scene=scene, principal=caller)}
        # A wrong label counts as a miss, but no better description would mend it.
        absent = sorted({name for query in queries for name in query.relevant} - offered)
        for name in absent[:10]:
            say(f"{name!r} is not among the tools that you may call.{did_you_mean(name, offered)}", err=True)
        if len(absent) > 10:
            say(f"Nor are {len(absent) - 10} more of the labelled tools.", err=True)
        if learn:
            before = evaluate(lambda task: at.runtime.rank(caller, task, limit, scene, None), queries)
            result = cross_validate(
                lambda task, learnt: at.runtime.rank(caller, task, limit, scene, learnt), queries
            )
        else:
            result = evaluate(
                lambda task: registry.select(task, limit=limit, scene=scene, principal=caller), queries
            )
    if as_json:
        print_json(
            {"limit": limit, **asdict(result), **({"without_learning": asdict(before)} if learn else {})}
        )
    else:
        for miss in result.misses:
            say(" ".join(miss.query.split()))
            say(f"  missing: {', '.join(miss.missing)}\n  ranked first: {', '.join(miss.selected[:3])}")
        for label, each in (
            [(" without learning", before), (" with learning", result)] if learn else [("", result)]
        ):
            say(
                f"{each.queries} queries{label}: recall@{limit} {each.recall:.1%}, "
                f"complete {each.complete:.1%}, MRR {each.mrr:.2f}"
            )
    raise typer.Exit(result.recall < min_recall)


@app.command("learn")
def learn_queries(
    file: Annotated[Path | None, typer.Argument(help="Labelled queries, as for eval.")] = None,
    forget: Annotated[
        bool, typer.Option("--forget", help="Clear what was learnt: by default, every tenant's.")
    ] = False,
    tenant: Annotated[str | None, typer.Option(help="Teach, or clear, only this tenant's ranking.")] = None,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Teach selection which tools your tasks need, or clear what it has learnt."""
    from toolcrib.selection.evaluation import read_queries

    if forget == (file is not None):
        raise ToolcribError("Give either a file of queries or --forget.")
    queries = read_queries(file) if file else []
    with opened(config, app, sources=not forget) as at:
        tenant = at.tenant(tenant)
        if at.host.is_in_memory:
            raise ToolcribError("This registry's store is in memory, so nothing that it learns would last.")
        if forget:
            at.host.lessons.forget(tenant)
        else:
            at.runtime.teach(tenant, [(query.text, query.relevant) for query in queries])
    say("Cleared what was learnt." if forget else f"Learnt {len(queries)} queries.")
