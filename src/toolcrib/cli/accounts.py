"""The console's accounts. Whoever can open the store may manage them, so nobody is locked out for good."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from toolcrib.base.errors import NotFoundError, ToolcribError, needs_extra
from toolcrib.cli.connections import disconnect_for_good
from toolcrib.cli.context import AppOption, ConfigOption, JsonOption, TenantOption, opened
from toolcrib.cli.printing import print_json, print_table, say

if TYPE_CHECKING:
    from toolcrib.api.host import Account, Accounts
    from toolcrib.cli.context import Opened

app = typer.Typer(name="accounts", no_args_is_help=True, help="Manage who can sign in to the web console.")

Roles = Annotated[
    list[str] | None, typer.Option("--role", help="approver, admin, or a role of your own. May be repeated.")
]
Contact = Annotated[str | None, typer.Option(help="An Apprise address for one-time codes.")]


@app.command("list")
def list_accounts(
    tenant: TenantOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Every account, disabled ones too."""
    with opened(config, app, sources=False) as here:
        tenant = here.tenant(tenant)
        found = [account for account in _accounts(here).all() if tenant in (None, account.tenant)]
    if as_json:
        return print_json([_data(account) for account in found])
    rows = ((account.name, account.tenant, _state(account), ", ".join(account.roles)) for account in found)
    return print_table(("name", "tenant", "state", "roles"), rows, empty="There are no accounts.")


@app.command()
def create(
    name: str,
    roles: Roles = None,
    contact: Contact = None,
    tenant: TenantOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Make an account, and print the one-time link with which its owner sets a password."""
    _check_contact(contact)
    with opened(config, app, sources=False) as here:
        account = _accounts(here).create(
            name, roles or (), contact=contact or "", tenant=here.tenant(tenant), by=here.operator.id
        )
        _print_link(here, account, as_json)


@app.command()
def reset(
    name: str,
    factors: Annotated[
        bool, typer.Option("--factors", help="Also remove its authenticators and passkeys.")
    ] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Enable an account, and print a one-time link that sets a new password."""
    with opened(config, app, sources=False) as here:
        account = _accounts(here).change(_reached(here, name), enabled=True, by=here.operator.id)
        if factors:
            with needs_extra("server"):
                second_factors = here.host.second_factors()
            second_factors.reset(account, by=here.operator.id)
        if not account.subject:
            _print_link(here, account, as_json)
        elif as_json:
            print_json(_data(account))
        else:
            say(f"{account.name} is enabled. It uses single sign-on, so there is no link.")


@app.command()
def change(
    name: str,
    roles: Roles = None,
    contact: Contact = None,
    subject: Annotated[
        str | None, typer.Option(help="Who its owner is at the identity provider. It cannot be undone.")
    ] = None,
    config: ConfigOption = None,
    app: AppOption = None,
) -> None:
    """Replace an account's roles or its contact. Empty text removes them."""
    _check_contact(contact)
    with opened(config, app, sources=False) as here:
        name = _reached(here, name)
        if subject is not None:
            _check_joining(here, name, subject, roles)
        account = _accounts(here).change(name, roles=roles, contact=contact, by=here.operator.id)
        if subject is not None:
            for source in _accounts(here).connected_sources(account):
                disconnect_for_good(here, source, account.principal)
            account = _accounts(here).set_subject(name, subject, by=here.operator.id)
            say(f"{account.name} now acts as {account.principal.id}.")
    say(f"{account.name} has the roles: {', '.join(account.roles) or 'none'}.")


@app.command()
def disable(name: str, config: ConfigOption = None, app: AppOption = None) -> None:
    """Sign an account out everywhere, and keep it out."""
    with opened(config, app, sources=False) as here:
        account = _accounts(here).change(_reached(here, name), enabled=False, by=here.operator.id)
    say(f"{account.name} is disabled.")


def _reached(here: Opened, name: str) -> str:
    """Another tenant's account looks just like one that does not exist."""
    from toolcrib.approvals.access import reaches

    if not reaches(here.operator, _accounts(here).get(name).tenant):
        raise NotFoundError(f"There is no account {name!r}.")
    return name


def _check_joining(here: Opened, name: str, subject: str, roles: list[str] | None) -> None:
    """Sign-on looks for an account in the tenant that it is told, and would not find one in another."""
    _accounts(here).check_subject(name, subject, roles)
    tenant, sso = _accounts(here).get(name).tenant, here.config.table("console").get("sso")
    claims = here.config.table("server").get("jwt", {}) | (sso or {})
    if tenant is None and "tenant_claim" in claims:
        problem = f"{name} has no tenant, but tenant_claim gives everybody one"
    elif tenant is not None and claims and "tenant_claim" not in claims:
        problem = f"{name} is in the tenant {tenant!r}, but without tenant_claim sign-on names none"
    else:
        return
    raise ToolcribError(
        f"{problem}, so it cannot be joined. Disable it: its owner gets an account by signing on."
    )


def _check_contact(contact: str | None) -> None:
    """A contact counts as a factor, so one that gets no code would keep its owner from enrolling any."""
    if contact:
        with needs_extra("server"):
            from toolcrib.approvals.notifications.channels import Channel
        try:
            Channel(contact)
        except ValueError as error:
            raise ToolcribError(f"--contact: {error}") from error


def _print_link(here: Opened, account: Account, as_json: bool) -> None:
    from toolcrib.sources.environment import expand

    server = here.config.table("server")
    url = expand(server.get("public_url")) or f"http://localhost:{server.get('port', 8000)}"
    link = f"{url.rstrip('/')}/welcome/{_accounts(here).link('password', account.name, by=here.operator.id)}"
    if as_json:
        print_json(_data(account) | {"link": link})
    else:
        say(link)
        say(
            "It works once, within a day. If the server is elsewhere, set public_url under [server].",
            err=True,
        )


def _state(account: Account) -> str:
    if not account.enabled:
        return "disabled"
    return "active" if account.password_hash or account.subject else "invited"


def _data(account: Account) -> dict[str, object]:
    data = {"name": account.name, "roles": account.roles, "tenant": account.tenant, "state": _state(account)}
    return {**data, "subject": account.subject} if account.subject else {**data}


def _accounts(here: Opened) -> Accounts:
    if here.host.is_in_memory:
        raise ToolcribError(
            "This registry is in memory, so no server could see its accounts. Give it a store."
        )
    return here.host.accounts
