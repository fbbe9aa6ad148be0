"""From validated arguments to an HTTP request."""

import json
import re
from base64 import b64decode
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

import httpx2

from toolcrib.sources.http import as_utf8
from toolcrib.sources.openapi.media_types import FORM, MULTIPART, is_json
from toolcrib.sources.openapi.operations import Operation, Slot
from toolcrib.sources.openapi.paths import Routes, fill_path
from toolcrib.sources.openapi.styles import as_text, escape, inline, pairs, refusal
from toolcrib.sources.settings import CONTROL

_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)?((?:;\w+=[^;,]*)*);base64,", re.ASCII)

Part = tuple[str, tuple[str | None, bytes, str | None]]


def build_request(
    client: httpx2.AsyncClient,
    base: httpx2.URL,
    routes: Routes,
    operation: Operation,
    arguments: Mapping[str, Any],
) -> httpx2.Request:
    """Raises `ToolError` for a value that could not stay in its place."""
    values = {_slot(operation, name): value for name, value in arguments.items()} | operation.fixed
    in_path: dict[Slot, str] = {}
    query = [base.query.decode(), operation.path.partition("#")[0].partition("?")[2]]
    headers = {"Accept": operation.accept} if operation.accept else {}
    cookies: list[str] = []
    for slot, value in values.items():
        if slot.place == "path":
            in_path[slot] = inline(slot, "" if value is None else value)
        elif value is None:
            continue
        elif slot.place == "querystring" and not (slot.style == "form" and isinstance(value, dict)):
            query.append(inline(slot, value))
        elif slot.place in ("query", "querystring"):
            query += map("=".join, pairs(slot, value, operation.reserved))
        elif slot.place == "cookie":
            cookies += map("=".join, pairs(slot, value, operation.reserved))
        elif slot.place == "header":
            text = inline(slot, value, as_text)
            if CONTROL.search(text):
                raise refusal(slot, "a header may not contain line breaks or other control characters")
            headers["Accept" if slot.name.lower() == "accept" else slot.name] = text
    if cookies:
        headers["Cookie"] = "; ".join(filter(None, [client.headers.get("Cookie"), *cookies]))
    target = base.raw_path.decode().partition("?")[0].rstrip("/") + fill_path(routes, operation, in_path)
    if any(query):
        target += "?" + "&".join(filter(None, query))
    body = _body(operation, values, headers)
    url = base.copy_with(raw_path=target.encode())
    return client.build_request(operation.method, url, headers=as_utf8(headers), **body)


def _slot(operation: Operation, name: str) -> Slot:
    """A name that nothing declares is a field of a body that takes any."""
    if slot := operation.slots.get(name):
        return slot
    if name in operation.reserved and not is_json(operation.media_type or ""):
        raise refusal(Slot(name, "field"), "that is the name of another parameter")
    return Slot(name, "field")


def _body(operation: Operation, values: Mapping[Slot, Any], headers: dict[str, str]) -> dict[str, Any]:
    """The keyword argument that gives the request its body. Sets the content type in `headers`."""
    kind = operation.media_type
    fields = {slot.name: value for slot, value in values.items() if slot.place == "field"}
    whole = next((slot for slot in values if slot.place == "body"), None)
    if kind is None or not (whole or fields or operation.needs_body):
        return {}
    value = fields if whole is None else values[whole]
    if isinstance(value, dict):
        value = value | fields
    if is_json(kind):
        content = json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()
    elif whole and kind not in (FORM, MULTIPART):
        _, content, given = _file(whole, value)
        if "*" in kind:
            headers["Content-Type"] = given or "application/octet-stream"
            return {"content": content}
    elif whole and not isinstance(value, dict):
        raise refusal(whole, "a form must be an object")
    elif kind == MULTIPART:
        if parts := list(_parts(operation, value)):
            return {"files": parts}
        headers["Content-Type"] = f"{MULTIPART}; boundary=empty"  # The library would send no form at all.
        return {"content": b"--empty--\r\n"}
    else:
        content = "&".join(map("=".join, _form(operation, value))).encode()
    headers["Content-Type"] = operation.content_type
    return {"content": content}


def _form(operation: Operation, fields: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in fields.items():
        if name in operation.encodings and value is not None:
            yield from pairs(operation.encodings[name], value, operation.reserved)
        else:
            yield from ((escape(name), escape(item)) for item in _items(value))


def _parts(operation: Operation, fields: Mapping[str, Any]) -> Iterator[Part]:
    for name, value in fields.items():
        slot = operation.encodings.get(name, Slot(name, "field"))
        declared = operation.part_types.get(name) or None
        if name in operation.files:
            for filename, content, given in (_file(slot, item) for item in _items(value)):
                yield name, (filename, content, given or declared)
        elif isinstance(value, list) and not slot.explode:
            yield name, (None, inline(slot, value, as_text).encode(), declared)
        else:
            for item in [value] if slot.style == "json" else _items(value):
                kind = "application/json" if isinstance(item, dict | list) else None
                yield name, (None, as_text(item).encode(), declared or kind)


def _items(value: Any) -> list[Any]:
    """A list repeats its field, and null leaves it out."""
    return [item for item in (value if isinstance(value, list) else [value]) if item is not None]


def _file(slot: Slot, value: Any) -> tuple[str, bytes, str | None]:
    """The name, content and type of a file that is given as its text or as a data URL."""
    text = as_text(value)
    if not (url := _DATA_URL.match(text)):
        return slot.name, text.encode(), None
    try:
        content = b64decode("".join(text[url.end() :].split()), validate=True)
    except ValueError:
        raise refusal(slot, "what follows 'base64,' is not base64") from None
    named = re.search(r";name=([^;]+)", url[2])
    # The server may save the file under this name, so it names no folder.
    name = re.split(r"[/\\]", CONTROL.sub("", unquote(named[1])))[-1] if named else ""
    return name if name.strip(".") else slot.name, content, url[1]
