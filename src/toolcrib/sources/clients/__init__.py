"""From the config file of an MCP client to sources in ours."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from toolcrib.base.errors import ToolcribError
from toolcrib.sources.clients.entries import Entry
from toolcrib.sources.clients.layouts import read_client_file, servers_in
from toolcrib.sources.clients.restrictions import restrictions_on
from toolcrib.sources.clients.values import Values


@dataclass(slots=True)
class Conversion:
    sources: dict[str, dict[str, Any]] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    """The variables that stand for credentials, each with the server that had it."""
    skipped: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """By source, the settings that were not carried over."""
    not_enforced: dict[str, list[str]] = field(default_factory=dict)
    """By source, the places in the file that may restrict it, and that were not carried over."""
    to_do: dict[str, list[str]] = field(default_factory=dict)
    """By source, what is left for the user to do."""

    def as_toml(self) -> str:
        return "".join(
            f"\n[sources.{_key(name)}]\n"
            + "".join(f"{key} = {_toml(value)}\n" for key, value in table.items())
            for name, table in self.sources.items()
        )


def convert(path: Path, taken: Collection[str]) -> Conversion:
    """The file's servers as sources, except those whose names are `taken`. No credential is copied."""
    found = Conversion()
    folder = path.absolute().parent
    workspace = folder.parent if folder.name.startswith(".") else folder  # As in .vscode/.
    document = read_client_file(path)
    servers, passed_over = servers_in(document, path)
    for title, entry in servers.items():
        name = re.sub(r"[^\w-]+", "-", str(title)).strip("-") or "server"
        try:
            if name in taken or name in found.sources:
                raise ToolcribError(f"the config already has a source called {name}")
            reader = Entry(entry, Values(name, workspace, dict(found.variables)))
            restrictions = restrictions_on(str(title), document)
            found.sources[name] = reader.as_source(restrictions)
        except ToolcribError as error:
            found.skipped[title] = str(error)
            continue
        found.variables = reader.values.variables
        if unread := reader.unread():
            found.left_out[name] = unread
        if restrictions.ask:
            asked = ", ".join(dict.fromkeys(restrictions.ask))
            reader.to_do.append(
                f"all its tools need approval, since the client restricts {asked}; "
                "to ask about fewer, move its risk to a [tools] table"
            )
        if restrictions.others:
            found.not_enforced[name] = restrictions.others
        if reader.to_do:
            found.to_do[name] = reader.to_do
    for where in passed_over:
        found.skipped[where] = (
            "it is not in the file's main list of servers; import it from a file of its own"
        )
    return found


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _toml(name)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(name)} = {_toml(item)}" for name, item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
