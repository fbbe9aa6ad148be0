"""The options that say which registry a command works on, and opening it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from toolcrib.base.errors import ToolcribError
from toolcrib.cli.printing import say

if TYPE_CHECKING:
    from toolcrib.api.host import Host, Runtime
    from toolcrib.api.registry import ToolRegistry
    from toolcrib.base.calls import Principal
    from toolcrib.sources.config import Config

ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", envvar="TOOLCRIB_CONFIG", help="The config file.  [default: toolcrib.toml]"),
]
AppOption = Annotated[
    str | None,
    typer.Option("--app", metavar="MODULE:REGISTRY", help="A registry in your code, instead of a config."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
SceneOption = Annotated[str | None, typer.Option("--scene", help="Only this scene or group.")]
ConversationOption = Annotated[
    str | None, typer.Option("--conversation", metavar="ID", help="As part of this conversation.")
]
TenantOption = Annotated[
    str | None, typer.Option("--tenant", help="The tenant.  [default: that of [local], if any]")
]
StoreOption = Annotated[
    str | None, typer.Option("--store", metavar="PATH_OR_URL", help="A store, instead of the config's.")
]
KeyOption = Annotated[
    str | None,
    typer.Option(
        "--key-env", metavar="NAME", help="A variable that holds the audit key, instead of the config's."
    ),
]


class Opened(NamedTuple):
    registry: ToolRegistry
    config: Config
    """Empty with `--app`, unless `--config` is given too."""
    host: Host

    @property
    def runtime(self) -> Runtime:
        return self.host.runtime

    @property
    def local(self) -> Principal:
        """Who makes calls from the command line."""
        return self.config.local()

    @property
    def operator(self) -> Principal:
        """Who decides and manages. Whoever can open the store may: this puts a name on record."""
        from toolcrib.base.calls import Principal

        return Principal(operator_id(), ["approver", *self.host.approving_roles], tenant=self.tenant())

    def tenant(self, named: str | None = None) -> str | None:
        """The tenant that a command keeps to. Where [local] has one, no other can be named."""
        from toolcrib.base.calls import checked_id

        own = self.local.tenant
        if named is None or named == own:
            return own
        self.require_no_tenant()
        return checked_id("A tenant", named, 200)

    def require_no_tenant(self) -> None:
        require_no_tenant(self.config)

    def owner(self, call_id: str) -> Principal | None:
        """The `principal` with which to follow a call. It finds none of another tenant's."""
        from toolcrib.approvals.access import ADMIN

        if self.tenant() is None:
            return None
        return self.runtime.calls.scope(replace(self.operator, roles=(ADMIN,)), call_id)

    def conversation(self, id: str | None) -> AbstractContextManager[object]:
        return nullcontext() if id is None else self.registry.conversation(id, principal=self.local)


def require_no_tenant(config: Config) -> None:
    """For what reaches beyond any one tenant."""
    from toolcrib.base import reasons

    if (tenant := config.local().tenant) is not None:
        raise ToolcribError(reasons.OUTSIDE_TENANT(id="[local]", tenant=tenant))


def bare_store(store: str | None, config: Path | None, key_env: str | None) -> tuple[str, bytes]:
    """A store's location and audit key, for a command that opens no registry on it."""
    from toolcrib.api.host import key_bytes

    location, settings = store_location(store, config)
    return location, key_bytes(variable(key_env) if key_env else settings.audit_key())


def store_location(store: str | None, config: Path | None) -> tuple[str, Config]:
    from toolcrib.sources.config import Config, read_config

    if store is not None and config is None and not Path("toolcrib.toml").exists():
        return store, Config(Path.cwd() / "toolcrib.toml", {})
    settings = read_config(config or "toolcrib.toml")
    require_no_tenant(settings)
    return settings.store() if store is None else store, settings


def variable(name: str) -> str:
    if name not in os.environ:
        raise ToolcribError("No environment variable has the name given. Give a name, not the key itself.")
    return os.environ[name]


def operator_id() -> str:
    from toolcrib.sources.config import os_user

    return f"operator:{os_user()}"


@contextmanager
def opened(
    config: Path | None,
    app: str | None,
    *,
    long_lived: bool = False,
    sources: bool = True,
    store: bool = True,
    strict: bool = True,
) -> Iterator[Opened]:
    """Only a long-lived command takes background calls from the queue.

    One that needs just the store passes `sources=False`, so that a broken source cannot get in its way.
    One that must leave the store as it is passes `store=False`, and one that reports mistakes `strict=False`.
    """
    from toolcrib.api.host import Host
    from toolcrib.api.registry import ToolRegistry, registry_from
    from toolcrib.sources.config import Config, read_config

    settings = (
        Config(Path.cwd() / "toolcrib.toml", {})
        if app and not config
        else read_config(config or "toolcrib.toml")
    )
    if app and long_lived:
        _say_what_is_ignored(settings, is_read=config is not None)
    data = dict((settings if store else settings.without_store()).data)
    if not sources:
        left_out = ("sources", "scenes", "tools", "middleware")
        data = {key: value for key, value in data.items() if key not in left_out}
    if not long_lived:
        data.pop("retention", None)
        data["limits"] = settings.table("limits") | {"background_workers": 0}
    with redirect_stdout(sys.stderr):  # A print in the user's module must not spoil JSON output.
        registry = (
            _import_registry(app)
            if app
            else registry_from(
                ToolRegistry, Config(settings.path, data, strict, "all" if sources else "none")
            )
        )
    host = Host(registry)
    if not long_lived:
        host.runtime.queue.workers = 0
    with registry:
        guards = [key for key in ("policy", "tools", "middleware") if key in settings.data]
        if app and sources and guards and host.runtime.loader is None:
            raise settings.error(
                f"with --app, your code makes the registry, so {' and '.join(guards)} here would guard "
                "nothing. Make it with ToolRegistry.from_config, or move them into the code."
            )
        yield Opened(registry, settings, host)


def _say_what_is_ignored(settings: Config, *, is_read: bool) -> None:
    """With --app, the registry comes from code, and only a named config gives the rest."""
    if not is_read and settings.path.exists():
        say(
            f"Warning: with --app, {settings.path.name} is not read, so its [server], [console] and [local] "
            f"do not apply. To use them, add: --config {settings.path.name}",
            err=True,
        )
    elif ignored := [key for key in settings.data if key not in ("server", "console", "local")]:
        say(
            f"Warning: with --app, your code makes the registry, so {settings.path.name} "
            f"does not set: {', '.join(ignored)}.",
            err=True,
        )


def _import_registry(app: str) -> ToolRegistry:
    from toolcrib.api.registry import ToolRegistry
    from toolcrib.sources.modules import import_from

    module, _, name = app.partition(":")
    registry = getattr(import_from(Path.cwd().resolve(), module), name or "registry", None)
    if not isinstance(registry, ToolRegistry):
        raise ToolcribError(f"--app {app}: {module} has no ToolRegistry named {name or 'registry'!r}.")
    return registry
