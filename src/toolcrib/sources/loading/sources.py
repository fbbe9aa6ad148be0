"""One `[sources.NAME]` table, made into tools or into a connection that brings them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolcrib.base.checks import make
from toolcrib.base.errors import ToolcribError, needs_extra
from toolcrib.base.misspelling import is_pattern
from toolcrib.base.validation import AnyText, validate
from toolcrib.engine.runtime import Runtime
from toolcrib.sources.config import Config
from toolcrib.sources.environment import expand
from toolcrib.sources.modules import import_from
from toolcrib.tools.definitions.collecting import build_all
from toolcrib.tools.definitions.options import read_options
from toolcrib.tools.definitions.overrides import may_name
from toolcrib.tools.definitions.tool import ToolVersion

if TYPE_CHECKING:
    from toolcrib.sources.settings import Settings
    from toolcrib.sources.upstream import Upstream

_KINDS = ("module", "file", "builtin", "command", "openapi", "url")
_PATH_KEYS = ("root", "packages", "maildir", "contacts", "url")
_ADDED_OPTIONS = ("labels", "mask")
"""What a local source may add to all its tools. Other options' names are toolkits' own settings."""


@dataclass(slots=True, eq=False, repr=False)
class Local:
    """A source whose tools are in this process."""

    origin: object
    """What `found` was made from."""
    found: object
    """A module, a toolkit or definitions."""
    options: object
    tools: list[ToolVersion] = field(default_factory=list)


@dataclass(slots=True, eq=False, repr=False)
class Remote:
    """An MCP server or an HTTP API."""

    origin: object
    """What the connection was made from."""
    upstream: Upstream
    options: object
    settings: Settings

    @property
    def tools(self) -> list[ToolVersion]:
        return self.upstream.tools


def open_source(
    runtime: Runtime,
    config: Config,
    name: str,
    before: Local | Remote | None = None,
    *,
    standby: bool = False,
) -> Local | Remote:
    """`before` itself if nothing differs. If only tool options do, its toolkit or connection is kept.

    A new upstream starts to connect. On `standby` it registers no tool.
    """
    table = {key: value for key, value in config.table("sources")[name].items() if key != "description"}
    with naming(config, name):
        kind = next((kind for kind in _KINDS if kind in table), None)
        if kind is None:
            raise ToolcribError(f"a source needs one of these keys: {', '.join(_KINDS)}.")
        if kind in ("module", "file", "builtin"):
            return _local(runtime, config, name, kind, table, before if isinstance(before, Local) else None)
        settings = _upstream_settings(config, name, kind, table)
        document = kind == "openapi" and _digest(config.folder / Path(settings.own["openapi"]).expanduser())
        origin, options = (settings, document), (settings.options, settings.overrides)
        if isinstance(before, Remote) and before.origin == origin:
            return before if before.options == options else Remote(origin, before.upstream, options, settings)
        upstream = _upstream_class(settings)(runtime, name, replace(settings, standby=standby))
        upstream.start()
        return Remote(origin, upstream, options, settings)


@contextmanager
def naming(config: Config, source: str) -> Iterator[None]:
    try:
        yield
    except ToolcribError as error:
        raise type(error)(f"{config.path}: [sources.{source}]: {error}") from error


def _upstream_settings(config: Config, name: str, kind: str, table: dict[str, Any]) -> Settings:
    from toolcrib.sources.settings import read_settings

    tables = config.table("tools")
    renamed = [str(each["name"]) for key, each in tables.items() if "name" in each and may_name(key, name)]
    overrides = {
        key: each
        for key, each in tables.items()
        if may_name(key, name) or (is_pattern(key) and any(fnmatchcase(new, key) for new in renamed))
    }
    return replace(read_settings(name, kind, table, config.folder), overrides=overrides)


def _upstream_class(settings: Settings) -> type[Upstream]:
    if "openapi" in settings.own:
        with needs_extra("http"):
            from toolcrib.sources.openapi.source import OpenApiSource
        return OpenApiSource
    with needs_extra("mcp"):
        if settings.own.get("auth") == "oauth":
            from toolcrib.sources.mcp.per_account import PerAccountSource

            return PerAccountSource
        from toolcrib.sources.mcp.per_caller import PerCallerSource
        from toolcrib.sources.mcp.source import McpSource
    return PerCallerSource if settings.own.get("per_caller") else McpSource


def _local(
    runtime: Runtime, config: Config, name: str, kind: str, table: dict[str, Any], before: Local | None
) -> Local:
    target = validate(kind, AnyText, expand(table.pop(kind)))
    added = {key: expand(table.pop(key)) for key in _ADDED_OPTIONS if key in table}
    overrides = config.table("tools")
    origin = kind, target, dict(table), kind == "file" and _digest(config.folder / target)
    if before and before.origin == origin:
        if before.options == (added, overrides):
            return before
        found = before.found
    else:
        found = _find(config, kind, target, table)
    prefix = name if kind == "builtin" else None
    read_options(name, added, "Source")
    tools = build_all(found, {"group": name, **added}, runtime.limits, prefix=prefix, overrides=overrides)
    return Local(origin, found, (added, overrides), tools)


def _find(config: Config, kind: str, target: str, table: dict[str, Any]) -> object:
    if kind == "builtin":
        return _toolkit(config, target, table)
    if table:
        raise ToolcribError(
            f"a {kind} source has no key {next(iter(table))!r}. Set options under [tools.NAME]."
        )
    if kind == "module":
        return import_from(config.folder, target)
    from toolcrib.tools.definitions.files import read_definitions

    return read_definitions(config.folder / target)


def _toolkit(config: Config, name: str, settings: dict[str, Any]) -> object:
    from toolcrib import toolkits

    if name not in toolkits.__all__:
        raise ToolcribError(f"there is no builtin {name!r}. Choose from: {', '.join(toolkits.__all__)}.")
    for key in _PATH_KEYS:
        if isinstance(settings.get(key), str):
            value = expand(settings[key]).removeprefix("sqlite:///")
            if "://" not in value:
                settings[key] = config.located(value)
    return make(getattr(toolkits, name), f"the builtin {name!r}", settings, expand)


def _digest(path: Path) -> bytes | None:
    """None for a URL, or for a file whose reader will say what is wrong with it."""
    try:
        return sha256(path.read_bytes()).digest()
    except OSError:
        return None
