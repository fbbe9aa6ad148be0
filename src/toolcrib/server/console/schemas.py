"""A tool's schema as a table of parameters, and as a form that makes arguments."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from toolcrib.arguments.rules import ANY_TYPE, Rules
from toolcrib.arguments.secrets import find_secrets
from toolcrib.definitions.tool import ToolVersion
from toolcrib.review.fields import Field, fields_of
from toolcrib.server.console.rendering import as_json

_LIMITS = (
    *("default", "const", "enum", "format", "pattern", "minimum", "exclusiveMinimum", "maximum"),
    *("exclusiveMaximum", "multipleOf", "minLength", "maxLength", "minItems", "maxItems"),
)


class Parameter(NamedTuple):
    path: str
    type: str
    required: bool
    description: str
    limits: dict[str, Any]
    control: str
    """How a form asks for it: text, secret, number, choice or json. Empty for one inside another."""
    choices: list[Any]

    @property
    def key(self) -> str:
        """Its field's name. Browsers alter line breaks in names, so it is spelt in hex."""
        return "argument-" + self.path.encode(errors="replace").hex()


def parameters_of(tool: ToolVersion) -> list[Parameter]:
    """Every parameter, each followed by those inside it."""
    schema = tool.spec.definition.parameters
    secrets = find_secrets(schema, tool.spec.options.redact)
    fields = fields_of(Rules(schema).root)
    order = {field.path: number for number, field in enumerate(fields)}
    fields.sort(key=lambda field: [order.get(each.path, -1) for each in reversed(field.lineage)])
    found: dict[str, Parameter] = {}
    for field in fields:
        is_secret = secrets is not None and secrets.mask({field.name: "?"}) != {field.name: "?"}
        found.setdefault(field.path, _parameter(field, is_secret))
    return list(found.values())


def arguments_from(form: Mapping[str, str], parameters: list[Parameter]) -> dict[str, Any]:
    """What the fields say. An empty one is left out, and judging the rest is the pipeline's business."""
    arguments: dict[str, Any] = {}
    for parameter in parameters:
        if parameter.control and (text := form.get(parameter.key, "").replace("\r\n", "\n")):
            arguments[parameter.path] = text if parameter.control in ("text", "secret") else _value(text)
    return arguments


def form_from(arguments: object, parameters: list[Parameter]) -> dict[str, str]:
    """The fields that would make these arguments, but for secrets."""
    given = arguments if isinstance(arguments, Mapping) else {}
    return {
        each.key: str(given[each.path]) if each.control == "text" else as_json(given[each.path])
        for each in parameters
        if each.control not in ("", "secret") and given.get(each.path) is not None
    }


def _parameter(field: Field, is_secret: bool) -> Parameter:
    own = [node.schema for node in field.node.possibilities]
    types = field.node.types - {"null"}
    types -= {"integer"} if "number" in types else set()
    choices = [choice for schema in own for choice in schema.get("enum", ()) if choice is not None]
    choices = [True, False] if types == {"boolean"} else [] if field.node.takes_text else choices
    if len(field.lineage) > 2:
        control = ""
    elif choices:
        control = "choice"
    elif types == {"string"}:
        control = "secret" if is_secret else "text"
    else:
        control = "number" if types <= {"number", "integer"} else "json"
    outer = field.parent.nodes if field.parent else []
    return Parameter(
        path=field.path.removeprefix("parameters."),
        type="any" if field.node.types == ANY_TYPE else " | ".join(sorted(types)) or "null",
        required=any(field.name in node.schema.get("required", ()) for node in outer),
        description=field.description,
        limits={key: schema[key] for key in _LIMITS for schema in own if schema.get(key) is not None},
        control=control,
        choices=choices,
    )


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
