"""Fills in a path so that it still leads to the operation that was called."""

import re
import unicodedata
from collections.abc import Mapping
from urllib.parse import quote, unquote

from toolcrib.base.errors import ToolError
from toolcrib.sources.openapi.operations import Operation, Slot
from toolcrib.sources.openapi.routes import MANY, ONE, Route
from toolcrib.sources.openapi.styles import refusal
from toolcrib.sources.settings import CONTROL

_MOST_ESCAPINGS = 5
_ODD_ESCAPE = re.compile("%c0%a([ef])|%u002([ef])", re.I)  # A dot or a slash, in overlong UTF-8 or for IIS.

Routes = Mapping[tuple[str, str], Route]
"""Every operation of a document, by method and path: those that the config excludes too."""


def fill_path(routes: Routes, operation: Operation, values: Mapping[Slot, str]) -> str:
    """The operation's path with these escaped values. Raises `ToolError` if it would lead elsewhere."""
    own, given = routes[method := operation.method.lower(), operation.path], {}
    for slot, value in values.items():
        _check(slot, unquote(value))
        given[slot.placeholder] = value.replace("%2F", "/") if slot.placeholder in own.spans else value
    path = quote(own.filled(given), safe="/%:@!$&'()*+,;=")
    # Many servers unescape before they route, so an escaped slash may count as a slash.
    loose, exact = _plainest(path) or path, own.filled(given | {k: unquote(given[k]) for k in own.spans})
    seen = {unquote(path), loose}
    shifts = any("/" in str(_plainest(given[key])) for key in given.keys() - own.spans)
    strays = own.spans and (not own.matches(exact) or (shifts and own.matches(loose)))
    methods = (method, method.replace("head", "get"), "-any-method")  # GET's handler often serves HEAD.
    others = (route for (name, _), route in routes.items() if values and name.endswith(methods))
    if strays or own.is_ambiguous(loose) or any(_takes(o, own, each) for o in others for each in seen):
        names = ", ".join(slot.name for slot in values)
        raise ToolError(f"These values of {names} could lead to another resource.", status="invalid")
    return path


def _takes(other: Route, own: Route, path: str) -> bool:
    """Whether a server may choose `other`. One that fits all of `own`'s paths must be tried after it."""
    if not other.matches(path) or other.pattern == own.pattern:
        return False
    samples = (own.outline.replace(MANY, each) for each in (ONE, f"{ONE}/{ONE}"))
    return not (own.matches(path) and all(map(other.matches, samples)))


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
