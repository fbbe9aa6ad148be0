"""Every `$ref` of a schema, made a plain local JSON Pointer. Nothing is ever fetched."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urljoin

from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.drafts import check_dynamic_target, check_siblings, ignores_siblings
from toolcrib.tools.definitions.walking import Place, SchemaFault, place_of, ref_to, resolve, subschemas, walk

_MOST_PATHS = 2000
_SAME_VALUE = frozenset({"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas"})


class _Scope(NamedTuple):
    """What a schema takes from those around it."""

    base: str = ""
    outer_base: str = ""
    """The base without the schema's own `$id`."""
    ignores_siblings: bool = False


def link(root: Schema) -> None:
    """Replace each `$ref`'s text by a `_Link` to its target, so that the schema can be rearranged."""
    nodes = list(_with_scopes(root, (), _Scope()))
    named = {"": root}
    for _, node, scope in nodes:
        named.setdefault(scope.base, node)
        for anchor in (node.get("$anchor"), node.get("$dynamicAnchor"), _id_of(node).partition("#")[2]):
            if anchor:
                named[f"{scope.base}#{anchor}"] = node
    seen = {id(node) for _, node, _ in nodes}
    # What holds schemas by name, such as `properties`, is a dict too, but no schema.
    holders = {
        id(node[str(step[0])]) for _, node, _ in nodes for step, _ in subschemas(node) if len(step) > 1
    }
    dynamic = []
    for place, node, scope in nodes:
        for keyword in ("$dynamicRef", "$recursiveRef"):
            if keyword in node and "$ref" in node:
                raise SchemaFault(place, f"{keyword} beside $ref is not supported. Put one in an allOf.")
            if keyword in node:
                node["$ref"] = node.pop(keyword)
                dynamic.append((place, keyword, node))
        if "$ref" not in node:
            continue
        ref = node["$ref"]
        target = _find(ref, scope.base, named, place)
        if target is None or id(target) in holders:
            raise SchemaFault(
                place, f"$ref {ref!r} points at no schema. Define it, or correct the reference."
            )
        if scope.ignores_siblings:
            check_siblings(node, target, place)
            _check_sibling_id(ref, target, scope, named, place)
        if isinstance(target, bool):
            target = {} if target else {"not": {}}
        elif id(target) not in seen:  # It stands outside the keywords, as under `components`.
            more = [found for found in _with_scopes(target, place, scope) if id(found[1]) not in seen]
            seen.update(id(node) for _, node, _ in more)
            nodes += more
        node["$ref"] = _Link((ref, target))
    outermost = {id(node) for _, node, scope in nodes if scope.base == nodes[0][2].base}
    for place, keyword, node in dynamic:
        ref, target = node["$ref"]
        if id(target) not in outermost:  # An anchor of the outermost resource wins on every path.
            check_dynamic_target(keyword, ref, target, [other for _, other, _ in nodes], place)


def _check_sibling_id(ref: str, target: Any, scope: _Scope, named: dict[str, Schema], place: Place) -> None:
    document = _join(scope.outer_base, ref.partition("#")[0])
    if scope.base == scope.outer_base or document not in named:
        return
    meant = _find(ref, scope.outer_base, named, place)
    if meant is not None and meant is not target:
        raise SchemaFault(
            place,
            "an $id beside $ref changes its target, but is ignored in draft 7 and earlier. Remove the $id.",
        )


class _Link(tuple[str, Schema]):
    """A reference as it was written, and its target. Walkers pass it by."""


def adopt_targets(root: Schema) -> Iterator[Schema]:
    """Copy under `$defs` each target that is not, or no longer, among the subschemas. Yields each."""
    nodes = [node for _, node in walk(root)]
    seen = set(map(id, nodes))
    for node in nodes:
        if not isinstance(link := node.get("$ref"), _Link) or id(link[1]) in seen:
            continue
        ref, target = link
        shared = root.setdefault("$defs", {})
        if not isinstance(shared, dict):
            raise SchemaFault(("$defs",), "an object is expected.")
        name = place_of(ref)[-1] if ref.startswith("#/") else "shared"
        while name in shared:
            name += "_"
        shared[name] = target
        yield target
        more = [child for _, child in walk(target)]
        seen.update(map(id, more))
        nodes += more


