"""Other dialects of JSON Schema, and common slips, rewritten as 2020-12 with the same meaning."""

import re
from typing import Any

from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.patterns import respell
from toolcrib.tools.definitions.walking import types_in

_SPELLINGS = {
    "object": "object dict map hashmap",
    "array": "array list tuple set arraylist",
    "string": "string str char text",
    "integer": "integer int long int32 int64",
    "number": "number float double decimal",
    "boolean": "boolean bool",
    "null": "null none nonetype",
    "any": "any type_unspecified",
}
_TYPES = {spelling: kind for kind, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_COUNTS = {f"{end}{what}" for end in ("min", "max") for what in ("Items", "Length", "Properties")}
# Gemini's SDK writes keywords in snake case. Ignoring them would drop a constraint.
_RENAMED = {re.sub("(?=[A-Z])", "_", k).lower(): k for k in (*_COUNTS, "anyOf", "additionalProperties")}
_UNDERSTOOD = {"$schema", "$id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "optional"}
_NOTES = ("title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly", "$defs")
_ORDINARY = {"type", "description", "title", "default", "enum", "minimum", "maximum", "pattern", "anyOf"}


def modernise(node: Schema) -> None:
    """Rewrite one schema in place, parents before children. What is beyond repair is left to be refused."""
    for keyword in [k for k, v in node.items() if v is None and k not in ("default", "const")]:
        del node[keyword]
    if "type" in node:
        _spell_type(node)
    if isinstance(node.get("pattern"), str):
        node["pattern"] = respell(node["pattern"])
    if node.keys() <= _ORDINARY:
        return
    restore_objects(node)
    if isinstance(node.get("patternProperties"), dict):
        node["patternProperties"] = {respell(key): value for key, value in node["patternProperties"].items()}
    for keyword in list(node):
        if keyword in _UNDERSTOOD:
            del node[keyword]
        elif keyword in _RENAMED:
            node.setdefault(_RENAMED[keyword], node.pop(keyword))
    for keyword in _COUNTS.intersection(node):
        if isinstance(count := node[keyword], str) and re.fullmatch("[0-9]{1,18}", count):
            node[keyword] = int(count)
    _gather_required(node)
    _update_drafts(node)
    if node.pop("nullable", None) is True:
        _allow_null(node)


def _spell_type(node: Schema) -> None:
    def spell(kind: Any) -> Any:
        # YAML reads the bare word null as None.
        return _TYPES.get(str(kind).lower(), kind) if kind is None or isinstance(kind, str) else kind

    kinds = list(map(spell, types_in(node)))
    if "any" in kinds:
        del node["type"]
    else:
        node["type"] = _distinct(kinds) if isinstance(node["type"], list) else kinds[0]


def _distinct(names: list[Any]) -> list[Any]:
    return list(dict.fromkeys(names)) if all(isinstance(name, str) for name in names) else names


def restore_objects(node: Schema) -> None:
    """PHP and Lua write an empty object as `[]`, and Lua an empty list as `{}`."""
    for keyword in ("properties", "patternProperties", "additionalProperties", "$defs"):
        if node.get(keyword) == []:
            node[keyword] = {}
    if node.get("required") == {}:
        node["required"] = []
    if isinstance(properties := node.get("properties"), dict):
        properties.update({name: {} for name, schema in properties.items() if schema == []})


def _gather_required(node: Schema) -> None:
    if isinstance(node.get("required"), bool):
        del node["required"]
    properties, required = node.get("properties"), node.get("required", [])
    if isinstance(properties, dict) and isinstance(required, list):
        marked = [k for k, v in properties.items() if isinstance(v, dict) and v.get("required") is True]
        if required or marked:
            node["required"] = _distinct(required + marked)


def _update_drafts(node: Schema) -> None:
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and bound in node:
            node[exclusive] = node.pop(bound)
    rest = node.pop("additionalItems", None)
    if isinstance(node.get("items"), list):
        if first := node.pop("items"):
            node["prefixItems"] = first
        if rest is not None:
            node["items"] = rest
    if isinstance(node.get("definitions"), dict) and isinstance(node.get("$defs", {}), dict):
        # References are pointed anew afterwards, and a target that loses its name here gets another.
        node["$defs"] = node.pop("definitions") | node.get("$defs", {})
    if isinstance(node.get("dependencies"), dict):
        for name, needs in node.pop("dependencies").items():
            modern = node.setdefault(
                "dependentRequired" if isinstance(needs, list) else "dependentSchemas", {}
            )
            if isinstance(modern, dict):
                modern[name] = needs
    if "examples" in node and not isinstance(node["examples"], list):
        node["examples"] = [node["examples"]]


def _allow_null(node: Schema) -> None:
    if node.keys() & {"$ref", "allOf", "anyOf", "oneOf", "not", "const"}:
        inner = {keyword: node.pop(keyword) for keyword in list(node) if keyword not in _NOTES}
        node["anyOf"] = [inner, {"type": "null"}]
        return
    if "type" in node:
        node["type"] = _distinct([*types_in(node), "null"])
    if isinstance(node.get("enum"), list) and None not in node["enum"]:
        node["enum"] = [*node["enum"], None]
