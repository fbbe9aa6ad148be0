"""`toolcrib mcp`, and the snippet that connects a client to it."""

from __future__ import annotations

import logging
import shlex
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote, urlsplit

import typer

from toolcrib.base.errors import ToolcribError, needs_extra
from toolcrib.cli.context import AppOption, ConfigOption, SceneOption, opened
from toolcrib.cli.printing import say
from toolcrib.server.mcp import snippets

if TYPE_CHECKING:
    from toolcrib.approvals.approval import Approval
    from toolcrib.cli.context import Opened

app = typer.Typer(name="mcp")

OnDemandOption = Annotated[
    bool, typer.Option("--on-demand", help="List search_tools and call_tool in place of every tool.")
]
PortableNamesOption = Annotated[
    bool, typer.Option("--portable-names", help="For a client that refuses dots or long names.")
]


@app.callback(invoke_without_command=True)
def mcp(
    context: typer.Context,
    scene: SceneOption = None,
    on_demand: OnDemandOption = False,
    portable_names: PortableNamesOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Serve the tools to one MCP client over stdio, as [local] in the config."""
    if context.invoked_subcommand:
        # Options count on either side of the subcommand's name.
        context.default_map = {context.invoked_subcommand: context.params}
        return
    import asyncio

    from toolcrib.cli.hangup import reloading_on_hangup

    with needs_extra("mcp"):
        from toolcrib.server.mcp import stdio
        from toolcrib.server.mcp.client import Client

    if sys.stdin.isatty():
        say("This is for an MCP client to start. `toolcrib mcp snippet` prints its config.", err=True)
    pipes = stdio.claim_pipes()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    with opened(config, app, long_lived=True) as here:
        here.runtime.catalog.scenes.scope(scene)  # A wrong name ends the command now, not each request.
        where = partial(_where, here, _registry_options(config, app))
        client = Client(here.local, scene, on_demand, where, portable_names=portable_names)
        with reloading_on_hangup(here.runtime):
            asyncio.run(stdio.serve(here.registry, client, pipes))


@app.command()
def snippet(
    client: Annotated[str, typer.Argument(help=f"One of: {', '.join(snippets.CLIENTS)}.")] = "generic",
    url: Annotated[
        str | None, typer.Option(help="Connect to the `toolcrib serve` at this address, not over stdio.")
    ] = None,
    scene: SceneOption = None,
    on_demand: OnDemandOption = False,
    portable_names: PortableNamesOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Print what to paste into an MCP client's config."""
    from toolcrib.sources.config import read_config

    if client not in snippets.CLIENTS:
        raise ToolcribError(
            f"There is no snippet for {client!r}. Choose from: {', '.join(snippets.CLIENTS)}."
        )
    advice = f"Add this to {snippets.CLIENTS[client].file}."
    if url:
        print(snippets.for_url(client, _endpoint(url, scene, on_demand)))
        advice += f" Set {snippets.KEY_VARIABLE} to a key from `toolcrib keys create NAME`."
        advice += (
            " Set portable_names = true under [server] in the server's config." if portable_names else ""
        )
    else:
        if config or not app:
            read_config(config or "toolcrib.toml")  # A client would only say that the server has stopped.
        # A client starts it in any folder and with any PATH. -P keeps that folder's modules out.
        command = [sys.executable, "-P", "-m", "toolcrib", "mcp", *_registry_options(config, app)]
        command += [*(["--scene", scene] if scene else []), *(["--on-demand"] if on_demand else [])]
        command += ["--portable-names"] if portable_names else []
        print(snippets.for_command(client, command, {"PYTHONPATH": str(Path.cwd())} if app else {}))
    say(advice, err=True)


def _registry_options(config: Path | None, app: str | None) -> list[str]:
    file = (config or Path("toolcrib.toml")).expanduser().absolute()
    return [*(["--config", str(file)] if config or not app else []), *(["--app", app] if app else [])]


def _endpoint(url: str, scene: str | None, on_demand: bool) -> str:
    if not url.startswith(("http://", "https://")) or urlsplit(url).query:
        raise ToolcribError(f"--url must be like http://127.0.0.1:8000, not {url!r}.")
    parts = urlsplit(url)
    path = parts.path.rstrip("/").removesuffix("/mcp") + "/mcp" + (f"/{quote(scene)}" if scene else "")
    return parts._replace(path=path, query="on_demand=true" if on_demand else "").geturl()


def _where(here: Opened, options: list[str], approval: Approval) -> str:
    if here.host.is_in_memory:
        return "Nobody can decide it from outside, since this registry is in memory: it needs a store."
    if approval.second_factor:
        return "It needs a second factor, so a person decides it in the web console of `toolcrib serve`."
    command = shlex.join(["toolcrib", "approvals", "approve", approval.id, *options])
    return f"A person decides it in a terminal, with `{command}`. Do not run that yourself."
