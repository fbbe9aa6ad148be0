"""Connecting a caller's own account at an upstream, and the key that its tokens are stored under."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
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
        who = _caller(at, caller, tenant)
        with _logins(at, source) as logins, warnings_shown("toolcrib.oauth"):
            logins.log_in(who, show, port, by=at.operator)
    say(f"{who.id} is connected to {source}.")


@app.command()
def logout(
    source: str, caller: CallerOption = None, tenant: TenantOption = None, config: ConfigOption = None
) -> None:
    """Remove a connection, and ask its issuer to revoke the tokens."""
    with opened(config, None, sources=False) as at:
        who = _caller(at, caller, tenant)
        with _logins(at, source) as logins:
            if logins.state(who) == "not_authorized":
                say(f"{who.id} is not connected to {source}.")
                raise typer.Exit(1)
            is_revoked = logins.remove(who, by=at.operator)
    say(f"{who.id} is disconnected from {source}.")
    if not is_revoked:
        say("Its issuer did not confirm that the tokens are revoked. Withdraw the access there too.")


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
