"""Managing tools like releases. Each change is recorded, and reaches every process that shares the store."""

import typer

from toolcrib.cli.context import AppOption, ConfigOption, JsonOption, opened
from toolcrib.cli.printing import local_time, print_json, print_table, say

app = typer.Typer()


@app.command()
def versions(
    name: str, as_json: JsonOption = False, config: ConfigOption = None, app: AppOption = None
) -> None:
    """List a tool's versions, and what operators have done to it."""
    with opened(config, app) as at:
        history = at.runtime.catalog.history_data(name)
        changes = at.registry.audit.events(tool=name, call_id="")
    if as_json:
        return print_json(history)
    flags = {"served": "served", "pinned": "pinned", "held": "held", "has_handler": "has a handler"}
    rows = (
        (v["version"], v["created_at"][:10], ", ".join(flags[f] for f in flags if v[f]), v["description"])
        for v in history
    )
    print_table(("version", "created", "state", "description"), rows, empty="")
    for event in changes:
        say(f"{local_time(event.at)}  {event.kind} {event.detail}  {event.actor}".rstrip())
    return None


@app.command()
def rollback(name: str, version: str, config: ConfigOption = None, app: AppOption = None) -> None:
    """Pin a tool to a version, in every process."""
    with opened(config, app) as at:
        at.registry.rollback(name, version, by=at.operator)
    say(f"{name} is pinned to version {version}.")


@app.command()
def unpin(name: str, config: ConfigOption = None, app: AppOption = None) -> None:
    """Let each process serve its latest version of a tool again."""
    with opened(config, app) as at:
        at.registry.unpin(name, by=at.operator)
        say(f"{name} is unpinned, and serves version {at.registry.get(name).version} here.")


@app.command()
def enable(name: str, config: ConfigOption = None, app: AppOption = None) -> None:
    """Put a tool back in service."""
    with opened(config, app) as at:
        at.registry.enable(name, by=at.operator)
    say(f"{name} is enabled.")


@app.command()
def disable(name: str, config: ConfigOption = None, app: AppOption = None) -> None:
    """Take a tool out of service, in every process."""
    with opened(config, app) as at:
        at.registry.disable(name, by=at.operator)
    say(f"{name} is disabled.")
