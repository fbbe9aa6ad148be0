"""The server's API keys."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from toolcrib.base.errors import ToolcribError
from toolcrib.cli.context import AppOption, ConfigOption, JsonOption, Opened, TenantOption, opened
from toolcrib.cli.printing import local_time, print_json, print_table, say
from toolcrib.cli.times import TIME_HELP, read_deadline

if TYPE_CHECKING:
    from toolcrib.api.host import Keys

app = typer.Typer(name="keys", no_args_is_help=True, help="Create, list and revoke the server's API keys.")


@app.command()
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


@app.command("list")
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


@app.command()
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
