"""Which tools are listed with an `outputSchema`, and with which.

Clients refuse any answer but an error that does not honour it. So a tool has none if it may answer
`pending` or `running`, or if its result may be masked.
"""

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import jsonschema_rs
from pydantic import TypeAdapter

from toolcrib.api.host import Runtime
from toolcrib.base.calls import Media
from toolcrib.tools.arguments.secrets import find_secrets
from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.signatures import layers_of, resolve_hint
from toolcrib.tools.definitions.tool import ToolSpec, ToolVersion

_SCALARS = ("integer", "number", "boolean")


class Output(NamedTuple):
    schema: Schema
    accepts: Callable[[Any], bool] | None = None
    """None for an upstream's, whose results are passed on as they came."""


def keeps_its_form(runtime: Runtime, tool: ToolVersion) -> bool:
    """Whether a successful call's result is always what the handler gave."""
    options = tool.spec.options
    return not (options.background or options.mask or runtime.middleware or runtime.may_pause(tool))


def output_of(runtime: Runtime, tool: ToolVersion, *, modern: bool) -> Output | None:
    if not keeps_its_form(runtime, tool):
        return None
    output = _declared(tool.spec)
    # The older protocol takes only objects.
    return output if output and (modern or output.schema.get("type") == "object") else None


@lru_cache(4096)
def _declared(spec: ToolSpec) -> Output | None:
    if find_secrets(spec.definition.parameters, spec.options.redact):
        return None
    if spec.definition.details is not None:
        schema = spec.definition.details.get("outputSchema")
        return Output(schema) if schema else None
    try:
        return _of_return_type(spec)
    except Exception:  # noqa: BLE001 - a return type was never required to have a schema, or even to exist
        return None


def _of_return_type(spec: ToolSpec) -> Output | None:
    if not (function := spec.handler and spec.handler.declared):
        return None
    hint = resolve_hint(inspect.signature(function).return_annotation, list(layers_of(function))[-1])
    schema = TypeAdapter(hint).json_schema(mode="serialization")
    if reference := schema.pop("$ref", None):  # A recursive model.
        schema = schema["$defs"][reference.rpartition("/")[2]] | schema
    # Text is no structured content, and nor is media, which an untyped list may hold.
    is_data = schema.get("type") in ("object", *_SCALARS) or bool(schema.get("items"))
    if not is_data or hint is Media or Media.__name__ in schema.get("$defs", ()):
        return None
    return Output(schema, jsonschema_rs.Draft202012Validator(schema, offline=True).is_valid)
