"""Checking a policy, and trying it on past calls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from contextlib import closing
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
    from toolcrib.review.replay import Replay

app = typer.Typer(name="policy", no_args_is_help=True, help="Check a policy, and try it on past calls.")

_EFFECTS = ("denied", "rate_limited", "held", "waived", "unjudged")
_EXAMPLES = 5


@app.command()
def check(config: ConfigOption = None, app: AppOption = None, as_json: JsonOption = False) -> None:
    """List what covers each tool. Exits 1 if an entry names a tool, label or argument that is not there."""
    with opened(config, app, store=False, strict=False) as at:
        problems = [each.message for each in at.runtime.dangling() if each.path.startswith("policy.")]
        tools = []
        for tool in at.runtime.catalog.serving.values():
            coverage = at.runtime.coverage(tool)
            entries = [{"name": each.name, "enforced": each.entry.enforce} for each in coverage.entries]
            tools.append(
                {"tool": tool.name, "risk": tool.risk, "labels": tool.view.labels}
                | {"over_threshold": coverage.is_risky, "entries": entries}
            )
    if as_json:
        print_json({"tools": tools, "problems": problems})
    else:
        print_table(
            ("tool", "risk", "labels", "covered by"), map(_covered, tools), empty="There are no tools."
        )
        for problem in problems:
            say(f"error: {problem}")
    if problems:
        raise typer.Exit(1)


@app.command()
def replay(
    file: Annotated[
        Path | None, typer.Argument(help="Conversations, as JSON Lines. By default, the store's records.")
    ] = None,
    since: Annotated[str | None, typer.Option(help=TIME_HELP)] = None,
    tenant: TenantOption = None,
    config: ConfigOption = None,
    app: AppOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what the policy would have refused or held. It runs no handler, and writes nothing."""
    if file and (since or tenant):
        raise ToolcribError(
            "--since and --tenant choose among the store's records. Leave them out with a file."
        )
    with opened(config, app, store=False) as at, closing(at.host.replay()) as judge:
        report = _report(judge, _past_calls(at, file, since, tenant, is_app=bool(app)))
    if as_json:
        print_json(report)
    else:
        _print_report(report)


def _covered(tool: dict[str, Any]) -> tuple[object, ...]:
    names = [each["name"] + " (not enforced)" * (not each["enforced"]) for each in tool["entries"]]
    names += ["threshold"] * tool["over_threshold"]
    return tool["tool"], tool["risk"], ", ".join(tool["labels"]) or None, ", ".join(names) or "nothing"


def _past_calls(
    at: Opened, file: Path | None, since: str | None, tenant: str | None, *, is_app: bool
) -> Iterable[PastCall]:
    from toolcrib.api.host import first_id_at
    from toolcrib.review.past_calls import calls_in_file

    if file:
        return calls_in_file(file)
    when = read_time(since) if since else datetime.min
    first = first_id_at(clock.moment() - when if isinstance(when, timedelta) else when)
    return at.host.recorded_calls(first, at.tenant(tenant), None if is_app else at.config.store())


def _report(judge: Replay, calls: Iterable[PastCall]) -> dict[str, Any]:
    totals = Counter(
        dict.fromkeys(("calls", "skipped", "refused", "refused_that_took_effect", "held", "unjudged"), 0)
    )
    entries: dict[str, dict[str, Any]] = {}
    for call in calls:
        findings = judge.judge(call)
        effects = {each.effect for each in findings or () if each.enforced}
        is_refused = bool(effects & {"denied", "rate_limited"})
        totals.update(
            calls=1,
            skipped=findings is None,
            refused=is_refused,
            refused_that_took_effect=is_refused and call.status == "ok",
            held="held" in effects,
            unjudged=any(each.effect == "unjudged" for each in findings or ()),
        )
        for name, effect, enforced, why in findings or ():
            empty = {"entry": name, "enforced": enforced, **dict.fromkeys(_EFFECTS, 0), "calls": []}
            entry = entries.setdefault(name, empty)
            entry[effect] += 1
            entry["calls"].append(
                {"id": call.id, "conversation": call.scope.id or None, "tool": call.tool}
                | {"was": call.status, "effect": effect, "why": why}
            )
    return {**totals, "entries": list(entries.values())}


def _print_report(report: dict[str, Any]) -> None:
    say(
        "Of {calls} calls, {refused} would have been refused "
        "({refused_that_took_effect} of them had taken effect) "
        "and {held} held for approval.".format_map(report)
    )
    if report["unjudged"]:
        say(f"For {report['unjudged']}, the record lacks what an entry needs.")
    if report["skipped"]:
        say(
            f"{report['skipped']} would not have reached the policy: "
            "no such tool, invalid, or refused before it."
        )
    for entry in report["entries"]:
        counts = ", ".join(f"{entry[effect]} {effect}" for effect in _EFFECTS if entry[effect])
        say(f"\n{entry['entry']}{'' if entry['enforced'] else ' (not enforced)'}: {counts}")
        for call in sorted(entry["calls"], key=lambda call: call["effect"] != "unjudged")[:_EXAMPLES]:
            say("  {id}  {tool}  was {was}, now {effect}  {why}".format_map(call).rstrip())
        if (more := len(entry["calls"]) - _EXAMPLES) > 0:
            say(f"  and {more} more, which --json lists")
