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
    """In every form of the object that holds it."""
    forms: list[str]
    """Those of its value or its items, if that may be one of several objects."""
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


class _Shape(NamedTuple):
    """One way through a value's unions."""

    parts: tuple[Node, ...]
    types: frozenset[str]

    @property
    def required(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts for name in part.schema.get("required", ())))

    def __str__(self) -> str:
        """An object by the members that it needs, and by any whose value tells it from the others."""
        if "object" not in self.types:
            return " | ".join(sorted(_named(self.types)))
        members = {name: name for name in self.required}
        declared = {
            name: part.at("properties", name)
            for part in self.parts
            for name in part.schema.get("properties", ())
        }
        for name, node in declared.items():
            for value in (part.own_choices[0] for part in node.parts if len(part.own_choices) == 1):
                members[name] = f"{name}{'' if name in self.required else '?'}: {as_json(value)}"
        return f"{{{', '.join(members.values() or [f'{name}?' for name in declared]) or '…'}}}"


def parameters_of(tool: ToolVersion) -> list[Parameter]:
    """Every parameter, each followed by those inside it."""
    schema = tool.spec.definition.parameters
    secrets = find_secrets(schema, tool.spec.options.redact)
    fields = fields_of(root := Rules(schema).root)
    order = {field.path: number for number, field in enumerate(fields)}
    fields.sort(key=lambda field: [order.get(each.path, -1) for each in reversed(field.lineage)])
    by_path: dict[str, list[Field]] = {}
    for field in fields:
        by_path.setdefault(field.path, []).append(field)

    def is_secret(name: str) -> bool:
        return secrets is not None and secrets.mask({name: "?"}) != {name: "?"}

    shapes = {path: _shapes([field.node for field in same]) for path, same in by_path.items()}
    shapes["parameters"] = _shapes([root])
    return [_parameter(same, is_secret(same[0].name), shapes) for same in by_path.values()]


def forms_of(tool: ToolVersion) -> list[str]:
    """Those of the arguments as a whole, if they have several."""
    return _forms(_shapes([Rules(tool.spec.definition.parameters).root]))


def _parameter(fields: list[Field], is_secret: bool, shapes: dict[str, list[_Shape]]) -> Parameter:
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
    outer = [shape for shape in shapes[first.lineage[1].path] if "object" in shape.types]
    limits = {key: {as_json(s[key]): s[key] for s in own if s.get(key) is not None} for key in _LIMITS}
    return Parameter(
        path=first.path.removeprefix("parameters."),
        types=types,
        takes_text=any(field.node.takes_text for field in fields),
        required=bool(outer) and all(first.name in shape.required for shape in outer),
        forms=_forms(shapes[first.path]),
        description=first.description,
        limits={key: list(values.values()) for key, values in limits.items() if values},
        control=control,
        choices=list(choices.values()),
    )


def _shapes(nodes: list[Node]) -> list[_Shape]:
    """Of a value that one of these describes. A list stands for its items. No branch is followed twice."""
    found, shapes, seen = [(node, _Shape((), ANY_TYPE)) for node in nodes], [], set(nodes)
    for node, above in found:
        shape = _Shape((*above.parts, *node.parts), above.types & node.types)
        inner = [(branch, shape) for part in node.parts for union in part.unions for branch in union]
        inner = inner or [
            (part.at("items"), _Shape((), ANY_TYPE)) for part in shape.parts if "items" in part.schema
        ]
        found += [each for each in inner if each[0] not in seen]
        seen.update(branch for branch, _ in inner)
        if not inner and _named(shape.types):
            shapes.append(shape)
    return shapes


def _forms(shapes: list[_Shape]) -> list[str]:
    objects = dict.fromkeys(str(shape) for shape in shapes if "object" in shape.types)
    return list(objects | dict.fromkeys(map(str, shapes))) if len(objects) > 1 else []


def _named(types: frozenset[str]) -> frozenset[str]:
    return types - ({"null", "integer"} if "number" in types else {"null"})


def _is_listed(node: Node, above: tuple[Node, ...] = ()) -> bool:
    """Whether its choices, and null, are all that it takes."""
    if node in above or node.types <= {"null"} or any(part.own_choices for part in node.parts):
        return True
    unions = (union for part in node.parts for union in part.unions)
    return any(all(_is_listed(branch, (*above, node)) for branch in union) for union in unions)
