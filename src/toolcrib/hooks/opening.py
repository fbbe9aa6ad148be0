"""The backend that one event is judged by: a team's server, or a config without its upstreams."""

import re
import sys
from dataclasses import replace
from pathlib import Path

from toolcrib.base.calls import ANONYMOUS, Principal
from toolcrib.base.own_files import protect
from toolcrib.base.text import read_text
from toolcrib.engine.backend import Backend
from toolcrib.engine.catalog.agent_tools import SOURCE
from toolcrib.tools.definitions.overrides import may_name

_REQUEST_SECONDS = 10
_NEEDED = ("store", "redis", "keys", "audit_key", "local", "policy", "tools", "limits", "middleware")


def remote(url: str, key_file: Path) -> tuple[Backend, Principal]:
    """The key is in a file, since the agent's shell would get any variable that the hook gets."""
    from toolcrib.client.backend import RemoteBackend
    from toolcrib.client.catalog import RemoteCatalog
    from toolcrib.client.connection import Connection

    protect(key_file)
    connection = Connection(url, key := read_text(key_file), _REQUEST_SECONDS)
    return RemoteBackend(connection, RemoteCatalog(connection, key, None)), ANONYMOUS


def local(path: Path) -> tuple[Backend, Principal]:
    """Sources in this process are loaded only if the policy makes lookups, which may need their tools."""
    from toolcrib.api.registry import ToolRegistry, backend_of, registry_from
    from toolcrib.sources.config import read_config

    config = read_config(path)
    sources, tables = config.table("sources"), config.table("tools")
    if SOURCE in sources:
        raise config.error(f"a coding agent's tools have the prefix of [sources.{SOURCE}]. Rename it.")
    if not config.data:
        raise config.error("the file is empty, as it may be while it is being written.")
    if config.store() in ("", ":memory:"):
        raise config.error("a hook is a new process for each event, so its store cannot be in memory.")
    if "redis" not in config.data and any("rate_limit" in tables[e] for e in tables if may_name(e, SOURCE)):
        raise config.error(
            "a hook is a new process for each event, so a rate_limit would never be reached. Use a quota."
        )
    kinds = ("module", "file", "builtin") if re.search(r"\blookup\b", str(config.table("policy"))) else ()
    loaded = {name: table for name, table in sources.items() if not table.keys().isdisjoint(kinds)}
    data = {key: config.data[key] for key in _NEEDED if key in config.data} | {"sources": loaded}
    data["limits"] = config.table("limits") | {"background_workers": 0}
    registry = registry_from(
        ToolRegistry, replace(config, data=data, has_tools="all" if loaded == sources else "some")
    )
    _protect_modules(config.folder, [str(each["module"]) for each in sources.values() if "module" in each])
    return backend_of(registry), config.local()


def _protect_modules(folder: Path, named: list[str]) -> None:
    """Code that toolcrib runs could switch the guard off, and so could a file that stands in for it."""
    for name in named:
        protect(path := folder.joinpath(*name.split(".")))
        protect(f"{path}.py")
    if str(folder) in sys.path:  # First, so that whatever was imported since could have come from there.
        sys.path[:] = [*(each for each in sys.path if each != str(folder)), str(folder)]
        for top in {name.partition(".")[0] for name in sys.modules}:
            package = folder / top / "__init__.py"
            protect(package.parent if package.exists() else package)
            protect(folder / f"{top}.py")
