"""A schema as the plain alternatives that it allows, however it was spelt.

References, `allOf`, unions and lists of types are multiplied out into forms of one type each, so that
`anyOf: [string, null]` and `type: [string, null]` come to the same thing.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from toolcrib.review.changes import compact
from toolcrib.tools.arguments.rules import TYPE_NAMES
from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.walking import place_of, resolve

Schemas = Sequence[Schema | bool]
"""All of these apply to one value."""

TYPES = ("string", "number", "boolean", "array", "object", "null")
BOUNDS = {
    "string": ("minLength", "maxLength"),
    "array": ("minItems", "maxItems"),
    "object": ("minProperties", "maxProperties"),
}
CONDITIONS = (
    *("not", "if", "then", "else", "contains", "propertyNames"),
    *("unevaluatedProperties", "unevaluatedItems", "patternProperties", "dependentSchemas"),
)
RULES = {
    "string": ("pattern", "format"),
    "number": ("multipleOf",),
    "integer": ("multipleOf",),
    "array": ("uniqueItems", "minContains", "maxContains"),
    "object": ("dependentRequired",),
}
_OF_NUMBERS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", *RULES["number"])
# The keywords that bind one type only. On any other they are just words for the model.
_BINDING = {
    "string": (*BOUNDS["string"], *RULES["string"]),
    "number": _OF_NUMBERS,
    "integer": _OF_NUMBERS,
    "array": (*BOUNDS["array"], *RULES["array"], "items", "prefixItems"),
    "object": (*BOUNDS["object"], *RULES["object"], "properties", "required", "additionalProperties"),
}
_TYPED = {keyword for keywords in _BINDING.values() for keyword in keywords}
_READ = {
    "type",
    "enum",
    "const",
    "$ref",
    "$defs",
    "allOf",
    "anyOf",
    "oneOf",
    "discriminator",
    *CONDITIONS,
    *_TYPED,
}
_MOST_FORMS = 4096  # Unions multiply, and a schema can be written to make them explode.


class TooIntricate(Exception):
    pass


@dataclass(slots=True)
class Form:
    type: str
    parts: list[Schema]
    choices: dict[str, Any] | None = None
    """The only values allowed, by their JSON text."""
    notes: dict[str, list[Any]] = field(default_factory=dict)

    def all(self, keyword: str) -> list[Any]:
        return [part[keyword] for part in self.parts if keyword in part]

    @property
    def names(self) -> list[str]:
        return list({name: None for declared in self.all("properties") for name in declared})

    @property
    def required(self) -> set[str]:
        return {name for names in self.all("required") for name in names}

    def member(self, name: str) -> Schemas:
        found = (p.get("properties", {}).get(name, p.get("additionalProperties", True)) for p in self.parts)
        return [schema for schema in found if schema is not True]

    def item(self, index: int) -> Schemas:
        return [(p.get("prefixItems", [])[index:] or [p.get("items", True)])[0] for p in self.parts]

    def span(self) -> tuple[tuple[float, bool], tuple[float, bool]]:
        """The least and the greatest value or size, each with whether it is itself excluded."""
        if self.type in BOUNDS:
            least, most = map(self.all, BOUNDS[self.type])
            return (max(least, default=0), False), (min(most, default=math.inf), False)
        lows = [(n, False) for n in self.all("minimum")] + [(n, True) for n in self.all("exclusiveMinimum")]
        highs = [(n, False) for n in self.all("maximum")] + [(n, True) for n in self.all("exclusiveMaximum")]
        if self.type == "integer":
            lows = [(math.floor(n) + 1 if out else math.ceil(n), False) for n, out in lows]
            highs = [(math.ceil(n) - 1 if out else math.floor(n), False) for n, out in highs]
        if self.type not in ("integer", "number"):
            lows = highs = []
        high = min(highs, key=lambda end: (end[0], not end[1]), default=(math.inf, False))
        return max(lows, default=(-math.inf, False)), high


def forms_of(root: Schema, schemas: Schemas, name: str) -> list[Form]:
    """The forms that a value may take. `name` is its property's, which generators repeat as a title."""
    forms: list[Form] = []
    lists: dict[str, Form] = {}
    for count, (parts, labels) in enumerate(_conjunctions(root, list(schemas), [], [name])):
        if count > _MOST_FORMS:
            raise TooIntricate
        choices, notes = _choices(parts), _notes(parts, labels)
        for kind in _types(parts):
            form = Form(kind, parts, None, notes)
            if choices is not None:
                form.choices = {text: value for text, value in choices.items() if _is_a(value, kind)}
                if not form.choices:
                    continue
                # A union of constants is an enum.
                if kind in lists:
                    merged = lists[kind]
                    merged.choices = (merged.choices or {}) | form.choices
                    merged.notes = {
                        k: merged.notes.get(k, []) + notes.get(k, []) for k in merged.notes | notes
                    }
                    continue
                lists[kind] = form
            forms.append(form)
    for form in forms:
        if form.type in ("null", "boolean") and len(form.choices or ()) == 1 + (form.type == "boolean"):
            form.choices = None
        elif (
            form.type == "number" and form.choices and all(_is_a(c, "integer") for c in form.choices.values())
        ):
            form.type = "integer"
    _note_idle_keywords(forms)
    return forms


