"""From an operation to the arguments that a model gives, and the place of each in a request."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from toolcrib.base.errors import DefinitionError
from toolcrib.sources.openapi.dialect import with_plain_schemas
from toolcrib.sources.openapi.document import MALFORMED, Document, Node
from toolcrib.sources.openapi.media_types import (
    FORM,
    MULTIPART,
    accept,
    bare_type,
    content_type,
    is_json,
    part_type,
    preference,
)
from toolcrib.sources.openapi.routes import PLACEHOLDER, Route, name_in, pattern_in, span_of
from toolcrib.sources.openapi.schemas import FILE_HINT, Schemas, is_plain_object
from toolcrib.sources.settings import HEADER_NAME
from toolcrib.tools.definitions.definition import Schema

READING = ("GET", "HEAD", "OPTIONS", "QUERY")

_DEFAULT_STYLES = {"path": "simple", "header": "simple", "query": "form", "cookie": "form", "field": "form"}
_SWAGGER_STYLES = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}
_NOT_SCHEMA = ("name", "in", "required", "collectionFormat", "allowEmptyValue")
# These say who is calling, or where the request goes and ends.
_OUR_HEADERS = re.compile(
    r"accept(-encoding)?|(proxy-)?authorization|connection|content-(length|type)|cookie|expect|forwarded|host"
    r"|te|transfer-encoding|upgrade|x-forwarded-.*|x-(http-)?method(-override)?|x-(original|rewrite)-url",
    re.I,
)
_API_CREDENTIAL = re.compile(
    r"(x[-_])?((access|auth|api|private)?[-_]?token|api[-_]?key|client_secret)", re.I
)
_PAGING = re.compile(r"\bpag(e|ing|inat)|cursor|continuation|分页|翻页|下一页", re.I)


@dataclass(frozen=True, slots=True)
class Slot:
    """One value's place in a request."""

    name: str
    place: str
    """`path`, `query`, `querystring`, `header`, `cookie`, a `field` of the body, or the whole `body`."""
    style: str = "form"
    """An OpenAPI style, or `json`."""
    explode: bool = True
    allow_reserved: bool = field(default=False, compare=False)
    placeholder: str = field(default="", compare=False)
    """For a part of the path, what stands between its braces."""


@dataclass(slots=True)
class Operation:
    method: str
    path: str
    description: str
    parameters: Schema = field(default_factory=lambda: {"type": "object", "properties": {}})
    slots: dict[str, Slot] = field(default_factory=dict)
    """By the name of the argument."""
    fixed: dict[Slot, Any] = field(default_factory=dict)
    reserved: set[str] = field(default_factory=set)
    """Names in the query or a form that the keys of an object may not take."""
    media_type: str | None = None
    content_type: str = ""
    """`media_type` with the parameters that the document gives it."""
    accept: str = ""
    needs_body: bool = False
    files: set[str] = field(default_factory=set)
    encodings: dict[str, Slot] = field(default_factory=dict)
    """Fields of a form that have a style of their own."""
    part_types: dict[str, str] = field(default_factory=dict)


