"""Every real definition, in every format, against the SDKs' own types and the APIs' known rules."""

import json

import jsonschema_rs
import pytest
from pydantic import TypeAdapter

from tests.providers.replies import FORMATS, declared, reply_with
from tests.support import data_path, read_jsonl
from tests.wire_rules import RULES
from toolcrib import ToolRegistry

# Gemini and MCP have no strict mode.
EVERY_EXPORT = pytest.mark.parametrize(
    ("format", "strict"), [*((each, False) for each in FORMATS), *((each, True) for each in FORMATS[:3])]
)


def sdk_check(format):
    """Raises unless an exported tool is of the SDK's type, with no field that the type lacks."""
    if format == "gemini":
        from google.genai.types import Tool

        return Tool.model_validate
    if format == "mcp":
        from mcp.types import Tool

        return Tool.model_validate
    if format == "anthropic":
        from anthropic.types import ToolParam as Param
    elif format == "openai":
        from openai.types.chat import ChatCompletionFunctionToolParam as Param
    else:
        from openai.types.responses import FunctionToolParam as Param
    adapter = TypeAdapter(Param)

    def check(tool):
        assert adapter.validate_python(tool).keys() == tool.keys()

    return check


@pytest.fixture(scope="module")
def catalogs():
    with ToolRegistry() as registry:
        for path in sorted(data_path("catalogs").glob("*.json")):
            for definition in json.loads(path.read_text(encoding="utf-8"))["tools"]:
                registry.register(definition, name=f"{path.stem}.{definition['name']}")
        yield registry.tools()


@pytest.fixture(scope="module")
def rows():
    with ToolRegistry() as registry:
        rows = read_jsonl(data_path("calls.jsonl"))
        for number, row in enumerate(rows):
            registry.register(row["tool"], lambda **given: given, name=f"{row['tool']['name']}-{number}")
        tools = registry.tools()
        yield [(tools[number : number + 1], row["arguments"]) for number, row in enumerate(rows)]


@EVERY_EXPORT
def test_every_catalog_tool_exports_within_the_rules(catalogs, format, strict):
    check = sdk_check(format)
    assert len(catalogs) == 251
    for start in range(0, 251, 126):
        tools = catalogs[start : start + 126]
        exported = tools.export(format, strict=strict)
        RULES[format](exported)
        assert len(declared(format, exported)) == len(tools)
        for each in exported:
            check(each)


@EVERY_EXPORT
def test_every_call_fits_its_export_and_comes_back_intact(rows, format, strict):
    check = sdk_check(format)
    assert len(rows) == 600
    # The Responses API is shown the schemas of Chat Completions, so only its wrapping is left to try.
    for tools, arguments in rows[:: 20 if format == "openai-responses" else 1]:
        exported = tools.export(format, strict=strict)
        RULES[format](exported)
        check(exported[0])
        [(name, schema, is_strict)] = declared(format, exported)
        sent = as_a_model_would(arguments, schema, fill=is_strict and format.startswith("openai"))
        jsonschema_rs.validate(schema, sent)
        [result] = tools.respond(reply_with(format, (name, sent)), format).results
        assert (result.status, result.value) == ("ok", arguments), (name, result.text)


def as_a_model_would(value, schema, *, fill):
    """Under the exported names; and in OpenAI's strict mode, with null for all that is left out."""
    schema = schema.get("anyOf", [schema])[0]
    if isinstance(value, list):
        return [as_a_model_would(item, schema.get("items", {}), fill=fill) for item in value]
    if not isinstance(value, dict) or not schema.get("properties"):
        return value
    properties = schema["properties"]
    sent = dict.fromkeys(properties) if fill else {}
    for key, member in value.items():
        if key not in properties:
            key = next((k for k, v in properties.items() if f"({key})" in v.get("description", "")), key)
        sent[key] = as_a_model_would(member, properties.get(key, {}), fill=fill)
    return sent
