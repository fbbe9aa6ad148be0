"""Schemas and values for the types that need Pydantic. Imported only when a tool uses one."""

import operator
import sys
import typing
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import lru_cache, partial, reduce
from types import UnionType
from typing import Annotated, Any, get_args, get_origin

import typing_extensions
from jiter import to_json
from pydantic import Secret, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from toolcrib.tools.definitions.choices import Pairs, unreadable_choices, validator_reading_choices
from toolcrib.tools.definitions.constraints import gather_words, show_keys, show_limits, tell_words
from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.docstrings import read_docstring
from toolcrib.tools.definitions.secrecy import holds_secret
from toolcrib.tools.definitions.shapes import BOUNDS, ENDLESS, Shape, copy_json
from toolcrib.tools.definitions.walking import Place, transform, walk

_LIMITED = {
    "date",
    "time",
    "datetime",
    "timedelta",
    "decimal",
    "dict",
    "ordered-dict",
    "counter",
    "frozendict",
}
"""The kinds of Pydantic's schemas that can enforce more than they show."""
# Pydantic itself shows the rules of keys that are text, and a validator that runs first may read any text.
_TEXT_KEYS = {"str", "any", "function-before", "function-wrap", "function-plain"}


def typed_shape(annotation: Any, scope: Callable[[], Mapping[str, Any]] = dict) -> Shape:
    """The shape of any type that Pydantic can make from JSON. Raises what Pydantic raises."""
    try:
        hash(annotation)
    except TypeError:
        shape = None
    else:
        # Equal annotations can differ in order (`int | str`), which their text tells apart.
        shape = _cached_shape(annotation, repr(annotation))
    if shape is None:
        adapter = _adapter(annotation, names := scope())
        adapter.rebuild(_types_namespace=names)
        shape = _shape(adapter)
    return shape


@lru_cache(maxsize=1024)
def _cached_shape(annotation: Any, _: str) -> Shape | None:
    try:
        adapter = _adapter(annotation, {})
    except NameError:  # A TypedDict names something local.
        return None
    return _shape(adapter) if adapter.pydantic_complete else None


def _adapter(annotation: Any, names: Mapping[str, Any]) -> TypeAdapter[Any]:
    return TypeAdapter(
        annotation if sys.version_info >= (3, 12) else _with_new_typed_dicts(annotation, names, {})
    )


def _shape(adapter: TypeAdapter[Any]) -> Shape:
    generator = _Generator()
    generated, met = generator.generate(adapter.core_schema), generator.met

    def tidy(node: Schema, _: Place) -> Schema:
        if gather_words(node):
            met.add("words")
        # Pydantic leaves a bound under its own name when it follows a validator or sits on a union.
        for name in BOUNDS.keys() & node.keys():
            node[BOUNDS[name]] = node.pop(name)
        for keyword in node.keys() & BOUNDS.values():
            if node[keyword] in ENDLESS:
                del node[keyword]
            elif isinstance(node[keyword], Decimal):
                node[keyword] = float(node[keyword])
        if any(branch.get("writeOnly") for branch in node.get("anyOf", ())):
            node["writeOnly"] = True
        if ("default" in node or "examples" in node) and holds_secret(generated, node):
            return {k: v for k, v in node.items() if k not in ("default", "examples")}
        return node

    schema, told = transform(generated, tidy), ""
    if "words" in met:
        told, *_ = (tell_words(node) for _, node in walk(schema))
    validator = adapter.validator
    if "unreadable choice" in met or generator.key_choices:
        validator = validator_reading_choices(adapter.core_schema, generator.key_choices)
    # The schema has held the value to its JSON type. Strict mode would also refuse text for a date.
    # Validators that run first may hand on Python objects or further names, which JSON mode would refuse.
    if "union" not in met or not met.isdisjoint({"function-before", "function-wrap"}):
        validate = partial(validator.validate_python, strict=False)
        return Shape(schema, lambda value: validate(copy_json(value)), told)
    # From Python values, `int | Path` makes 7 of "007". From JSON, the branch that takes text wins.
    # And a class beside a `dict` must not take the names that it lacks, only to drop them.
    extra: Any = "forbid" if "dict in union" in met and "open class" not in met else None
    validate_json = partial(validator.validate_json, strict=False, extra=extra)
    return Shape(schema, lambda value: validate_json(to_json(value)), told)


