"""From the `mcpServers` file of an MCP client to sources in our config."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from toolcrib.definitions.files import read_document
from toolcrib.errors import ToolcribError

# Wider than what is masked in results: a wrong guess here costs one variable, not a garbled answer.
_SECRET_NAME = re.compile(
    r"token|secret|passw|credential|cookie|auth(?!or\b)|key$|(\b|_)(pat|pass|pwd)$", re.I
)
_SECRET_VALUE = re.compile(r"\b(Bearer|Basic) +(?P<secret>[^\s\"']+)")
_PASSWORD = re.compile(r"://[^/:@\s]*:(?P<secret>[^/@\s]+)@")
_ASSIGNMENT = re.compile(r"(?P<name>[\w-]+)=(?P<secret>[^&\s]+)")
_EDITOR_VARIABLE = re.compile(r"\$\{(?:env:(\w+)|input:([^}]+))\}")
_ADDRESS_KEYS = ("url", "serverUrl", "httpUrl")


@dataclass(slots=True)
class Conversion:
    sources: dict[str, dict[str, Any]] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    """The variables that stand for credentials, each with the server that had it."""
    skipped: dict[str, str] = field(default_factory=dict)

    def as_toml(self) -> str:
        return "".join(
            f"\n[sources.{_key(name)}]\n"
            + "".join(f"{key} = {_toml(value)}\n" for key, value in table.items())
            for name, table in self.sources.items()
        )


def convert(path: Path, taken: Collection[str]) -> Conversion:
    """The file's servers as sources, except those whose names are `taken`. No credential is copied."""
    found = Conversion()
    for title, entry in _servers(path).items():
        name = re.sub(r"[^\w-]+", "-", title).strip("-") or "server"
        try:
            if name in taken or name in found.sources:
                raise ToolcribError(f"the config already has a source called {name}")
            variables = dict(found.variables)
            found.sources[name] = _Entry(name, path, variables).as_source(entry)
            found.variables = variables
        except ToolcribError as error:
            found.skipped[title] = str(error)
    return found


def _servers(path: Path) -> dict[str, Any]:
    document = read_document(path)
    if isinstance(document, dict):
        holder = document["mcp"] if isinstance(document.get("mcp"), dict) else document
        if isinstance(servers := holder.get("mcpServers", holder.get("servers")), dict):
            return servers
    raise ToolcribError(
        f'{path} lists no MCP servers: it should be like {{"mcpServers": {{"time": {{...}}}}}}.'
    )


@dataclass(slots=True)
class _Entry:
    source: str
    path: Path
    variables: dict[str, str]

    def as_source(self, entry: Any) -> dict[str, Any]:
        if not isinstance(entry, dict):
            raise ToolcribError("its entry is not an object")
        if entry.get("disabled") is True or entry.get("enabled") is False:
            raise ToolcribError("it is disabled")
        if "sse" in (entry.get("type"), entry.get("transport")):
            raise ToolcribError("it uses the retired HTTP+SSE transport; most servers also have a /mcp URL")
        table: dict[str, Any]
        if url := next((entry[key] for key in _ADDRESS_KEYS if entry.get(key)), None):
            table = {"url": self._text(url), "headers": self._table(entry, "headers")}
        elif isinstance(entry.get("command"), str) and entry["command"]:
            words = [entry["command"], *_part(entry, "args", list)]
            if "mcp" in words and any(Path(str(word)).stem == "toolcrib" for word in words):
                raise ToolcribError("it is toolcrib itself")
            command = [
                self._text(word, name=before if re.fullmatch(r"--[\w-]+", before) else "")
                for before, word in zip(["", *map(str, words)], words, strict=False)
            ]
            table = {
                "command": command,
                "env": self._table(entry, "env"),
                "cwd": self._text(entry.get("cwd") or ""),
            }
        else:
            raise ToolcribError("it has neither a command nor a url")
        table["exclude"] = list(map(str, _part(entry, "disabledTools", list)))
        return {key: value for key, value in table.items() if value}

    def _table(self, entry: Mapping[str, Any], key: str) -> dict[str, str]:
        given = _part(entry, key, dict)
        return {name: self._text(value, name) for name, value in given.items() if value is not None}

    def _text(self, value: Any, name: str = "") -> str:
        """A value as our config spells it. `name` is that of its variable, header or flag."""
        text = value if isinstance(value, str) else json.dumps(value)
        workspace = self.path.absolute().parent
        workspace = workspace.parent if workspace.name.startswith(".") else workspace  # As in .vscode/.
        text = text.replace("${workspaceFolder}", str(workspace)).replace("${userHome}", "${HOME}")
        text = _EDITOR_VARIABLE.sub(lambda found: self._reference(found[1] or _identifier(found[2])), text)
        text = _SECRET_VALUE.sub(lambda found: self._hide(found, "token"), text)
        if _SECRET_NAME.search(name) and text and "${" not in text and not _is_ordinary(text):
            return self._new_variable(name)
        text = _PASSWORD.sub(lambda found: self._hide(found, "password"), text)
        return _ASSIGNMENT.sub(
            lambda found: (
                self._hide(found, found["name"]) if _SECRET_NAME.search(found["name"]) else found[0]
            ),
            text,
        )

    def _hide(self, found: re.Match[str], name: str) -> str:
        if "${" in found["secret"] or _is_ordinary(found["secret"]):
            return found[0]
        start, end = found.span("secret")
        return (
            found.string[found.start() : start] + self._new_variable(name) + found.string[end : found.end()]
        )

    def _new_variable(self, name: str) -> str:
        # A name that already is a variable's stays, unless another server has it for another value.
        is_variable = re.fullmatch(r"[A-Z][A-Z0-9_]*", name) and name not in self.variables
        variable = name if is_variable else _identifier(f"{_identifier(self.source)}_{name}").upper()
        return self._reference(
            f"{variable}_{len(self.variables)}" if variable in self.variables else variable
        )

    def _reference(self, variable: str) -> str:
        self.variables.setdefault(variable, self.source)
        return f"${{{variable}}}"


def _is_ordinary(text: str) -> bool:
    return (
        text.lower() in ("true", "false")
        or text.startswith(("--", "./", "~/"))
        or bool(re.fullmatch(r"\d{1,5}", text))
    )


def _part(entry: Mapping[str, Any], key: str, kind: type) -> Any:
    if not isinstance(value := entry.get(key) or kind(), kind):
        raise ToolcribError(f"its {key} must be {'a list' if kind is list else 'an object'}")
    return value


def _identifier(text: str) -> str:
    name = re.sub(r"[\W_]+", "_", text, flags=re.ASCII).strip("_")
    return name if name[:1].isalpha() else f"MCP_{name}"


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _toml(name)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(name)} = {_toml(item)}" for name, item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
