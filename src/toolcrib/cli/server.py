"""`toolcrib serve` and `toolcrib keys`."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from toolcrib.base.errors import ToolcribError, log, needs_extra
from toolcrib.base.messages import Phrase
from toolcrib.cli.context import AppOption, ConfigOption, JsonOption, TenantOption, opened
from toolcrib.cli.printing import local_time, print_json, print_table, say
from toolcrib.cli.times import TIME_HELP, read_deadline

if TYPE_CHECKING:
    from toolcrib.api.host import Keys
    from toolcrib.api.registry import ToolRegistry
    from toolcrib.cli.context import Opened
    from toolcrib.sources.config import Config

# What a demo's server says too, in the demo's language.
_SERVING = Phrase("Serving {count} tools at {url}", "已提供 {count} 个工具，地址是 {url}")
_NO_KEY = Phrase(
    "There is no API key yet. Make one with `toolcrib keys create NAME`.",
    "还没有 API 密钥，可以用 `toolcrib keys create NAME` 创建。",
)

app = typer.Typer()
keys = typer.Typer(no_args_is_help=True, help="Create, list and revoke the server's API keys.")
app.add_typer(keys, name="keys")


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
        from toolcrib.server.service import Service
        from toolcrib.server.serving import Server
        from toolcrib.server.settings import Settings
        from toolcrib.server.tables import check_tables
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


@keys.command()
def create(
    name: str,
    role: Annotated[
        list[str] | None,
        typer.Option(help="A role of your tools, or approver, admin or delegate. May be repeated."),
    ] = None,
    tenant: TenantOption = None,
    expires: Annotated[str | None, typer.Option(help=f"When it stops working. {TIME_HELP}")] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Make a key and print it, this once."""
    from toolcrib.api.host import key_data

    expires_at = None if expires is None else read_deadline(expires)
    with opened(config, app, sources=False) as here:
        secret, key = _keys(here).create(
            name, role or (), tenant=here.tenant(tenant), expires_at=expires_at, by=here.operator.id
        )
    if as_json:
        print_json({"key": secret, **key_data(key)})
    else:
        say(secret)
        say("Keep it now: only its hash is stored.", err=True)


@keys.command("list")
def list_keys(
    tenant: TenantOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Every key with its expiry and last use, revoked ones too."""
    from toolcrib.api.host import key_data

    with opened(config, app, sources=False) as here:
        found = _keys(here).all(here.tenant(tenant))
    if as_json:
        return print_json([key_data(key) for key in found])
    rows = (
        (
            key.name,
            key.id,
            key.tenant,
            local_time(key.created_at),
            local_time(key.expires_at) if key.expires_at else "never",
            local_time(key.last_used_at) if key.last_used_at else "-",
            key.state,
            ", ".join(key.roles),
        )
        for key in found
    )
    return print_table(
        ["name", "id", "tenant", "created", "expires", "last used", "state", "roles"],
        rows,
        empty="There are no keys.",
    )


@keys.command()
def revoke(
    name: Annotated[str, typer.Argument(help="The key's name or id.")],
    as_json: JsonOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Stop a key from working, on every replica within a second."""
    from toolcrib.api.host import key_data

    with opened(config, app, sources=False) as here:
        key = _keys(here).revoke(name, tenant=here.tenant(), by=here.operator.id)
    if as_json:
        print_json(key_data(key))
    else:
        say(f"Revoked {key.name}.")


def _keys(here: Opened) -> Keys:
    if here.host.is_in_memory:
        raise ToolcribError("This registry is in memory, so no server could see its keys. Give it a store.")
    return here.host.keys
