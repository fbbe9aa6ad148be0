"""Lets Pydantic make the choices that it shows in JSON but cannot read back from it.

It compares what was sent with the Python values, so `[1, 2]` is never the enum value `(1, 2)`, and `"red"`
is never `Literal[Colour.RED]`.
"""

from enum import Enum
from functools import partial
from typing import Any

from pydantic_core import SchemaValidator, core_schema, to_jsonable_python

Pairs = list[tuple[Any, Any]]
"""What is sent, and what it stands for."""


def unreadable_choices(schema: Any) -> Pairs:
    """Those of one core schema that differ from their JSON."""
    match schema.get("type"):
        case "enum":
            return _differing([member.value for member in schema["members"]])
        case "literal":
            return _differing(schema["expected"])
        case "tagged-union" if not callable(schema["discriminator"]):
            return _differing(schema["choices"])
    return []


def validator_reading_choices(schema: Any, keys: dict[int, Pairs]) -> SchemaValidator:
    """`keys` has the choices of dicts' keys, by the id of the dict's core schema."""
    # A model's own validator would otherwise be used, in place of what is changed within it.
    return SchemaValidator(_rewritten(schema, keys), _use_prebuilt=False)


def _differing(values: Any) -> Pairs:
    pairs = (
        (to_jsonable_python(value.value if isinstance(value, Enum) else value, serialize_unknown=True), value)
        for value in values
        if not isinstance(value, str | int)
    )
    return [(sent, value) for sent, value in pairs if sent != value]


def _rewritten(node: Any, keys: dict[int, Pairs]) -> Any:
    """A copy, since a class shares its core schema with its other users."""
    if type(node) in (list, tuple):
        return type(node)(_rewritten(item, keys) for item in node)
    if type(node) is not dict:
        return node
    data = ("default", "metadata") if isinstance(node.get("type"), str) else ()
    copy = {key: value if key in data else _rewritten(value, keys) for key, value in node.items()}
    if id(node) in keys:
        copy["keys_schema"] = _reading(keys[id(node)], copy["keys_schema"])
    if not (pairs := unreadable_choices(node)):
        return copy
    if node["type"] != "tagged-union":
        return _reading(pairs, copy)
    if any(isinstance(sent, list | dict) for sent, _ in pairs):
        raise TypeError("a discriminator's values must be text or numbers")
    copy["choices"] |= {sent: copy["choices"][tag] for sent, tag in pairs}
    return copy


def _reading(pairs: Pairs, schema: Any) -> Any:
    ref = schema.pop("ref", None)  # Whatever refers to it must come this way too.
    return core_schema.no_info_before_validator_function(partial(_meant, pairs), schema, ref=ref)


def _meant(pairs: Pairs, value: Any) -> Any:
    for sent, meant in pairs:
        if sent == value and isinstance(sent, bool) == isinstance(value, bool):  # To Python, True is 1.
            return meant
    return value
