import json
import subprocess
import sys
from typing import Annotated, Literal

import jsonschema_rs
import pytest
from pydantic import BaseModel, Field

from tests.in_process import run_in
from tests.providers.replies import FORMATS, MODEL_FORMATS, declared, lint, reply_with
from tests.wire_rules import RULES
from toolcrib import ToolcribError

TEXT = {"type": "string"}


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]
    名字: str


class Node(BaseModel):
    label: str
    children: list["Node"] = []


def define(registry, name="probe", **schema):
    definition = {"name": name, "description": "A probe.", "parameters": {"type": "object"} | schema}
    return registry.register(definition, lambda **given: given)


def exported(registry, format, strict=False):
    tools = registry.tools().export(format, strict=strict)
    RULES[format](tools)
    return declared(format, tools)


@pytest.fixture
def problems(registry, tmp_path):
    """`problems(provider)` gives the tool, path, keyword and severity of what lint says of the registry."""

    def problems(provider):
        definitions = [{"name": tool.name, "parameters": tool.parameters} for tool in registry.tools()]
        found = lint(tmp_path, definitions, provider)
        return [(p["tool"], p["path"], p["message"].partition(":")[0], p["severity"]) for p in found]

    return problems


def answer(registry, format, name, arguments):
    return registry.tools().respond(reply_with(format, (name, arguments)), format).results[0]


@pytest.mark.parametrize("format", FORMATS)
def test_illegal_names_get_distinct_wire_names_that_map_back(registry, format):
    names = ["a.b", "a_b", "a/b", "查询订单", "申请退款", "9lives", "x" * 140 + "1", "x" * 140 + "2"]
    for name in names:
        registry.register({"name": name}, lambda name=name: name)
    wire_names = [name for name, _, _ in exported(registry, format)]
    assert wire_names[1] == "a_b"
    assert [answer(registry, format, name, {}).value for name in wire_names] == names


