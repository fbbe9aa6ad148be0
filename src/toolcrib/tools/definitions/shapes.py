"""The schema of a plain JSON type, made without Pydantic, which takes longer to import than all the rest."""

import sys
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from inspect import Parameter
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

from toolcrib.tools.definitions.definition import Schema

Convert = Callable[[Any], Any]

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}

BOUNDS = {
    "gt": "exclusiveMinimum",
    "ge": "minimum",
    "lt": "exclusiveMaximum",
    "le": "maximum",
    "multiple_of": "multipleOf",
}
ENDLESS = (float("inf"), float("-inf"))
"""JSON cannot write these bounds, and every number is within them."""
_CONSTRAINTS = {
    "integer": BOUNDS,
    "number": BOUNDS,
    "string": {"min_length": "minLength", "max_length": "maxLength", "pattern": "pattern"},
    "array": {"min_length": "minItems", "max_length": "maxItems"},
}


class Shape(NamedTuple):
    schema: Schema
    """Shared between tools, so never edited. It may have `$defs` of its own."""
    convert: Convert | None
    """From valid JSON to a value that shares nothing mutable with it; None if JSON will do."""
    told: str = ""
    """The limits that end the schema's description, for want of a keyword. Another description keeps them."""


def copy_json(value: Any) -> Any:
    """A handler may edit its lists and dicts; the record and any retry must still see what was sent."""
    if isinstance(value, dict):
        return {key: copy_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [item if type(item) is str else copy_json(item) for item in value]
    return value


def whole(value: Any) -> Any:
    """JSON Schema counts 5.0 as an integer; `range` does not."""
    return int(value) if type(value) is float and value.is_integer() else copy_json(value)


def _real(value: Any) -> Any:
    return float(value) if type(value) is int and abs(value) <= sys.float_info.max else copy_json(value)


def plain_shape(annotation: Any) -> Shape | None:
    """The shape of a scalar, a `Literal`, or a list, dict or optional of such; None for anything else."""
    if annotation is Any or annotation is Parameter.empty or annotation is object:
        return Shape({}, copy_json)
    if type(annotation) is type and annotation in _SCALARS:
        return Shape({"type": _SCALARS[annotation]}, {int: whole, float: _real}.get(annotation))
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Literal and len(kinds := set(map(type, arguments))) == 1 and kinds <= {str, int, bool}:
        kind = kinds.pop()
        return Shape({"type": _SCALARS[kind], "enum": list(arguments)}, whole if kind is int else None)
    if origin is list and (item := plain_shape(arguments[0] if arguments else Any)):
        return Shape({"type": "array", "items": item.schema}, _each_item(item.convert))
    if origin is dict and arguments[:1] in ((), (str,)):
        item = plain_shape(arguments[-1] if arguments else Any)
        return item and Shape(
            {"type": "object", "additionalProperties": item.schema or True}, _each_value(item)
        )
    if origin in (Union, UnionType) and len(arguments) == 2 and NoneType in arguments:
        inner = plain_shape(arguments[arguments[0] is NoneType])
        return inner and Shape({"anyOf": [inner.schema, {"type": "null"}]}, inner.convert)
    return None


def constrained(shape: Shape, metadata: list[Any]) -> Shape | None:
    """A plain shape with the bounds, lengths and patterns of `Field(...)`; None if there is more to them."""
    inner, *null = shape.schema.get("anyOf", [shape.schema])
    keywords = _CONSTRAINTS.get(inner.get("type"), {})
    inner = dict(inner)
    for extra in metadata:
        if type(extra).__module__ == "annotated_types" and is_dataclass(extra):
            given = {field.name: getattr(extra, field.name) for field in fields(extra)}
        elif type(extra).__module__.startswith("pydantic."):
            given = getattr(extra, "__dict__", {})
        else:
            return None
        if not given or any(k not in keywords or type(v) not in (int, float, str) for k, v in given.items()):
            return None
        inner.update((keywords[name], value) for name, value in given.items() if value not in ENDLESS)
    return Shape(shape.schema | {"anyOf": [inner, *null]} if null else inner, shape.convert)


def _each_item(convert: Convert | None) -> Convert:
    if convert is None or convert is copy_json:
        return copy_json
    return lambda value: [convert(item) for item in value] if isinstance(value, list) else copy_json(value)


def _each_value(shape: Shape) -> Convert:
    convert = shape.convert or copy_json
    return lambda value: (
        {k: convert(v) for k, v in value.items()} if isinstance(value, dict) else copy_json(value)
    )