def unlink(root: Schema, longest_chain: int) -> None:
    """Spell each link as a pointer again, and refuse one that would send a validator round for ever."""
    nodes = list(walk(root))
    places = {id(node): place for place, node in nodes}
    lengths: dict[int, int | None] = {}

    def chain_from(node: Schema, depth: int) -> int:
        if id(node) not in lengths and depth <= longest_chain:
            lengths[id(node)] = None
            lengths[id(node)] = max((1 + chain_from(step, depth + 1) for step in _beside(node)), default=0)
        length = lengths.get(id(node), 0)
        if length is None:
            raise SchemaFault(
                places[id(node)],
                "a $ref leads back here without end. A schema may recur only inside a property or an item.",
            )
        if depth + length > longest_chain:
            raise SchemaFault(places[id(node)], f"references run over {longest_chain} levels (schema_depth).")
        return length

    referring = [node for _, node in nodes if "$ref" in node]
    for node in referring:
        chain_from(node, 0)
    paths: dict[int, int] = {}
    for place, node in nodes:
        # The validator compiles these two keywords along every path, and the paths can double at each level.
        if node.keys() & {"unevaluatedProperties", "unevaluatedItems"} and _paths(node, paths) > _MOST_PATHS:
            raise SchemaFault(
                place,
                f"an 'unevaluated' keyword here depends on over {_MOST_PATHS:,} paths through references, "
                "which is too slow to check. Use additionalProperties or items.",
            )
    for node in referring:
        node["$ref"] = ref_to(places[id(node["$ref"][1])])


def _beside(node: Schema) -> list[Schema]:
    """The linked schemas that apply to the same value as this one."""
    steps = [child for step, child in subschemas(node) if step[0] in _SAME_VALUE]
    return steps + ([node["$ref"][1]] if "$ref" in node else [])


def _paths(node: Schema, known: dict[int, int]) -> int:
    if id(node) not in known:
        known[id(node)] = 1 + sum(_paths(step, known) for step in _beside(node))
    return known[id(node)]


def _id_of(node: Schema) -> str:
    identifier = node.get("$id", node.get("id"))
    return identifier if isinstance(identifier, str) else ""


def _join(base: str, address: str) -> str:
    with suppress(ValueError):
        return urljoin(base, address)
    return address


def _with_scopes(node: Schema, place: Place, outer: _Scope) -> Iterator[tuple[Place, Schema, _Scope]]:
    scope = _Scope(
        _join(outer.base, _id_of(node).partition("#")[0]),
        outer.base,
        ignores_siblings(node["$schema"]) if node.get("$schema") else outer.ignores_siblings,
    )
    yield place, node, scope
    for step, child in subschemas(node):
        yield from _with_scopes(child, place + step, scope)


def _find(ref: Any, base: str, named: dict[str, Schema], place: Place) -> Schema | bool | None:
    if not isinstance(ref, str):
        raise SchemaFault(place, f"$ref must be text such as '#/$defs/Name', not {ref!r}.")
    address, _, fragment = ref.partition("#")
    document = _join(base, address)
    if document not in named:
        raise SchemaFault(
            place, f"$ref {ref!r} names another document, which is never fetched. Copy it under $defs."
        )
    if f"{document}#{fragment}" in named:
        return named[f"{document}#{fragment}"]
    # Generators often give every node an $id, and still mean their pointers from the root.
    for start in (document,) if address else (document, ""):
        with suppress(LookupError):
            if isinstance(target := resolve(named[start], f"#{fragment}"), dict | bool):
                return target
    return None
