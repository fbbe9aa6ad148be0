"""What a tool's schema says of the arguments that a policy reads."""

from typing import Any

from toolcrib.policy.cel.comparing import as_number
from toolcrib.tools.definitions.additional_properties import parts_of
from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.tool import ToolVersion
from toolcrib.tools.definitions.walking import reachable, resolve, types_in

_LIMITING = frozenset(("properties", "additionalProperties", "unevaluatedProperties"))


def has_argument(tool: ToolVersion, path: str) -> bool:
    """With dots, a member of one. True also where the schema takes any name."""
    return declares(tool, path) is not False


def declares(tool: ToolVersion, path: str) -> bool | None:
    """None if it does not, but a call may have it."""
    if _parts_at(tool, path):
        return True
    outer, _, name = path.rpartition(".")
    if outer and (found := declares(tool, outer)) is not True:
        return found
    names = declared(tool, outer)
    return None if names is None else name in names


def declared(tool: ToolVersion, path: str = "") -> set[str] | None:
    """The names of its arguments, or of that one's members. None if it takes any name."""
    own = _parts_at(tool, path)
    parts = _with_items(tool, own)
    if any(
        part.get("additionalProperties", False) is not False or "patternProperties" in part for part in parts
    ):
        return None
    # In a list of texts, `in` seeks a value and not a member.
    if path and (any(map(_is_open, parts)) or any("string" in types_in(part) for part in parts[len(own) :])):
        return None
    names = {name for part in parts for name in part.get("properties", ())}
    is_closed = any("additionalProperties" in part or "unevaluatedProperties" in part for part in parts)
    return names if names or is_closed else None


def beside(tool: ToolVersion, path: str) -> list[str]:
    """The paths that it has in the place where this one fails."""
    while (path := path.rpartition(".")[0]) and not declares(tool, path):
        pass
    return [f"{path}.{name}" if path else name for name in sorted(declared(tool, path) or ())]


def is_list(tool: ToolVersion, path: str) -> bool:
    return any("array" in types_in(part) for part in _parts_at(tool, path))


def _parts_at(tool: ToolVersion, path: str) -> list[Schema]:
    """All that describe that argument or member. The empty path is the arguments as a whole."""
    schema = tool.spec.definition.parameters
    parts = parts_of(schema, [schema])
    is_one_name = any(path in part.get("properties", ()) for part in parts)
    for name in [path] if is_one_name else path.split(".") if path else ():
        parts = parts_of(schema, [part.get("properties", {}).get(name) for part in _with_items(tool, parts)])
    return parts


def _with_items(tool: ToolVersion, parts: list[Schema]) -> list[Schema]:
    """A path passes through lists. The parts of their items come last."""
    schema = tool.spec.definition.parameters
    return reachable(parts, lambda part: parts_of(schema, [part.get("items"), *part.get("prefixItems", ())]))


def _is_open(part: Schema) -> bool:
    """It stands for any object, any list, or anything at all."""
    kinds = types_in(part)
    is_any_list = "array" in kinds and not (isinstance(part.get("items"), dict) or "prefixItems" in part)
    return not part or is_any_list or ("object" in kinds and _LIMITING.isdisjoint(part))


def choices_of(tool: ToolVersion, path: tuple[str, ...]) -> set[str] | None:
    """The only texts that an argument, or each of its items, can be. None if they are not listed."""
    schema = tool.spec.definition.parameters
    return _choices(schema, schema, path, set())


def can_be(text: str, choices: set[str] | None) -> bool:
    """Where no text is taken, a table may still give a number as text."""
    return choices is None or text in choices or (not choices and not isinstance(as_number(text), str))


def _choices(root: Schema, node: Any, path: tuple[str, ...], seen: set[tuple[int, int]]) -> set[str] | None:
    """None if it may be any text."""
    if not isinstance(node, dict) or "prefixItems" in node or (id(node), len(path)) in seen:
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
