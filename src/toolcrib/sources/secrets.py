"""Keeps an upstream's credentials out of everything that comes back from it."""

import logging
import re
import threading
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from toolcrib.base.calls import Media
from toolcrib.base.parts import Relayed, rewritten
from toolcrib.tools.arguments.secrets import REDACTED, spellings_of
from toolcrib.tools.definitions.secrecy import CREDENTIAL

EVERYONE = "everyone"
"""The owner of a token that all callers share. It is always watched."""

# Shorter values, such as "1" and "true", occur in results by chance: masking them would garble those.
_SHORTEST = 6
_MOST_TOKENS = 8  # Of one owner, whose watch may last through many refreshes.
_ORDINARY = re.compile(r"(^|_)(TZ|TIMEZONE|LANG|USER|HOST|PORT|REGION|PATH|DIR|LEVEL)$")
_PLAIN_URL = re.compile(r"https?://[^@?]*")
_BEARER = re.compile(r"\b(?:Bearer|Basic) +([^\s\"']+)")
_USER_INFO = re.compile(r"\w+://([^/@:\s]*):([^/@\s]+)@")
# These log URLs, response headers and whole messages.
_LIBRARY_LOGS = ("httpx2", "httpcore2.http11", "client", "mcp.client.streamable_http", "mcp.client.sse")


def secrets_of(settings: Mapping[str, Any], variables: Mapping[str, str]) -> Iterator[str]:
    """The credentials among a source's expanded settings and the variables that went into them."""
    addresses = [settings.get(key, "") for key in ("base_url", "openapi")]
    for name, value in variables.items():
        is_address = _PLAIN_URL.fullmatch(value) and any(url.startswith(value) for url in addresses)
        if not (_ORDINARY.search(name) or is_address or _is_path(value)):
            yield value
            # Its parts may come back alone: a token inside JSON, or one line of a private key.
            yield from _BEARER.findall(value)
            yield from (line for line in value.splitlines() if len(line) >= 32)
    yield from (settings[key] for key in ("client_secret", "private_key") if key in settings)
    for table in ("headers", "env", "fixed"):
        for name, value in settings.get(table, {}).items():
            if CREDENTIAL.search(name) and not _is_path(str(value)):
                yield str(value).rpartition(" ")[2]  # Without a scheme such as "Bearer".
    for url in (*addresses, settings.get("url", ""), *variables.values()):
        if found := _USER_INFO.match(url):
            yield unquote(found[2])
            yield b64encode(unquote(f"{found[1]}:{found[2]}").encode()).decode()


def _is_path(value: str) -> bool:
    try:
        return Path(value).is_absolute() and Path(value).exists()
    except OSError:
        return False


def _to_mask(values: Iterable[str]) -> list[str]:
    return spellings_of(value for value in map(str.strip, values) if len(value) >= _SHORTEST)


class Secrets(logging.Filter):
    """Masks known values, also as they are spelt in a URL or inside JSON text."""

    def __init__(self, values: Iterable[str]) -> None:
        super().__init__()
        self._spellings = self._lasting = _to_mask(values)
        self._watches: Counter[str] = Counter([EVERYONE])
        self._tokens: dict[str, list[list[str]]] = {}
        self._lock = threading.Lock()

    @contextmanager
    def watching(self, owner: str) -> Iterator[None]:
        """Mask what is added for `owner` until their last such block ends. So few tokens are looked for."""
        with self._lock:
            self._watches[owner] += 1
        try:
            yield
        finally:
            with self._lock:
                self._watches -= Counter([owner])
                if owner not in self._watches and owner in self._tokens:
                    del self._tokens[owner]
                    self._gather()

    def add(self, owner: str, token: str) -> None:
        spellings = _to_mask([token])
        with self._lock:
            if owner in self._watches and spellings not in (known := self._tokens.get(owner, [])):
                self._tokens[owner] = [*known[-_MOST_TOKENS:], spellings]
                self._gather()

    def _gather(self) -> None:
        self._spellings = [*chain.from_iterable(chain.from_iterable(self._tokens.values())), *self._lasting]

    def mask(self, value: Any) -> Any:
        """A copy of text, JSON data, media or parts without the secrets."""
        if not self._spellings:
            return value
        if isinstance(value, str):
            for spelling in self._spellings:
                value = value.replace(spelling, REDACTED)
        elif isinstance(value, dict):
            return {self.mask(key): self.mask(item) for key, item in value.items()}
        elif isinstance(value, list):
            return [self.mask(item) for item in value]
        elif isinstance(value, Relayed):
            return Relayed(rewritten(value.parts, self.mask, numbers=False))
        elif isinstance(value, Media):
            data = value.data
            for spelling in self._spellings:
                data = data.replace(spelling.encode(), REDACTED.encode())
            return replace(value, data=data, uri=self.mask(value.uri))
        return value

    def guard_logs(self) -> None:
        for name in _LIBRARY_LOGS:
            logging.getLogger(name).addFilter(self)

    def release_logs(self) -> None:
        for name in _LIBRARY_LOGS:
            logging.getLogger(name).removeFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        if not self._spellings:
            return True
        text = record.getMessage()
        if record.exc_info and isinstance(record.exc_info[1], ValueError):
            record.exc_info = None  # A parser quotes its input cut short, and half a secret cannot be found.
        if record.exc_info:
            text += "\n" + logging.Formatter().formatException(record.exc_info)
        if (masked := self.mask(text)) != text:
            record.msg, record.args, record.exc_info = masked, (), None
        return True
