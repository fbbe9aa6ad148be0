"""A function's parameters as JSON Schema properties."""

import json
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from inspect import Parameter
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from toolcrib.base.errors import DefinitionError
from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.injection import refuse_injected_parameter
from toolcrib.tools.definitions.secrecy import holds_secret
from toolcrib.tools.definitions.shapes import Shape, constrained, plain_shape, whole
from toolcrib.tools.definitions.signatures import LEFT_OUT, Signature
from toolcrib.tools.definitions.walking import Place, place_of, ref_to, transform


@dataclass(slots=True, eq=False, repr=False)
class Property:
    """One parameter."""

    name: str
    """The parameter's name in Python."""
    key: str
    """Its name in the arguments, which differs if it has an alias."""
    shape: Shape
    notes: Schema
    """The description and other keywords that do not come from the type."""
    default: Any = Parameter.empty
    make_default: Callable[[], Any] | None = None
    """Set where Python itself would not supply the right default, as with `Field(...)`."""

    @property
    def required(self) -> bool:
        return self.default is Parameter.empty and self.make_default is None


def read_property(tool: str, parameter: Parameter, signature: Signature, *, shown: bool) -> Property:
    """`shown` says that its schema will be the tool's, so that validation enforces all that is in it."""
    refuse_injected_parameter(tool, parameter, signature.scope)
    name, annotation, default = parameter.name, parameter.annotation, parameter.default
    if parameter.kind is parameter.VAR_POSITIONAL:
        annotation, default = list[Any if annotation is parameter.empty else annotation], LEFT_OUT  # type: ignore[misc]
    if default is ...:  # Pydantic's and FastAPI's way to say "required".
        default = parameter.empty
    text = _text_in(annotation)
    found = Property(name, name, Shape({}, None), {"description": text} if text else {}, default)
    metadata: list[Any] = []
    if get_origin(annotation) is Annotated:
        annotation, *extras = get_args(annotation)
        metadata = [extra for extra in extras if _as_text(extra) is None]
    try:
        if any(map(_is_field, (default, *metadata))):
            annotation = Any if annotation is parameter.empty else annotation
            metadata = _apply_fields(found, Annotated[annotation, *metadata] if metadata else annotation)
        shape = plain_shape(annotation)
        if not shape and metadata and _is_secret_text(annotation):
            from toolcrib.tools.definitions.models import typed_shape

            shape = typed_shape(annotation)  # Pydantic would accept a pattern, then fail on every value.
        if shape and metadata:
            shape = constrained(shape, metadata) if shown else None
        if shape and shown and shape.convert is whole:  # Validation has already made 5 of 5.0.
            shape = Shape(shape.schema, None, shape.told)
        if shape:
            found.shape = shape
        else:
            from toolcrib.tools.definitions.models import typed_shape

            found.shape = typed_shape(
                Annotated[annotation, *metadata] if metadata else annotation, signature.scope
            )
    except Exception as error:
        raise DefinitionError(
            f"Tool {tool!r}: parameter {name!r} cannot be made from JSON ({first_sentence(error)}). "
            "Give it a type that can, or bind its value with functools.partial. "
            "To know the caller, take a parameter typed toolcrib.Context."
        ) from error
    return found


def first_sentence(error: Exception) -> str:
    """Pydantic goes on to give advice about its own settings, which is of no use here."""
    return " ".join(re.split(r"\. |\n\n", str(error))[0].split()).rstrip(".")


def object_schema(properties: list[Property], rest: Property | None, described: Mapping[str, str]) -> Schema:
    """The schema of all the arguments. `rest` stands for `**kwargs`."""
    shared: Schema = {}
    schema: Schema = {"type": "object", "properties": {}}
    for found in properties:
        node = _share_definitions(found.shape.schema, shared)
        if text := described.get(found.name):
            node["description"] = text
        node |= found.notes
        if (told := found.shape.told) and not node["description"].endswith(told):
            node["description"] += f" {told}"
        has_default = found.default is not Parameter.empty and found.default is not LEFT_OUT
        if has_default and not holds_secret(found.shape.schema, found.shape.schema | found.notes):
            _show_default(node, found.default)
        schema["properties"][found.key] = node
    schema["required"] = [found.key for found in properties if found.required]
    schema["additionalProperties"] = (
        (_share_definitions(rest.shape.schema, shared) or True) if rest else False
    )
    return schema | {"$defs": shared} if shared else schema


