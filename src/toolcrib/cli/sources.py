"""Upstreams: taking over a client's MCP servers, and reviewing what upstreams have changed."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated, Any

import typer

from toolcrib.base.errors import ToolcribError
from toolcrib.cli.context import AppOption, ConfigOption, JsonOption, opened
from toolcrib.cli.printing import print_json, print_table, say, warnings_shown

if TYPE_CHECKING:
    from toolcrib.sources.changes import Held

app = typer.Typer()
changes = typer.Typer(
    no_args_is_help=True, help="Review tools that are held because their upstream changed them."
)
app.add_typer(changes, name="changes")


@app.command("import")
def import_servers(
    file: Annotated[Path, typer.Argument(help="A client's JSON or TOML file that lists MCP servers.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the sources, and change nothing.")
    ] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Add an MCP client's servers to the config. Credentials become variables, and nothing is started."""
    from toolcrib.sources.clients import convert
    from toolcrib.sources.config import read_config

    path = config or Path("toolcrib.toml")
    found = convert(file, read_config(path).table("sources") if path.exists() else ())
    if found.sources and not dry_run:
        _append(path, found.as_toml())
    if as_json:
        return print_json(asdict(found))
    say(found.as_toml().strip() if dry_run else f"Added to {path}: {', '.join(found.sources) or 'nothing'}.")
    for name, reason in found.skipped.items():
        say(f"Skipped {name}: {reason}.", err=dry_run)
    for name, settings in found.left_out.items():
        say(f"Not carried over for {name}: {', '.join(settings)}.", err=dry_run)
    for name, places in found.not_enforced.items():
        say(
            f"Not enforced for {name}: {', '.join(places)}. The client may hide its tools or ask first. "
            'To do the same, set exclude, or risk = "high".',
            err=dry_run,
        )
    for variable, source in found.variables.items():
        say(f"Set {variable} in the environment for {source}. Its value was not copied.", err=dry_run)
    for name, steps in found.to_do.items():
        say(f"For {name}: " + "; ".join(steps), err=dry_run)
    return None


def _append(path: Path, tables: str) -> None:
    from toolcrib.base.text import read_text
    from toolcrib.base.toml import parse_toml

    text = (read_text(path).rstrip("\n") if path.exists() else 'store = "toolcrib.db"') + "\n" + tables
    try:
        parse_toml(text)
        path.write_bytes(text.encode())
    except (OSError, ValueError) as error:
        raise ToolcribError(
            f"Cannot add to {path}: {error}. With --dry-run the sources are printed."
        ) from error


@app.command()
def sources(as_json: JsonOption = False, config: ConfigOption = None, app: AppOption = None) -> None:
    """List the upstreams, with the reason for each tool that was skipped."""
    with warnings_shown("toolcrib.oauth"), opened(config, app) as at:
        found = [source.summary() for source in at.runtime.sources]
    if as_json:
        return print_json(found)
    rows = ((s["name"], s["tools"], len(s["skipped"]), _state(s)) for s in found)
    print_table(("source", "tools", "skipped", "state"), rows, empty="There are no MCP or OpenAPI sources.")
    for source in found:
        for name, reason in source["skipped"].items():
            say(f"{source['name']}: skipped {name}: {reason}")
    return None


def _state(source: dict[str, Any]) -> str:
    if source.get("awaits_login"):
        return f"nobody has connected: toolcrib login {quote(source['name'])}"
    return source["problem"] or "in service"


@changes.command("list")
def list_changes(as_json: JsonOption = False, config: ConfigOption = None, app: AppOption = None) -> None:
    """Show what changed in each held tool."""
    from toolcrib.sources.changes import held_changes

    with opened(config, app) as at:
        found = held_changes(at.runtime.catalog)
        for source in at.runtime.sources:
            if source.problem:
                say(f"{source.name} could not be asked: {source.problem}", err=True)
    if as_json:
        return print_json([held.as_json() for held in found])
    for held in found:
        _show(held)
    return None if found else say("Nothing is held.")


@changes.command()
def accept(
    name: str,
    version: Annotated[
        str, typer.Argument(help="The version that you reviewed, so that no later one passes.")
    ],
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Put a held version in service, in every process; or accept that a tool has lost its handler."""
    with opened(config, app) as at:
        if not at.runtime.get(name, version).state.held and at.runtime.get(name).spec.handler:
            raise ToolcribError(f"Version {version} of {name} is not held. See: toolcrib changes list")
        at.registry.accept(name, version, by=at.operator)
        served = at.runtime.get(name)
    say(f"Version {version} of {name} is accepted.")
    if served.state.held:
        say(f"Its upstream has changed it again, and version {served.version} is held.")
        raise typer.Exit(1)


def _show(held: Held) -> None:
    old, new = held.accepted, held.proposed
    say(f"{new.name}: version {old.version} ({old.risk} risk) -> {new.version} ({new.risk} risk)")
    if not held.is_served:
        say("    The tool is pinned to another version.")
    say(held.diff)
    # Quoted, since the upstream chose the name and the line is meant for pasting into a shell.
    say(f"    To accept it: toolcrib changes accept {quote(new.name)} {new.version}\n")
