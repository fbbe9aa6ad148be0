"""Reviewing definitions: diff, lint."""

from __future__ import annotations

from collections import Counter
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from toolcrib.base.errors import DefinitionError, ToolcribError
from toolcrib.cli.context import AppOption, ConfigOption, JsonOption, SceneOption, opened
from toolcrib.cli.printing import print_json, say

if TYPE_CHECKING:
    from toolcrib.api.host import Catalog
    from toolcrib.review.findings import Finding
    from toolcrib.tools.definitions.tool import ToolVersion

app = typer.Typer()

Side = Annotated[str, typer.Argument(help="A definitions file, TOOL@VERSION, or TOOL as it is served.")]

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".toml")


@app.command("diff")
def diff_definitions(
    old: Side, new: Side, as_json: JsonOption = False, config: ConfigOption = None, app: AppOption = None
) -> None:
    """Compare definitions by meaning. Exits 1 if a change breaks callers or raises risk."""
    from toolcrib.review.diff import describe, diff
    from toolcrib.tools.definitions.files import read_definitions
    from toolcrib.tools.definitions.wrappings import unwrap

    entries: dict[str, list[dict[str, Any]]] = {}
    named = [side for side in (old, new) if not _is_file(side)]
    with opened(config, app) if named else nullcontext() as at:
        limits = at.runtime.limits if at else None
        if at:
            entries = {side: [describe(_version(at.runtime.catalog, side))] for side in named}
    # Beside one tool, a file stands for its own definition of that tool.
    only = [entry["name"] for [entry] in entries.values()]
    for side in (old, new):
        if side not in entries:
            entries[side] = [e for e in read_definitions(side) if not only or unwrap(e)["name"] in only]
    difference = diff(entries[old], entries[new], limits=limits)
    if as_json:
        print_json(difference.as_json())
    else:
        say(str(difference))
    if difference.breaking:
        raise typer.Exit(1)


@app.command("lint")
def lint_definitions(
    file: Annotated[Path | None, typer.Argument(help="A definitions file. By default, the registry.")] = None,
    off: Annotated[
        list[str] | None, typer.Option(metavar="[TOOL:]RULE", help="Skip a rule. May be repeated.")
    ] = None,
    provider: Annotated[
        str | None, typer.Option(metavar="NAME", help="Also say what this provider would refuse or change.")
    ] = None,
    scene: SceneOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Check definitions for what makes a model choose or call a tool wrongly. Exits 1 on errors."""
    from toolcrib.review.entries import describe
    from toolcrib.review.lint import lint
    from toolcrib.tools.definitions.files import read_definitions

    if file and scene:
        raise ToolcribError("--scene chooses among a registry's tools. Leave it out when linting a file.")
    if file:
        entries, scenes, limits = read_definitions(file), None, None
        tools, dangling = _usable(entries) if provider else [], []
    else:
        with opened(config, app, strict=False) as at:
            tools, scenes = _tools_and_scenes(at.runtime.catalog, scene)
            entries, limits = list(map(describe, tools)), at.runtime.limits
            dangling = at.runtime.registrar.dangling()
    switches = [switch.strip() for listed in off or () for switch in listed.split(",")]
    of_provider = {switch for switch in switches if switch.rpartition(":")[2] == "provider"}
    findings = lint(entries, scenes=scenes, off=set(switches) - of_provider, limits=limits, dangling=dangling)
    if provider and "provider" not in of_provider:
        findings += (
            f for f in _provider_findings(tools, provider) if f"{f.tool}:provider" not in of_provider
        )
    if as_json:
        print_json([finding.as_json() for finding in findings])
    else:
        _print_findings(findings, len(entries))
    if any(finding.severity == "error" for finding in findings):
        raise typer.Exit(1)


def _is_file(side: str) -> bool:
    path = Path(side)
    return path.suffix.lower() in _SUFFIXES or (path.exists() and not path.is_dir())


def _version(catalog: Catalog, side: str) -> ToolVersion:
    if side in catalog.serving or "@" not in side:
        return catalog.get(side)
    name, _, version = side.rpartition("@")
    return catalog.get(name, version)


def _tools_and_scenes(catalog: Catalog, scene: str | None) -> tuple[list[ToolVersion], dict[str, list[str]]]:
    names = [scene] if scene else [*catalog.scenes.scenes, *catalog.scenes.groups]
    return catalog.within(scene), {name: [tool.name for tool in catalog.within(name)] for name in names}


def _usable(entries: list[dict[str, Any]]) -> list[ToolVersion]:
    from toolcrib.base.limits import Limits
    from toolcrib.tools.definitions.building import build_tool

    tools = {}
    for entry in entries:
        with suppress(DefinitionError):  # The linter reports it.
            tool = build_tool(entry, None, {}, Limits())
            tools[tool.name] = tool
    return list(tools.values())


def _provider_findings(tools: list[ToolVersion], provider: str) -> list[Finding]:
    from toolcrib.review import reasons
    from toolcrib.review.findings import Finding
    from toolcrib.tools.providers.checking import check

    return [
        Finding(
            p.tool, "provider", p.severity, p.path, reasons.PROVIDER(keyword=p.keyword, problem=p.message)
        )
        for p in check(tools, provider)
    ]


def _print_findings(findings: list[Finding], tools: int) -> None:
    from toolcrib.tools.arguments.refusals import counted

    by_tool: dict[str, list[Finding]] = {}
    for finding in findings:
        by_tool.setdefault(finding.tool, []).append(finding)
    for name, found in by_tool.items():
        say("(all tools)" if name == "*" else name)
        for finding in found:
            say(f"  {finding.severity} {finding.rule} at {finding.path}\n    {finding.message}")
    counts = Counter(finding.severity for finding in findings)
    totals = [
        counted(counts["error"], "error"),
        counted(counts["warning"], "warning"),
        f"{counts['info']} info",
    ]
    say(f"{counted(tools, 'tool')}: {', '.join(totals) if findings else 'no findings'}.")