class _Generator(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def __init__(self) -> None:
        super().__init__()
        self.met: set[str] = set()
        """The kinds of Pydantic's schemas that the type is made of, and what else bears on making it."""
        self.key_choices: dict[int, Pairs] = {}
        """By the id of a dict's core schema, its keys' choices that are not text."""

    def build_schema_type_to_method(self) -> dict[Any, Any]:
        methods = super().build_schema_type_to_method()
        return methods | {
            kind: partial(self._with_limits, methods[kind]) for kind in methods.keys() & _LIMITED
        }

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def field_is_present(self, field: Any) -> bool:
        # A dataclass sets its `init=False` fields itself, and would ignore what was sent for them.
        return field.get("init", True) and super().field_is_present(field)

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        generated = super().generate_inner(schema)
        self.met.add(schema["type"])
        if schema["type"] == "union" and any(map(_is_free_form, generated.get("anyOf", ()))):
            self.met.add("dict in union")
        if unreadable_choices(schema):
            self.met.add("unreadable choice")
        if _serializer(schema) is _SECRET_SERIALIZER:
            return {**generated, "writeOnly": True}
        if isinstance(kind := schema.get("cls"), type):
            self._describe(self._resolved(generated), kind)
        return generated

    def _resolved(self, node: Schema) -> Schema:
        return self.resolve_ref_schema(node) if "$ref" in node else node

    def _with_limits(self, generate: Callable[[Any], Schema], schema: Any) -> Schema:
        node = generate(schema)
        if "keys_schema" not in schema:
            show_limits(schema, node)
        elif schema["keys_schema"]["type"] not in _TEXT_KEYS and "patternProperties" not in node:
            key = self.generate_inner(schema["keys_schema"])
            if choices := show_keys(node, key, self._resolved):
                self.key_choices[id(schema)] = choices
        return node

    def _describe(self, schema: Schema, kind: type) -> None:
        if schema.get("title") == kind.__name__:
            del schema["title"]
        if "properties" in schema:
            if schema.setdefault("additionalProperties", False) is not False:
                self.met.add("open class")
            doc = read_docstring(schema.pop("description", None), schema["properties"])
            if doc.description:
                schema["description"] = doc.description
            for name, text in doc.parameters.items():
                if text and name in schema["properties"]:
                    schema["properties"][name].setdefault("description", text)


def _is_free_form(node: Schema) -> bool:
    return node.get("type") == "object" and "properties" not in node


def _serializer(schema: Any) -> object:
    return schema.get("serialization", {}).get("function")


# Only its serializer tells a `Secret[...]` from the type inside it.
_SECRET_SERIALIZER = _serializer(TypeAdapter(Secret[int]).core_schema)


def _with_new_typed_dicts(annotation: Any, names: Mapping[str, Any], made: dict[Any, Any]) -> Any:
    """Before Python 3.12, Pydantic refuses `typing.TypedDict`; give it the same from `typing_extensions`."""
    if typing.is_typeddict(annotation):
        if annotation not in made:
            new_typed_dict: Any = typing_extensions.TypedDict
            twin = made[annotation] = new_typed_dict(annotation.__name__, {})
            twin.__doc__, twin.__module__ = annotation.__doc__, annotation.__module__
            twin.__required_keys__ = annotation.__required_keys__
            twin.__optional_keys__ = annotation.__optional_keys__
            own = {**names, annotation.__name__: annotation}
            for name, hint in typing.get_type_hints(annotation, None, own, include_extras=True).items():
                twin.__annotations__[name] = _with_new_typed_dicts(hint, names, made)
        return made[annotation]
    origin, old = get_origin(annotation), get_args(annotation)
    new = tuple(_with_new_typed_dicts(argument, names, made) for argument in old)
    if all(map(operator.is_, old, new)):
        return annotation
    if origin is UnionType:
        return reduce(operator.or_, new)
    return origin[new if len(new) > 1 or origin is Annotated else new[0]]
