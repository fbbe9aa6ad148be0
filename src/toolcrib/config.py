"""From `toolcrib.toml` to a registry. Paths in it count from its own folder."""

import getpass
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from toolcrib.calls import Principal
from toolcrib.checks import make
from toolcrib.definitions.collecting import build_all
from toolcrib.errors import ToolcribError
from toolcrib.limits import Limits
from toolcrib.policy.entries import KINDS, Policy
from toolcrib.runtime import Runtime
from toolcrib.selection.settings import Selection
from toolcrib.sources.environment import expand
from toolcrib.sources.modules import import_from
from toolcrib.text import did_you_mean, read_text

T = TypeVar("T")

_TEXTS = ("store", "redis")
_TABLES = (
    "sources",
    "scenes",
    "groups",
    "tools",
    "local",
    "policy",
    "limits",
    "selection",
    "server",
    "console",
)
_KINDS = ("module", "file", "builtin", "command", "openapi", "url")
_PATH_KEYS = ("root", "packages", "maildir", "contacts", "url")


@dataclass(frozen=True, slots=True)
class Config:
    path: Path
    data: Mapping[str, Any]

    @property
    def folder(self) -> Path:
        return self.path.parent

    def table(self, name: str) -> dict[str, Any]:
        return dict(self.data.get(name, {}))

    def make(self, factory: Callable[..., T], where: str, table: object) -> T:
        """`checks.make`, with variables filled in and this file named in an error."""
        try:
            return make(factory, where, table, expand)
        except ToolcribError as error:
            raise self.error(str(error)) from error

    def store(self) -> str:
        return _located(self, expand(self.data.get("store", "toolcrib.db")))

    def registry_settings(self) -> dict[str, Any]:
        """The other keywords of `ToolRegistry`."""
        selection = self.table("selection")
        if isinstance(model := selection.get("embeddings"), str) and (self.folder / model).is_dir():
            selection["embeddings"] = str(self.folder / model)
        return {
            "policy": self.policy(),
            "limits": self.make(Limits, "[limits]", self.table("limits")),
            "selection": self.make(Selection, "[selection]", selection),
            "redis": expand(self.data.get("redis", "")) or None,
        }

    def policy(self) -> Policy:
        policy = self.table("policy")
        for field, kind in KINDS.items():
            if not isinstance(tables := policy.get(field, []), list):
                raise self.error(f"write each entry as [[policy.{field}]], with double brackets.")
            policy[field] = [
                self.make(kind, f"[[policy.{field}]] number {place}", table)
                for place, table in enumerate(tables, 1)
            ]
        return self.make(Policy, "[policy]", policy)

    def load_into(self, runtime: Runtime) -> None:
        """Add the tools of every source, and the groups and scenes."""
        _load(runtime, self)

    def local(self) -> Principal:
        """Who the command line and stdio MCP act as."""
        return self.make(Principal, "[local]", {"id": os_user(), **self.table("local")})

    def error(self, message: str) -> ToolcribError:
        return ToolcribError(f"{self.path}: {message}")


def os_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run as a user with no name.
        return "local"


def read_config(path: str | PathLike[str]) -> Config:
    file = Path(path).expanduser().absolute()
    if not file.exists():
        raise ToolcribError(f"There is no config file {file}. `toolcrib init` writes one.")
    try:
        config = Config(file.parent.resolve() / file.name, tomllib.loads(read_text(file)))
    except tomllib.TOMLDecodeError as error:
        raise ToolcribError(f"{file} is not valid TOML: {error}.") from error
    for key, value in config.data.items():
        if key not in (*_TEXTS, *_TABLES):
            raise config.error(f"there is no key {key!r}.{did_you_mean(key, (*_TEXTS, *_TABLES))}")
        if not isinstance(value, str if key in _TEXTS else dict):
            raise config.error(f"{key} must be {'text' if key in _TEXTS else 'a table'}.")
    for section in ("sources", "tools"):
        for name, table in config.table(section).items():
            if not isinstance(table, dict):
                raise config.error(f"{section}.{name} must be a table: [{section}.{name}].")
    return config


