"""What each API or server needs changed in a schema, strict mode aside."""

from toolcrib.definitions.definition import Schema
from toolcrib.definitions.walking import Place, transform
from toolcrib.providers.problems import Notes
from toolcrib.providers.references import inline, stand_alone

_OLLAMA_KEEPS = {"type", "description", "enum", "items", "properties", "required", "anyOf"}
_OLLAMA_KEEPS |= {"title", "additionalProperties"}  # Dropped too, but not worth the model's attention.


def as_it_is(schema: Schema, notes: Notes) -> Schema:
    return schema


def openai(schema: Schema, notes: Notes) -> Schema:
    def change(node: Schema, place: Place) -> Schema:
        if "array" in node.get("type", ()) and "items" not in node:
            notes.add("info", place, "items", "An array without items is refused, so it gets empty ones.")
            node["items"] = {}
        return node

    return transform(schema, change)


def gemini(schema: Schema, notes: Notes) -> Schema:
    def change(node: Schema, place: Place) -> Schema:
        _const_as_enum(node, place, notes)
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


def _const_as_enum(node: Schema, place: Place, notes: Notes) -> None:
    node.pop("discriminator", None)  # A hint for code generators; the branches' own constants say as much.
    if "const" in node:
        notes.add("info", place, "const", "It is sent as an enum of one value.")
        node["enum"] = [node.pop("const")]
