"""The subsets of JSON Schema that OpenAI and Anthropic can hold a model to while it writes."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.walking import (
    Place,
    choices_in,
    reachable,
    referred,
    resolve,
    subschemas,
    transform,
    types_in,
    walk,
)
from toolcrib.tools.providers.dialects import is_portable
from toolcrib.tools.providers.problems import Notes
from toolcrib.tools.providers.references import gather, recursive, stand_alone

_KEPT = {"type", "description", "title", "enum", "const", "anyOf", "$ref", "$defs"}
_KEPT |= {"properties", "required", "additionalProperties", "items"}
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems"}
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
# These give a value its shape. Told in words, they would leave the model unable to write valid arguments.
_SHAPING = ("allOf", "prefixItems", "patternProperties", "dependentSchemas", "if", "$dynamicRef")
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_UNSUPPORTED_REGEX = re.compile(r"\(\?<?[=!]|\\[1-9]")

_OPENAI_LIMITS = {"properties": 5_000, "levels": 10, "enum values": 1_000, "characters": 120_000}
ANTHROPIC_REQUEST_LIMITS = {"tools": 20, "optional parameters": 24, "union parameters": 16}


class NotStrictError(Exception):
    """Why one tool stays loose."""

    def __init__(self, place: Place, keyword: str, reason: str) -> None:
        self.place, self.keyword, self.reason = place, keyword, reason


def for_openai(schema: Schema, notes: Notes) -> Schema:
    """Every property is required there, so an optional one takes null, which the checker reads as absent."""

    def keeps(keyword: str, value: Any) -> bool:
        if keyword == "pattern":
            return is_portable(value) and not _UNSUPPORTED_REGEX.search(value)
        return keyword in _BOUNDS or (keyword == "format" and value in _FORMATS)

    def require_all(node: Schema, place: Place) -> Schema:
        if "properties" in node:
            for name, child in node["properties"].items():
                if name not in node.get("required", ()) and not _takes_null(child, subset):
                    node["properties"][name] = _or_null(child)
            node["required"] = list(node["properties"])
        return stand_alone(node)

    subset = _subset(schema, notes, keeps)
    for place, node in walk(schema):
        for name, child in node.get("properties", {}).items():
            optional = name not in node.get("required", ())
            if optional and _takes_null(child, schema) and child.get("default", ...) is not None:
                reason = "null and leaving this out mean different things, and it could not be left out"
                raise NotStrictError((*place, "properties", name), "required", reason)
    _check_openai_limits(subset)
    return transform(subset, require_all)


def for_anthropic(schema: Schema, notes: Notes) -> Schema:
    def keeps(keyword: str, value: Any) -> bool:
        if keyword == "format":
            return value in _FORMATS or value == "uri"
        return keyword == "minItems" and value in (0, 1)

    if cycle := recursive(schema):
        raise NotStrictError(tuple(min(cycle).split("/")[1:]), "$ref", "the schema is recursive")
    return transform(_subset(schema, notes, keeps), _enum_by_type)


def _enum_by_type(node: Schema, place: Place) -> Schema:
    """Anthropic refuses an enum beside a list of types, so each type gets a branch with its own values."""
    values = choices_in(node)
    if not values or not isinstance(node.get("type"), list):
        return node
    branches = []
    for kind in node["type"]:
        takes = ("integer", "number") if kind == "number" else (kind,)
        if own := [value for value in values if _TYPES[type(value)] in takes]:
            branches.append({"type": kind} if kind == "null" else {"type": kind, "enum": own})
    if not branches:
        raise NotStrictError(place, "enum", "no value of this enum has one of its types")
    return {k: v for k, v in node.items() if k in ("title", "description")} | {"anyOf": branches}


def anthropic_cost(schema: Schema) -> Counter[str]:
    """What a strict tool uses of `ANTHROPIC_REQUEST_LIMITS`. A definition counts at each use."""
    known: dict[str, Counter[str]] = {}

    def cost(node: Schema) -> Counter[str]:
        total: Counter[str] = Counter()
        total["optional parameters"] = len(node.get("properties", {}).keys() - node.get("required", ()))
        total["union parameters"] = int("anyOf" in node or isinstance(node.get("type"), list))
        if ref := node.get("$ref"):
            if ref not in known:
                known[ref] = cost(resolve(schema, ref))
            total += known[ref]
        return sum((cost(child) for step, child in subschemas(node) if step[0] != "$defs"), total)

    return cost(schema) + Counter(tools=1)


def _subset(schema: Schema, notes: Notes, keeps: Callable[[str, Any], bool]) -> Schema:
    # Parents first: what moves into a description need not be strict itself.
    schema = transform(schema, lambda node, _: node)
    for place, node in walk(schema):
        _shape(node, place)
        if node.get("default", ...) is None:
            del node["default"]
        node.pop("discriminator", None)
        told = [k for k, value in node.items() if k not in _KEPT and not keeps(k, value)]
        notes.tell(node, place, told, "Strict mode does not take this keyword")
    return gather(schema)


def _shape(node: Schema, place: Place) -> None:
    """Give the node one closed, typed shape, or say why it has none."""
    for keyword in _SHAPING:
        if keyword in node:
            raise NotStrictError(place, keyword, f"it cannot express {keyword}")
    choices = [keyword for keyword in ("anyOf", "oneOf", "$ref", "properties") if keyword in node]
    if len(choices) > 1:
        raise NotStrictError(place, choices[0], f"it cannot express {choices[0]} beside {choices[1]}")
    if "oneOf" in node:
        node["anyOf"] = node.pop("oneOf")
    children = [*node.get("anyOf", ()), *node.get("properties", {}).values()]
    if not all(isinstance(child, dict) for child in children):
        raise NotStrictError(place, "type", "a value here has no type")
    if "anyOf" in node or "$ref" in node:
        node.pop("type", None)
        return
    if values := choices_in(node):
        if any(type(value) not in _TYPES for value in values):
            raise NotStrictError(place, "enum", "it takes only plain values in an enum")
        kinds = list(dict.fromkeys(_TYPES[type(value)] for value in values))
        node.setdefault("type", kinds[0] if len(kinds) == 1 else kinds)
    if "type" not in node:
        raise NotStrictError(place, "type", "this value may be of any type")
    if "array" in types_in(node) and not isinstance(node.get("items"), dict):
        raise NotStrictError(place, "items", "the items may be of any type")
    if "object" in types_in(node):
        declared = node.setdefault("properties", {})
        others = node.get("additionalProperties", node.pop("unevaluatedProperties", not declared))
        if others is not False or not declared.keys() >= set(node.get("required", ())):
            raise NotStrictError(place, "additionalProperties", "this object takes keys of any name")
        node["additionalProperties"] = False


def _takes_null(node: Schema, root: Schema) -> bool:
    def branches(each: Schema) -> list[Schema]:
        return referred(root, each) or each.get("anyOf") or each.get("oneOf") or []

    return any(
        None in each.get("enum", [each.get("const")]) and "null" in (types_in(each) or ["null"])
        for each in reachable([node], branches)
        if not branches(each)
    )


def _or_null(node: Schema) -> Schema:
    if "anyOf" in node:
        return node | {"anyOf": [*node["anyOf"], {"type": "null"}]}
    if node.get("type") in ("string", "integer", "number", "boolean") and not node.keys() & {"enum", "const"}:
        return node | {"type": [node["type"], "null"]}
    outer = {"description": node.pop("description")} if "description" in node else {}
    return {"anyOf": [node, {"type": "null"}]} | outer


def _check_openai_limits(schema: Schema) -> None:
    used: Counter[str] = Counter(levels=_levels(schema, schema, {}))
    for place, node in walk(schema):
        values = choices_in(node)
        characters = sum(len(str(value)) for value in values)
        if len(values) > 250 and characters > 15_000:
            raise NotStrictError(place, "enum", "an enum of over 250 values may have 15,000 characters")
        used["enum values"] += len(values)
        used["properties"] += len(node.get("properties", ()))
        used["characters"] += characters + sum(
            map(len, [*node.get("properties", ()), *node.get("$defs", ())])
        )
    for what, limit in _OPENAI_LIMITS.items():
        if used[what] > limit:
            keyword = "enum" if what == "enum values" else "properties"
            raise NotStrictError((), keyword, f"the schema has {used[what]:,} {what}, of at most {limit:,}")


def _levels(node: Schema, root: Schema, known: dict[str, int]) -> int:
    if ref := node.get("$ref"):
        if ref not in known:
            known[ref] = 0  # Recursion is allowed, and adds no level.
            known[ref] = _levels(resolve(root, ref), root, known)
        return known[ref]
    below = (_levels(child, root, known) for step, child in subschemas(node) if step[0] != "$defs")
    return max(below, default=0) + ("properties" in node or "items" in node)
