"""From a document's schemas to JSON Schemas that stand alone."""

import re
from typing import Any

from toolcrib.sources.openapi.document import Document
from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.walking import Place, transform, walk

_NOT_FOR_MODELS = frozenset({"xml", "externalDocs", "discriminator", "$id", "$schema"})
FILE_HINT = "The file's text, or for other content data:TYPE;name=FILENAME;base64,DATA"
# A short schema reads better in place than behind a reference. The bound keeps copies from multiplying.
_INLINE_CHARS = 300


class Schemas:
    """Converts each named schema once, however many operations use it."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._names: dict[str, str] = {}
        self._refs: dict[str, str] = {}
        self._converted: dict[str, tuple[Any, list[str]]] = {}

    def convert(self, schema: Any) -> Any:
        """A schema for requests, whose references lead to the `$defs` that `needed_by` gives."""
        return transform(schema, self._change) if isinstance(schema, dict) else schema

    def needed_by(self, schema: Schema) -> dict[str, Any]:
        needed: dict[str, Any] = {}
        waiting = _names_in(schema)
        for name in waiting:
            if name not in needed:
                if name not in self._converted:
                    converted = self.convert(self._document.target(self._refs[name]))
                    self._converted[name] = converted, _names_in(converted)
                needed[name], further = self._converted[name]
                waiting += further
        return needed

    def merged(self, schema: Any, depth: int = 0) -> Schema:
        """The schema with its outermost reference followed, and a plain `allOf` of objects made one."""
        node = self._document.follow(schema) if isinstance(schema, dict) else {}
        if "allOf" not in node or depth > 8:
            return node
        whole = {key: value for key, value in node.items() if key != "allOf"}
        for part in (self.merged(part, depth + 1) for part in node["allOf"]):
            mine, theirs = whole.get("properties", {}), part.get("properties", {})
            if not is_plain_object(part) or mine.keys() & theirs.keys():
                return node
            whole["properties"] = mine | theirs
            whole["required"] = list(dict.fromkeys([*whole.get("required", ()), *part.get("required", ())]))
        return whole

    def file_type(self, schema: Any) -> str | None:
        """For a field of a form that takes files, their media type or else "". None for any other."""
        outer = self.merged(schema)
        for choice in (outer, *map(self.merged, [*outer.get("anyOf", ()), *outer.get("oneOf", ())])):
            for node in (choice, self.merged(choice.get("items"))):
                kind = str(node.get("contentMediaType", ""))
                is_text = not kind or kind.endswith(("json", "text/plain")) or "contentEncoding" in node
                if _is_file(node) or not is_text:
                    return kind
        return None

    def _change(self, node: Schema, _: Place) -> Schema:
        if node.pop("x-nullable", False):
            node["nullable"] = True
        if "example" in node:
            node.setdefault("examples", [node.pop("example")])
        node = {k: v for k, v in node.items() if k not in _NOT_FOR_MODELS and not str(k).startswith("x-")}
        if _is_file(node):
            about = f"{node.get('description', '')} {FILE_HINT}".strip()
            return {"type": "string", "description": about}
        if "properties" in node:
            _drop_read_only(node)
        if "$ref" in node:
            ref = node.pop("$ref")
            target = self._document.target(ref)
            if isinstance(target, dict) and len(text := repr(target)) < _INLINE_CHARS and "$ref" not in text:
                inlined: Schema = self.convert(target)
                if inlined.keys() & node.keys() <= {"description", "title", "default", "examples"}:
                    return inlined | node
            node["$ref"] = f"#/$defs/{self._name(ref)}"
        return node

    def _name(self, ref: str) -> str:
        if ref not in self._names:
            name = re.sub(r"[^\w.-]", "_", ref.rpartition("/")[2], flags=re.ASCII)
            if name in self._refs or not name:
                name += f"_{len(self._refs)}"
            self._names[ref], self._refs[name] = name, ref
        return self._names[ref]


def is_plain_object(schema: Schema) -> bool:
    """Whether its properties say all there is to say, so that they can stand among other arguments."""
    rules = {
        "oneOf",
        "anyOf",
        "allOf",
        "not",
        "if",
        "patternProperties",
        "dependentRequired",
        "minProperties",
    }
    is_object = schema.get("type", "object") == "object"
    return is_object and not rules & schema.keys() and schema.get("additionalProperties", False) is False


def _is_file(node: Schema) -> bool:
    return node.get("type") == "file" or "binary" in (node.get("format"), node.get("contentEncoding"))


def _drop_read_only(node: Schema) -> None:
    """The server sets these, and `required` means them only in responses."""
    properties = node["properties"]
    theirs = [name for name, value in properties.items() if isinstance(value, dict) and value.get("readOnly")]
    for name in theirs:
        del properties[name]
    if theirs and isinstance(node.get("required"), list):
        node["required"] = [name for name in node["required"] if name not in theirs]


def _names_in(schema: Any) -> list[str]:
    nodes = walk(schema) if isinstance(schema, dict) else ()
    return [node["$ref"].rpartition("/")[2] for _, node in nodes if "$ref" in node]
