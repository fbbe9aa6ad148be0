"""What each API or server needs changed in a schema, strict mode aside."""

import re

from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.walking import Place, transform
from toolcrib.tools.providers.problems import Notes
from toolcrib.tools.providers.references import inline, stand_alone

_OLLAMA_KEEPS = {"type", "description", "enum", "items", "properties", "required", "anyOf"}
_OLLAMA_KEEPS |= {"title", "additionalProperties"}  # Dropped too, but not worth the model's attention.


def as_it_is(schema: Schema, notes: Notes) -> Schema:
    return schema


def without_booleans(schema: Schema, notes: Notes) -> Schema:
    """Gemini and llama.cpp refuse `true` or `false` as a schema, except for additionalProperties."""

    def change(node: Schema, place: Place) -> Schema:
        def spelt_out(child: object, *step: str | int) -> object:
            if not isinstance(child, bool):
                return child
            notes.add("info", (*place, *step), "type", "A boolean schema is sent as its equivalent object.")
            return {} if child else {"not": {}}

        for keyword, inner in node.items():
            if keyword in ("properties", "patternProperties", "$defs"):
                node[keyword] = {name: spelt_out(child, keyword, name) for name, child in inner.items()}
            elif keyword in ("anyOf", "oneOf", "allOf", "prefixItems"):
                node[keyword] = [spelt_out(child, keyword, index) for index, child in enumerate(inner)]
            elif keyword == "items":
                node[keyword] = spelt_out(inner, keyword)
        return node

    return transform(schema, change)


def openai(schema: Schema, notes: Notes) -> Schema:
    def change(node: Schema, place: Place) -> Schema:
        _tell_foreign_patterns(node, place, notes)
        if "array" in node.get("type", ()) and "items" not in node:
            notes.add("info", place, "items", "An array without items is refused, so it gets empty ones.")
            node["items"] = {}
        return node

    return transform(schema, change)


def gemini(schema: Schema, notes: Notes) -> Schema:
    def change(node: Schema, place: Place) -> Schema:
        _const_as_enum(node, place, notes)
        _tell_foreign_patterns(node, place, notes)
        told = ("exclusiveMinimum", "exclusiveMaximum", "format", "examples")
        notes.tell(node, place, told, "Gemini does not take this keyword")
        return stand_alone(node)

    return transform(schema, change)


def ollama(schema: Schema, notes: Notes) -> Schema:
    def change(node: Schema, place: Place) -> Schema:
        _const_as_enum(node, place, notes)
        if "oneOf" in node and "anyOf" not in node:
            node["anyOf"] = node.pop("oneOf")
        notes.tell(
            node,
            place,
            [k for k in node if k not in _OLLAMA_KEEPS],
            "Ollama drops this keyword",
            is_dropped=True,
        )
        return node

    return transform(inline(schema, notes), change)


def is_portable(pattern: str) -> bool:
    """OpenAI compiles patterns with Python's `re`, and refuses a whole request for one that fails."""
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError):
        return False
    return True


def _tell_foreign_patterns(node: Schema, place: Place, notes: Notes) -> None:
    told = [] if is_portable(node.get("pattern", "")) else ["pattern"]
    if not all(map(is_portable, node.get("patternProperties", ()))):
        told += ["patternProperties", "additionalProperties", "unevaluatedProperties"]
    notes.tell(node, place, told, "The API cannot compile this pattern")


def _const_as_enum(node: Schema, place: Place, notes: Notes) -> None:
    node.pop("discriminator", None)  # A hint for code generators; the branches' own constants say as much.
    if "const" in node:
        notes.add("info", place, "const", "It is sent as an enum of one value.")
        node["enum"] = [node.pop("const")]