def key_of(field: Any, name: str) -> str:
    """The name that a Pydantic field goes by in the arguments."""
    aliases = getattr(field.validation_alias, "choices", [field.validation_alias, field.alias])
    return next((alias for alias in aliases if isinstance(alias, str)), name)


def _is_field(value: Any) -> bool:
    fields = sys.modules.get("pydantic.fields")  # Whoever made a Field has imported it.
    return isinstance(value, getattr(fields, "FieldInfo", ()))


def _is_secret_text(annotation: Any) -> bool:
    secret = getattr(sys.modules.get("pydantic.types"), "SecretStr", None)
    return secret is not None and annotation in (secret, secret | None)


def _as_text(extra: Any) -> str | None:
    text = extra if isinstance(extra, str) else getattr(extra, "documentation", None)
    return text if isinstance(text, str) else None


def _text_in(annotation: Any) -> str:
    if get_origin(annotation) in (Union, UnionType):
        return " ".join(filter(None, map(_text_in, get_args(annotation))))
    if get_origin(annotation) is Annotated:
        return " ".join(filter(None, map(_as_text, get_args(annotation)[1:])))
    return ""


def _apply_fields(found: Property, annotation: Any) -> list[Any]:
    """Move what `Field(...)` says of the parameter into `found`, and return what it says of the type."""
    from pydantic import Discriminator
    from pydantic.fields import FieldInfo

    if found.default is Parameter.empty:
        field = FieldInfo.from_annotation(annotation)
    else:
        field = FieldInfo.from_annotated_attribute(annotation, found.default)
    found.key = key_of(field, found.name)
    if found.default is Parameter.empty or _is_field(found.default):
        found.default = Parameter.empty if field.is_required() or field.default_factory else field.default
        if not field.is_required():
            found.make_default = partial(field.get_default, call_default_factory=True, validated_data={})
    notes = {"title": field.title, "description": field.description, "deprecated": bool(field.deprecated)}
    found.notes |= {keyword: value for keyword, value in notes.items() if value}
    if field.examples:
        found.notes["examples"] = _as_json(field.examples)
    if isinstance(field.json_schema_extra, dict):
        found.notes |= field.json_schema_extra
    elif field.json_schema_extra:
        return [
            *field.metadata,
            FieldInfo(json_schema_extra=field.json_schema_extra, discriminator=field.discriminator),
        ]
    if isinstance(field.discriminator, str):
        return [Discriminator(field.discriminator), *field.metadata]
    return [field.discriminator, *field.metadata] if field.discriminator else field.metadata


def _as_json(value: Any) -> Any:
    if type(value) not in (str, int, bool, float, type(None)) and value not in ([], (), {}):
        from pydantic_core import to_jsonable_python

        # A set's order differs between processes, and would give each its own version of the tool.
        value = to_jsonable_python(sorted(value, key=repr) if isinstance(value, set | frozenset) else value)
    return json.loads(json.dumps(value, allow_nan=False))


def _show_default(node: Schema, default: Any) -> None:
    if default is None and ("type" in node or "$ref" in node):
        return  # `limit: int = None` makes it optional; it does not invite a null.
    try:
        node["default"] = _as_json(default)
    except (TypeError, ValueError):  # A sentinel or infinity: optional all the same.
        return


def _share_definitions(schema: Schema, shared: Schema) -> Schema:
    """Move a parameter's `$defs` to `shared`, renamed if another class there has one of their names."""
    own = schema.get("$defs", {})
    if any(shared.get(name, definition) != definition for name, definition in own.items()):
        suffix = next(n for n in range(2, len(shared) + 3) if all(f"{name}{n}" not in shared for name in own))

        def rename(node: Schema, _: Place) -> Schema:
            if "$ref" in node:
                node["$ref"] = ref_to(("$defs", f"{place_of(node['$ref'])[1]}{suffix}"))
            if "discriminator" in node:
                node["discriminator"] = {"propertyName": node["discriminator"]["propertyName"]}
            return node

        schema = transform(schema, rename)
        own = {f"{name}{suffix}": definition for name, definition in schema["$defs"].items()}
    shared |= own
    return {keyword: value for keyword, value in schema.items() if keyword != "$defs"}