class OperationReader:
    """`headers` are those that the config sets; `fixed` and `expose` are its settings of those names."""

    def __init__(
        self, document: Document, headers: Collection[str], fixed: Mapping[str, Any], expose: Collection[str]
    ) -> None:
        self._document = document = with_plain_schemas(document)
        self._schemas = Schemas(document)
        self._headers = {name.lower() for name in headers}
        self._fixed = fixed
        self._expose = expose
        self._api_keys = document.api_keys()

    def read(self, method: str, path: str) -> Operation:
        """Raises `DefinitionError` with the reason why this operation cannot be a tool."""
        if method == "trace":
            raise DefinitionError("TRACE would echo the request's credentials")
        if method.endswith("-any-method"):
            raise DefinitionError("it is for any method, and a tool needs one")
        if not path.startswith("/"):
            raise DefinitionError("its path does not start with a slash")
        node, parameters = self._declared(method, path)
        operation = Operation(method.upper(), path, _describe(method, path, node))
        placeholders = _placeholders(path, parameters)
        for name in placeholders:
            parameters.setdefault(("path", name), {"in": "path", "name": name, "schema": {"type": "string"}})
        for (place, name), parameter in parameters.items():
            if place in ("query", "header", "cookie"):
                self._add_parameter(operation, place, name, parameter)
            elif place == "path" and name in placeholders:
                self._add_parameter(operation, place, name, parameter, placeholders[name])
            elif place == "querystring":
                self._add_querystring(operation, name, parameter)
            elif place not in ("path", "body", "formData"):
                raise DefinitionError(
                    f"its parameter {name!r} is in {place!r}, which is no place in a request"
                )
        for name, place in self._api_keys.items():
            operation.reserved.add(name)
            if name in self._fixed and (place, name) not in parameters:
                operation.fixed[Slot(name, place)] = self._fixed[name]
        body = self._swagger_body(node, parameters) if self._document.is_swagger else node.get("requestBody")
        if body and (body := self._document.follow(body)).get("content"):
            self._add_body(operation, body)
        if "accept" not in self._headers:
            declared_accept = parameters.get(("header", "Accept"), {})
            default = declared_accept.get("schema", declared_accept).get("default")
            operation.accept = accept([default] if default else self._produces(node), operation.media_type)
        if needed := self._schemas.needed_by(operation.parameters):
            operation.parameters["$defs"] = needed
        return operation

    def route(self, method: str, path: str) -> Route:
        """Also for an operation that cannot be a tool, since a value could lead to it."""
        parameters: dict[tuple[str, str], Node] = {}
        with suppress(DefinitionError, *MALFORMED):
            _, parameters = self._declared(method, path)
        spans = {}
        for name, placeholder in _placeholders(path, parameters).items():
            parameter = schema = parameters.get(("path", name), {})
            with suppress(DefinitionError, *MALFORMED):
                schema = self._schemas.merged(parameter["schema"])
                for part in schema.get("allOf", ()):
                    schema = self._schemas.merged(part) | schema
            if span := span_of(placeholder, parameter, schema):
                spans[placeholder] = span
        return Route(path, spans)

    def _declared(self, method: str, path: str) -> tuple[Node, dict[tuple[str, str], Node]]:
        """An operation, and its parameters by place and name."""
        item = self._document.follow(self._document.root["paths"][path])
        node = self._document.follow(item[method])
        declared = map(self._document.follow, [*item.get("parameters", ()), *node.get("parameters", ())])
        return node, {(parameter["in"], str(parameter["name"])): parameter for parameter in declared}

    def _add_parameter(
        self, operation: Operation, place: str, name: str, parameter: Node, placeholder: str = ""
    ) -> None:
        if place in ("header", "cookie") and not HEADER_NAME.fullmatch(name):
            raise DefinitionError(f"{name!r} cannot be the name of a {place}")
        if place == "header" and name.lower() in self._headers:
            return
        slot = self._slot(name, place, parameter)
        schema = parameter.get("schema", {})
        if self._document.is_swagger:
            schema = _swagger_schema(parameter) | schema
        for content in parameter.get("content", {}).values():
            schema, slot = content.get("schema", {}), Slot(name, place, "json")
        schema = self._schemas.convert(schema) if isinstance(schema, dict) else {}
        if placeholder:
            slot = replace(slot, placeholder=placeholder)
            if pattern := pattern_in(placeholder):
                schema.setdefault("pattern", pattern)
        if parameter.get("description"):
            schema["description"] = parameter["description"]
        if not self._withholds(operation, slot, schema, may_be_credential=place != "path"):
            argument = f"{place}_{name}" if name in operation.slots else name
            _add(operation, argument, slot, schema, place == "path" or parameter.get("required") is True)

    def _add_querystring(self, operation: Operation, name: str, parameter: Node) -> None:
        kind, content = next(iter(parameter["content"].items()))
        style = "json" if is_json(kind) else "form" if bare_type(kind) == FORM else "text"
        schema = self._schemas.convert(self._schemas.merged(content.get("schema")))
        if parameter.get("description"):
            schema["description"] = parameter["description"]
        if style == "form":
            self._withhold_fields(operation, schema, "query", may_be_credential=True)
        _add(operation, name, Slot(name, "querystring", style), schema, parameter.get("required") is True)

    def _produces(self, node: Node) -> list[str]:
        """The media types of its successful responses. A fault there costs only the `Accept` header."""
        with suppress(DefinitionError, *MALFORMED):
            if self._document.is_swagger:
                return list((node if "produces" in node else self._document.root).get("produces", ()))
            responses = node.get("responses", {})
            codes = [code for code in responses if str(code).startswith("2")] or responses.keys() & {
                "default"
            }
            return [
                kind for code in codes for kind in self._document.follow(responses[code]).get("content", ())
            ]
        return []

    def _withhold_fields(
        self, operation: Operation, schema: Schema, place: str, *, may_be_credential: bool
    ) -> bool:
        """Take out of an object's schema what the model may not give. Tells whether there was any."""
        fields = schema.get("properties", {})
        withheld = [
            name
            for name, value in fields.items()
            if self._withholds(operation, Slot(name, place), value, may_be_credential=may_be_credential)
        ]
        for name in withheld:
            del fields[name]
            schema["required"] = [other for other in schema.get("required", ()) if other != name]
        if place == "query":  # These arrive as the keys of one object.
            operation.reserved -= fields.keys()
        return bool(withheld)

    def _withholds(self, operation: Operation, slot: Slot, schema: Any, *, may_be_credential: bool) -> bool:
        """Keep a value from the model if the config gives it, or if it is the API's own credential."""
        name = slot.name
        operation.reserved.add(name)
        if name in self._fixed:
            operation.fixed[slot] = self._fixed[name]
            return True
        if slot.place == "header" and _OUR_HEADERS.fullmatch(name):
            return True
        if not may_be_credential or name in self._expose:
            return False
        if name.lower() in (key.lower() for key in self._api_keys):
            return True
        about = str(schema.get("description", "")) if isinstance(schema, dict) else ""
        return bool(_API_CREDENTIAL.fullmatch(name)) and not (
            name.lower() == "token" and _PAGING.search(about)
        )

    def _slot(self, name: str, place: str, rules: Node) -> Slot:
        style = _DEFAULT_STYLES[place]
        if self._document.is_swagger:
            spelling = rules.get("collectionFormat", "csv")
            return Slot(name, place, _SWAGGER_STYLES.get(spelling, style), spelling == "multi")
        style = rules.get("style", style)
        return Slot(
            name, place, style, rules.get("explode", style == "form"), rules.get("allowReserved") is True
        )

    def _swagger_body(self, node: Node, parameters: Mapping[tuple[str, str], Node]) -> Node | None:
        """The body of a 2.0 operation, as 3.0 would have it."""
        consumes = node.get("consumes") or self._document.root.get("consumes") or ["application/json"]
        fields = {name: parameter for (place, name), parameter in parameters.items() if place == "formData"}
        if fields:
            has_file = any(parameter.get("type") == "file" for parameter in fields.values())
            is_multipart = has_file or (MULTIPART in consumes and FORM not in consumes)
            schema = {
                "properties": {name: _swagger_schema(parameter) for name, parameter in fields.items()},
                "required": [name for name, parameter in fields.items() if parameter.get("required")],
            }
            return {"content": {MULTIPART if is_multipart else FORM: {"schema": schema, "encoding": fields}}}
        for (place, _), parameter in parameters.items():
            if place == "body":
                return parameter | {"content": {kind: {"schema": parameter["schema"]} for kind in consumes}}
        return None

    def _add_body(self, operation: Operation, body: Node) -> None:
        offered = min(body["content"], key=preference)
        content = body["content"][offered] or {}
        kind = operation.media_type = "application/json" if offered == "*/*" else bare_type(offered)
        operation.content_type = content_type(kind, offered)
        operation.needs_body = body.get("required") is True
        whole = self._schemas.merged(content.get("schema"))
        if kind in (FORM, MULTIPART):
            self._read_form(operation, whole, content.get("encoding", {}))
        elif not is_json(kind):
            about = f"{body.get('description', '')} Sent as {kind}.".strip()
            whole = {"type": "string", "format": "binary", "description": about}
        schema = self._schemas.convert(whole)
        is_flat = is_plain_object(whole) and "properties" in whole
        # In JSON, a property called "token" is the operation's data, not the way into the API.
        withholds = self._withhold_fields(operation, schema, "field", may_be_credential=not is_json(kind))
        if kind == MULTIPART:
            for name in operation.files & schema.get("properties", {}).keys():
                if FILE_HINT not in repr(value := schema["properties"][name]):
                    value["description"] = f"{value.get('description', '')} {FILE_HINT}".strip()
        if is_flat and not operation.slots.keys() & schema["properties"].keys():
            fields, required = schema["properties"], list(schema.get("required", ()))
            # A body with a fixed field is always sent.
            is_sent = operation.needs_body or any(slot.place == "field" for slot in operation.fixed)
            for name, value in fields.items():
                _add(operation, name, Slot(name, "field"), value, name in required and is_sent)
            if not is_sent and (needs := _needs(fields, required)):
                operation.parameters["dependentRequired"] = needs
            if "discriminator" in whole and "dependentSchemas" in schema and not withholds:
                operation.parameters["dependentSchemas"] = schema["dependentSchemas"]
            if not whole["properties"] and "additionalProperties" not in whole:
                operation.parameters["additionalProperties"] = True
            return
        if body.get("description"):
            schema.setdefault("description", body["description"])
        argument = "request_body" if "body" in operation.slots else "body"
        _add(operation, argument, Slot(argument, "body"), schema, operation.needs_body)

    def _read_form(self, operation: Operation, schema: Schema, encoding: Node) -> None:
        for name, value in self._fields(schema):
            if (kind := self._schemas.file_type(value)) is not None:
                operation.files.add(name)
                operation.part_types[name] = part_type(kind)
        for name, rules in encoding.items():
            kind = rules.get("contentType", "")
            operation.encodings[name] = (
                Slot(name, "field", "json") if is_json(kind) else self._slot(name, "field", rules)
            )
            if part_type(kind):
                operation.part_types[name] = part_type(kind)

    def _fields(self, schema: Schema) -> Iterator[tuple[str, Any]]:
        alternatives = [part for key in ("allOf", "anyOf", "oneOf") for part in schema.get(key, ())]
        for part in (schema, *map(self._schemas.merged, alternatives)):
            yield from part.get("properties", {}).items()


