"""A source's table in the config, checked and with its variables filled in."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

from toolcrib.base.checks import Url, check_keys
from toolcrib.base.errors import ToolcribError
from toolcrib.base.limits import MIB
from toolcrib.base.validation import Count, Flag, Must, Seconds, validate
from toolcrib.sources.environment import expand, read_env_file
from toolcrib.sources.secrets import Secrets, secrets_of
from toolcrib.tools.definitions.options import OPTIONS, read_options

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
CONTROL = re.compile(r"[\x00-\x1f\x7f]")

_OAUTH_KEYS = (
    *("auth", "scopes", "issuer", "resource", "authorization_url", "token_url"),
    *("client_id", "client_secret", "private_key", "client_metadata_url"),
    *("assume_pkce", "authorization_params"),
)
_MCP_KEYS = ("errors_have_no_effect", "apps")
_PER_CALLER_KEYS = ("max_processes", "idle_seconds")
_KEYS_OF = {
    "command": ("command", "env", "env_file", "cwd", "per_caller", *_MCP_KEYS, *_PER_CALLER_KEYS),
    "url": ("url", "headers", *_MCP_KEYS, *_OAUTH_KEYS),
    "openapi": ("openapi", "base_url", "headers", "fixed", "expose", "health_path", *_OAUTH_KEYS),
}
_TOOL_OPTIONS = tuple(name for name, option in OPTIONS.items() if option.per_source)
_COMMON = ("include", "exclude", "connect_timeout_seconds", "max_response_bytes")

_Text = Annotated[str, Must("text", lambda text: "\0" not in text)]
_Variable = Annotated[str, Must("a variable's name", lambda name: "=" not in name)]
_HeaderName = Annotated[str, Must("a header's name", HEADER_NAME.fullmatch)]
_Line = Annotated[str, Must("one line", lambda text: not CONTROL.search(text.strip()))]
_Patterns = Annotated[Sequence[_Text], Must('a list of names or patterns, such as ["get_*"]')]


class OwnKeys(TypedDict, total=False):
    """Each kind of source takes some of these."""

    command: Annotated[
        list[_Text],
        Must(
            'a list of the program and its arguments, such as ["mcp-server-git", "-r", "."]',
            lambda words: words and words[0],
        ),
    ]
    env: Annotated[dict[_Variable, _Text], Must("a table of text values")]
    env_file: Annotated[_Text, Must("a file's path", bool)]
    cwd: Annotated[_Text, Must("a folder's path")]
    per_caller: Flag
    errors_have_no_effect: Flag
    apps: Flag
    max_processes: Annotated[int, Must("a whole number, 2 or more", ge=2, quote=True)]
    idle_seconds: Seconds
    url: Url
    base_url: Url
    headers: Annotated[dict[_HeaderName, _Line], Must("a table of header names and one-line text values")]
    openapi: Annotated[_Text, Must("the document's path or URL", bool)]
    fixed: Annotated[dict[str, str | bool | int | float], Must("a table of text, numbers and booleans")]
    expose: Annotated[list[_Text], Must("a list of parameter names")]
    health_path: Annotated[_Text, Must("a path such as /healthz", lambda path: path.startswith("/"))]
    auth: Annotated[Literal["oauth", "client_credentials"], Must('"oauth" or "client_credentials"')]
    scopes: Annotated[list[_Text], Must('a list such as ["repo"]')]
    issuer: Url
    resource: Annotated[_Text | Flag, Must("a URI, or false", lambda value: value not in ("", True))]
    assume_pkce: Flag
    authorization_params: Annotated[dict[_Text, _Text], Must("a table of text values")]
    client_id: Annotated[_Text, Must("text", bool)]
    client_secret: Annotated[_Text, Must("text", bool)]
    private_key: Annotated[_Text, Must("a key in PEM", bool)]
    client_metadata_url: Url
    authorization_url: Url
    token_url: Url


@dataclass(frozen=True, slots=True)
class Settings:
    """Two are equal if one connection serves both."""

    own: Mapping[str, Any]
    """The keys that are particular to this kind of source: see `OwnKeys`."""
    options: Mapping[str, Any] = field(compare=False)
    """Options for each of its tools."""
    secrets: Secrets = field(compare=False)
    folder: Path = field(compare=False)
    """The config's, from which paths count."""
    overrides: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, compare=False)
    """The `[tools]` tables of its own tools."""
    include: _Patterns = ("*",)
    exclude: _Patterns = ()
    connect_timeout_seconds: Seconds = 15
    max_response_bytes: Count = 16 * MIB
    standby: bool = field(default=False, compare=False)
    """Not a key: it connects, and registers nothing until it is adopted."""

    def admits(self, *names: str) -> bool:
        """Whether a tool that goes by any of these names is wanted."""

        def matches(patterns: Collection[str]) -> bool:
            return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)

        return matches(self.include) and not matches(self.exclude)


def read_settings(source: str, kind: str, given: Mapping[str, Any], folder: Path) -> Settings:
    """Raises `ToolcribError`."""
    check_keys(f"Source {source!r}", given, [*_KEYS_OF[kind], *_COMMON, *_TOOL_OPTIONS], "setting")
    annotations = OwnKeys.__annotations__ | Settings.__annotations__
    variables: dict[str, str] = {}
    try:
        values = expand(given, variables)
        for key in values:
            if key not in _TOOL_OPTIONS:
                validate(key, annotations[key], values[key])
        if "auth" not in values and (key := next((key for key in _OAUTH_KEYS if key in values), "")):
            raise ToolcribError(f'{key} needs auth = "oauth" or auth = "client_credentials".')
        for key in _PER_CALLER_KEYS:
            if key in values and not values.get("per_caller"):
                raise ToolcribError(f"{key} needs per_caller = true.")
        if file := values.pop("env_file", None):
            values["env"] = read_env_file(folder / Path(file).expanduser()) | values.get("env", {})
    except ToolcribError as error:
        raise ToolcribError(f"Source {source!r}: {error}") from None
    options = {key: values.pop(key) for key in _TOOL_OPTIONS if key in values}
    read_options(source, options, "Source")
    common = {key: values.pop(key) for key in _COMMON if key in values}
    return Settings(values, options, Secrets(secrets_of(values, variables)), folder, **common)
