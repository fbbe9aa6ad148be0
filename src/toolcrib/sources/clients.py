"""From the config file of an MCP client to sources in ours."""

import json
import re
import shlex
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import json5

from toolcrib.base.errors import ToolcribError
from toolcrib.base.text import read_text
from toolcrib.sources.client_values import Values
from toolcrib.tools.definitions.files import read_document

_SERVER_KEYS = ("mcpServers", "mcp_servers", "servers")
_SECONDS = {"startup_timeout_sec": "connect_timeout_seconds", "tool_timeout_sec": "timeout_seconds"}
# These say nothing that the source needs. The transport is found from the address.
_IMPLIED = ("type", "transport", "transportType", "disabled", "enabled")
_KINDS: dict[type, str] = {list: "a list", dict: "an object", str: "text"}


@dataclass(slots=True)
class Conversion:
    sources: dict[str, dict[str, Any]] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    """The variables that stand for credentials, each with the server that had it."""
    skipped: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """By source, the settings that were not carried over."""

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
    document = _read(path)
    for title, entry in _servers(document, path).items():
        name = re.sub(r"[^\w-]+", "-", str(title)).strip("-") or "server"
        try:
            if name in taken or name in found.sources:
                raise ToolcribError(f"the config already has a source called {name}")
            reader = _Entry(entry, Values(name, workspace, dict(found.variables)))
            found.sources[name] = reader.as_source()
        except ToolcribError as error:
            found.skipped[title] = str(error)
            continue
        found.variables = reader.values.variables
        if unread := reader.unread():
            found.left_out[name] = unread
    for project, title in _project_servers(document):
        found.skipped[f"{title} in {project}"] = "it belongs to one project; import it from a file of its own"
    return found


def _read(path: Path) -> Any:
    text = read_text(path)
    if not text.lstrip().startswith(("{", "/")) or path.suffix.lower() in (".yaml", ".yml"):
        return read_document(path)
    if text.lstrip().startswith("{"):
        with suppress(ToolcribError):  # json5 is slow, and some clients keep megabytes of history here.
            return read_document(path)
    try:
        return json5.loads(text, allow_duplicate_keys=False)
    except (ValueError, RecursionError) as error:
        raise ToolcribError(f"{path} is not valid JSON: {str(error).replace('<string>:', 'line ')}") from None


