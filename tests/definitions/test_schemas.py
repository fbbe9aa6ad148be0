import copy
import json

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import data_path, read_jsonl
from toolcrib import DefinitionError, Limits, ToolRegistry

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def having(*required, **properties):
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def test_published_definitions_deliver_their_call_unchanged():
    rows = read_jsonl(data_path("calls.jsonl"))
    assert len(rows) == 600
    with ToolRegistry() as registry:
        for row in rows:
            before = copy.deepcopy(row)
            tool = registry.register(row["tool"], lambda **arguments: arguments, version=row["id"])
            result = registry.execute(tool.name, json.dumps(row["arguments"]))
            assert json.dumps(result.value) == json.dumps(row["arguments"]), result.text
            assert row == before


def test_the_catalogs_of_real_servers_register():
    count = 0
    for path in data_path("catalogs").glob("*.json"):
        with ToolRegistry() as registry:
            count += len(registry.load(path))
    assert count == 251


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ({"type": "float"}, {"type": "number"}),
        ({"type": "tuple", "items": {"type": "int"}}, {"type": "array", "items": NUMBER}),
        ({"type": "any", "optional": True, "description": None}, {}),
        ({"type": ["Str", "string", None]}, {"type": ["string", "null"]}),
        (
            {"type": "STRING", "enum": ["a"], "nullable": True},
            {"type": ["string", "null"], "enum": ["a", None]},
        ),
        ({"const": 1, "nullable": True}, {"anyOf": [{"const": 1}, {"type": "null"}]}),
        ({"minimum": 0, "exclusiveMinimum": True}, {"exclusiveMinimum": 0}),
        ({"maximum": 0, "exclusiveMaximum": False}, {"maximum": 0}),
        ({"items": [TEXT], "additionalItems": False}, {"prefixItems": [TEXT], "items": False}),
        ({"min_items": "1"}, {"minItems": 1}),
        ({"dependencies": {"a": ["b"]}}, {"dependentRequired": {"a": ["b"]}}),
        ({"type": "dict", "default": {"type": "dict"}}, {"type": "object", "default": {"type": "dict"}}),
    ],
)
def test_quirks_are_taken_in(define, written, shown):
    schema = {
        "$schema": "http://json-schema.org/draft-04/schema#",
        "type": "dict",
        "properties": {"a": written},
    }
    assert define(schema).parameters == having(a=shown) | {"additionalProperties": False}


def test_required_may_be_marked_on_the_property(define):
    schema = having("a", a=TEXT | {"required": True}, b=TEXT | {"required": True}, c={"required": False})
    assert define(schema).parameters["required"] == ["a", "b"]


def test_parameters_may_be_named_like_keywords(define, accepts):
    names = ["type", "title", "optional", "nullable", "required", "$ref", "$id", "definitions", "properties"]
    assert list(define(having(**dict.fromkeys(names, TEXT))).parameters["properties"]) == names
    assert accepts(dict.fromkeys(names, "x"))


@pytest.mark.parametrize(
    ("ref", "beside"),
    [
        ("#/definitions/N", {"definitions": {"N": {"type": "int"}}}),
        ("#/definitions/N", {"definitions": {"N": NUMBER}, "$defs": {"N": TEXT}}),
        ("#/$defs/数 量~1件", {"$defs": {"数 量/件": NUMBER}}),
        ("#/components/schemas/N", {"components": {"schemas": {"N": {"type": "int"}}}}),
        ("#/$defs/T/items/0", {"$defs": {"T": {"items": [NUMBER]}}}),
        ("#count", {"$defs": {"N": NUMBER | {"$anchor": "count"}}}),
        ("n.json", {"$id": "https://shop.test/tool.json", "$defs": {"N": NUMBER | {"$id": "n.json"}}}),
    ],
)
def test_local_references_of_every_form_are_enforced(define, accepts, ref, beside):
    define(having(a={"$ref": ref}) | beside)
    assert accepts({"a": 1})
    assert not accepts({"a": "x"})


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (having(a={"type": "strng"}), r"parameters\.properties\.a\.type.*'string'"),
        (having(a={"pattern": "("}), r"properties\.a\.pattern.*regular expression"),
        (having(a={"minimum": "one"}), r"properties\.a\.minimum"),
        (having(a="string"), r"properties\.a"),
        (having(a={"default": float("nan")}), r"properties\.a\.default.*not a JSON value"),
        (having(a={"enum": {1, 2}}), r"properties\.a\.enum.*not a JSON value"),
        (having(a={"$ref": "#/$defs/Gone"}), r"properties\.a.*Gone.*no schema"),
        (having(a={"$ref": "other.json#/A"}), r"properties\.a.*never fetched"),
        (having(a={"$ref": "#/properties/a"}), r"properties\.a.*without end"),
        ({"$defs": {"A": {"anyOf": [TEXT, {"$ref": "#/$defs/A"}]}}}, r"\$defs\.A.*without end"),
        (having(a={"$ref": "#/properties"}), "no schema"),
        ({"$ref": "#"}, "without end"),
        (having("citty", city=TEXT) | {"additionalProperties": False}, r"required.*'citty'.*'city'"),
        ({"type": "array"}, "arguments are an object"),
        ({"city": TEXT}, r"parameters\.city.*'properties'"),
        ([TEXT], "object is expected"),
    ],
)
def test_a_broken_schema_names_the_tool_and_the_place(define, schema, message):
    with pytest.raises(DefinitionError, match=f"^Tool 'echo': .*{message}"):
        define(schema)


