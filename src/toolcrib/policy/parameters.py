"""What a tool's schema says of the arguments that a policy reads."""

from typing import Any

from toolcrib.policy.cel.comparing import as_number
from toolcrib.tools.definitions.additional_properties import parts_of
from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.tool import ToolVersion
from toolcrib.tools.definitions.walking import resolve


def has_argument(tool: ToolVersion, path: str) -> bool:
    names = declared(tool)
    return names is None or path in names or path.partition(".")[0] in names


def declared(tool: ToolVersion) -> set[str] | None:
    """None if it takes any name."""
    schema = tool.spec.definition.parameters
    parts = parts_of(schema, [schema])
    if any(
        part.get("additionalProperties", False) is not False or "patternProperties" in part for part in parts
    ):
        return None
    names = {name for part in parts for name in part.get("properties", ())}
    is_closed = any("additionalProperties" in part or "unevaluatedProperties" in part for part in parts)
    return names if names or is_closed else None


def choices_of(tool: ToolVersion, path: tuple[str, ...]) -> set[str] | None:
    """The only texts that an argument, or each of its items, can be. None if they are not listed."""
    schema = tool.spec.definition.parameters
    return _choices(schema, schema, path, set())


def can_be(text: str, choices: set[str] | None) -> bool:
    """Where no text is taken, a table may still give a number as text."""
    return choices is None or text in choices or (not choices and not isinstance(as_number(text), str))


def _choices(root: Schema, node: Any, path: tuple[str, ...], seen: set[tuple[int, int]]) -> set[str] | None:
    """None if it may be any text."""
    if not isinstance(node, dict) or (id(node), len(path)) in seen:
        return None
    seen.add((id(node), len(path)))
    default = {node["default"]} if not path and isinstance(node.get("default"), str) else set()
    if node.get("type") in ("null", "boolean", "integer", "number"):
        return default
    if not path and ("enum" in node or "const" in node):
        return default | {each for each in node.get("enum", [node.get("const")]) if isinstance(each, str)}
    if path and path[0] in node.get("properties", ()):
        return _choices(root, node["properties"][path[0]], path[1:], seen)
    for part in (node.get("items"), "$ref" in node and resolve(root, node["$ref"]), *node.get("allOf", ())):
        if (found := _choices(root, part, path, seen)) is not None:
            return default | found
    branches = [_choices(root, each, path, seen) for each in node.get("anyOf") or node.get("oneOf") or [None]]
    return None if None in branches else default.union(*filter(None, branches))
