"""`toolcrib serve`."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from toolcrib.base.errors import log, needs_extra
from toolcrib.base.messages import Phrase
from toolcrib.cli.context import AppOption, ConfigOption, opened
from toolcrib.cli.printing import say

if TYPE_CHECKING:
    from toolcrib.api.registry import ToolRegistry
    from toolcrib.sources.config import Config

# What a demo's server says too, in the demo's language.
_SERVING = Phrase("Serving {count} tools at {url}", "已提供 {count} 个工具，地址是 {url}")
_NO_KEY = Phrase(
    "There is no API key yet. Make one with `toolcrib keys create NAME`.",
    "还没有 API 密钥，可以用 `toolcrib keys create NAME` 创建。",
)

app = typer.Typer()


@app.command()
def serve(
    host: Annotated[str | None, typer.Option(help="The address to listen on.  [default: 127.0.0.1]")] = None,
    port: Annotated[int | None, typer.Option(help="0 takes any free port.  [default: 8000]")] = None,
    no_auth: Annotated[
        bool, typer.Option("--no-auth", help="Let anyone on this machine call, with no roles.")
    ] = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Serve the registry over REST and MCP, with the web console."""
    with opened(config, app, long_lived=True) as here:
        run_server(here.registry, here.config, host=host, port=port, auth=False if no_auth else None)


def run_server(
    registry: ToolRegistry,
    config: Config,
    on_ready: Callable[[str], object] = lambda url: None,
    language: str = "en",
    **overrides: object,
) -> None:
    """Serve until a signal comes. `overrides` that are not None take the place of keys in `[server]`."""
    with needs_extra("server"):
        from toolcrib.server.app import check_tables
        from toolcrib.server.service import Service
        from toolcrib.server.serving import Server
        from toolcrib.server.settings import Settings
    from toolcrib.cli.hangup import reloading_on_hangup

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)
    given = {key: value for key, value in overrides.items() if value is not None}

    def settings(config: Config) -> Settings:
        table = {"console": config.table("console")} | config.table("server") | given
        return config.make(Settings, "[server]", table)

    service = Service(registry, settings(config))
    if service.runtime.loader:
        service.runtime.loader.checks.append(lambda config: check_tables(settings(config)))

    def announce() -> None:
        say(_SERVING(language, count=len(service.runtime.catalog.serving), url=server.url), err=True)
        if not service.settings.auth:
            say("Authentication is off: anyone on this machine can call.", err=True)
        elif service.settings.jwt is None and not service.access.keys.active_ids():
            say(_NO_KEY(language), err=True)
        accounts = service.host.accounts
        if service.settings.console.get("enabled", True) and not accounts.has_administrator():
            link = f"{service.console_url}/welcome/{accounts.link('first')}"
            say(f"Create the console's first administrator with this one-time link:\n  {link}", err=True)
        on_ready(service.console_url or server.url)

    server = Server(service, announce)
    with reloading_on_hangup(service.runtime):
        server.run()
