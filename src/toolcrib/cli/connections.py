"""Connecting a caller's own account at an upstream, and the key that its tokens are stored under."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from toolcrib.base.errors import ToolcribError
from toolcrib.cli.context import ConfigOption, Opened, TenantOption, opened
from toolcrib.cli.printing import say, warnings_shown

if TYPE_CHECKING:
    from toolcrib.base.calls import Principal
    from toolcrib.sources.oauth.logins import Logins

app = typer.Typer()

CallerOption = Annotated[
    str | None, typer.Option("--caller", metavar="ID", help="Whose connection.  [default: the id of [local]]")
]


@app.command()
def login(
    source: str,
    caller: CallerOption = None,
    tenant: TenantOption = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="Where the browser comes back. 0 takes a free port.")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the link too.")] = True,
    config: ConfigOption = None,
) -> None:
    """Connect an account at a source that has auth = "oauth", through a browser on this machine."""

    async def show(url: str) -> None:
        import threading
        import webbrowser

        say(f"To connect {source}, open: {url}", err=True)
        if browser:  # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    with opened(config, None, sources=False) as at:
        named = _caller(at, caller, tenant)
        who = _only(_in_tenants(at, named) or [named])
        with _logins(at, source) as logins, warnings_shown("toolcrib.oauth"):
            logins.log_in(who, show, port, by=at.operator)
    say(f"{who.id} is connected to {source}.")


@app.command()
def logout(
    source: str, caller: CallerOption = None, tenant: TenantOption = None, config: ConfigOption = None
) -> None:
    """Remove a connection, and ask its issuer to revoke the tokens."""
    with opened(config, None, sources=False) as at:
        named = _caller(at, caller, tenant)
        with _logins(at, source) as logins:
            for callers in ([named], _in_tenants(at, named)):
                if connected := [each for each in callers if logins.state(each) != "not_authorized"]:
                    who = _only(connected)
                    return _say_disconnected(who, source, logins.remove(who, by=at.operator))
    hint = "" if named.tenant else " If they are in a tenant, name it with --tenant."
    say(f"{named.id} is not connected to {source}.{hint}")
    raise typer.Exit(1)


@app.command()
def rekey(config: ConfigOption = None) -> None:
    """Encrypt all stored tokens and other secrets under the first encryption key."""
    with opened(config, None, sources=False) as at:
        at.require_no_tenant()
        done, unreadable = at.host.encrypt_again()
    say(f"Encrypted under the first key: {done}.")
    if unreadable:
        say(f"Left alone, since no key decrypts them: {unreadable}. Add their key, and run this again.")
        raise typer.Exit(1)


def disconnect_for_good(at: Opened, source: str, who: Principal) -> None:
    """For an id that is about to end. What cannot be revoked here is deleted with it."""
    is_revoked = False
    with suppress(ToolcribError), _logins(at, source) as logins:
        is_revoked = logins.remove(who, by=at.operator)
    _say_disconnected(who, source, is_revoked)


def _say_disconnected(who: Principal, source: str, is_revoked: bool) -> None:
    say(f"{who.id} is disconnected from {source}.")
    if not is_revoked:
        say("Its issuer did not confirm that the tokens are revoked. Withdraw the access there too.")


@contextmanager
def _logins(at: Opened, name: str) -> Iterator[Logins]:
    """Only this source is opened, so that another, broken one cannot get in the way."""
    from toolcrib.base.text import did_you_mean
    from toolcrib.sources.environment import expand
    from toolcrib.sources.loading.sources import Remote, open_source

    if name not in (tables := at.config.table("sources")):
        raise ToolcribError(f"There is no source {name!r}.{did_you_mean(name, tables)}")
    if expand(tables[name].get("auth")) != "oauth":
        raise ToolcribError(f'Nobody logs in to {name}: [sources.{name}] does not have auth = "oauth".')
    source = open_source(at.runtime, at.config, name, standby=True)
    assert isinstance(source, Remote) and source.upstream.logins, "No other kind of source takes that key."
    with closing(source.upstream):
        source.upstream.wait()  # Its answer to a stranger may say where to sign in.
        yield source.upstream.logins


def _caller(at: Opened, id: str | None, tenant: str | None) -> Principal:
    from toolcrib.base.calls import Principal

    return Principal(at.local.id if id is None else id, tenant=at.tenant(tenant))


def _in_tenants(at: Opened, caller: Principal) -> list[Principal]:
    """A caller who was named without a tenant, in that of each account or key with their id."""
    from toolcrib.api.host import KEY_PREFIX

    if caller.tenant:
        return []
    tenants = [each.tenant for each in at.host.accounts.all() if each.principal.id == caller.id]
    tenants += [
        key.tenant for key in at.host.keys.all() if KEY_PREFIX + key.name == caller.id.partition("/")[0]
    ]
    return [replace(caller, tenant=tenant) for tenant in dict.fromkeys(tenants)]


def _only(callers: list[Principal]) -> Principal:
    if len(callers) > 1:
        tenants = ", ".join(each.tenant or "none" for each in callers)
        raise ToolcribError(f"{callers[0].id} is in several tenants ({tenants}). Name one with --tenant.")
    return callers[0]
