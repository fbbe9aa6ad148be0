"""Looking at tools: list, show, export, health."""

import json
from typing import Annotated

import typer

from toolcrib.cli.context import AppOption, ConfigOption, JsonOption, SceneOption, opened
from toolcrib.cli.printing import compact, print_json, print_table, say

app = typer.Typer()


@app.command("list")
def list_tools(
    scene: SceneOption = None,
    group: Annotated[str | None, typer.Option(help="Only this group.")] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """List every tool, with its risk and whether you can call it."""
    from toolcrib.tools.definitions.tool import ToolVersion, tool_data

    with opened(config, app) as at:
        catalog, local = at.runtime.catalog, at.local
        scope = catalog.scenes.scope(scene, group)
        # Those with no details stand for a server's resources and prompts.
        apps = [tool for tool in list(catalog.unlisted.values()) if tool.spec.definition.details is not None]
        tools = catalog.within(scene, group) + [tool for tool in apps if tool.is_within(scope)]
        for source in at.runtime.sources:
            if source.problem:
                say(f"The source {source.name} is down: {source.problem}", err=True)

    def state(tool: ToolVersion) -> str:
        if tool.outage():
            return "held" if tool.state.held else "out of service" if tool.shared.enabled else "disabled"
        if tool in apps:
            return "only for its app"
        if not tool.permits(local):
            return f"needs role {' or '.join(tool.spec.options.roles)}"
        if not at.runtime.permits(local, tool):
            return "denied by the policy"
        return "ready" if tool.spec.handler else "no handler"

    if as_json:
        return print_json([tool_data(tool) | ({"app_only": True} if tool in apps else {}) for tool in tools])
    rows = ((t.name, t.version, t.risk, ",".join(t.groups), state(t), t.description) for t in tools)
    return print_table(("name", "version", "risk", "groups", "state", "description"), rows, empty="No tools.")


@app.command()
def show(
    name: str,
    version: Annotated[str | None, typer.Option(help="Another version than the one served.")] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Show one tool: its options, and the schema that is enforced."""
    from toolcrib.tools.definitions.tool import tool_data

    with opened(config, app) as at:
        data = tool_data(at.runtime.get(name, version))
    if as_json:
        return print_json(data)
    say(f"{data.pop('name')}\n{data.pop('description')}\n")
    parameters = data.pop("parameters")
    for key, value in data.items():
        if value and key != "stats":  # The counts are this process's, which has made no calls.
            say(f"{key}: {compact(value)}")
    return say(f"parameters: {json.dumps(parameters, ensure_ascii=False, indent=2)}")


@app.command()
def export(
    format_argument: Annotated[
        str, typer.Argument(metavar="[FORMAT]", help="openai, openai-responses, anthropic, gemini or mcp.")
    ] = "openai",
    format: Annotated[str | None, typer.Option(help="The same as FORMAT.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Make each tool strict where it can be.")] = False,
    scene: SceneOption = None,
    _: Annotated[bool, typer.Option("--json", help="It always prints JSON.")] = True,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Print the tools that you may call, as an API's `tools` field."""
    with opened(config, app) as at:
        tools = at.registry.tools(scene=scene, principal=at.local)
        print_json(tools.export(format or format_argument, strict=strict))


@app.command()
def health(as_json: JsonOption = False, config: ConfigOption = None, app: AppOption = None) -> None:
    """Run every health check now. Exits 1 if a tool, a source or Redis is unwell."""
    with opened(config, app) as at:
        runtime = at.runtime
        runtime.health.check_now()
        found = [("source", source.name, source.problem) for source in runtime.sources]
        if rates := runtime.shared_rates:
            found.append(("redis", "rate limits", None if rates.is_up() else "each process limits by itself"))
        for tool in list(runtime.catalog.serving.values()):
            trouble = tool.state.unhealthy or (tool.outage() if tool.shared.enabled else None)
            found.append(("tool", tool.name, str(trouble) if trouble else None))
    if as_json:
        print_json(
            [{"kind": kind, "name": name, "healthy": not why, "problem": why} for kind, name, why in found]
        )
    else:
        rows = ((kind, name, f"unhealthy: {why}" if why else "healthy") for kind, name, why in found)
        print_table(("kind", "name", "state"), rows, empty="No tools.")
    raise typer.Exit(any(why for *_, why in found))