def _note_idle_keywords(forms: list[Form]) -> None:
    """Such as a `format` on a boolean. One that binds any type of its union is compared there."""
    binding: dict[int, set[str]] = {}
    for form in forms:
        for part in form.parts:
            binding.setdefault(id(part), set()).update(_BINDING.get(form.type, ()))
    for form in forms:
        for part in form.parts:
            for keyword, value in part.items():
                if keyword in _TYPED and keyword not in binding[id(part)] and value not in (False, [], {}):
                    form.notes.setdefault(keyword, []).append(value)


def _conjunctions(
    root: Schema, todo: list[Any], parts: list[Schema], labels: list[str]
) -> Iterator[tuple[list[Schema], list[str]]]:
    """For each way through the unions, the schemas that then apply and the names that led to them."""
    parts, labels = list(parts), list(labels)
    while todo:
        head, *todo = todo
        if isinstance(head, list):
            for branch in head:
                yield from _conjunctions(root, [branch, *todo], parts, labels)
            return
        if head is False:
            yield [{"enum": []}], labels  # Yielded all the same, so that dead ends count towards the limit.
            return
        if head is not True and all(head is not part for part in parts):
            parts.append(head)
            todo += [*head.get("allOf", ()), *(head[k] for k in ("anyOf", "oneOf") if k in head)]
            if "$ref" in head:
                todo.append(resolve(root, head["$ref"]))
                labels += place_of(head["$ref"])[-1:]
    yield parts, labels


def _types(parts: list[Schema]) -> list[str]:
    kinds = {*TYPES, "integer"}
    for part in parts:
        if "type" in part:
            named = {part["type"]} if isinstance(part["type"], str) else set(part["type"])
            kinds &= named | {"integer"} if "number" in named else named
    return [kind for kind in TYPES if kind in kinds] + ["integer"] * (
        "integer" in kinds and "number" not in kinds
    )


def _choices(parts: list[Schema]) -> dict[str, Any] | None:
    lists = [part["enum"] for part in parts if "enum" in part] + [[p["const"]] for p in parts if "const" in p]
    if not lists:
        return None
    first, *others = ({compact(value): value for value in values} for values in lists)
    return {text: value for text, value in first.items() if all(text in other for other in others)}


def _notes(parts: list[Schema], labels: list[str]) -> dict[str, list[Any]]:
    notes: dict[str, list[Any]] = {}
    for part in parts:
        for keyword, value in part.items():
            echoes_name = keyword == "title" and _letters(str(value)) in map(_letters, labels)
            unset = value is False and keyword in ("deprecated", "readOnly", "writeOnly")
            if keyword not in _READ and not echoes_name and not unset:
                notes.setdefault(keyword, []).append(value)
    return notes


def _letters(text: str) -> str:
    return text.replace("_", "").replace(" ", "").casefold()


def _is_a(value: Any, kind: str) -> bool:
    actual = "integer" if type(value) is float and value.is_integer() else TYPE_NAMES[type(value)]
    return actual == kind or (actual, kind) == ("integer", "number")
