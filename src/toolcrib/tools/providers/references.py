"""References in the one form that every API takes: to a top-level `$defs` entry, with none unused."""

import re
from typing import Any

from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.walking import place_of, resolve, transform, walk

PREFIX = "#/$defs/"
_BOOKKEEPING = ("$defs", "definitions", "$schema", "$id", "$anchor", "$comment")


def gather(schema: Schema) -> Schema:
    """A copy whose `$defs` hold exactly what is referred to, from wherever in the schema it stood."""
    names: dict[tuple[str, ...], str] = {}
    taken: set[str] = set()
    sources: list[tuple[str, Any]] = []

    def name_for(ref: str) -> str:
        place = place_of(ref)
        if place not in names:
            stem = re.sub(r"[^A-Za-z0-9_.-]+", "_", place[-1] if place else "Arguments") or "_"
            name = f"{stem}_{len(names)}" if stem in taken else stem
            while name in taken:
                name += "_"
            names[place] = name
            taken.add(name)
            sources.append((name, resolve(schema, ref)))
        return names[place]

    def copy(source: Any) -> Schema:
        if not isinstance(source, dict):
            return {} if source else {"not": {}}
        copied = transform(source, lambda node, _: {k: v for k, v in node.items() if k not in _BOOKKEEPING})
        for _, node in walk(copied):
            if "$ref" in node:
                node["$ref"] = PREFIX + name_for(node["$ref"])
        return copied

    root = copy(schema)
    # Copying one definition may add others to the list that is being read.
    definitions = {name: copy(source) for name, source in sources}
    return root | {"$defs": definitions} if definitions else root


def recursive(schema: Schema) -> set[str]:
    """The references of a gathered schema that can never be written out in full."""
    needs = {
        PREFIX + name: {node["$ref"] for _, node in walk(definition) if "$ref" in node}
        for name, definition in schema.get("$defs", {}).items()
    }
    while finite := [ref for ref, others in needs.items() if others.isdisjoint(needs)]:
        for ref in finite:
            del needs[ref]
    return set(needs)


def stand_alone(node: Schema) -> Schema:
    """OpenAI's strict mode and Gemini refuse any keyword beside a `$ref`, a description too."""
    if "$ref" in node and len(node) > 1 and "anyOf" not in node:
        node["anyOf"] = [{"$ref": node.pop("$ref")}]
    return node