@pytest.mark.parametrize("levels", [65, 5000])
def test_a_schema_that_is_too_deep_is_refused(define, levels):
    schema = TEXT
    for _ in range(levels - 1):
        schema = having(a=schema)
    with pytest.raises(DefinitionError, match="64 levels"):
        define(schema)


def test_a_schema_at_the_depth_limit_is_enforced(define, accepts):
    schema, value = TEXT, "x"
    for _ in range(63):
        schema, value = having(a=schema), {"a": value}
    define(schema)
    assert accepts(value)


def test_the_size_limit_is_configurable():
    with (
        ToolRegistry(limits=Limits(schema_bytes=100)) as registry,
        pytest.raises(DefinitionError, match="schema_bytes"),
    ):
        registry.register({"name": "big", "parameters": having(a={"description": "长" * 40})})


BASE = {"$ref": "#/$defs/Base"}
CLOSING = {
    "nested": (having(a=having(b=TEXT)), [{"a": {"b": "x"}}], [{"z": 1}, {"a": {"z": 1}}]),
    "free-form": (having(a={"type": "object"}), [{"a": {"z": 1}}], [{"z": 1}]),
    "opened": (having(a=TEXT) | {"additionalProperties": NUMBER}, [{"z": 1}], [{"z": "x"}]),
    "only required": (having("b", a=TEXT), [{"b": 1}], [{"b": 1, "z": 1}]),
    "patterns": (having(a=TEXT) | {"patternProperties": {"^x-": NUMBER}}, [{"x-a": 1}], [{"z": 1}]),
    "allOf": ({"allOf": [having(a=TEXT), having(b=TEXT)]}, [{"a": "x", "b": "x"}], [{"z": 1}, {"a": []}]),
    "anyOf": (
        having(v={"anyOf": [having("a", a=TEXT), having("b", b=TEXT)]}),
        [{"v": {"a": "x", "b": "x"}}],
        [{"v": {"a": "x", "z": 1}}],
    ),
    "oneOf": (
        having(v={"oneOf": [having("a", a=TEXT), having("b", b=TEXT), TEXT]}),
        [{"v": {"a": "x"}}, {"v": "x"}],
        [{"v": {"a": "x", "z": 1}}, {"v": {"a": "x", "b": "x"}}],
    ),
    "oneOf with a tag": (
        having(v={"oneOf": [having("k", k={"const": k}, **{k: having(n=NUMBER)}) for k in "ab"]}),
        [{"v": {"k": "a", "a": {"n": 1}}}],
        [{"v": {"k": "a", "b": {}}}, {"v": {"k": "a", "a": {"z": 1}}}],
    ),
    "oneOf still refuses what fits twice": (
        having(v={"oneOf": [having("a", a=TEXT), having("b", a=TEXT, b=TEXT)]}),
        [{"v": {"b": "x"}}],
        [{"v": {"a": "x", "b": "x"}}],
    ),
    "a base used alone and extended": (
        having(plain=BASE, rich=BASE | having(b=TEXT)) | {"$defs": {"Base": having(a=TEXT)}},
        [{"plain": {"a": "x"}, "rich": {"a": "x", "b": "x"}}],
        [{"plain": {"b": "x"}}, {"rich": {"z": 1}}],
    ),
    "a property described twice": (
        {"allOf": [having(v=having(a=TEXT)), having(v=having(b=TEXT))]},
        [{"v": {"a": "x", "b": "x"}}],
        [{"v": {"z": 1}}],
    ),
    "if and then": (
        having(a=TEXT, c=TEXT) | {"if": having("a", a={"const": "x"}), "then": having("b", b=TEXT)},
        [{"a": "x", "b": "x", "c": "x"}, {"a": "y"}],
        [{"a": "x", "c": "x"}, {"z": 1}],
    ),
    "not": (
        having(a=TEXT, b=TEXT, c=BASE) | {"not": BASE, "$defs": {"Base": having("a", a={"const": "x"})}},
        [{"a": "y", "b": "x", "c": {"a": "x"}}],
        [{"a": "x", "b": "x"}, {"c": {"a": "x", "z": 1}}],
    ),
    "recursion": (having(next={"$ref": "#"}), [{"next": {"next": {}}}], [{"next": {"z": 1}}]),
}


@pytest.mark.parametrize("case", CLOSING)
def test_closing_refuses_unknown_names_and_no_others(define, accepts, case):
    schema, good, bad = CLOSING[case]
    define(schema)
    assert [arguments for arguments in good if not accepts(arguments)] == []
    assert [arguments for arguments in bad if accepts(arguments)] == []


KEYWORDS = (
    "type properties required items $ref $defs definitions allOf anyOf oneOf not if nullable enum "
    "additionalProperties patternProperties dependencies $id $anchor prefixItems a"
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from(["#", "#/$defs/a", "object", "a", "("]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(KEYWORDS.split()),
            inner,
            max_size=4,
        )
    ),
    max_leaves=12,
)


@settings(max_examples=100)
@given(schema=JSON)
def test_any_schema_is_refused_or_made_valid(schema):
    before = copy.deepcopy(schema)
    with ToolRegistry() as registry:
        try:
            shown = registry.register({"name": "any", "parameters": schema}).parameters
        except DefinitionError as error:
            assert "'any'" in str(error)
        else:
            assert shown["type"] == "object"
            jsonschema_rs.Draft202012Validator(shown, offline=True)
    assert schema == before
