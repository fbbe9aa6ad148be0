from datetime import date, datetime, time, timedelta
from typing import Annotated
from uuid import UUID

import pytest
from pydantic import AfterValidator, AnyUrl

TEXT = {"type": "string"}


def tagged(tag, **properties):
    return {"type": "object", "properties": {"kind": {"const": tag}, **properties}, "required": ["kind"]}


def test_every_wrong_field_is_named_with_what_was_expected_and_what_came(registry, execute, echo):
    properties = {
        "city": TEXT,
        "days": {"type": "integer", "maximum": 7},
        "单位": {"enum": ["摄氏度", "华氏度"]},
    }
    result = execute(
        registry, echo(properties, required=["city"]), {"citty": "x", "days": "9", "单位": "摄氏"}
    )

    assert result.status == "invalid"
    assert result.text.splitlines()[1:] == [
        "- city: required, but missing; expected a string.",
        "- citty: unknown field. Did you mean 'city'?",
        "- days: expected at most 7; got 9.",
        """- 单位: expected one of "摄氏度", "华氏度"; got "摄氏". Did you mean '摄氏度'?""",
    ]


@pytest.mark.parametrize(
    ("schema", "sent", "words"),
    [
        (TEXT | {"pattern": r"^ORD\d{10}$"}, "ORD1", r'matching ^ORD\d{10}$; got "ORD1"'),
        (TEXT | {"format": "date"}, "2025-02-30", "like 2025-01-31"),
        ({"anyOf": [TEXT | {"maxLength": 2}, {"type": "null"}]}, "abc", "at most 2 characters"),
        ({"type": "array", "uniqueItems": True}, [1, 1], "no repeated items"),
        ({"type": "array", "prefixItems": [TEXT], "items": False}, ["a", "b"], "at most 1 item;"),
        ({"type": "array", "contains": {"const": 1}}, [2], "contains"),
        ({"type": "object", "propertyNames": {"maxLength": 1}}, {"ab": 1}, "v.ab: name not allowed"),
        ({"type": "object", "dependentRequired": {"a": ["b"]}}, {"a": 1}, "v.b: required with a"),
        ({"oneOf": [{"type": "integer"}, {"minimum": 0}]}, 1, "exactly one"),
        ({"not": {"const": "root"}}, "root", "does not fit"),
        ({"oneOf": [tagged("a", n=TEXT), tagged("b", n={"minimum": 1})]}, {"kind": "b", "n": 0}, "v.n: exp"),
        ({"oneOf": [tagged("a"), tagged("b")]}, {"kind": "c"}, 'kind="a") or an object (with kind="b")'),
    ],
)
def test_each_kind_of_rule_is_explained(send, schema, sent, words):
    result = send(schema, sent)
    assert result.status == "invalid"
    assert words in result.text


def test_a_refusal_stays_short_and_says_what_it_left_out(send):
    schema = {"type": "array", "items": {"enum": [f"choice {n}" for n in range(500)]}}
    text = send(schema, ["x" * 1000] * 1000).text
    assert len(text) < 2000
    assert "v[0]" in text
    assert text.endswith("more.")


def test_a_functions_own_validator_speaks_in_the_same_voice(registry, execute):
    def even(number):
        if number % 2:
            raise ValueError("必须是偶数")
        return number

    @registry.tool
    def pair(counts: list[Annotated[int, AfterValidator(even)]]):
        return counts

    result = execute(registry, "pair", {"counts": [2, 3]})
    assert result.status == "invalid"
    assert result.text.endswith("- counts[1]: 必须是偶数; got 3.")


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        (datetime, ["2025-01-31T09:30:00", "2025-01-31 09:30", "2025-01-31T09:30:00.5Z"], "2025-13-01T09:30"),
        (date, ["2025-01-31"], "31/01/2025"),
        (time, ["09:30", "09:30:00+08:00"], "25:00"),
        (timedelta, ["PT1.5S", "-P1D", "P1W"], "PT"),
        (UUID, ["123E4567-e89b-42d3-a456-426614174000", "123e4567e89b42d3a456426614174000"], "123"),
        (AnyUrl, ["https://例子.cn/路径?q=茶"], "example.com"),
    ],
)
def test_formats_take_what_people_mean_by_them(registry, kind, good, bad):
    @registry.tool
    def take(v: kind):
        return v

    for value in good:
        assert isinstance(registry.execute("take", {"v": value}).value, kind)
    assert "format" in registry.execute("take", {"v": bad}).text


def test_known_formats_are_enforced_and_others_ignored(send):
    assert send(TEXT | {"format": "email"}, "张三@例子.cn").status == "ok"
    assert send(TEXT | {"format": "email"}, "张三").status == "invalid"
    assert send(TEXT | {"format": "ipv4"}, "300.1.1.1").status == "invalid"
    assert send(TEXT | {"format": "order-number"}, "anything").status == "ok"


@pytest.mark.parametrize("pattern", [r"^(a+)+$", r"^(?=a)(a+)+\1$", r"(?!x)a+c"])
def test_a_pattern_cannot_hang_a_call(send, pattern):
    assert send(TEXT | {"pattern": pattern}, "a" * 1_000_000 + "!").status == "invalid"


def test_lookahead_works_on_short_and_long_text(send):
    schema = TEXT | {"pattern": r"^(?!\s*$)(?=.*\d).+$"}
    assert [send(schema, text).status for text in ("a1", "a" * 1_000_000 + "1", "a")] == [
        "ok",
        "ok",
        "invalid",
    ]


def test_an_object_between_two_forms_is_told_what_each_has_against_it(send):
    forms = [{"properties": {name: TEXT}, "additionalProperties": False} for name in ("email", "phone")]
    text = send({"anyOf": forms}, {"email": "a", "phone": "b"}).text
    assert "v.phone: unknown field" in text
    assert "v.email: unknown field" in text