def _load(runtime: Runtime, config: Config) -> None:
    catalog = runtime.catalog
    sources = config.table("sources")
    for name, settings in sources.items():
        try:
            catalog.scenes.groups[name] = str(settings.get("description", ""))
            _add_source(runtime, config, name, {k: v for k, v in settings.items() if k != "description"})
        except ToolcribError as error:
            raise type(error)(f"{config.path}: [sources.{name}]: {error}") from error
    for source in runtime.sources:
        source.wait()
    for name, description in config.table("groups").items():
        if not isinstance(description, str):
            raise config.error(f'under [groups], write {name} = "its description".')
        catalog.scenes.groups[name] = description
    for name, groups in config.table("scenes").items():
        if not isinstance(groups, list):
            raise config.error(f'under [scenes], write {name} = ["a group", "another"].')
        for group in groups:
            if not isinstance(group, str) or group not in catalog.scenes.groups:
                near = did_you_mean(str(group), catalog.scenes.groups)
                raise config.error(f"the scene {name!r} names {group!r}, which is no group.{near}")
        runtime.add_scene(name, groups)
    # A misspelt name would leave a tool without the risk or roles that were meant for it.
    served = catalog.serving
    absent = tuple(f"{source.name}__" for source in runtime.sources if source.problem)
    upstreams = tuple(f"{source.name}__" for source in runtime.sources)
    for name, options in config.table("tools").items():
        if options.get("name", name) not in served and not name.startswith(absent):
            # An upstream that drops a tool must not keep every other tool from starting.
            if name.startswith(upstreams) and catalog.has_had(options.get("name", name)):
                continue
            raise config.error(f"[tools.{name}] names no tool.{did_you_mean(name, list(served))}")
    # A rule may be for a tool that code registers later, so only a name that looks misspelt is refused.
    for name in (rule.tool for rule in runtime.policy.rules if isinstance(rule.tool, str)):
        if name in served or name.startswith(absent) or not set(name).isdisjoint("*?["):
            continue
        prefixed = [each for each in served if each.endswith(f"__{name}")]
        meant = prefixed or get_close_matches(name, served, 1, 0.8)
        if meant and not catalog.has_had(name):
            raise config.error(
                f"[[policy.rules]]: there is no tool {name!r}. Did you mean {meant[0]!r}? "
                f"For a tool that is registered later, write a pattern: '{name}*'."
            )
    problems = runtime.dangling()
    if fatal := next((each for each in problems if each.is_fatal), None):
        raise config.error(fatal.message)
    runtime.warn(problems)


def _add_source(runtime: Runtime, config: Config, name: str, settings: dict[str, Any]) -> None:
    kind = next((kind for kind in _KINDS if kind in settings), None)
    overrides = config.table("tools")
    if kind is None:
        raise ToolcribError(f"a source needs one of these keys: {', '.join(_KINDS)}.")
    if kind in ("command", "url", "openapi"):
        importer = import_module(f"toolcrib.sources.{'openapi' if kind == 'openapi' else 'mcp'}")
        importer.attach(runtime, name, settings, folder=config.folder, overrides=overrides)
        return
    if not isinstance(target := expand(settings.pop(kind)), str):
        raise ToolcribError(f"{kind} must be text.")
    if kind == "builtin":
        found = _toolkit(config, target, settings)
    elif settings:
        raise ToolcribError(
            f"a {kind} source has no key {next(iter(settings))!r}. Set options under [tools.NAME]."
        )
    elif kind == "file":
        from toolcrib.definitions.files import read_definitions

        found = read_definitions(config.folder / target)
    else:
        found = import_from(config.folder, target)
    prefix = name if kind == "builtin" else None
    runtime.add(build_all(found, {"group": name}, runtime.limits, prefix=prefix, overrides=overrides))


def _toolkit(config: Config, name: str, settings: dict[str, Any]) -> object:
    from toolcrib import toolkits

    if name not in toolkits.__all__:
        raise ToolcribError(f"there is no builtin {name!r}. Choose from: {', '.join(toolkits.__all__)}.")
    for key in _PATH_KEYS:
        if isinstance(settings.get(key), str):
            value = expand(settings[key]).removeprefix("sqlite:///")
            if "://" not in value:
                settings[key] = _located(config, value)
    return make(getattr(toolkits, name), f"the builtin {name!r}", settings, expand)


def _located(config: Config, location: str) -> str:
    is_path = location not in ("", ":memory:") and "://" not in location
    return str(config.folder / Path(location).expanduser()) if is_path else location
