"""A source's table in the config, checked and with its variables filled in."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from toolcrib.checks import is_url
from toolcrib.definitions.options import read_options
from toolcrib.errors import DefinitionError, ToolcribError
from toolcrib.limits import MIB
from toolcrib.sources.environment import expand
from toolcrib.sources.secrets import Secrets, secrets_of
from toolcrib.text import did_you_mean

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
CONTROL = re.compile(r"[\x00-\x1f\x7f]")

_TOOL_OPTIONS = ("risk", "roles", "rate_limit", "timeout_seconds", "max_result_chars")
_COMMON = ("include", "exclude", "connect_timeout_seconds", "max_response_bytes")


@dataclass(frozen=True, slots=True)
class Settings:
    own: Mapping[str, Any]
    """The keys that are particular to this kind of source."""
    options: Mapping[str, Any]
    """Options for each of its tools."""
    secrets: Secrets
    include: Collection[str] = ("*",)
    exclude: Collection[str] = ()
    connect_timeout_seconds: float = 15
    max_response_bytes: int = 16 * MIB

    def admits(self, *names: str) -> bool:
        """Whether a tool that goes by any of these names is wanted."""

        def matches(patterns: Collection[str]) -> bool:
            return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)

        return matches(self.include) and not matches(self.exclude)


def read_settings(source: str, given: Mapping[str, Any], own_keys: Collection[str]) -> Settings:
    """Raises `ToolcribError`, which never quotes a value: it could be a credential."""
    known = [*own_keys, *_COMMON, *_TOOL_OPTIONS]
    for key in given:
        if key not in known:
            hint = did_you_mean(key, known) or f" This kind of source takes {', '.join(known)}."
            raise ToolcribError(f"Source {source!r}: there is no setting {key!r}.{hint}")
    variables: dict[str, str] = {}
    try:
        values = expand(given, variables)
    except ToolcribError as error:
        raise ToolcribError(f"Source {source!r}: {error}") from None
    options = {key: values.pop(key) for key in _TOOL_OPTIONS if key in values}
    try:
        read_options(source, options)
    except DefinitionError as error:
        raise ToolcribError(str(error).replace("Tool", "Source", 1)) from None
    for key, value in values.items():
        expected, test = _CHECKS[key]
        if not test(value):
            raise ToolcribError(f"Source {source!r}: {key} must be {expected}.")
    common = {key: values.pop(key) for key in _COMMON if key in values}
    return Settings(values, options, Secrets(secrets_of(values, variables)), **common)


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and "\0" not in value


def _is_list(value: Any) -> bool:
    return isinstance(value, list) and all(map(_is_text, value))


def _is_table(test: Callable[[str, Any], Any]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, dict) and all(test(*item) for item in value.items())


def _is_header(name: str, value: Any) -> bool:
    return bool(HEADER_NAME.fullmatch(name)) and isinstance(value, str) and not CONTROL.search(value.strip())


_URL = ("an http:// or https:// URL", is_url)
_PATTERNS = ('a list of names or patterns, such as ["get_*"]', _is_list)
_CHECKS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "command": (
        'a list of the program and its arguments, such as ["mcp-server-git", "-r", "."]',
        lambda value: _is_list(value) and value and value[0],
    ),
    "env": ("a table of text values", _is_table(lambda name, value: "=" not in name and _is_text(value))),
    "cwd": ("a folder's path", _is_text),
    "url": _URL,
    "base_url": _URL,
    "headers": ("a table of header names and one-line text values", _is_table(_is_header)),
    "openapi": ("the document's path or URL", lambda value: _is_text(value) and value),
    "fixed": (
        "a table of text, numbers and booleans",
        _is_table(lambda _, value: isinstance(value, str | int | float)),
    ),
    "expose": ("a list of parameter names", _is_list),
    "health_path": ("a path such as /healthz", lambda value: _is_text(value) and value.startswith("/")),
    "include": _PATTERNS,
    "exclude": _PATTERNS,
    "connect_timeout_seconds": ("a number above 0", lambda v: type(v) in (int, float) and 0 < v < 1e9),
    "max_response_bytes": ("a whole number above 0", lambda value: type(value) is int and value > 0),
}