def _project_servers(document: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Claude Code keeps each project's servers beside the user's own."""
    projects = document.get("projects")
    for project, settings in projects.items() if isinstance(projects, dict) else ():
        match settings:
            case {"mcpServers": dict(servers)}:
                yield from ((project, title) for title in servers)


def _servers(document: Any, path: Path) -> dict[str, Any]:
    if isinstance(document, dict):
        section = document["mcp"] if isinstance(document.get("mcp"), dict) else {}
        for servers in (holder.get(key) for holder in (section, document) for key in _SERVER_KEYS):
            if isinstance(servers, dict):
                return {
                    n: entry if _is_on(section, n) else {"disabled": True} for n, entry in servers.items()
                }
    raise ToolcribError(
        f'{path} lists no MCP servers: it should be like {{"mcpServers": {{"time": {{...}}}}}}.'
    )


def _is_on(section: dict[str, Any], name: str) -> bool:
    """Gemini CLI switches servers off in lists of their names."""
    allowed, excluded = section.get("allowed"), section.get("excluded")
    is_allowed = not isinstance(allowed, list) or name in allowed
    return is_allowed and not (isinstance(excluded, list) and name in excluded)


class _Entry:
    """Reads one server's settings, and knows which are left."""

    def __init__(self, entry: Any, values: Values) -> None:
        if not isinstance(entry, dict):
            raise ToolcribError("its entry is not an object")
        self._left = {key: value for key, value in entry.items() if value is not None}
        self.values = values

    def unread(self) -> list[str]:
        return [
            str(key) for key, value in self._left.items() if key not in _IMPLIED and value not in ("", [], {})
        ]

    def as_source(self) -> dict[str, Any]:
        if self._left.get("disabled") is True or self._left.get("enabled") is False:
            raise ToolcribError("it is disabled")
        if url := self._take(str, "url", "serverUrl", "httpUrl", "baseUrl"):
            table = self._over_http(url)
        elif command := self._take(str, "command").strip():
            table = self._over_stdio(command)
        else:
            raise ToolcribError("it has neither a command nor a url")
        excluded = [
            name
            for key in ("disabledTools", "excludeTools", "disabled_tools")
            for name in self._take(list, key)
        ]
        table["exclude"] = list(map(str, excluded))
        for theirs, ours in _SECONDS.items():
            if type(seconds := self._left.get(theirs, 0)) in (int, float) and seconds > 0:
                table[ours] = self._left.pop(theirs)
        table = {key: value for key, value in table.items() if value}
        for key in ("includeTools", "enabled_tools"):
            if key in self._left:  # An empty list allows no tool.
                table["include"] = list(map(str, self._take(list, key)))
        return table

    def _over_http(self, url: str) -> dict[str, Any]:
        url, headers = self.values.text(url), self._table("headers") | self._table("http_headers")
        if not url.lower().startswith(("http://", "https://", "${")):  # The whole config would be refused.
            raise ToolcribError("its url is not an http:// or https:// address")
        for name, variable in self._take(dict, "env_http_headers").items():
            headers[name] = self.values.reference(str(variable))
        if variable := self._take(str, "bearer_token_env_var"):
            headers["Authorization"] = f"Bearer {self.values.reference(variable)}"
        return {"url": url, "headers": headers}

    def _over_stdio(self, command: str) -> dict[str, Any]:
        words, assigned = _split(self.values.plain(command), self.values.workspace), {}
        while len(words) > 1 and re.match(r"\w+=", words[0]):
            name, _, value = words.pop(0).partition("=")
            assigned[name] = self.values.text(value, name)
        words += self._take(list, "args")
        if "mcp" in words and any(Path(str(word)).stem == "toolcrib" for word in words):
            raise ToolcribError("it is toolcrib itself")
        flags = [str(word) if re.fullmatch(r"--[\w-]+", str(word)) else "" for word in words]
        spelt = [self.values.text(word, flag) for flag, word in zip(["", *flags], words, strict=False)]
        passed = {name: f"${{{name}:-}}" for name in map(str, self._take(list, "env_vars"))}
        env_file = self.values.plain(self._take(str, "envFile"))
        if env_file and not env_file.startswith(("$", "~")):
            env_file = str(self.values.workspace / env_file)
        return {
            "command": spelt,
            "env": passed | self._table("env") | assigned,
            "env_file": env_file,
            "cwd": self.values.plain(self._take(str, "cwd")),
        }

    def _table(self, key: str) -> dict[str, str]:
        given = self._take(dict, key)
        return {name: self.values.text(value, name) for name, value in given.items() if value is not None}

    def _take(self, kind: type, *keys: str) -> Any:
        """The first of these settings that has a value."""
        for key in keys:
            if value := self._left.pop(key, None):
                if not isinstance(value, kind):
                    raise ToolcribError(f"its {key} must be {_KINDS[kind]}")
                return value
        return kind()


def _split(command: str, workspace: Path) -> list[str]:
    """A program's path, which may have spaces in it, and any arguments that follow."""
    ends = [space.start() for space in re.finditer(r"\s+|$", command)]
    starts = [command[:end] for end in reversed(ends)]
    program = next((start for start in starts if _is_file(workspace / start)), "")
    if not program and re.match(r"[^\s\"'=]*[/\\]", command):
        # A path that is not on this machine ends where a program's name does, or before the first flag.
        found = re.match(
            r"(.*?\.(?:exe|cmd|bat|sh)|\S*/(?:node|npx|uvx?|python[\d.]*|docker)|.*?(?=\s+--?\w))(?=\s|$)",
            command,
            re.I,
        )
        program = found[0] if found else command
    lexer = shlex.shlex(command[len(program) :], posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""  # Windows paths have backslashes.
    try:
        words = list(lexer)
    except ValueError:
        raise ToolcribError("its command has a quotation mark that is not closed") from None
    if operator := next((word for word in words if word in ("&&", "||", "|", ";", "<", ">")), None):
        raise ToolcribError(f"its command needs a shell, for {operator}; put it in a script")
    return [program, *words] if program else words


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # A long command line is too long for a file's name.
        return False


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _toml(name)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(name)} = {_toml(item)}" for name, item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
