"""From a schema as it was given to the one that is shown and enforced."""

import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any

import jsonschema_rs

from toolcrib.base.errors import DefinitionError
from toolcrib.base.limits import Limits
from toolcrib.base.text import did_you_mean
from toolcrib.tools.definitions.additional_properties import close_objects
from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.quirks import modernise
from toolcrib.tools.definitions.walking import Place, SchemaFault, resolve, subschemas, transform, walk

_TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")
_DESCRIBING = {"properties", "patternProperties", "additionalProperties", "allOf", "anyOf", "oneOf"}
_HOLDING = {"$defs", "propertyNames", "default", "not", "if", "then", "else", "unevaluatedProperties"}


def normalise(name: str, schema: Any, limits: Limits) -> Schema:
    """A checked copy in JSON Schema 2020-12, under an object root, with its objects closed.

    A root that declares no properties is left open: whether it stays so depends on the handler.
    """
    try:
        return _normalise({} if schema is None else schema, limits)
    except SchemaFault as fault:
        raise DefinitionError(f"Tool {name!r}: {fault}") from None
    except RecursionError:
        raise DefinitionError(f"Tool {name!r}: {_too_deep((), limits)}") from None


def fingerprint(description: str, parameters: Schema) -> str:
    """A digest that ignores the order of keys and of `required`."""

    def sort_required(node: Schema, _: Place) -> Schema:
        if required := node.pop("required", None):
            node["required"] = sorted(required)
        return node

    canonical = _CANONICAL.encode([description, transform(parameters, sort_required)])
    return hashlib.sha256(canonical.encode()).hexdigest()


def _as_dict(value: Any) -> dict[Any, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError


_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"))
_COMPACT = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_as_dict)


def _normalise(schema: Any, limits: Limits) -> Schema:
    if not isinstance(schema, Mapping):
        raise SchemaFault((), f"a JSON Schema object is expected, not {type(schema).__name__}.")
    try:
        text = _COMPACT.encode(schema)
        size = len(text.encode())
    except (TypeError, ValueError):
        raise _not_json(schema, ()) or SchemaFault((), "every key must be text.") from None
    if size > limits.schema_bytes:
        raise SchemaFault((), f"{size:,} bytes are over the limit of {limits.schema_bytes:,} (schema_bytes).")
    root: Schema = json.loads(text)
    if has_references := any(f'"${kind}":' in text for kind in ("ref", "dynamicRef", "recursiveRef")):
        from toolcrib.tools.definitions import references

        references.link(root)
    _modernise_all(root, limits)
    if has_references:
        for target in references.adopt_targets(root):
            _modernise_all(target, limits)
        references.unlink(root, limits.schema_depth)
    _compile(root)
    root = _under_object_root(root)
    nodes = list(walk(root))
    for place, node in nodes:
        _check_required(node, place)
    close_objects(root, [node for _, node in nodes])
    return root


def _not_json(value: Any, place: Place) -> SchemaFault | None:
    if isinstance(value, Mapping | list | tuple):
        entries = value.items() if isinstance(value, Mapping) else enumerate(value)
        return next(filter(None, (_not_json(item, (*place, key)) for key, item in entries)), None)
    if isinstance(value, str):
        is_json = not any("\ud800" <= character <= "\udfff" for character in value)
    else:
        is_json = (
            value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
        )
    return None if is_json else SchemaFault(place, f"{value!r:.80} is not a JSON value.")


def _too_deep(place: Place, limits: Limits) -> SchemaFault:
    return SchemaFault(place[:6], f"the schema nests more than {limits.schema_depth} levels (schema_depth).")


def _modernise_all(node: Schema, limits: Limits, place: Place = (), level: int = 1) -> None:
    if level > limits.schema_depth:
        raise _too_deep(place, limits)
    modernise(node)
    for step, child in subschemas(node):
        _modernise_all(child, limits, place + step, level + 1)


def _compile(root: Schema) -> None:
    try:
        jsonschema_rs.Draft202012Validator(root, offline=True)
    except jsonschema_rs.ValidationError as error:
        place, problem = tuple(error.instance_path), f"{error.message:.300}."
        if "type" in place[-2:] and "type" in error.schema_path[:2] and len(error.schema_path) > 1:
            wrong = error.instance
            problem = (
                f"{wrong!r:.80} is not a type.{did_you_mean(str(wrong), _TYPES)} Use {', '.join(_TYPES)}."
            )
        elif problem.endswith('"regex".'):
            problem = f"{error.message:.300}. Write a regular expression in JavaScript's syntax."
        raise SchemaFault(place, problem) from None
    except ValueError as error:
        raise SchemaFault((), f"the schema cannot be used: {error}.") from None


def _under_object_root(root: Schema) -> Schema:
    # Pydantic writes a recursive model as a bare reference. Providers want the properties at the root.
    while "$ref" in root and root.keys() <= {"$ref", "$defs", "type", "title", "description"}:
        target = transform(resolve(root, root.pop("$ref")), lambda node, _: node)
        root = {k: v for k, v in target.items() if k != "$defs"} | root
    kinds = root.pop("type", "object")
    if "object" not in (kinds if isinstance(kinds, list) else [kinds]):
        raise SchemaFault(("type",), f"arguments are an object, not {kinds!r}. Put the value in a property.")
    if _DESCRIBING.isdisjoint(root):
        for key, value in root.items():
            if isinstance(value, dict) and key not in _HOLDING and "type" in value:
                raise SchemaFault((key,), "this looks like a parameter. Put it under 'properties'.")
    root.setdefault("properties", {})
    return {"type": "object", **root}


def _check_required(node: Schema, place: Place) -> None:
    if node.get("additionalProperties") is False and "patternProperties" not in node:
        declared = node.get("properties", {})
        for name in node.get("required", ()):
            if name not in declared:
                raise SchemaFault(
                    (*place, "required"),
                    f"{name!r} is not among the properties, so no value could pass."
                    + did_you_mean(name, declared),
                )
