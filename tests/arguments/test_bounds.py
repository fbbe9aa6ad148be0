"""Schemas and values that would take hours, or be misjudged, if the work on them had no bound."""

import pytest

from toolcrib import DefinitionError

LEVELS = 30


def nested(value):
    for _ in range(LEVELS):
        value = {"a": value}
    return value


@pytest.mark.parametrize(
    ("level", "wrap"),
    [
        (lambda ref: {"anyOf": [ref] * 3}, str),
        (lambda ref: {"allOf": [ref] * 3}, str),
        (lambda ref: {"if": ref, "then": ref, "else": ref}, str),
        (lambda ref: {"anyOf": [{"properties": {"a": ref, other: {}}} for other in "bcd"]}, nested),
        (lambda ref: {"allOf": [{"properties": {"a": ref}}] * 3}, nested),
    ],
)
def test_references_that_multiply_at_each_level_are_followed_once(send, level, wrap):
    defs = {f"d{i}": level({"$ref": f"#/$defs/d{i + 1}"}) for i in range(LEVELS)}
    defs[f"d{LEVELS}"] = {"type": "string", "maxLength": 3}
    results = [send({"$ref": "#/$defs/d0"}, wrap(text), **{"$defs": defs}) for text in ("abc", "abcd")]
    assert [result.status for result in results] == ["ok", "invalid"]


@pytest.mark.parametrize("keyword", ["unevaluatedProperties", "unevaluatedItems"])
def test_a_schema_that_would_take_hours_to_compile_is_refused(echo, keyword):
    defs = {f"d{i}": {"anyOf": [{"$ref": f"#/$defs/d{i + 1}"}] * 2} for i in range(LEVELS)}
    with pytest.raises(DefinitionError, match="too slow to check"):
        echo({"v": {"$ref": "#/$defs/d0", keyword: False}}, **{"$defs": defs | {f"d{LEVELS}": {}}})


@pytest.mark.parametrize("place", [0, 1, 128, 129, 999])
def test_one_item_among_many_is_repaired_or_named(send, place):
    schema = {"type": "array", "prefixItems": [{"type": "number"}], "items": {"type": "integer"}}
    items = [1] * 1000
    items[place] = "1"
    assert send(schema, items).value == {"v": [1] * 1000}
    items[place] = "z"
    [_, line] = send(schema, items).text.splitlines()
    assert line.startswith(f"- v[{place}]: expected")


def test_one_field_among_many_is_repaired_or_named(send):
    schema = {
        "properties": {"名/字": {"type": "boolean"}},
        "patternProperties": {"^n": {"type": "integer"}},
        "additionalProperties": False,
    }
    fields = {f"n{i}": i for i in range(1000)}
    assert send(schema, fields | {"n500": "500", "名/字": "true"}).value == {"v": fields | {"名/字": True}}
    lines = send(schema, fields | {"n500": "z", "other": 1}).text.splitlines()[1:]
    assert [line.partition(":")[0] for line in lines] == ["- v.other", "- v.n500"]


def test_many_items_that_only_a_later_part_can_repair_are_all_repaired(send):
    schema = {"allOf": [{"items": {"not": {"const": "1"}}}, {"items": {"type": "integer"}}]}
    assert send(schema, ["1"] * 500).value == {"v": [1] * 500}


def test_a_large_enum_still_repairs_and_suggests(send):
    schema = {"items": {"enum": [f"SKU-{i:06}" for i in range(5000)]}}
    assert send(schema, ["sku-004321"]).value == {"v": ["SKU-004321"]}
    assert "Did you mean 'SKU-004321'" in send(schema, ["SKU_004321"]).text
    assert "and at least" in send(schema, ["wrong"] * 5000).text


@pytest.mark.parametrize("pattern", [r"^((?!<script)[\s\S])*$", r"^(?:(?!密码|<script).)+$"])
def test_long_text_passes_a_pattern_that_excludes_a_phrase(send, pattern):
    schema, text = {"type": "string", "pattern": pattern}, "文a" * 100_000
    assert send(schema, text).status == "ok"
    assert "expected text matching" in send(schema, text + "<script").text


@pytest.mark.parametrize(
    "around",
    [lambda rule: rule, lambda rule: {"anyOf": [rule, {"type": "null"}]}, lambda rule: {"not": rule}],
)
def test_a_pattern_that_gives_up_says_so(send, around):
    result = send(around({"type": "string", "pattern": r"^((?!.*x).)*$"}), "a" * 100_000)
    assert result.status == "invalid"
    assert "gave up" in result.text
