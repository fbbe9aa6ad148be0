"""The text of a tool that ranking reads."""

from collections.abc import Iterator
from typing import Any

from toolcrib.definitions.definition import Schema
from toolcrib.definitions.tool import Tool


def weighted_text(tool: Tool) -> list[tuple[str, float]]:
    return [
        (tool.name, 2.0),
        (" ".join((tool.description, *tool.groups)), 1.0),
        (" ".join(_schema_text(tool._definition.parameters)), 0.5),
    ]


def _schema_text(schema: Schema) -> Iterator[str]:
    """Parameter names, descriptions and choices, at any depth. Definitions that nothing uses are left out."""
    definitions = {
        f"#/{home}/{name}": value
        for home in ("$defs", "definitions")
        for name, value in schema.get(home, {}).items()
    }
    waiting: list[Any] = [schema]
    while waiting:
        node = waiting.pop()
        if isinstance(node, list):
            waiting += node
        elif isinstance(node, dict):
            for keyword, value in node.items():
                if keyword in ("description", "const") and isinstance(value, str):
                    yield value
                elif keyword == "enum":
                    yield from (choice for choice in value if isinstance(choice, str))
                elif keyword == "properties":
                    yield from value
                    waiting += value.values()
                elif keyword == "$ref":
                    waiting.append(definitions.pop(value, None))
                elif keyword in ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"):
                    waiting.append(value)