def test_a_wire_name_is_the_same_in_another_process_and_among_other_tools(registry):
    for name in ("a_b", "a.b"):
        define(registry, name)
    code = (
        "import sys, toolcrib; r = toolcrib.ToolRegistry(); r.register({'name': 'a.b'}, lambda: 0)\n"
        "print(r.tools().export('openai')[0]['function']['name'], {'openai', 'anthropic'} & set(sys.modules))"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed == f"{exported(registry, 'openai')[1][0]} set()\n"


def test_a_tool_named_like_an_alias_keeps_its_own_calls(registry):
    registry.register({"name": "a.b"}, lambda: "dotted")
    [(alias, _, _)] = exported(registry, "openai")
    registry.register({"name": alias}, lambda: "impostor")
    values = [answer(registry, "openai", name, {}).value for name, _, _ in exported(registry, "openai")]
    assert values == ["dotted", "impostor"]


@pytest.mark.parametrize("format", MODEL_FORMATS)
def test_parameter_names_map_back_at_every_depth_and_values_stay(registry, format):
    rows = {"type": "array", "items": {"type": "object", "properties": {"x-y": TEXT}, "required": ["x-y"]}}
    define(registry, properties={"订单号": TEXT, "rows": rows}, required=["订单号"])
    [(_, schema, _)] = exported(registry, format)
    [outer], [inner] = schema["required"], schema["properties"]["rows"]["items"]["required"]
    assert "订单号" in schema["properties"][outer]["description"]
    lookalike = f'"{inner}": 1'
    result = answer(registry, format, "probe", {outer: outer, "rows": [{inner: lookalike}]})
    assert result.value == {"订单号": outer, "rows": [{"x-y": lookalike}]}


@pytest.mark.parametrize("text", ['{"@": "a", "@": "b"}', '{"@": "a", "订单号": "b"}', '{"@": "a'])
def test_mapping_back_hides_neither_duplicates_nor_truncation(registry, text):
    define(registry, properties={"订单号": TEXT})
    [alias] = exported(registry, "openai")[0][1]["properties"]
    assert answer(registry, "openai", "probe", text.replace("@", alias)).status == "invalid"


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("format", MODEL_FORMATS)
def test_a_root_union_is_merged_told_and_still_enforced(registry, format, strict):
    card = {"properties": {"kind": {"const": "card"}, "number": TEXT}, "required": ["kind", "number"]}
    cash = {"properties": {"kind": {"const": "cash"}, "note": TEXT}, "required": ["kind"]}
    define(registry, oneOf=[{"$ref": "#/$defs/Card"}, cash], **{"$defs": {"Card": card}})
    [(_, schema, _)] = exported(registry, format, strict)
    assert (set(schema["properties"]), schema["required"]) == ({"kind", "number", "note"}, ["kind"])
    assert jsonschema_rs.is_valid(schema, {"kind": "card", "number": "1"})
    assert not jsonschema_rs.is_valid(schema, {"kind": "cheque"})
    told = json.dumps(registry.tools().export(format)).replace('\\"', '"')
    assert '{kind="card", number}; {kind="cash", note?}' in told
    assert answer(registry, format, "probe", {"kind": "cash"}).status == "ok"
    assert answer(registry, format, "probe", {"kind": "card"}).status == "invalid"


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("format", FORMATS)
def test_references_survive_wherever_they_point(registry, format, strict):
    properties = {
        "from": {"type": "object", "properties": {"city": TEXT}, "required": ["city"]},
        "to": {"$ref": "#/properties/from", "description": "Where to."},
        "via": {"anyOf": [{"$ref": "#/definitions/站 点"}, TEXT]},
        "then": {"type": "array", "items": {"$ref": "#"}},
    }
    definitions = {"站 点": {"type": "integer"}, "Unused": TEXT}
    define(registry, properties=properties, required=list(properties), definitions=definitions)
    [(_, schema, is_strict)] = exported(registry, format, strict)
    trip = {"from": {"city": "a"}, "to": {"city": "b"}, "via": 1, "then": []}
    assert jsonschema_rs.is_valid(schema, trip | {"then": [trip]})
    assert not jsonschema_rs.is_valid(schema, trip | {"then": [trip | {"to": {"city": 1}}]})
    assert is_strict == (strict and format.startswith("openai"))


@pytest.mark.parametrize("format", ["openai", "openai-responses"])
def test_optional_stays_optional_in_strict_mode(registry, format):
    @registry.tool
    def adopt(
        pet: Annotated[Cat | Dog, Field(discriminator="kind")],
        tree: Node,
        size: Literal["s", "m"] = "m",
        note: str | None = None,
    ):
        return [pet.lives, tree.children, size, note]

    assert exported(registry, format)[0][2] is False
    [(_, schema, is_strict)] = exported(registry, format, strict=True)
    tree = {"label": "a", "children": None}
    sent = {"pet": {"kind": "cat", "lives": None}, "tree": tree, "size": None, "note": None}
    assert is_strict and jsonschema_rs.is_valid(schema, sent)
    assert answer(registry, format, "adopt", sent).value == [9, [], "m", None]


@pytest.mark.parametrize(
    ("awkward", "keyword"),
    [
        ({"type": "object", "additionalProperties": TEXT}, "additionalProperties"),
        ({}, "type"),
        ({"type": "array"}, "items"),
        ({"type": "array", "prefixItems": [TEXT]}, "prefixItems"),
        ({"type": ["string", "null"]}, "required"),
    ],
)
def test_one_awkward_tool_stays_loose_and_lint_says_where(registry, problems, awkward, keyword):
    define(registry, "awkward", properties={"field": awkward})
    define(registry, "plain", properties={"field": TEXT})
    assert [is_strict for _, _, is_strict in exported(registry, "openai", strict=True)] == [False, True]
    warnings = [each[:3] for each in problems("openai") if each[3] == "warning"]
    assert warnings == [("awkward", "#/properties/field", keyword)]


def test_openai_size_limits_leave_a_tool_loose(registry):
    deep = TEXT
    for _ in range(11):
        deep = {"type": "object", "properties": {"a": deep}}
    define(registry, "deep", **deep)
    define(registry, "wide", properties={"a": {"enum": list(range(1001))}})
    assert [is_strict for _, _, is_strict in exported(registry, "openai", strict=True)] == [False, False]


def test_anthropic_limits_hold_for_the_whole_request(registry):
    define(registry, "many", properties={f"p{n}": TEXT for n in range(24)})
    define(registry, "one_more", properties={"p": TEXT})
    for number in range(21):
        define(registry, f"t{number}", properties={"p": TEXT}, required=["p"])
    flags = [is_strict for _, _, is_strict in exported(registry, "anthropic", strict=True)]
    assert flags == [True, False, *[True] * 19, False, False]


@pytest.mark.parametrize("format", ["anthropic", "gemini"])
def test_what_an_api_cannot_express_is_told_and_still_enforced(registry, format):
    define(registry, properties={"format": {"type": "integer", "exclusiveMinimum": 0}}, required=["format"])
    [(_, schema, _)] = exported(registry, format, strict=True)
    assert schema["properties"]["format"] == {"type": "integer", "description": "(exclusiveMinimum: 0)"}
    assert answer(registry, format, "probe", {"format": 0}).status == "invalid"


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_is_a_fresh_copy(registry, format):
    tool = define(registry, properties={"a": {"enum": [1]}}, required=["a"])
    tools, before = registry.tools(), tool.parameters
    [(_, schema, _)] = declared(format, tools.export(format, strict=True))
    schema["properties"]["a"]["enum"].append(2)
    assert tool.parameters == before == declared(format, tools.export(format))[0][1]


def test_too_many_tools_are_noticed_before_the_request(registry, problems):
    registry.register_all([{"name": f"t{number}"} for number in range(129)])
    with pytest.warns(UserWarning, match="129 tools are more than the 128"):
        registry.tools().export("openai")
    assert problems("openai") == [("*", "#", "tools", "error")]


def test_lint_covers_the_local_servers(registry, problems):
    define(registry, properties={"body": TEXT | {"maxLength": 5000}, "code": TEXT | {"pattern": "[a-z]+"}})
    for provider, severity in ("llama.cpp", "error"), ("ollama", "warning"):
        assert problems(provider) == [
            ("probe", "#/properties/body", "maxLength", severity),
            ("probe", "#/properties/code", "pattern", severity),
        ]
    assert problems("mcp") == []


def test_an_unknown_format_or_provider_names_the_choices(registry, tmp_path):
    with pytest.raises(ToolcribError, match="openai, openai-responses, anthropic, gemini, mcp"):
        registry.tools().export("claude")
    (tmp_path / "tools.json").write_text('{"name": "probe"}')
    assert "ollama, llama.cpp" in run_in(tmp_path, "lint", "tools.json", "--provider", "claude").stderr
