"""Makes a tool from a function, a Pydantic model or a definition.

What only one kind of tool needs is imported on first use, which keeps start-up quick.
"""

import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from inspect import isfunction
from typing import Any

from toolcrib.base.calls import RiskLevel
from toolcrib.base.errors import DefinitionError
from toolcrib.base.limits import Limits
from toolcrib.base.text import did_you_mean, visible
from toolcrib.tools.definitions.additional_properties import parts_of
from toolcrib.tools.definitions.definition import Definition, Schema, given_hints, hinted_risk
from toolcrib.tools.definitions.handlers import make_build, make_handler
from toolcrib.tools.definitions.marking import marked_options
from toolcrib.tools.definitions.options import OPTIONS, Options, listed, overlaid, read_options
from toolcrib.tools.definitions.parameters import (
    Property,
    first_sentence,
    key_of,
    object_schema,
    read_property,
)
from toolcrib.tools.definitions.schemas import fingerprint, normalise
from toolcrib.tools.definitions.secrecy import (
    check_redaction,
    credential_names,
    holds_secret,
    without_redacted_defaults,
)
from toolcrib.tools.definitions.shapes import copy_json
from toolcrib.tools.definitions.signatures import Signature, name_of, read_signature
from toolcrib.tools.definitions.tool import ToolSpec, ToolVersion


def build_tool(
    source: Any,
    handler: Callable[..., Any] | None,
    options: Mapping[str, Any],
    limits: Limits,
) -> ToolVersion:
    """A checked tool. `options` win over those that the definition or a marked function carries."""
    given = {key: value for key, value in options.items() if value is not None or key not in OPTIONS}
    is_plain = isinstance(source, dict) or (isfunction(source) and not hasattr(source, "__fastmcp__"))
    if handler is None and not is_plain:
        source, handler, given = _adapted(source, given)
    if _is_model(source):
        source = {"name": name_of(source), "parameters": source}
    if isinstance(source, Mapping):
        return _from_definition(source, handler, given, limits)
    if not callable(source):
        raise DefinitionError(
            f"A tool is made from a function, a Pydantic model or a definition, not from {source!r:.80}."
        )
    if handler is not None:
        raise DefinitionError(
            f"Tool {name_of(source)!r}: a function is its own handler; do not pass another."
        )
    return _from_function(source, overlaid(marked_options(source), given), limits)


def _adapted(source: Any, given: dict[str, Any]) -> tuple[Any, Callable[..., Any] | None, dict[str, Any]]:
    """Another framework's tool as a function, or a definition and its handler, with its options."""
    from toolcrib.tools.definitions.foreign.adapting import handler_of, options_of
    from toolcrib.tools.definitions.foreign.readers import read_foreign

    if not (foreign := read_foreign(source)):
        return source, None, given
    handler = handler_of(foreign)
    given = options_of(foreign, overlaid(marked_options(handler), given))
    if foreign.parameters is None:
        return handler, None, given
    return {"name": foreign.name, "description": "", "parameters": foreign.parameters}, handler, given


def bind(tool: ToolVersion, handler: Callable[..., Any]) -> None:
    """Give a tool its handler, or another one. If the handler does not fit, the tool stays as it was."""
    marked = read_options(tool.name, marked_options(handler) or {})
    for guard in (name for name, option in OPTIONS.items() if option.is_guard):
        own, wanted = getattr(tool.spec.options, guard), getattr(marked, guard)
        if OPTIONS[guard].joins:
            is_dropped = not set(own).issuperset(wanted)
        else:
            is_dropped = own.rank < wanted.rank if guard == "risk" else wanted and not own
        if is_dropped:
            raise DefinitionError(
                f"Tool {tool.name!r}: the handler is marked with {guard}, which the tool would drop. "
                "Put it in the definition, or register the two together."
            )
    _attach(tool, handler)


