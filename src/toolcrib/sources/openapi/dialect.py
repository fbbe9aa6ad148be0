"""OpenAPI's own rules as plain JSON Schema: discriminators, `readOnly`, `$ref` siblings."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any

from toolcrib.base.errors import DefinitionError
from toolcrib.sources.openapi.document import MALFORMED, Document
from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.walking import Place, choices_in, reachable, ref_to, transform

# Before 3.1 nothing beside a `$ref` counts. These are kept, since authors mean them and they refuse no value.
_NOTES = ("$ref", "title", "description", "default", "example", "deprecated", "readOnly", "nullable")
_CHOICES = ("oneOf", "anyOf")
_BASES = "x-toolcrib-bases"

Change = Callable[[Document, Schema], Schema]


def with_plain_schemas(document: Document) -> Document:
    """A new document. A schema that cannot be rewritten stays, for the operations that use it to report."""
    document = _rewrite(document, _without_siblings, _quote_enum)
    _add_bases(document)
    document = _rewrite(document, _extend_base, _tag_branches, _spread_read_only)
    families = _families(document)
    for ref, heirs in families.items():
        with suppress(DefinitionError, *MALFORMED):
            if not (parent := document.target(ref)).keys() & _CHOICES:
                parent.update(_with_heirs(document, parent, heirs))
    return document


def _rewrite(document: Document, *changes: Change) -> Document:
    def change(node: Schema, _: Place) -> Schema:
        for each in changes:
            node = each(document, node)
        return node

    def visit(value: Any, key: Any) -> Any:
        if isinstance(value, list):
            return [visit(item, None) for item in value]
        if not isinstance(value, dict) or key in ("example", "examples", "responses"):
            return value
        if key in ("schemas", "definitions", _BASES):
            return {name: visit(schema, "schema") for name, schema in value.items()}
        if key != "schema":
            return {name: visit(item, name) for name, item in value.items()}
        with suppress(DefinitionError, *MALFORMED):
            return transform(value, change)
        return dict(value)

    return Document(visit(document.root, None))


def _parts(document: Document, schema: Any) -> list[Schema]:
    """The schema and all that it takes in by `$ref` and `allOf`."""

    def following(part: Schema) -> list[Schema]:
        others = [*([document.target(part["$ref"])] if "$ref" in part else ()), *part.get("allOf", ())]
        return [other for other in others if isinstance(other, dict)]

    return reachable([schema] if isinstance(schema, dict) else [], following)


def _properties(parts: list[Schema]) -> Iterator[tuple[str, Any]]:
    return (entry for part in parts for entry in (part.get("properties") or {}).items())


def _required(parts: list[Schema]) -> list[str]:
    return [name for part in parts if isinstance(part.get("required"), list) for name in part["required"]]


def _without_siblings(document: Document, node: Schema) -> Schema:
    if "$ref" not in node or document.version >= "3.1":
        return node
    return {key: value for key, value in node.items() if key in _NOTES or key == "x-nullable"}


def _quote_enum(_: Document, node: Schema) -> Schema:
    """YAML reads an unquoted `1` as a number, and then no text could pass."""
    if node.get("type") == "string" and isinstance(node.get("enum"), list):
        node["enum"] = [json.dumps(v) if isinstance(v, int | float) else v for v in node["enum"]]
    return node


def _read_only(document: Document, parts: list[Schema]) -> set[str]:
    return {name for name, v in _properties(parts) if any(p.get("readOnly") for p in _parts(document, v))}


def _spread_read_only(document: Document, node: Schema) -> Schema:
    """Say `readOnly` on the property itself, in every part of an object, and require it in none."""
    if not node.keys() & {"properties", "allOf", "required"}:
        return node
    names = _read_only(document, _parts(document, node))
    return _mark_read_only(document, node, names) if names else node


def _mark_read_only(document: Document, node: Any, names: set[str]) -> Any:
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        parts = _parts(document, document.target(node["$ref"]))
        if (names - _read_only(document, parts)) & {*dict(_properties(parts)), *_required(parts)}:
            # Others may use the target as it is, so this object gets a copy.
            beside = {key: value for key, value in node.items() if key != "$ref"}
            node = beside | {"allOf": [parts[0], *beside.get("allOf", ())]} if beside else parts[0]
    node = dict(node)
    if own := node.get("properties"):
        node["properties"] = {k: v | {"readOnly": True} if k in names else v for k, v in own.items()}
    if isinstance(node.get("required"), list):
        node["required"] = [name for name in node["required"] if name not in names]
    for keyword in node.keys() & {"allOf", *_CHOICES}:
        node[keyword] = [_mark_read_only(document, part, names) for part in node[keyword]]
    return node


def _named(document: Document) -> dict[str, Schema]:
    """The document's named schemas, by the reference to each."""
    place = ("definitions",) if document.is_swagger else ("components", "schemas")
    with suppress(DefinitionError, *MALFORMED):
        schemas = document.target(ref_to(place)).items()
        return {ref_to((*place, name)): schema for name, schema in schemas if isinstance(schema, dict)}
    return {}


def _base(ref: str) -> str:
    return f"#/{_BASES}/{ref.rpartition('/')[2]}"


