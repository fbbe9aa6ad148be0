"""Refuses the references that would change their meaning as a plain `$ref` of JSON Schema 2020-12."""

import re
from typing import Any
from urllib.parse import unquote

from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.walking import Place, SchemaFault

_ASSERTIONS = frozenset(
    {"type", "enum", "const", "format", "pattern", "minLength", "maxLength", "multipleOf"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
    | {"items", "prefixItems", "unevaluatedItems", "contains", "minItems", "maxItems", "uniqueItems"}
    | {"properties", "patternProperties", "additionalProperties", "unevaluatedProperties", "propertyNames"}
    | {"required", "minProperties", "maxProperties", "dependencies", "dependentRequired", "dependentSchemas"}
    | {"allOf", "anyOf", "oneOf", "not", "if"}
)
# These ask nothing of the value. A boolean `required` speaks to the parent.
_IDLE: dict[str, tuple[Any, ...]] = {
    "required": (True, False, []),
    "properties": ({},),
    "additionalProperties": (True, {}),
    "format": ("password",),
}


def ignores_siblings(dialect: object) -> bool:
    """Whether a `$schema` names draft 7 or an earlier one, where a `$ref` hides the keywords beside it."""
    return bool(re.search(r"json-schema\.org/draft-0\d/", str(dialect)))


def check_siblings(node: Schema, target: Schema | bool, place: Place) -> None:
    """Enforcing such a keyword would be wrong, and dropping it would lift a limit that its author wrote."""
    implied = ({} if place else {"type": "object"}) | (target if isinstance(target, dict) else {})
    ignored = [
        keyword
        for keyword, value in node.items()
        if keyword in _ASSERTIONS and (value is not None or keyword == "const")
        if value not in _IDLE.get(keyword, ())
        # What `additionalProperties` refuses depends on the `properties` beside it.
        if (keyword, value) not in implied.items()
        or (keyword == "additionalProperties" and node.get("properties") != implied.get("properties"))
    ]
    if ignored:
        raise SchemaFault(
            place,
            f"the $schema is draft 7 or earlier, which ignores {', '.join(ignored)} beside $ref. "
            "To enforce both, put the $ref in an allOf; otherwise remove what is ignored.",
        )


def check_dynamic_target(keyword: str, ref: str, target: Schema, nodes: list[Schema], place: Place) -> None:
    """A dynamic reference is a plain one, unless another schema's anchor can take its target's place."""
    anchor, name = (
        ("$recursiveAnchor", True)
        if keyword == "$recursiveRef"
        else ("$dynamicAnchor", unquote(ref.partition("#")[2]))
    )
    if target.get(anchor) == name and any(node is not target and node.get(anchor) == name for node in nodes):
        raise SchemaFault(
            place,
            f"{keyword} {ref!r} can lead to several schemas that have the same {anchor}, which is not "
            "supported. Write a $ref to the one that is meant.",
        )
