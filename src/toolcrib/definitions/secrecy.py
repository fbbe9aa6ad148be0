"""Finds secrets and `redact` paths in a schema."""

from itertools import pairwise

from toolcrib.definitions.additional_properties import parts_of
from toolcrib.definitions.definition import Schema
from toolcrib.definitions.walking import Place, resolve, subschemas, transform, walk
from toolcrib.errors import DefinitionError
from toolcrib.text import did_you_mean


def holds_secret(root: Schema, node: Schema) -> bool:
    """Whether the value that `node` describes is `writeOnly`, or has such a part."""
    nodes, seen = [node], set()
    for node in nodes:
        if node.get("writeOnly") is True or node.get("format") == "password":
            return True
        nodes += (child for step, child in subschemas(node) if step[0] != "$defs")
        if "$ref" in node and node["$ref"] not in seen:
            seen.add(node["$ref"])
            nodes.append(resolve(root, node["$ref"]))
    return False


def without_redacted_defaults(root: Schema, paths: tuple[str, ...]) -> Schema:
    """A schema made from types, less each default that is, or holds, a value under a redacted name."""
    names = {*paths, *(path.rpartition(".")[2] for path in paths)}

    def holds_name(value: object) -> bool:
        if isinstance(value, dict):
            return not names.isdisjoint(value) or any(map(holds_name, value.values()))
        return isinstance(value, list) and any(map(holds_name, value))

    def hide(node: Schema, place: Place) -> Schema:
        is_named = any(step == "properties" and name in names for step, name in pairwise(place))
        if is_named or holds_name(node.get("default")):
            node.pop("default", None)
        return node

    return transform(root, hide) if paths else root


def check_redaction(tool: str, root: Schema, paths: tuple[str, ...]) -> None:
    """Refuse a path that no argument could have: a slip there would put a secret in the log."""
    for path in paths:
        if any(path in node.get("properties", ()) for _, node in walk(root)):
            continue  # A bare name is redacted at any depth.
        heads, rest = [root], path
        while rest:
            parts = parts_of(root, heads)
            while items := _items_missing_from(root, parts):
                parts += items
            declared = [entry for part in parts for entry in part.get("properties", {}).items()]
            matching = (name for name, _ in declared if f"{rest}.".startswith(f"{name}."))
            if (name := max(matching, key=len, default=None)) is not None:
                heads, rest = [schema for key, schema in declared if key == name], rest[len(name) + 1 :]
            elif _takes_any_name(parts, declares=bool(declared)):
                break
            else:
                near = did_you_mean(rest.partition(".")[0], dict(declared))
                raise DefinitionError(
                    f"Tool {tool!r}: redact names {path!r}, which is not a parameter.{near}"
                )


def _items_missing_from(root: Schema, parts: list[Schema]) -> list[Schema]:
    """A path passes through lists without naming them."""
    items = [item for part in parts for item in (part.get("items"), *part.get("prefixItems", ()))]
    known = set(map(id, parts))
    return [item for item in parts_of(root, items) if id(item) not in known]


def _takes_any_name(parts: list[Schema], *, declares: bool) -> bool:
    if any(
        part.get("additionalProperties", False) is not False or part.get("patternProperties")
        for part in parts
    ):
        return True
    if declares or any("additionalProperties" in part for part in parts):
        return False
    kinds = [part["type"] for part in parts if "type" in part]
    return not kinds or any("object" in kind for kind in kinds)