def _attach(tool: ToolVersion, handler: Callable[..., Any]) -> None:
    from toolcrib.tools.definitions.binding import bind_model, bind_schema

    definition, options = tool.spec.definition, tool.spec.options
    name = definition.name
    signature = read_signature(name, handler)
    properties, rest = _read_properties(name, signature, shown=False)
    definition = _suited(definition, takes_any=rest is not None)
    check_redaction(name, definition.parameters, options.redact)
    if definition.model:
        bound = bind_model(name, definition.model, definition.parameters, signature, properties)
    else:
        bound = bind_schema(name, definition.parameters, signature, properties, rest)
    # The definition does not know what the handler's own hints call secret.
    if secrets := _hinted_secrets(definition, properties):
        options = replace(options, redact=tuple(dict.fromkeys([*options.redact, *secrets])))
    tool.spec = ToolSpec(definition, bound, options)


def _hinted_secrets(definition: Definition, properties: list[Property]) -> list[str]:
    hinted = [found for found in properties if holds_secret(found.shape.schema, found.shape.schema)]
    if not definition.model:
        return [found.key for found in hinted]
    schema, fields = definition.parameters, definition.model.model_fields
    keys = [key_of(fields[found.name], found.name) for found in hinted if found.name in fields]
    return [key for key in keys if not holds_secret(schema, schema["properties"].get(key, {}))]


def _from_function(function: Callable[..., Any], given: Mapping[str, Any], limits: Limits) -> ToolVersion:
    from toolcrib.tools.definitions.docstrings import read_docstring

    name, options = _name_and_options(given.get("name") or name_of(function), given)
    signature = read_signature(name, function)
    if any(p.kind is p.VAR_POSITIONAL and p.annotation is p.empty for p in signature.parameters):
        raise DefinitionError(
            f"Tool {name!r}: *args without a type hint tells a model nothing. Add one; or, if a decorator "
            "hides the real parameters, use functools.wraps in it."
        )
    properties, rest = _read_properties(name, signature, shown=True)
    doc = read_docstring(signature.doc, [found.name for found in properties])
    schema = object_schema(properties, rest, doc.parameters)
    schema = without_redacted_defaults(schema, options.redact, _unmarked(given))
    options = _redacting_credentials(name, schema, given, options)
    definition = _define(name, doc.description, normalise(name, schema, limits), options)
    build = make_build(
        properties, {}, (rest.shape.convert or copy_json) if rest else None, signature.reserved
    )
    return ToolVersion(definition, make_handler(signature, properties, build), options)


def _from_definition(
    source: Mapping[str, Any], handler: Callable[..., Any] | None, given: Mapping[str, Any], limits: Limits
) -> ToolVersion:
    from toolcrib.tools.definitions.wrappings import options_in, unwrap

    entry = unwrap(source)
    name = given.get("name", entry["name"])
    marked = {k: v for k, v in (marked_options(handler) or {}).items() if k not in ("name", "description")}
    given = overlaid(_raised_by_hints(overlaid(marked, options_in(entry)), entry), given)
    name, options = _name_and_options(name, given)
    description, schema = entry["description"], entry["parameters"]
    if not isinstance(description, str):
        raise DefinitionError(f"Tool {name!r}: description must be text, not {description!r:.80}.")
    model = schema if _is_model(schema) else None
    if model:
        schema = without_redacted_defaults(_model_schema(name, model), options.redact, _unmarked(given))
    schema = normalise(name, schema, limits)
    options = _redacting_credentials(name, schema, given, options)
    if model:
        own = schema.pop("description", "")
        description = description or own
    definition = replace(_define(name, description, schema, options), model=model)
    tool = ToolVersion(_suited(definition, takes_any=False) if handler is None else definition, None, options)
    if handler is not None:
        _attach(tool, handler)
    return tool


