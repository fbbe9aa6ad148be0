"""A tool's schema as a table of parameters."""

from typing import Any, NamedTuple

from toolcrib.review.fields import Field, fields_of
from toolcrib.server.console.rendering import as_json
from toolcrib.tools.arguments.rules import ANY_TYPE, Node, Rules
from toolcrib.tools.arguments.secrets import find_secrets
from toolcrib.tools.definitions.tool import ToolVersion

FIELD_PREFIX = "argument-"

_LIMITS = (
    *("default", "format", "pattern", "minimum", "exclusiveMinimum", "maximum"),
    *("exclusiveMaximum", "multipleOf", "minLength", "maxLength", "minItems", "maxItems"),
)


class Choice(NamedTuple):
    value: Any
    title: str


class Parameter(NamedTuple):
    path: str
    types: frozenset[str]
    takes_text: bool
    required: bool
    description: str
    limits: dict[str, list[Any]]
    """By keyword, what each branch of a union says."""
    control: str
    """How a form asks for it: text, secret, line, choice or json. Empty for one inside another."""
    choices: list[Choice]
    """For a list, those of its items."""

    @property
    def key(self) -> str:
        """Its field's name. Browsers alter line breaks in names, so it is spelt in hex."""
        return FIELD_PREFIX + self.path.encode(errors="replace").hex()

    @property
    def type(self) -> str:
        return "any" if self.types == ANY_TYPE else " | ".join(sorted(_named(self.types))) or "null"


def parameters_of(tool: ToolVersion) -> list[Parameter]:
    """Every parameter, each followed by those inside it."""
    schema = tool.spec.definition.parameters
    secrets = find_secrets(schema, tool.spec.options.redact)
    fields = fields_of(Rules(schema).root)
    order = {field.path: number for number, field in enumerate(fields)}
    fields.sort(key=lambda field: [order.get(each.path, -1) for each in reversed(field.lineage)])
    by_path: dict[str, list[Field]] = {}
    for field in fields:
        by_path.setdefault(field.path, []).append(field)

    def is_secret(name: str) -> bool:
        return secrets is not None and secrets.mask({name: "?"}) != {name: "?"}

    return [_parameter(same, is_secret(same[0].name)) for same in by_path.values()]


def _parameter(fields: list[Field], is_secret: bool) -> Parameter:
    """From every branch of a union that has this parameter."""
    first = fields[0]
    types = frozenset().union(*(field.node.types for field in fields))
    own = [node.schema for field in fields for node in field.node.possibilities]
    choices = {
        as_json(value): Choice(value, node.schema.get("title", "") if len(node.own_choices) == 1 else "")
        for field in fields
        for node in field.nodes
        for value in node.own_choices
        if value is not None
    }
    if len(first.lineage) > 2:
        control = ""
    elif is_secret:
        control = "secret"
    elif _named(types) == {"boolean"} or (choices and all(_is_listed(field.node) for field in fields)):
        control = "choice"
    elif _named(types) == {"string"}:
        control = "text"
    else:
        control = "json" if types & {"array", "object"} else "line"
    outer = first.parent.nodes if first.parent else []
    limits = {key: {as_json(s[key]): s[key] for s in own if s.get(key) is not None} for key in _LIMITS}
    return Parameter(
        path=first.path.removeprefix("parameters."),
        types=types,
        takes_text=any(field.node.takes_text for field in fields),
        required=any(first.name in node.schema.get("required", ()) for node in outer),
        description=first.description,
        limits={key: list(values.values()) for key, values in limits.items() if values},
        control=control,
        choices=list(choices.values()),
    )


def _named(types: frozenset[str]) -> frozenset[str]:
    return types - ({"null", "integer"} if "number" in types else {"null"})


def _is_listed(node: Node, above: tuple[Node, ...] = ()) -> bool:
    """Whether its choices, and null, are all that it takes."""
    if node in above or node.types <= {"null"} or any(part.own_choices for part in node.parts):
        return True
    unions = (union for part in node.parts for union in part.unions)
    return any(all(_is_listed(branch, (*above, node)) for branch in union) for union in unions)
