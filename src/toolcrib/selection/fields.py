"""The text of a tool that ranking reads."""

import re
from collections.abc import Iterator

from toolcrib.selection.terms import words
from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.tool import ToolVersion
from toolcrib.tools.definitions.walking import choices_in, in_use

_SENTENCE_END = re.compile(r"[.?!;]\s|[\n。？！；]")


def weighted_text(tool: ToolVersion) -> list[tuple[str, float]]:
    """For matching words. The first sentence says what a tool does; the rest is mostly how to call it."""
    opening, *rest = _SENTENCE_END.split(tool.description.strip(), maxsplit=1)
    details = [*rest, *tool.groups, *_schema_text(tool.spec.definition.parameters)]
    return [(tool.name, 2.0), (opening, 1.0), (" ".join(details), 0.6)]


def summary(tool: ToolVersion) -> str:
    """For an embedding model, which reads prose better than identifiers."""
    text = f"{' '.join(words(tool.name))}: {tool.description[:1000]}"
    return text.encode(errors="replace").decode()


def _schema_text(root: Schema) -> Iterator[str]:
    """Parameter names, descriptions and choices, at any depth. Unused `$defs` are left out."""
    for schema in in_use(root, [root]):
        yield from (
            text for text in (schema.get("description"), *choices_in(schema)) if isinstance(text, str)
        )
        yield from schema.get("properties", ())