def _add_bases(document: Document) -> None:
    """A reference to a parent means any of its heirs. So heirs get a copy that means the parent alone."""
    named = _named(document)
    bases = document.root[_BASES] = {}
    for own, heir in named.items():
        with suppress(*MALFORMED):
            for part in heir.get("allOf", ()):
                if "discriminator" in (parent := named.get(ref := part.get("$ref"), {})):
                    choices = [branch.get("$ref") for key in _CHOICES for branch in parent.get(key, ())]
                    if not choices or own in choices:
                        bases[document.name(ref)] = {k: v for k, v in parent.items() if k not in _CHOICES}
                        part["$ref"] = _base(ref)


def _extend_base(document: Document, node: Schema) -> Schema:
    """An unnamed schema that adds properties to a parent is an heir too."""
    parts = [part for part in node.get("allOf", ()) if isinstance(part, dict)]
    if parts and any("properties" in part for part in (node, *parts)):
        for part in parts:
            is_parent = "$ref" in part and document.name(part["$ref"]) in document.root[_BASES]
            if is_parent and not document.target(part["$ref"]).keys() & _CHOICES:
                part["$ref"] = _base(part["$ref"])
    return node


def _families(document: Document) -> dict[str, list[str]]:
    """For each parent, the schemas that inherit from it, directly or not."""
    named, families = _named(document), defaultdict(list)
    parents = {_base(ref): ref for ref, schema in named.items() if "discriminator" in schema}
    for ref, schema in named.items() if parents else ():
        with suppress(DefinitionError, *MALFORMED):
            for part in _parts(document, schema):
                if parent := parents.get(part.get("$ref", "")):
                    families[parent].append(ref)
    return families


def _tag(node: Schema) -> str:
    given = node["discriminator"]
    return str(given["propertyName"] if isinstance(given, dict) else given)  # In 2.0 it is only the name.


def _tag_values(document: Document, node: Schema, ref: str) -> list[Any]:
    """The values of the discriminator that choose this schema."""
    name, schema = document.name(ref), document.target(ref)
    mapping = node["discriminator"].get("mapping", {}) if isinstance(node["discriminator"], dict) else {}
    names = [value for value, target in mapping.items() if target in (ref, name)]
    names = names or [schema.get("x-discriminator-value") or schema.get("x-ms-discriminator-value") or name]
    declared = [
        part
        for key, value in _properties(_parts(document, schema))
        if key == _tag(node)
        for part in _parts(document, value)
    ]
    # A mapping's keys are text whatever the tag's type, and many documents leave the mapping to an `enum`.
    spelt = {str(value).lower() for value in names}
    for part in declared:
        if listed := choices_in(part):
            return [value for value in listed if str(value).lower() in spelt] or listed
    is_number = any(part.get("type") in ("integer", "number") for part in declared)
    return [
        int(value) if is_number else str(value) for value in names if not is_number or str(value).isdecimal()
    ]


def _tag_branches(document: Document, node: Schema) -> Schema:
    """Let each branch take only its own values of the discriminator."""

    def tagged(branch: Schema) -> Schema:
        if "$ref" not in branch or not (values := _tag_values(document, node, branch["$ref"])):
            return branch
        tag, parts = _tag(node), _parts(document, branch)
        own = [value for key, value in _properties(parts) if key == tag]
        if any(value.get("enum", [value.get("const")]) == values for value in own):
            return branch
        is_required = tag in _required([node, *parts])
        rule = {"properties": {**branch.get("properties", {}), tag: {"enum": values}}}
        return branch | rule | ({"required": [*branch.get("required", ()), tag]} if is_required else {})

    if "discriminator" in node:
        for keyword in node.keys() & _CHOICES:
            node[keyword] = list(map(tagged, node[keyword]))
    return node


def _with_heirs(document: Document, parent: Schema, heirs: Collection[str]) -> Schema:
    """The parent's properties and its heirs', each for its own tag. As one object, a body stays flat."""
    tag, common = _tag(parent), dict(_properties(_parts(document, parent)))
    shapes: defaultdict[str, list[Any]] = defaultdict(list)
    owners: defaultdict[str, list[Any]] = defaultdict(list)
    demands = []
    for ref in heirs:
        values, parts = _tag_values(document, parent, ref), _parts(document, document.target(ref))
        writable = dict(_properties(parts)).keys() - _read_only(document, parts)
        for name, schema in _properties(parts):
            if name in writable and name not in common:
                shapes[name] += [] if schema in shapes[name] else [schema]
                owners[name] += [value for value in values if value not in owners[name]]
        if needed := sorted(writable.intersection(_required(parts)).difference(_required([parent]))):
            demands.append({"if": {"properties": {tag: {"enum": values}}}, "then": {"required": needed}})
    properties = dict(parent.get("properties") or {})
    rules: Schema = {tag: {"allOf": demands}} if demands else {}
    for name, (first, *others) in shapes.items():
        schema = {"anyOf": [first, *others]} if others else first
        note = f"Only when {tag} is {' or '.join(map(str, owners[name]))}."
        properties[name] = schema | {"description": f"{schema.get('description', '')} {note}".strip()}
        rules[name] = {"properties": {tag: {"enum": owners[name]}}}
    return {"properties": properties, "dependentSchemas": rules} if rules else {}
