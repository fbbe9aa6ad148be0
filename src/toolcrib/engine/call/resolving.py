"""What a handler will really get, as JSON data: the arguments as sent, with defaults and validators applied.

Rules, middleware and approvers read that. Only the difference from what was sent is kept, and a call that
runs later is held to it.
"""

import json
import marshal
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import fields, is_dataclass
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from inspect import Parameter
from math import isfinite
from typing import Any

from toolcrib.base.decimals import Path, decimal_paths
from toolcrib.tools.arguments.secrets import REDACTED
from toolcrib.tools.definitions.additional_properties import parts_of
from toolcrib.tools.definitions.definition import Handler, Schema
from toolcrib.tools.definitions.parameters import key_of
from toolcrib.tools.definitions.walking import resolve as follow

Json = dict[str, Any]

_ABSENT: Any = Parameter.empty
_SCALARS = (str, int, bool, float)
_LIST_ITERATOR: Any = type(iter([]))


class NotRestorableError(Exception):
    """Its argument names the value that cannot be made what it was."""


def resolve(handler: Handler, schema: Schema, sent: Json, values: Json, *, reveal: bool = True) -> Json:
    """The arguments that differ from `sent`, given the handler's `values`. `reveal` is for `Secret` types."""
    declared = {name for part in parts_of(schema, [schema]) for name in part.get("properties", ())}
    # A parameter that the schema does not declare is the handler's own business, such as a connection.
    given = {key: value for key, value in _by_key(handler, values).items() if key in sent or key in declared}
    effective = _with_defaults(schema, schema, _as_json(given, sent, reveal))
    return {key: value for key, value in effective.items() if not _is_same(value, sent.get(key, _ABSENT))}


def restore(handler: Handler, schema: Schema, sent: Json, values: Json, resolved: Json) -> Json:
    """`values`, with whatever a default or validator gave otherwise this time put back as in `resolved`."""
    wanted = sent | resolved

    def differing() -> list[str]:
        now = sent | resolve(handler, schema, sent, values)
        return [key for key in now | wanted if not _is_same(now.get(key, _ABSENT), wanted.get(key, _ABSENT))]

    for key in differing():
        with suppress(LookupError, TypeError, ValueError):  # Found out below.
            if name := handler.model_parameter:
                values = {name: _restored_members(values[name], {key: wanted[key]})}
            else:
                name = next((name for name, alias in handler.keys.items() if alias == key), key)
                values = {**values, name: _restored(_by_key(handler, values)[key], wanted[key])}
    for key in differing():
        raise NotRestorableError(key)
    return values


def decimals_in(handler: Handler, values: Json) -> list[Path]:
    """The paths, in the arguments, of the handler's Decimals."""

    def members(value: Any) -> Any:
        if hasattr(type(value), "get_secret_value"):
            return value.get_secret_value()
        if _is_root_model(value):
            return value.root
        if _has_fields(value):
            return {key: getattr(value, name, None) for key, name in _attribute_names(value).items()}
        return list(copy(value)) if type(value) is _LIST_ITERATOR else value

    return list(decimal_paths(_by_key(handler, values), members))


def is_as_sent(handler: Handler, sent: Json, values: Json) -> bool:
    """A shortcut for the usual call: its values are JSON data, and were left exactly as they came."""
    if handler.model_parameter or handler.keys or not handler.defaults.keys() <= values.keys():
        return False
    try:
        return marshal.dumps(values, 2) == marshal.dumps(sent, 2)  # Unlike `==`, it tells true from 1.
    except ValueError:
        return False


def has_inner_defaults(schema: Schema) -> bool:
    """Whether a call that gives every argument may still be given a default."""
    properties = schema.get("properties", {}).values()
    inner = [
        {k: v for k, v in each.items() if k != "default"} for each in properties if isinstance(each, dict)
    ]
    return '"default"' in json.dumps([inner, {k: v for k, v in schema.items() if k != "properties"}])


def _is_root_model(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("pydantic.root_model"), "RootModel", ()))


def _by_key(handler: Handler, values: Json) -> Json:
    if handler.model_parameter:
        model = values[handler.model_parameter]
        return {key: getattr(model, name) for key, name in _attribute_names(model).items()}
    return {handler.keys.get(name, name): value for name, value in {**handler.defaults, **values}.items()}


def _as_json(value: Any, sent: Any, reveal: bool) -> Any:
    """A value that equals what was sent keeps that spelling. So does one that has no JSON form."""
    kind = type(value)
    if value is None or (kind in _SCALARS and (kind is not float or isfinite(value))):
        return sent if kind is float and type(sent) is int and value == sent else value
    if hasattr(kind, "get_secret_value"):
        return _as_json(value.get_secret_value(), sent, reveal) if reveal else REDACTED
    if isinstance(value, Enum):
        return _as_json(value.value, sent, reveal)
    if _is_root_model(value):
        return _as_json(value.root, sent, reveal)
    if kind is _LIST_ITERATOR:
        value = list(copy(value))
    if _has_fields(value):
        value = {key: getattr(value, name, _ABSENT) for key, name in _attribute_names(value).items()}
    if isinstance(value, Mapping):
        given = sent if isinstance(sent, dict) else {}
        named = ((_as_name(key), each) for key, each in value.items())
        members = {name: _as_json(each, given.get(name, _ABSENT), reveal) for name, each in named}
        return {name: each for name, each in members.items() if each is not _ABSENT}
    if isinstance(value, Collection) and not isinstance(value, str | bytes | bytearray):
        return _as_list(value, sent, reveal)
    return _as_scalar(value, sent)


