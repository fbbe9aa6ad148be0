"""What each API or server needs changed in a schema, strict mode aside."""

import re

from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.walking import Place, resolve, transform
from toolcrib.tools.providers.problems import Notes, describe, move_to_description
from toolcrib.tools.providers.references import PREFIX, stand_alone

_OLLAMA_KEEPS = {"type", "description", "enum", "items", "properties", "required", "anyOf"}
_OLLAMA_KEEPS |= {"title", "additionalProperties"}  # Dropped too, but not worth the model's attention.
# Only the Agent knows that it is speaking to Ollama; an export in OpenAI's format does not.
_AGENT_ONLY = 'That is with an ollama: Agent; export("openai") leaves it to be dropped.'
_TOLD = f"Ollama drops this keyword; it is told in the description instead. {_AGENT_ONLY}"
_WRITTEN_OUT = f"The server drops references, so this one is written out. {_AGENT_ONLY}"
# Shared definitions can double the size at every level when they are written out.
_INLINED_NODES = 5_000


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
        for keyword in move_to_description(node, [k for k in node if k not in _OLLAMA_KEEPS]):
            notes.add("warning", place, keyword, _TOLD)
        return node

    return transform(_inline(schema, notes), change)


def _inline(schema: Schema, notes: Notes) -> Schema:
    """A gathered schema with its references written out, since Ollama would drop them."""
    budget = _INLINED_NODES

    def expand(source: Schema, at: Place, within: tuple[str, ...]) -> Schema:
        def change(node: Schema, place: Place) -> Schema:
            nonlocal budget
            budget -= 1
            if (ref := node.pop("$ref", None)) is None:
                return node
            target = resolve(schema, ref)
            if ref not in within and budget > 0 and len(place) < 100 and len(within) < 16:
                notes.add("warning", place, "$ref", _WRITTEN_OUT)
                return expand(target, place, (*within, ref)) | node
            notes.add("warning", place, "$ref", "Too deep to write out; the model is shown only its type.")
            describe(node, f"(a nested {ref.removeprefix(PREFIX)})")
            return {"type": target.get("type", "object")} | node

        return transform(source, change, at)

    return expand({k: v for k, v in schema.items() if k != "$defs"}, (), ())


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
