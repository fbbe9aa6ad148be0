"""The one walker of JSON Schemas. It tells keywords from property names and from literal data.

A parameter may be called `title` or `$ref`, and a `default` may look like a schema; neither is visited
as one. Boolean schemas (`true`, `false`) are left where they are.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from toolcrib.tools.definitions.definition import Schema

T = TypeVar("T")
Place = tuple[str | int, ...]
"""The keys that lead from one schema to another, such as `("properties", "city")`."""

_NAMED = frozenset(
    {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions", "dependencies"}
)
_UNNAMED = frozenset(
    {"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"}
    | {"additionalProperties", "unevaluatedProperties", "propertyNames", "contentSchema"}
    | {"allOf", "anyOf", "oneOf", "not", "if", "then", "else"}
)
_HOLDERS = _NAMED | _UNNAMED


class SchemaFault(Exception):
    """A fault in a schema, raised where the tool's name is not known."""

    def __init__(self, place: Place, problem: str) -> None:
        super().__init__(f"at {'.'.join(map(str, ('parameters', *place)))}, {problem}")


def types_in(node: Schema) -> list[Any]:
    kinds = node.get("type", [])
    return kinds if isinstance(kinds, list) else [kinds]


def choices_in(node: Schema) -> list[Any]:
    return [node["const"]] if "const" in node else node.get("enum", [])


def subschemas(schema: Schema) -> Iterator[tuple[Place, Schema]]:
    """The schemas directly inside this one, each with its place. References are not followed."""
    for keyword, value in schema.items():
        if keyword not in _HOLDERS:
            continue
        if keyword in _NAMED:
            if isinstance(value, dict):
                yield from (((keyword, k), v) for k, v in value.items() if isinstance(v, dict))
        elif isinstance(value, dict):
            yield (keyword,), value
        elif isinstance(value, list):
            yield from (((keyword, i), v) for i, v in enumerate(value) if isinstance(v, dict))


def walk(schema: Schema, place: Place = ()) -> Iterator[tuple[Place, Schema]]:
    """This schema and every one inside it, parents first, each with its place from the root."""
    yield place, schema
    if not _HOLDERS.isdisjoint(schema):
        for step, child in subschemas(schema):
            yield from walk(child, place + step)


def transform(schema: Schema, change: Callable[[Schema, Place], Schema], place: Place = ()) -> Schema:
    """A new schema made by `change(node, place)`, children first. The input is left as it was.

    Each `node` is a fresh dict, as are its containers of subschemas (`properties`, `anyOf`, ...), so
    `change` may edit those. Literal values (`required`, `enum`, `default`) are shared with the input:
    replace them, never edit them.
    """
    node = dict(schema)
    for keyword, value in schema.items():
        if keyword not in _HOLDERS:
            continue
        if keyword in _NAMED:
            if isinstance(value, dict):
                node[keyword] = {
                    k: transform(v, change, (*place, keyword, k)) if isinstance(v, dict) else v
                    for k, v in value.items()
                }
        elif isinstance(value, dict):
            node[keyword] = transform(value, change, (*place, keyword))
        elif isinstance(value, list):
            node[keyword] = [
                transform(v, change, (*place, keyword, i)) if isinstance(v, dict) else v
                for i, v in enumerate(value)
            ]
    return change(node, place)


def reachable(starts: Iterable[T], following: Callable[[T], Iterable[T]]) -> list[T]:
    """`starts`, and all that `following` leads to from them, nearest first. Each object is there once."""
    seen = {id(each): each for each in starts}
    found = list(seen.values())
    for each in found:
        for other in following(each):
            if id(other) not in seen:
                seen[id(other)] = other
                found.append(other)
    return found


def in_use(root: Schema, heads: Iterable[Schema]) -> list[Schema]:
    """These schemas, and all that they hold or refer to. That leaves out unused `$defs`."""

    def following(node: Schema) -> list[Schema]:
        return [child for step, child in subschemas(node) if step[0] != "$defs"] + referred(root, node)

    return reachable(heads, following)


def referred(root: Schema, node: Schema) -> list[Schema]:
    """The target of the node's `$ref`, if it has one."""
    return [resolve(root, node["$ref"])] if "$ref" in node else []


def resolve(root: Schema, ref: str) -> Any:
    """What a local reference such as `#/$defs/Node` points at. Raises `LookupError` for any other.

    Every `$ref` in a registered tool's schema is a JSON Pointer that resolves to a dict.
    """
    target: Any = root
    for key in place_of(ref):
        if isinstance(target, list) and key.isdecimal() and int(key) < len(target):
            target = target[int(key)]
        elif isinstance(target, dict) and key in target:
            target = target[key]
        else:
            raise LookupError(ref)
    return target


def place_of(ref: str) -> tuple[str, ...]:
    """The keys that a local reference spells. Raises `LookupError` if it is not a local JSON Pointer."""
    if ref != "#" and not ref.startswith("#/"):
        raise LookupError(ref)
    return tuple(key.replace("~1", "/").replace("~0", "~") for key in unquote(ref).split("/")[1:])


def ref_to(place: Place) -> str:
    """The local reference to a place."""
    keys = (str(key).replace("~", "~0").replace("/", "~1") for key in place)
    return "#" + "".join("/" + quote(key, safe="$~") for key in keys)
