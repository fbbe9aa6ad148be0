"""Reading `toolcrib.toml`. Paths in it count from its own folder."""

import getpass
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from toolcrib.base.calls import Principal
from toolcrib.base.checks import check_keys, make
from toolcrib.base.errors import ToolcribError
from toolcrib.base.limits import Limits
from toolcrib.base.own_files import protect
from toolcrib.base.text import read_text
from toolcrib.base.toml import parse_toml
from toolcrib.base.validation import AnyText, Must, validate
from toolcrib.policy.entries import KINDS, Policy
from toolcrib.selection.settings import Selection
from toolcrib.sources.environment import expand

T = TypeVar("T")

_Table = Annotated[dict[str, Any], Must("a table")]
_KEYS = {
    **dict.fromkeys(("store", "redis", "keys", "audit_key", "retention"), AnyText),
    **dict.fromkeys(("sources", "scenes", "groups", "tools", "local"), _Table),
    **dict.fromkeys(("policy", "limits", "selection", "server", "console"), _Table),
    "middleware": Annotated[list[Any], Must('a list such as ["module:function"]')],
}


@dataclass(frozen=True)
class Config:
    path: Path
    data: Mapping[str, Any]
    is_strict: bool = True
    """False for a command that lists a policy's mistakes, and makes no call."""
    has_tools: Literal["all", "some", "none"] = "all"
    """Fewer if sources were taken out of `data`, for a hook or for a command that needs only the store."""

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
        return self.located(expand(self.data.get("store", "toolcrib.db")))

    def without_store(self) -> "Config":
        """For what must leave the store as it is."""
        data = {key: value for key, value in self.data.items() if key not in ("audit_key", "keys")}
        return replace(self, data=data | {"store": ":memory:"})

    def audit_key(self) -> str | None:
        return expand(self.data["audit_key"]) if "audit_key" in self.data else self._keys.get("audit_key")

    @cached_property
    def _keys(self) -> dict[str, str]:
        """What the file under `keys` holds. No error quotes it."""
        if "keys" not in self.data:
            return {}
        protect(file := Path(self.located(expand(self.data["keys"]))))
        if not file.exists():
            raise self.error(
                f"there is no key file {file}. Put back your copy of it. "
                "For a new store, `toolcrib init --keys` makes one."
            )
        with suppress(ValueError):
            keys = parse_toml(read_text(file))
            if (
                keys
                and keys.keys() <= {"audit_key", "encryption_key"}
                and all(type(each) is str for each in keys.values())
            ):
                return keys
        raise ToolcribError(f'{file} must have the lines audit_key = "..." and encryption_key = "...".')

    def located(self, location: str) -> str:
        is_path = location not in ("", ":memory:") and "://" not in location
        return str(self.folder / Path(location).expanduser()) if is_path else location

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
            "audit_key": self.audit_key(),
            "encryption_key": self._keys.get("encryption_key"),
            "retention": expand(self.data.get("retention")),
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
    protect(file)
    try:
        config = Config(file.parent.resolve() / file.name, parse_toml(read_text(file)))
    except ValueError as error:
        raise ToolcribError(f"{file} is not valid TOML: {error}.") from error
    check_keys(str(config.path), config.data, _KEYS)
    for key, value in config.data.items():
        validate(f"{config.path}: {key}", _KEYS[key], value)
    for section in ("sources", "tools"):
        for name, table in config.table(section).items():
            validate(f"{config.path}: [{section}.{name}]", _Table, table)
    return config
