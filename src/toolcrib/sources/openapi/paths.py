"""Fills in a path so that it still leads to the operation that was called."""

import re
import unicodedata
from collections.abc import Mapping
from urllib.parse import quote, unquote

from toolcrib.base.errors import ToolError
from toolcrib.sources.openapi.operations import Operation, Slot
from toolcrib.sources.openapi.routes import Route
from toolcrib.sources.openapi.styles import refusal
from toolcrib.sources.settings import CONTROL

_MOST_ESCAPINGS = 5
_ODD_ESCAPE = re.compile("%c0%a([ef])|%u002([ef])", re.I)
"""A dot or a slash, in overlong UTF-8 or as IIS spells it."""
_ANY = "\0"
"""Stands for a value that no route names."""


class Paths:
    """Knows every operation of a document, by method and path: those that the config excludes too."""

    def __init__(self, routes: Mapping[tuple[str, str], Route]) -> None:
        self._routes: dict[str, dict[str, Route]] = {}
        for (method, path), route in routes.items():
            self._routes.setdefault(method.upper(), {})[path] = route

    def fill(self, operation: Operation, values: Mapping[Slot, str]) -> str:
        """The operation's path with these escaped values. Raises `ToolError` if it would lead elsewhere."""
        routes = self._routes[operation.method]
        own, given = routes[operation.path], {}
        for slot, value in values.items():
            _check(slot, unquote(value))
            given[slot.placeholder] = value.replace("%2F", "/") if slot.placeholder in own.spans else value
        path = quote(own.filled(given), safe="/%:@!$&'()*+,;=")
        # Many servers unescape before they route, so an escaped slash may count as a slash.
        readings = {unquote(path), _plainest(path) or path} if values else ()
        strays = own.spans and not own.matches(own.filled(given | {k: unquote(given[k]) for k in own.spans}))
        if strays or any(_takes(other, own, seen) for seen in readings for other in routes.values()):
            names = ", ".join(slot.name for slot in values)
            raise ToolError(f"These values of {names} would lead to another operation.", status="invalid")
        return path


def _takes(other: Route, own: Route, path: str) -> bool:
    """Whether a server may choose `other`. One that fits all of `own`'s paths must be tried after it."""
    if not other.matches(path) or other.pattern == own.pattern:
        return False
    short = dict.fromkeys(own.pieces[1::2], _ANY)
    samples = short, short | dict.fromkeys(own.spans, f"{_ANY}/{_ANY}")
    return not (own.matches(path) and all(other.matches(own.filled(sample)) for sample in samples))


def _check(slot: Slot, value: str) -> None:
    if CONTROL.search(value):
        raise refusal(slot, "a part of a path may not contain control characters")
    if (plainest := _plainest(value)) is None:
        raise refusal(slot, "it is percent-encoded too many times")
    for part in plainest.split("/"):
        # Java servers drop whatever follows a semicolon, and Windows drops spaces.
        if not part or re.match(r"\s*\.\.?\s*($|[;?#\0])", part):
            raise refusal(slot, "a part of a path may not be empty, '.' or '..'")


def _plainest(text: str) -> str | None:
    """As it may end up after proxies that each unescape it, and a server that reads it loosely."""
    for _ in range(_MOST_ESCAPINGS):
        before, text = text, unicodedata.normalize("NFKC", unquote(_ODD_ESCAPE.sub(r"%2\1\2", text)))
        if text == before:
            return text.replace("\\", "/")
    return None