def _raised_by_hints(options: dict[str, Any], entry: Mapping[str, Any]) -> dict[str, Any]:
    """MCP's hints may raise the risk that a definition or its handler states, and never lower it."""
    hints = given_hints(entry.get("annotations"))
    if hints.keys().isdisjoint({"readOnlyHint", "destructiveHint"}):
        return options
    hinted = RiskLevel.HIGH if hints.get("destructiveHint") else hinted_risk(hints)
    stated = read_options(entry["name"], {"risk": options.get("risk")}).risk
    return options | {"risk": hinted} if hinted.rank > stated.rank else options


def _redacting_credentials(name: str, schema: Schema, given: Mapping[str, Any], options: Options) -> Options:
    if not (names := credential_names(schema)):
        return options
    return replace(options, redact=read_options(name, {"redact": names + listed(given.get("redact"))}).redact)


def _unmarked(given: Mapping[str, Any]) -> list[str]:
    """The names that are said to be no secret, though they may look like one."""
    return [name[1:] for name in listed(given.get("redact")) if name.startswith("!")]


def _name_and_options(name: Any, given: Mapping[str, Any]) -> tuple[str, Options]:
    if name is None:
        raise DefinitionError("A tool needs a name: put one in its definition, or pass name=.")
    if not (isinstance(name, str) and name and name.isprintable() and name == visible(name).strip()):
        raise DefinitionError(
            f"Tool {name!r:.80}: a name is one line of text, with no invisible characters or outer spaces."
        )
    if len(name) > 250:  # The audit log's indexes must be able to hold it.
        raise DefinitionError(f"Tool {name!r:.80}: a name has at most 250 characters.")
    return name, read_options(name, given)


def _define(name: str, description: str, parameters: Schema, options: Options) -> Definition:
    if options.description is not None:
        description = options.description
    try:
        description.encode()
    except UnicodeError:
        raise DefinitionError(f"Tool {name!r}: the description holds half of a surrogate pair.") from None
    check_redaction(name, parameters, options.redact)
    if options.editable:
        names = [key for part in parts_of(parameters, [parameters]) for key in part.get("properties", ())]
        for key in (key for key in options.editable if key not in names):
            raise DefinitionError(
                f"Tool {name!r}: editable names {key!r}, which is no parameter.{did_you_mean(key, names)}"
            )
    return Definition(name, description, parameters, fingerprint(description, parameters))


def _suited(definition: Definition, *, takes_any: bool) -> Definition:
    """A schema that declares no properties is open to a handler with `**kwargs`, and otherwise closed."""
    schema = definition.parameters
    if schema["properties"] or "unevaluatedProperties" in schema:
        return definition
    unstated = {keyword: value for keyword, value in schema.items() if keyword != "additionalProperties"}
    # The fingerprint is of the schema as written, so it tells whether its author stated the keyword.
    if fingerprint(definition.description, unstated) != definition.fingerprint:
        return definition
    return replace(definition, parameters=unstated | {"additionalProperties": takes_any})


def _read_properties(
    name: str, signature: Signature, *, shown: bool
) -> tuple[list[Property], Property | None]:
    properties = [
        read_property(name, parameter, signature, shown=shown) for parameter in signature.parameters
    ]
    keys = [found.key for found in properties]
    if len(set(keys)) < len(keys):
        raise DefinitionError(
            f"Tool {name!r}: two parameters go by {max(keys, key=keys.count)!r}. Rename one."
        )
    return properties, read_property(name, signature.rest, signature, shown=shown) if signature.rest else None


def _is_model(source: Any) -> bool:
    models = sys.modules.get("pydantic.main")  # Whoever made a model has imported it.
    return isinstance(source, type) and issubclass(source, getattr(models, "BaseModel", ()))


def _model_schema(name: str, model: Any) -> Schema:
    from pydantic import RootModel

    from toolcrib.tools.definitions.models import typed_shape

    if issubclass(model, RootModel):
        raise DefinitionError(f"Tool {name!r}: {model.__name__} is a RootModel, which has no named fields.")
    try:
        return typed_shape(model).schema
    except Exception as error:
        raise DefinitionError(
            f"Tool {name!r}: {model.__name__} has no JSON Schema ({first_sentence(error)})."
        ) from error
