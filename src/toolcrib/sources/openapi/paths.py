"""Fills in a path so that it still leads to the operation that was called."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote, unquote

from toolcrib.base.errors import ToolError
from toolcrib.sources.openapi.operations import PLACEHOLDER, Operation, Slot
from toolcrib.sources.openapi.styles import refusal
from toolcrib.sources.settings import CONTROL


class Paths:
    """Knows every operation of a document, those that the config excludes too."""

    def __init__(self, operations: Iterable[tuple[str, str]]) -> None:
        self._routes: dict[tuple[str, int], list[str]] = {}
        for method, path in operations:
            route = _route(path).rstrip("/")
            self._routes.setdefault((method.upper(), route.count("/")), []).append(route)

    def fill(self, operation: Operation, values: Mapping[Slot, str]) -> str:
        """The operation's path with these escaped values. Raises `ToolError` if it would lead elsewhere."""
        for slot, value in values.items():
            _check(slot, unquote(value))
        by_name = {slot.name: value for slot, value in values.items()}
        own = _route(operation.path)
        pieces = PLACEHOLDER.split(own)
        pieces[::2] = [quote(piece, safe="/%:@!$&'()*+,;=") for piece in pieces[::2]]
        pieces[1::2] = [by_name[name] for name in pieces[1::2]]
        path = "".join(pieces)
        # Many servers unescape before they route, so an escaped slash may count as a slash.
        seen = unquote(path).rstrip("/")
        depth = seen.count("/")
        for route in self._routes.get((operation.method, depth), ()) if values else ():
            wins = depth != own.rstrip("/").count("/") or _literal_chars(route) > _literal_chars(own)
            if wins and _matches(route, seen):
                raise ToolError(
                    f"These values of {', '.join(by_name)} would lead to another operation.", status="invalid"
                )
        return path


def _check(slot: Slot, value: str) -> None:
    if CONTROL.search(value):
        raise refusal(slot, "a part of a path may not contain control characters")
    # A proxy may unescape once more, and Java servers drop whatever follows a semicolon.
    for part in re.split(r"[/\\]", unquote(value)):
        if not part or part.partition(";")[0] in (".", ".."):
            raise refusal(slot, "a part of a path may not be empty, '.' or '..'")


def _route(path: str) -> str:
    """Some documents add a query or a fragment, to have several operations on one path."""
    return re.split("[?#]", path)[0]


def _literal_chars(route: str) -> int:
    return len(PLACEHOLDER.sub("", route))


def _matches(route: str, path: str) -> bool:
    # Not a regular expression, which could be slow on a long value where a segment has many placeholders.
    for template, segment in zip(route.split("/"), path.split("/"), strict=True):
        first, *rest = PLACEHOLDER.split(template)[::2]
        if not rest:
            if segment != first:
                return False
        elif not (
            segment.startswith(first) and segment.endswith(rest[-1]) and all(s in segment for s in rest)
        ):
            return False
    return True