def _as_list(value: Collection[Any], sent: Any, reveal: bool) -> Any:
    given = sent if isinstance(sent, list) else []
    is_set = isinstance(value, set | frozenset)
    with suppress(TypeError):
        if is_set and given and value == set(given):
            return sent
    aligned = given if len(given) == len(value) and not is_set else [_ABSENT] * len(value)
    items = [_as_json(each, other, reveal) for each, other in zip(value, aligned, strict=True)]
    if any(item is _ABSENT for item in items):
        return sent
    return sorted(items, key=json.dumps) if is_set else items


def _as_scalar(value: Any, sent: Any) -> Any:
    if value is _ABSENT or isinstance(value, Iterator):  # Reading one would use it up.
        return sent
    from pydantic_core import to_jsonable_python

    with suppress(Exception):  # Pydantic does not know the type, or the validator was what read `sent`.
        if sent is not _ABSENT and _parsed(type(value), sent) == value:
            return sent
    if isinstance(value, Decimal) and not isinstance(sent, str) and value.is_finite():
        number = float(value) if value != value.to_integral_value() or value.adjusted() > 100 else int(value)
        if Decimal(str(number)) == value:
            return number
    if isinstance(value, float) and not isfinite(value):
        return json.dumps(value)
    try:
        return to_jsonable_python(value)
    except ValueError:
        return sent


def _as_name(key: Any) -> str:
    if type(key) is str:
        return key
    plain = _as_json(key, _ABSENT, reveal=False)
    return plain if isinstance(plain, str) else str(key) if plain is _ABSENT else json.dumps(plain)


def _with_defaults(root: Schema, schema: Any, value: Any) -> Any:
    """An upstream, or a handler that takes plain JSON, applies the schema's defaults by itself."""
    if not isinstance(schema, dict) or not isinstance(value, dict | list):
        return value
    branches = (*schema.get("anyOf", ()), *schema.get("oneOf", ()))
    choices = [each for each in branches if _may_fit(root, each, value)]
    referred = [follow(root, schema["$ref"])] if "$ref" in schema else []
    for part in (*schema.get("allOf", ()), *referred, *(choices if len(choices) == 1 else ())):
        value = _with_defaults(root, part, value)
    if isinstance(value, list):
        return (
            value
            if "prefixItems" in schema
            else [_with_defaults(root, schema.get("items"), v) for v in value]
        )
    value = dict(value)
    for name, node in schema.get("properties", {}).items():
        if name in value:
            value[name] = _with_defaults(root, node, value[name])
        elif isinstance(node, dict) and "default" in node:
            value[name] = node["default"]
    return value


def _may_fit(root: Schema, branch: Any, value: Json | list[Any]) -> bool:
    """Whether a union's branch may be the one for this value, going by its type, tag and required names."""
    if isinstance(branch, dict) and "$ref" in branch:
        branch = follow(root, branch["$ref"])
    if not isinstance(branch, dict):
        return bool(branch)
    kind = "array" if isinstance(value, list) else "object"
    if kind not in branch.get("type", kind):
        return False
    if isinstance(value, list):
        return True
    tags = {
        k: v["const"] for k, v in branch.get("properties", {}).items() if isinstance(v, dict) and "const" in v
    }
    return value.keys() >= set(branch.get("required", ())) and all(
        value.get(k, v) == v for k, v in tags.items()
    )


def _restored(value: Any, wanted: Any) -> Any:
    """`wanted`, in the types that `value` has. None of the user's validators runs."""
    kind = type(value)
    if _is_same(_as_json(value, wanted, reveal=True), wanted):
        return value
    if wanted is None or kind in _SCALARS:
        return float(wanted) if kind is float and type(wanted) is int else wanted
    if hasattr(kind, "get_secret_value"):
        return kind(_restored(value.get_secret_value(), wanted))
    if _has_fields(value):
        return _restored_members(value, dict(wanted))
    if kind is dict:
        keys = {_as_name(key): key for key in value}
        return {keys[name]: _restored(value[keys[name]], each) for name, each in dict(wanted).items()}
    if kind in (list, tuple, set, frozenset):
        models = list(value) if len(value) == len(wanted) else list(value)[:1] * len(wanted)
        return kind(map(_restored, models, wanted))
    return _parsed(kind, wanted)


def _restored_members(instance: Any, wanted: Json) -> Any:
    instance, names = copy(instance), _attribute_names(instance)
    for key, each in wanted.items():
        object.__setattr__(instance, names[key], _restored(getattr(instance, names[key]), each))
    return instance


def _has_fields(value: Any) -> bool:
    return hasattr(type(value), "model_fields") or (is_dataclass(value) and not isinstance(value, type))


def _attribute_names(instance: Any) -> dict[str, str]:
    """By their names in the arguments. Not through `model_dump`, whose serializers may change some."""
    declared = getattr(type(instance), "__pydantic_fields__", None)
    if declared is None:
        return {each.name: each.name for each in fields(instance)}
    extra = {name: name for name in getattr(instance, "model_extra", None) or ()}
    return extra | {key_of(field, name): name for name, field in declared.items()}


def _is_same(first: Any, second: Any) -> bool:
    """Unlike `==`, it tells true from 1."""
    if first is second or first is _ABSENT or second is _ABSENT:
        return first is second
    if type(first) in _SCALARS:
        return type(first) is type(second) and bool(first == second)
    return json.dumps(first, sort_keys=True) == json.dumps(second, sort_keys=True)


def _parsed(kind: Any, data: Any) -> Any:
    return _adapter(kind).validate_python(data)


@lru_cache(maxsize=256)
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
