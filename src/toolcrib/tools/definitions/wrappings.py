"""One definition, taken out of a provider's or MCP's wrapping."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from toolcrib.base.errors import DefinitionError
from toolcrib.tools.definitions.definition import Schema
from toolcrib.tools.definitions.guard_keys import find_guard, find_guard_in, is_note
from toolcrib.tools.definitions.injection import refuse_injected_fields
from toolcrib.tools.definitions.options import OPTIONS
from toolcrib.tools.definitions.quirks import modernise
from toolcrib.tools.definitions.walking import Place, transform

SCHEMA_KEYS = ("parameters", "inputSchema", "input_schema", "parametersJsonSchema", "parameters_json_schema")
DECLARATION_KEYS = ("functionDeclarations", "function_declarations")

_FOREIGN = frozenset(
    {"title", "annotations", "outputSchema", "output_schema", "icons", "execution", "_meta", "meta"}
    | {"strict", "cache_control", "defer_loading", "allowed_callers", "behavior"}
    | {"response", "responses", "returns", "results", "tags", "id"}
)
_SCHEMA_FLAGS = frozenset({"additionalProperties", "unevaluatedProperties", "nullable", "deprecated"})
# What other libraries call our keys. Slips of these are caught too.
_MEANT = {
    "risk": "risklevel requiresapproval needsapproval approval confirm dangerous 风险 风险等级",
    "roles": "permission permissions allowedroles requiredroles scopes 角色 权限",
    "rate_limit": "rate limit 限流",
    "timeout_seconds": "timeout timeoutms 超时",
    "retries": "retry maxretries",
    "redact": "secret secrets sensitive 脱敏",
    "parameters": "params args arguments schema argsschema input inputs 参数",
    "description": "desc 描述",
}
_USES = {
    "risk": ", where 'medium' or 'high' makes calls wait for approval",
    "roles": ", the list of roles that may call the tool",
}
_MISPLACED = {
    "type": "is not a function tool, which is the only kind that can be registered",
    "required": "belongs inside 'parameters'",
    "properties": "belongs inside 'parameters'",
    "enabled": "is not part of a definition. Use enable() and disable()",
    "disabled": "is not part of a definition. Use enable() and disable()",
}
_SYNONYMS = {word: key for key, words in _MEANT.items() for word in words.split()}
_SYNONYMS |= {key.replace("_", "").lower(): key for key in (*OPTIONS, *SCHEMA_KEYS)}


def unwrap(entry: Mapping[str, Any]) -> dict[str, Any]:
    """The entry with `name`, `description` and `parameters` under those keys, and its other keys kept.

    Only the wrapping is checked, and that a model injects nothing. `name` is None if there is none.
    """
    flat = dict(entry)
    for key in DECLARATION_KEYS:
        if declarations := flat.pop(key, None):
            if not isinstance(declarations, list) or len(declarations) != 1:
                raise DefinitionError(f"{key} must hold one definition here. Register each by itself.")
            flat["function"] = declarations[0]
    if isinstance(flat.get("function"), Mapping):
        inner = flat.pop("function")
        for key in flat.keys() & inner.keys():
            if flat[key] != inner[key]:
                raise DefinitionError(f"Tool {inner.get('name')!r}: {key} is given twice, differently.")
        flat.update(inner)
    if flat.get("type") in ("function", "custom"):
        del flat["type"]
    name, description = flat.pop("name", None), flat.pop("description", None)
    # PHP and Lua write an empty object as `[]`.
    schemas = {key: schema for key in SCHEMA_KEYS if (schema := flat.pop(key, None)) not in (None, [])}
    if len(schemas) > 1:
        raise DefinitionError(f"Tool {name!r}: it has both {' and '.join(schemas)}. Keep one.")
    schema = next(iter(schemas.values()), {"type": "object", "properties": {}})
    if isinstance(schema, type):
        refuse_injected_fields(name, schema)
    elif isinstance(schema, dict) and schema.get("type") == "OBJECT" and "$ref" not in repr(schema):
        schema = transform(schema, _from_gemini)
    return {
        "name": name,
        "description": "" if description is None else description,
        "parameters": schema,
    } | flat


def options_in(entry: Mapping[str, Any]) -> dict[str, Any]:
    """The options beside an unwrapped definition. Other keys are passed over, unless they look like slips."""
    options = {}
    for key, value in entry.items():
        if key == "parameters" and isinstance(value, Mapping):
            flags = {name: flag for name, flag in value.items() if flag is True and name not in _SCHEMA_FLAGS}
            _refuse_guard_in(entry["name"], key, flags)
        elif key in ("annotations", "meta"):
            _refuse_guard_in(entry["name"], key, value)
        if key in ("name", "description", "parameters") or key in _FOREIGN or value is None:
            continue
        if key == "read_only" and value is False and "risk" not in entry:
            raise DefinitionError(
                f"Tool {entry['name']!r}: 'read_only' is no guard. Give it a 'risk'{_USES['risk']}."
            )
        if key in OPTIONS:
            options[key] = value
        elif key == "input_examples":
            options.setdefault("examples", value)
        elif key in _MISPLACED:
            raise DefinitionError(f"Tool {entry['name']!r}: {key} = {value!r:.80} {_MISPLACED[key]}.")
        elif not is_note(str(key)):
            _check_unknown(entry["name"], str(key), value)
    return options


def _check_unknown(tool: str, key: str, value: Any) -> None:
    # A near miss of an option's name says best what was meant, and a loose likeness says least.
    path, meant = key, _meant_by(key, 0.9)
    if not meant:
        path, meant = find_guard(key, value) or (key, _meant_by(key, 0.75))
    if meant:
        raise _unknown_key(tool, path, meant)


def _refuse_guard_in(tool: str, key: str, section: Any) -> None:
    if found := find_guard_in(key, section):
        raise _unknown_key(tool, *found)


def _unknown_key(tool: str, path: str, meant: str) -> DefinitionError:
    return DefinitionError(
        f"Tool {tool!r}: a definition has no key {path!r}. Did you mean {meant!r}{_USES.get(meant, '')}? "
        f"If it is a note of your own, call it 'x-{path.rpartition('.')[2]}'."
    )


@lru_cache(maxsize=256)
def _meant_by(key: str, likeness: float) -> str | None:
    from difflib import get_close_matches

    near = get_close_matches(re.sub(r"[\W_]", "", key[:100].lower()), _SYNONYMS, n=1, cutoff=likeness)
    return _SYNONYMS[near[0]] if near else None


def _from_gemini(node: Schema, _: Place) -> Schema:
    # Children come first here, so the parent has yet to read a `required: true`.
    required = node.get("required")
    modernise(node)
    return node | {"required": True} if required is True else node