def _placeholders(path: str, declared: Collection[tuple[str, str]]) -> dict[str, str]:
    """By the names of their parameters. `{proxy+}` may be declared with its sign, or without."""
    return {each if ("path", each) in declared else name_in(each): each for each in PLACEHOLDER.findall(path)}


def _needs(fields: Collection[str], required: Collection[str]) -> dict[str, list[str]]:
    """A body may be left out, but one that is given needs its required fields."""
    needs = {name: [other for other in required if other != name and other in fields] for name in fields}
    return {name: others for name, others in needs.items() if others}


def _add(operation: Operation, argument: str, slot: Slot, schema: Any, is_required: bool) -> None:
    if argument in operation.slots:
        raise DefinitionError(f"two of its parameters would be called {argument!r}")
    operation.slots[argument] = slot
    operation.parameters["properties"][argument] = schema
    if is_required:
        operation.parameters.setdefault("required", []).append(argument)


def _swagger_schema(parameter: Node) -> Schema:
    return {key: value for key, value in parameter.items() if key not in (*_NOT_SCHEMA, "schema")}


def _describe(method: str, path: str, node: Node) -> str:
    summary, details = (str(node.get(key) or "").strip() for key in ("summary", "description"))
    text = details if details.startswith(summary) else f"{summary}\n\n{details}".strip()
    return ("Deprecated. " if node.get("deprecated") else "") + (text or f"{method.upper()} {path}")
