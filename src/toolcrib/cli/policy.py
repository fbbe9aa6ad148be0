"""Checking, testing, explaining and replaying a policy."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from toolcrib.base import clock
from toolcrib.base.errors import ToolcribError
from toolcrib.cli.context import AppOption, ConfigOption, JsonOption, Opened, TenantOption, opened
from toolcrib.cli.printing import print_json, print_table, say
from toolcrib.cli.times import TIME_HELP, read_time

if TYPE_CHECKING:
    from toolcrib.review.past_calls import PastCall

app = typer.Typer(name="policy", no_args_is_help=True, help="Check, test, explain and replay a policy.")

_ErrorPrefix = Annotated[
    str | None, typer.Option(metavar="TEXT", help="In a file, a result that starts with this is an error.")
]


@app.command()
def check(config: ConfigOption = None, app: AppOption = None, as_json: JsonOption = False) -> None:
    """List what covers each tool. Exits 1 if an entry names a tool, label or argument that is not there."""
    with opened(config, app, store=False, strict=False) as at:
        problems = [
            each.message for each in at.runtime.registrar.dangling() if each.path.startswith("policy.")
        ]
        notes = [
            f"{name} is labelled outbound, and no rule covers it." for name in at.host.open_outbound_tools()
        ]
        tools = []
        for tool in at.host.guarded_tools():
            coverage = at.runtime.coverage(tool)
            entries = [{"name": each.name, "enforced": each.entry.enforce} for each in coverage.entries]
            tools.append(
                {"tool": tool.name, "risk": tool.risk, "labels": tool.view.labels}
                | {"over_threshold": coverage.is_risky, "entries": entries}
            )
    if as_json:
        print_json({"tools": tools, "problems": problems, "notes": notes})
    else:
        print_table(
            ("tool", "risk", "labels", "covered by"),
            map(_covered, tools),
            empty="There are no tools.",
            is_whole=True,
        )
        for note in notes:
            say(f"note: {note}")
        for problem in problems:
            say(f"error: {problem}")
    if problems:
        raise typer.Exit(1)


@app.command()
def test(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Conversations, in JSON Lines, JSON or YAML.")
    ],
    error_prefix: _ErrorPrefix = None,
    config: ConfigOption = None,
    app: AppOption = None,
    as_json: JsonOption = False,
) -> None:
    """Judge calls that say what they `expect`, with no store and no handler. Exits 1 on a difference."""
    from toolcrib.review.policy_tests import run_tests

    with opened(config, app, store=False) as at:
        report = run_tests(at.runtime, files, error_prefix)
    _print(asdict(report), str(report).split("\n"), as_json)
    if report.differences:
        raise typer.Exit(1)


@app.command()
def explain(
    call_id: str, config: ConfigOption = None, app: AppOption = None, as_json: JsonOption = False
) -> None:
    """Show the entries that covered a call, what decided each, and the values that it read."""
    from toolcrib.review.explaining import lines_of

    with opened(config, app, sources=False) as at:
        found = at.host.reach(at.operator).explanation(call_id)
    _print(found, lines_of(found), as_json)


@app.command()
def replay(
    file: Annotated[
        Path | None, typer.Argument(help="Conversations or message lists. By default, the store's records.")
    ] = None,
    since: Annotated[str | None, typer.Option(help=TIME_HELP)] = None,
    tenant: TenantOption = None,
    fail_on_change: Annotated[
        bool, typer.Option("--fail-on-change", help="Exit 1 if any call would be treated differently.")
    ] = False,
    error_prefix: _ErrorPrefix = None,
    config: ConfigOption = None,
    app: AppOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show for which past calls the policy is stricter or looser. Runs no handler, and writes nothing."""
    from toolcrib.review.conversation_files import calls_in_file
    from toolcrib.review.replay_report import lines_of

    if file and (since or tenant):
        raise ToolcribError(
            "--since and --tenant choose among the store's records. Leave them out with a file."
        )
    if error_prefix and not file:
        raise ToolcribError("--error-prefix is for a file. The store's records say how each call ended.")
    with opened(config, app, store=False) as at:
        report = at.host.replay(
            calls_in_file(file, error_prefix) if file else _recorded(at, since, tenant, is_app=bool(app))
        )
    _print(report, lines_of(report), as_json)
    if fail_on_change and report["changes"]:
        raise typer.Exit(1)


def _print(data: dict[str, Any], lines: Iterable[str], as_json: bool) -> None:
    if as_json:
        print_json(data)
    else:
        say("\n".join(lines))


def _covered(tool: dict[str, Any]) -> tuple[object, ...]:
    names = [each["name"] + " (not enforced)" * (not each["enforced"]) for each in tool["entries"]]
    names += ["threshold"] * tool["over_threshold"]
    return tool["tool"], tool["risk"], ", ".join(tool["labels"]) or None, ", ".join(names) or "nothing"


def _recorded(at: Opened, since: str | None, tenant: str | None, *, is_app: bool) -> Iterable[PastCall]:
    from toolcrib.api.host import first_id_at

    when = read_time(since) if since else datetime.min
    first = first_id_at(clock.moment() - when if isinstance(when, timedelta) else when)
    return at.host.recorded_calls(first, at.tenant(tenant), None if is_app else at.config.store())
