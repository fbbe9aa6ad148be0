"""A schema's parameters as a reader meets them, at any depth."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from toolcrib.tools.arguments.rules import Node


@dataclass(frozen=True)
class Field:
    path: str
    name: str
    node: Node
    parent: "Field | None"

    @cached_property
    def nodes(self) -> list[Node]:
        """The schemas that describe the value, or the items of its list."""
        found = list(self.node.possibilities)
        for node in found:
            if "items" in node.schema:
                found += [other for other in node.at("items").possibilities if other not in found]
        return found

    def all(self, *keywords: str) -> list[Any]:
        return [node.schema[keyword] for node in self.nodes for keyword in keywords if keyword in node.schema]

    @cached_property
    def description(self) -> str:
        return "\n".join(dict.fromkeys(self.all("description"))).strip()

    @cached_property
    def types(self) -> set[str]:
        """The types that are stated, for the value or its items."""
        return {kind for t in self.all("type") for kind in ([t] if isinstance(t, str) else t)} - {"null"}

    @property
    def lineage(self) -> list["Field"]:
        return [self, *self.parent.lineage] if self.parent else [self]

    def members(self) -> Iterator["Field"]:
        for node in self.nodes:
            for name in node.schema.get("properties", ()):
                step = "." if node in self.node.possibilities else "[]."
                yield Field(self.path + step + name, name, node.at("properties", name), self)


def fields_of(root: Node) -> list[Field]:
    """Every parameter, outer ones first. One in a shared definition is met once."""
    found = [Field("parameters", "", root, None)]
    seen = {root}
    for field in found:
        for member in field.members():
            # An empty entry beside a union only lets a name through; the branch holds its real schema.
            stand_in = not member.node.schema and len(field.all("properties")) > 1
            if member.node not in seen and not member.node.is_closed and not stand_in:
                seen.add(member.node)
                found.append(member)
    return found[1:]
