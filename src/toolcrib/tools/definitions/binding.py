"""Binds a handler to a definition that was written apart from it, or says why it does not fit."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import jsonschema_rs

from toolcrib.base.errors import DefinitionError
from toolcrib.base.text import did_you_mean
from toolcrib.tools.definitions.additional_properties import parts_of
from toolcrib.tools.definitions.definition import Handler, Schema
from toolcrib.tools.definitions.handlers import make_build, make_handler
from toolcrib.tools.definitions.parameters import Property, key_of
from toolcrib.tools.definitions.shapes import copy_json
from toolcrib.tools.definitions.signatures import Signature
from toolcrib.tools.definitions.walking import referred, types_in


def bind_schema(
    tool: str, schema: Schema, signature: Signature, properties: list[Property], rest: Property | None
) -> Handler:
    """The handler gets the arguments that were sent, in the types that it asks for."""
    declared = schema["properties"]
    is_open = schema.get("additionalProperties", schema.get("unevaluatedProperties")) is not False
    is_open = is_open or bool(schema.get("patternProperties"))
    if is_open and not rest:
        raise DefinitionError(
            f"Tool {tool!r}: the schema allows names beyond its properties, so the handler needs **kwargs. "
            "Add that, or close the schema with additionalProperties: false."
        )
    parts = parts_of(schema, [schema])
    names = {name: None for part in parts for name in part.get("properties", ())}
    _check_names(tool, names, [found.key for found in properties], signature)
    always = _always_sent(schema, schema)
    fitted = []
    for found in properties:
        node = declared.get(found.key)
        if isinstance(node, dict):
            _check_type(tool, found, node)
        if found.required and found.key not in always:
            found = replace(found, make_default=_schema_default(tool, schema, found, names))
        fitted.append(found)
    if rest and rest.shape.convert is not copy_json:
        build = make_build(fitted, {}, rest.shape.convert or copy_json, signature.reserved)
    else:
        others = {name: None if _is_scalar(declared.get(name)) else copy_json for name in names}
        build = make_build(fitted, others, copy_json if is_open else None, signature.reserved)
    return make_handler(signature, fitted, build)


def bind_model(
    tool: str, model: Any, schema: Schema, signature: Signature, properties: list[Property]
) -> Handler:
    """The model's validators run, and the handler gets its fields; or the instance, if it asks for that."""
    from toolcrib.tools.definitions.models import typed_shape

    validate = typed_shape(model).convert
    assert validate is not None
    if [parameter.annotation for parameter in signature.parameters] == [model]:
        name = signature.parameters[0].name
        handler = make_handler(signature, [], lambda arguments: {name: validate(arguments)})
        return replace(handler, model_parameter=name)
    _check_names(tool, model.model_fields, [found.name for found in properties], signature)
    if model.model_config.get("extra") == "allow" and not signature.rest:
        raise DefinitionError(
            f"Tool {tool!r}: {model.__name__} allows extra names, so the handler needs **kwargs."
        )
    for found in properties:
        if found.required and found.name not in model.model_fields:
            raise _undeclared(tool, found.name, model.model_fields)
    # The model has made the values; this adds the handler's own defaults and guards its bound names.
    finished = [
        replace(found, key=found.name, shape=found.shape._replace(convert=None)) for found in properties
    ]
    finish = make_build(finished, {}, lambda value: value, signature.reserved)
    assert finish is not None
    keys = {name: key_of(field, name) for name, field in model.model_fields.items()}
    handler = replace(make_handler(signature, [], None), keys=keys)
    if model.model_config.get("extra") != "allow":
        return replace(handler, build=lambda arguments: finish(dict(iter(validate(arguments)))))
    # Sent as an extra, the Python name of an aliased field would replace its value, unchecked.
    refuse_hidden = make_build(
        [], {}, copy_json, frozenset(model.model_fields).difference(schema["properties"])
    )
    assert refuse_hidden is not None
    return replace(handler, build=lambda arguments: finish(dict(iter(validate(refuse_hidden(arguments))))))


def _check_names(tool: str, declared: Collection[str], taken: list[str], signature: Signature) -> None:
    for name in declared:
        if name in signature.reserved and name not in taken:
            raise DefinitionError(
                f"Tool {tool!r}: the definition declares {name!r}, which in the handler is already bound "
                "or is its Context. Rename one of them."
            )
        if name not in taken and not signature.rest:
            raise DefinitionError(
                f"Tool {tool!r}: the handler does not take the parameter {name!r}. Add it, or **kwargs."
                + did_you_mean(name, set(taken).difference(declared))
            )


def _undeclared(tool: str, name: str, declared: Collection[str]) -> DefinitionError:
    return DefinitionError(
        f"Tool {tool!r}: the handler needs {name!r}, which the definition does not declare. "
        f"Declare it, or give it a default.{did_you_mean(name, declared)}"
    )


def _always_sent(root: Schema, node: Any) -> set[str]:
    if not isinstance(node, dict):
        return set()
    names = set(node.get("required", ()))
    for part in [*node.get("allOf", ()), *referred(root, node)]:
        names |= _always_sent(root, part)
    for branches in filter(None, (node.get("anyOf"), node.get("oneOf"))):
        names |= set.intersection(*(_always_sent(root, branch) for branch in branches))
    return names


def _schema_default(tool: str, schema: Schema, found: Property, names: Collection[str]) -> partial[Any]:
    if found.key not in names:
        raise _undeclared(tool, found.key, names)
    node = schema["properties"].get(found.key)
    remedy = "Give the handler's parameter a default, or list it under required."
    if not isinstance(node, dict) or "default" not in node:
        raise DefinitionError(f"Tool {tool!r}: {found.key!r} is optional, but the handler needs it. {remedy}")
    if (default := node["default"]) is None:
        return partial(copy_json, None)
    errors = jsonschema_rs.Draft202012Validator(schema, offline=True).iter_errors({found.key: default})
    if any(error.instance_path for error in errors):
        raise DefinitionError(
            f"Tool {tool!r}: the handler needs {found.key!r}, whose default breaks its own schema. {remedy}"
        )
    return partial(found.shape.convert or copy_json, default)


def _kinds(node: Schema) -> set[str]:
    """The JSON types, null aside, that a schema plainly states; empty if it does not."""
    stated = [types_in(branch) if isinstance(branch, dict) else [] for branch in node.get("anyOf", [node])]
    return set().union(*stated) - {"null"} if all(stated) else set()


def _check_type(tool: str, found: Property, node: Schema) -> None:
    sent, taken = _kinds(node), _kinds(found.shape.schema)
    if taken & {"integer", "number"}:
        taken |= {"integer", "number"}
    if sent and taken and sent.isdisjoint(taken):
        raise DefinitionError(
            f"Tool {tool!r}: parameter {found.key!r} is {' or '.join(sorted(sent))} in the schema, but the "
            f"handler's type hint takes {' or '.join(sorted(_kinds(found.shape.schema)))}. Make them agree."
        )


def _is_scalar(node: Any) -> bool:
    kinds = _kinds(node) if isinstance(node, dict) else set()
    return bool(kinds) and kinds.isdisjoint(("array", "object"))
