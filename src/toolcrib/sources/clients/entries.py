"""One server's entry in an MCP client's file, as the table of a source."""

import re
import shlex
from pathlib import Path
from typing import Any

from toolcrib.base.errors import ToolcribError
from toolcrib.sources.clients.restrictions import Restrictions
from toolcrib.sources.clients.values import Values

# With how many of each make a second. A bare `timeout` has no unit that the clients agree on.
_TIMEOUTS = {
    "startup_timeout_sec": ("connect_timeout_seconds", 1),
    "tool_timeout_sec": ("timeout_seconds", 1),
    "timeout.startup": ("connect_timeout_seconds", 1000),
    "timeout.execution": ("timeout_seconds", 1000),
}
# These say nothing that the source needs. The transport is found from the address.
_IMPLIED = ("type", "transport", "transportType", "disabled", "enabled", "source")
_KINDS: dict[type, str] = {list: "a list", dict: "an object", str: "text"}


class Entry:
    """Reads one server's settings, and knows which are left."""

    def __init__(self, entry: Any, values: Values) -> None:
        if not isinstance(entry, dict):
            raise ToolcribError("its entry is not an object")
        self._left = {key: value for key, value in entry.items() if value is not None}
        if isinstance(self._left.get("timeout"), dict):
            self._unpack("timeout")
        self.values = values
        self.to_do: list[str] = []

    def unread(self) -> list[str]:
        return [
            str(key) for key, value in self._left.items() if key not in _IMPLIED and value not in ("", [], {})
        ]

    def as_source(self, restrictions: Restrictions) -> dict[str, Any]:
        is_on = self._left.get("enabled", True) in (True, "true")
        if (
            not is_on
            or self._left.get("disabled") not in (None, False, "false")
            or restrictions.include == []
        ):
            raise ToolcribError("it is disabled")
        if url := self._take(str, "url", "serverUrl", "httpUrl", "baseUrl"):
            table = self._over_http(url)
        elif words := self._command():
            table = self._over_stdio(words)
        elif "settings" in self._left:
            raise ToolcribError("an extension of Zed starts it, so the file has no command for it")
        else:
            raise ToolcribError("it has neither a command nor a url")
        for key in ("disabledTools", "excludeTools", "disabled_tools"):
            restrictions.exclude += map(str, self._take(list, key))
        for key in ("includeTools", "enabled_tools"):
            if key in self._left:  # An empty list allows no tool.
                restrictions.keep_only(list(map(str, self._take(list, key))))
        for theirs, (ours, units) in _TIMEOUTS.items():
            if type(self._left.get(theirs)) in (int, float) and 0 < self._left[theirs] < 1e12:
                table[ours] = self._left.pop(theirs) / units
        return {key: value for key, value in table.items() if value} | restrictions.as_table(
            self.values.source
        )

    def _over_http(self, url: str) -> dict[str, Any]:
        url, headers = self.values.text(url), self._table("headers") | self._table("http_headers")
        if not url.lower().startswith(("http://", "https://", "${")):  # The whole config would be refused.
            raise ToolcribError("its url is not an http:// or https:// address")
        for name, variable in self._take(dict, "env_http_headers").items():
            headers[name] = self.values.reference(str(variable))
        if variable := self._take(str, "bearer_token_env_var"):
            headers["Authorization"] = f"Bearer {self.values.reference(variable)}"
        table = {"url": url, "headers": headers}
        # A source cannot have both, and it is the header that the client sends.
        return table if any(name.lower() == "authorization" for name in headers) else table | self._oauth()

    def _oauth(self) -> dict[str, Any]:
        block = next((key for key in ("oauth", "auth") if isinstance(self._left.get(key), dict)), None)
        if self._left.get("oauth") is False or (block and self._left[block].get("enabled") is False):
            del self._left[block or "oauth"]
            return {}
        if self._left.get("authProviderType", "dynamic_discovery") != "dynamic_discovery":
            return {}  # Gemini CLI then uses the Google credentials of its machine.
        if block:
            self._unpack(block)
        elif flag := next((key for key in ("oauth", "auth") if self._left.get(key) in (True, "oauth")), None):
            del self._left[flag]
        elif not self._left.keys() & {"scopes", "oauth_resource"}:  # Codex has these in the entry itself.
            return {}

        def take(*names: str) -> str:
            """Clients spell a name as clientId, client_id or CLIENT_ID. A list becomes its words."""
            spelt = (
                key for key in self._left if re.sub(rf"^({block}\.|oauth_)|_", "", str(key)).lower() in names
            )
            value = self._left.pop(next(spelt, ""), "")
            return " ".join(map(str, value)) if isinstance(value, list) else str(value)

        plain, text, name = self.values.plain, self.values.text, self.values.source
        self._left.pop(f"{block}.enabled", None)
        table: dict[str, Any] = {"auth": "oauth", "scopes": plain(take("scopes", "scope")).split()}
        table["resource"] = text(take("resource"))
        if audience := plain(take("audiences", "audience")):
            table["authorization_params"] = {"audience": text(audience) if "://" in audience else audience}
        # Where the metadata is, less the part that every such address has.
        table["issuer"] = re.sub(r"/\.well-known/[\w-]+", "", text(take("issuer", "authservermetadataurl")))
        if client_id := take("clientid"):
            table["client_id"] = plain(client_id)
            if secret := take("clientsecret"):
                table["client_secret"] = self.values.secret(secret, "client_secret")
            if self._left.get(f"{block}.authorizationUrl") and self._left.get(f"{block}.tokenUrl"):
                table["authorization_url"] = text(take("authorizationurl"))
                table["token_url"] = text(take("tokenurl"))
            elif not table["issuer"]:  # The client let the upstream choose who gets the secret. We do not.
                table["issuer"] = self.values.new_variable("issuer")
                self.to_do.append(
                    f"{table['issuer'][2:-1]} is the URL of the issuer that registered its client"
                )
            self.to_do.append(
                "add the redirect URI http://127.0.0.1:8765/callback to its client at the issuer"
            )
        login = shlex.join(["toolcrib", "login", name, *(("--port", "8765") if client_id else ())])
        self.to_do.append(f"set TOOLCRIB_ENCRYPTION_KEY if you have no such key yet, and run: {login}")
        return table

    def _command(self) -> list[str]:
        if isinstance(self._left.get("command"), list):  # opencode's, which no shell reads.
            words = [self.values.plain(word) for word in self._take(list, "command")]
            return words if words and words[0] else []
        line = self._take(str, "command").strip()
        return _split(self.values.plain(line), self.values.workspace) if line else []

    def _over_stdio(self, words: list[str]) -> dict[str, Any]:
        assigned = {}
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
            "env": passed | self._table("env") | self._table("environment") | assigned,
            "env_file": env_file,
            "cwd": self.values.plain(self._take(str, "cwd")),
        }

    def _unpack(self, key: str) -> None:
        """So that each setting inside it that is left can be named."""
        self._left |= {
            f"{key}.{name}": value for name, value in self._left.pop(key).items() if value is not None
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
