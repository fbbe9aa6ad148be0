"""A plain object at the root, which the model APIs insist on. The rule that it replaces is put in words."""

from dataclasses import dataclass, field
from typing import Any

from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.walking import choices_in, resolve
from toolcrib.tools.providers.problems import Notes, compact
from toolcrib.tools.providers.references import gather

_COMBINING = ("$ref", "allOf", "anyOf", "oneOf")
_RULES = ("not", "if", "then", "else", "enum", "const")


@dataclass(slots=True)
class _Shape:
    """The fields that a schema may have and must have, whichever of its branches is taken."""

    properties: dict[str, Any]
    required: list[str]
    closed: bool
    rules: list[str] = field(default_factory=list)


def flatten(schema: Schema, notes: Notes) -> tuple[Schema, list[str]]:
    """One object with the fields of all the gathered `schema`'s branches, and sentences for the rest."""
    found = [keyword for keyword in (*_COMBINING, *_RULES) if keyword in schema]
    if not found:
        return {"type": "object", "properties": {}} | schema, []
    for keyword in found:
        notes.add("info", (), keyword, "Refused at the root; the fields are merged and the rule is told.")
    shape = _shape(schema, schema, {})
    root = {k: v for k, v in schema.items() if k not in (*found, "unevaluatedProperties", "discriminator")}
    root |= {"type": "object", "properties": shape.properties}
    if shape.required:
        root["required"] = list(dict.fromkeys(shape.required))
    if shape.closed:
        root["additionalProperties"] = False
    return gather(root), shape.rules


def _shape(node: Any, root: Schema, known: dict[str, _Shape]) -> _Shape:
    if not isinstance(node, dict):
        return _Shape({}, [], closed=not node)
    closed = node.get("additionalProperties") is False or node.get("unevaluatedProperties") is False
    shape = _Shape(dict(node.get("properties", {})), list(node.get("required", [])), closed)
    parts = [_shape(part, root, known) for part in node.get("allOf", [])]
    if ref := node.get("$ref"):
        if ref not in known:
            known[ref] = _Shape({}, [], closed=False)  # What a cycle finds.
            known[ref] = _shape(resolve(root, ref), root, known)
        parts.append(known[ref])
    for keyword, count in (("anyOf", "at least one"), ("oneOf", "exactly one")):
        if branches := node.get(keyword):
            parts.append(_either([_shape(branch, root, known) for branch in branches], count))
    for part in parts:
        for name, schema in part.properties.items():
            if shape.properties.setdefault(name, schema) in (True, {}):
                shape.properties[name] = schema
            elif shape.properties[name] != schema and schema not in (True, {}) and not part.rules:
                shape.rules.append(f"{name} must also match {compact(schema)}.")
        shape.required = list(dict.fromkeys(shape.required + part.required))
        shape.closed |= part.closed
        shape.rules = list(dict.fromkeys(shape.rules + part.rules))
    if rules := {keyword: node[keyword] for keyword in _RULES if keyword in node}:
        shape.rules.append(f"The arguments must also match {compact(rules)}.")
    return shape


def _either(branches: list[_Shape], count: str) -> _Shape:
    variants: dict[str, list[Any]] = {}
    for branch in branches:
        for name, schema in branch.properties.items():
            if schema not in variants.setdefault(name, []):
                variants[name].append(schema)
    forms = "; ".join(map(_form, branches))
    return _Shape(
        {name: found[0] if len(found) == 1 else {"anyOf": found} for name, found in variants.items()},
        [name for name in branches[0].required if all(name in branch.required for branch in branches)],
        all(branch.closed for branch in branches),
        [f"The arguments must take {count} of these forms (? marks an optional one): {forms}."],
    )


def _form(shape: _Shape) -> str:
    """Such as `{kind="card", number, holder?}`."""
    fields = []
    for name in dict.fromkeys([*shape.properties, *shape.required]):
        schema = shape.properties.get(name)
        values = choices_in(schema) if isinstance(schema, dict) else []
        mark = "" if name in shape.required else "?"
        fields.append(name + mark + ("=" + "|".join(map(compact, values)) if values else ""))
    # Nested unions that share definitions would otherwise double the text at every level.
    return " ".join(["{" + ", ".join(fields) + "}", *shape.rules])[:2000]
