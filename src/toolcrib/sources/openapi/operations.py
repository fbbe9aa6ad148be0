"""From an operation to the arguments that a model gives, and the place of each in a request."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from toolcrib.definitions.definition import Schema
from toolcrib.errors import DefinitionError
from toolcrib.sources.openapi.document import Document, Node
from toolcrib.sources.openapi.schemas import Schemas, is_plain_object
from toolcrib.sources.settings import HEADER_NAME

READING = ("GET", "HEAD", "OPTIONS")
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")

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
    """`path`, `query`, `header`, `cookie`, a `field` of the body, or the whole `body`."""
    style: str = "form"
    """An OpenAPI style, or `json`."""
    explode: bool = True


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
    needs_body: bool = False
    files: set[str] = field(default_factory=set)
    encodings: dict[str, Slot] = field(default_factory=dict)
    """Fields of a form that have a style of their own."""


class OperationReader:
    """`headers` are those that the config sets; `fixed` and `expose` are its settings of those names."""

    def __init__(
        self, document: Document, headers: Collection[str], fixed: Mapping[str, Any], expose: Collection[str]
    ) -> None:
        self._document = document
        self._schemas = Schemas(document)
        self._headers = {name.lower() for name in headers}
        self._fixed = fixed
        self._expose = expose
        self._api_keys = document.api_keys()

    def read(self, method: str, path: str, item: Node) -> Operation:
        """Raises `DefinitionError` with the reason why this operation cannot be a tool."""
        if method == "trace":
            raise DefinitionError("TRACE would echo the request's credentials")
        if not path.startswith("/"):
            raise DefinitionError("its path does not start with a slash")
        node = self._document.follow(item[method])
        operation = Operation(method.upper(), path, _describe(method, path, node))
        declared = map(self._document.follow, [*item.get("parameters", ()), *node.get("parameters", ())])
        parameters = {(parameter["in"], str(parameter["name"])): parameter for parameter in declared}
        for name in PLACEHOLDER.findall(path):
            parameters.setdefault(("path", name), {"in": "path", "name": name, "schema": {"type": "string"}})
        for (place, name), parameter in parameters.items():
            if place in ("query", "header", "cookie") or (place == "path" and f"{{{name}}}" in path):
                self._add_parameter(operation, place, name, parameter)
        for name, place in self._api_keys.items():
            operation.reserved.add(name)
            if name in self._fixed and (place, name) not in parameters:
                operation.fixed[Slot(name, place)] = self._fixed[name]
        body = self._swagger_body(node, parameters) if self._document.is_swagger else node.get("requestBody")
        if body and (body := self._document.follow(body)).get("content"):
            self._add_body(operation, body)
        if needed := self._schemas.needed_by(operation.parameters):
            operation.parameters["$defs"] = needed
        return operation

    def _add_parameter(self, operation: Operation, place: str, name: str, parameter: Node) -> None:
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
        if parameter.get("description"):
            schema["description"] = parameter["description"]
        if not self._withholds(operation, slot, schema, may_be_credential=place != "path"):
            argument = f"{place}_{name}" if name in operation.slots else name
            _add(operation, argument, slot, schema, place == "path" or parameter.get("required") is True)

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
        return Slot(name, place, style, rules.get("explode", style == "form"))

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
        offered = min(body["content"], key=_preference)
        content = body["content"][offered] or {}
        kind = operation.media_type = "application/json" if offered == "*/*" else bare_type(offered)
        operation.needs_body = body.get("required") is True
        whole = self._schemas.merged(content.get("schema"))
        if kind in (FORM, MULTIPART):
            operation.files = {k for k, v in self._fields(whole) if self._schemas.is_file(v)}
            for name, rules in content.get("encoding", {}).items():
                as_json = is_json(rules.get("contentType", ""))
                operation.encodings[name] = (
                    Slot(name, "field", "json") if as_json else self._slot(name, "field", rules)
                )
        elif not is_json(kind):
            about = f"{body.get('description', '')} Sent as {kind}.".strip()
            whole = {"type": "string", "format": "binary", "description": about}
        schema = self._schemas.convert(whole)
        is_flat = is_plain_object(whole) and "properties" in whole
        required = list(schema.get("required", ()))
        for name, value in list(schema.get("properties", {}).items()):
            # In JSON, a property called "token" is the operation's data, not the way into the API.
            if self._withholds(operation, Slot(name, "field"), value, may_be_credential=not is_json(kind)):
                del schema["properties"][name]
                required = schema["required"] = [other for other in required if other != name]
        if is_flat and not operation.slots.keys() & schema["properties"].keys():
            for name, value in schema["properties"].items():
                _add(operation, name, Slot(name, "field"), value, name in required)
            return
        if body.get("description"):
            schema.setdefault("description", body["description"])
        argument = "request_body" if "body" in operation.slots else "body"
        _add(operation, argument, Slot(argument, "body"), schema, operation.needs_body)

    def _fields(self, schema: Schema) -> Iterator[tuple[str, Any]]:
        alternatives = [part for key in ("allOf", "anyOf", "oneOf") for part in schema.get(key, ())]
        for part in (schema, *map(self._schemas.merged, alternatives)):
            yield from part.get("properties", {}).items()


def bare_type(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    return bare_type(media_type).endswith(("/json", "+json"))


def _preference(media_type: str) -> int:
    kind = bare_type(media_type)
    ranks = (kind == "application/json", is_json(kind) and "*" not in kind, kind == FORM, kind == MULTIPART)
    return (*ranks, True).index(True)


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
