"""Our dataclasses as JSON data, and back. A class's fields are the one statement of its shape.

REST, its OpenAPI document, the client, the command line, exports and webhooks all follow from them.
"""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from datetime import datetime
from enum import EnumType
from functools import cache, partial
from operator import attrgetter
from types import UnionType
from typing import Any, NamedTuple, TypeVar, get_args, get_origin

from toolcrib.base.calls import Principal, Result
from toolcrib.base.messages import Reason, reason_data, reason_from
from toolcrib.base.serialization import to_text

T = TypeVar("T")


class _Form(NamedTuple):
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


_FORMS: dict[Any, _Form] = {
    datetime: _Form(datetime.isoformat, datetime.fromisoformat),
    bytes: _Form(lambda data: b64encode(data).decode(), b64decode),
    float: _Form(partial(round, ndigits=3), float),  # These are milliseconds, so the rest is noise.
    Reason: _Form(reason_data, reason_from),
    Principal: _Form(attrgetter("id"), Principal),  # Their roles and attributes are not for everyone.
}
_ONLY: dict[type, list[str]] = {
    Result: ["id", "status", "value", "text", "repairs", "media", "reason", "question"]
}
_decode = json.JSONDecoder().raw_decode  # On a small value, `loads` takes several times as long.


def shape_of(kind: type) -> dict[str, Any]:
    """The fields that are sent, with their types."""
    types = {each.name: each.type for each in fields(kind)}
    return {name: types[name] for name in _ONLY.get(kind, types)}


def to_data(value: Any) -> dict[str, Any]:
    data = {}
    for name, form in _forms(value.__class__):
        member = getattr(value, name)
        data[name] = member if form is None or member is None or member == () else form.write(member)
    return data


def from_data(kind: type[T], data: Mapping[str, Any]) -> T:
    """An older server leaves out some fields, and a newer one adds some."""
    members = {}
    for name, form in _forms(kind):  # type: ignore[arg-type]
        if name in data:
            members[name] = data[name] if form is None or data[name] is None else form.read(data[name])
    return kind(**members)


def result_data(result: Result) -> dict[str, Any]:
    """`to_data`, with whatever the handler returned as JSON data too."""
    data, value = to_data(result), result.value
    if isinstance(value, str):
        data["value"] = value.encode(errors="replace").decode()
    elif value is not None:
        try:
            data["value"] = _decode(to_text(value))[0]
        except ValueError:
            data["value"] = None
    if result.question is None:
        del data["question"]
    return data


@cache
def _forms(kind: type) -> list[tuple[str, _Form | None]]:
    return [(name, _form(each)) for name, each in shape_of(kind).items()]


def _form(kind: Any) -> _Form | None:
    """None for what is JSON data already."""
    if kind in _FORMS:
        return _FORMS[kind]
    if get_origin(kind) is UnionType:  # With None, which stays as it is.
        return _form(get_args(kind)[0])
    if get_origin(kind) is tuple:
        if (item := _form(get_args(kind)[0])) is None:
            return _Form(list, tuple)
        return _Form(lambda items: list(map(item.write, items)), lambda items: tuple(map(item.read, items)))
    if isinstance(kind, EnumType):
        return _Form(str, kind)
    return _Form(to_data, partial(from_data, kind)) if isinstance(kind, type) and is_dataclass(kind) else None
