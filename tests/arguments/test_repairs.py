import json
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

INTEGER, TEXT = {"type": "integer"}, {"type": "string"}


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


@pytest.mark.parametrize(
    ("schema", "sent", "received"),
    [
        ({"type": "boolean"}, "False", False),
        (INTEGER, " －３ ", -3),
        (INTEGER, "5.0", 5),
        ({"type": ["integer", "null"]}, "null", None),
        ({"enum": [1, 2]}, "2", 2),
        ({"anyOf": [{"const": "auto"}, INTEGER]}, "7", 7),
        ({"anyOf": [{"const": "auto"}, INTEGER]}, "AUTO", "auto"),
        ({"type": "array", "items": INTEGER}, json.dumps(json.dumps(["1"])), [1]),
        ({"type": "array", "prefixItems": [TEXT, INTEGER]}, ["1", "2"], ["1", 2]),
        ({"type": "object", "additionalProperties": INTEGER}, {"a": "1"}, {"a": 1}),
        ({"type": "object", "patternProperties": {"^n": INTEGER}}, {"n1": "1"}, {"n1": 1}),
        ({"allOf": [record(a=INTEGER), record(b=INTEGER)]}, {"a": "1", "b": None}, {"a": 1}),
        (
            record(kind=TEXT, n={}) | {"if": record(kind={"const": "n"}), "then": record(n=INTEGER)},
            {"kind": "n", "n": "1"},
            {"kind": "n", "n": 1},
        ),
    ],
)
def test_a_value_with_one_reading_is_repaired(send, schema, sent, received):
    result = send(schema, sent)
    assert json.dumps(result.value) == json.dumps({"v": received}), result.text
    assert result.repairs


@pytest.mark.parametrize(
    ("schema", "sent"),
    [
        (INTEGER, "007"),
        (INTEGER, "1.000"),
        (INTEGER, "1_000"),
        (INTEGER, " "),
        ({"type": "number"}, "1e999"),
        ({"type": "boolean"}, "yes"),
        ({"type": "boolean"}, 1),
        (TEXT, 501),
        (TEXT, {"a": 1}),
        ({"type": "array", "items": TEXT}, "one"),
        ({"type": "array", "items": TEXT}, [None]),
        ({"type": "object", "additionalProperties": TEXT}, {"a": None}),
        ({"type": ["string", "null"], "minLength": 5}, "null"),
        ({"anyOf": [record(a=INTEGER, b=TEXT), record(a=TEXT, b=INTEGER)]}, {"a": "1", "b": "2"}),
    ],
)
def test_a_guess_is_never_made(send, schema, sent):
    assert send(schema, sent).status == "invalid"


def test_a_whole_float_reaches_an_integer_parameter_as_an_int(send):
    schema = record(n=INTEGER, x={"type": "number"}, ns={"type": "array", "items": INTEGER}, free={})
    result = send(schema, {"n": 5.0, "x": 5.0, "ns": [1.0], "free": 5.0})
    assert json.dumps(result.value["v"]) == '{"n": 5, "x": 5.0, "ns": [1], "free": 5.0}'
    assert type(send(INTEGER, 5.0).value["v"]) is int
    assert result.repairs == ()


def test_omitting_a_null_is_preferred_to_another_branchs_conversion(send):
    union = {"anyOf": [record(id=INTEGER, note=TEXT), record(id=TEXT, note=TEXT)]}
    assert send(union, {"id": "5", "note": None}).value == {"v": {"id": "5"}}


def test_null_is_omitted_inside_tagged_unions_and_the_default_applies(registry, execute):
    class Card(BaseModel):
        kind: Literal["card"]
        instalments: int = 1

    class Cash(BaseModel):
        kind: Literal["cash"]

    @registry.tool
    def pay(ways: list[Annotated[Card | Cash, Field(discriminator="kind")]] | None = None):
        return ways

    result = execute(registry, "pay", '{"ways": [{"kind": "card", "instalments": null}]}')
    assert result.value == [Card(kind="card", instalments=1)]
    assert result.repairs == ("ways[0].instalments: treated null as omitted",)


def test_equal_strings_do_not_decode_into_one_shared_list(send):
    first, second = send({"type": "array", "items": {"type": "array"}}, ["[1]", "[1]"]).value["v"]
    assert first == second
    assert first is not second


@pytest.mark.parametrize(("leaf", "status"), [({}, "ok"), ({"tag": "2"}, "ok"), (1, "invalid")])
def test_a_deep_recursive_union_does_not_try_every_path(send, leaf, status):
    branches = [record(child={"$ref": "#/$defs/Node"}, tag={"const": tag}) for tag in range(3)]
    for _ in range(60):
        leaf = {"child": leaf, "tag": 2}
    result = send({"$ref": "#/$defs/Node"}, leaf, **{"$defs": {"Node": {"anyOf": branches}}})
    assert result.status == status
