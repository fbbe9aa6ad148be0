"""The stop switch."""

from typing import Annotated

import typer

from toolcrib.cli.context import AppOption, ConfigOption, JsonOption, Opened, opened
from toolcrib.cli.printing import local_time, print_json, print_table, say

app = typer.Typer()

PrincipalOption = Annotated[str | None, typer.Option(help="One caller's id, such as key:bot1.")]
TenantOption = Annotated[str | None, typer.Option(help="That caller's tenant; or, alone, a whole tenant.")]
EveryoneOption = Annotated[bool, typer.Option("--everyone", help="All callers of all tenants.")]


@app.command()
def suspend(
    principal: PrincipalOption = None,
    tenant: TenantOption = None,
    everyone: EveryoneOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Stop one caller, one tenant or everyone, in every process."""
    from toolcrib.api.host import described

    with opened(config, app, sources=False) as at:
        at.registry.suspend(principal=principal, tenant=tenant, everyone=everyone, by=at.operator)
        say(f"Suspended {described(tenant := at.tenant(tenant), principal)}.")
        warn_if_never_called(at, principal, tenant)


@app.command()
def unsuspend(
    principal: PrincipalOption = None,
    tenant: TenantOption = None,
    everyone: EveryoneOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Lift a suspension. Exits with 1 if there was none."""
    from toolcrib.api.host import described

    with opened(config, app, sources=False) as at:
        was_there = at.registry.unsuspend(
            principal=principal, tenant=tenant, everyone=everyone, by=at.operator
        )
        who = described(at.tenant(tenant), principal)
        say(f"Lifted the suspension of {who}." if was_there else f"There is no suspension of {who}.")
        for each in at.registry.suspensions(tenant=at.tenant()):
            say(f"Still suspended: {described(each.tenant, each.principal)}.")
    if not was_there:
        raise typer.Exit(1)


@app.command()
def suspensions(as_json: JsonOption = False, config: ConfigOption = None, app: AppOption = None) -> None:
    """List who is suspended."""
    from toolcrib.api.host import described

    with opened(config, app, sources=False) as at:
        found = at.registry.suspensions(tenant=at.tenant())
    if as_json:
        return print_json(found)
    rows = ((str(described(each.tenant, each.principal)), local_time(each.at), each.by) for each in found)
    return print_table(("who", "since", "by"), rows, empty="Nobody is suspended.")


def warn_if_never_called(at: Opened, principal: str | None, tenant: str | None) -> None:
    """A caller who is named with no tenant has none."""
    if not at.registry.audit.query(
        principal=principal, tenant=tenant or ("" if principal else None), limit=1
    ):
        say("No call of theirs is on record, so check the spelling.", err=True)
