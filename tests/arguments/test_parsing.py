import dataclasses
import enum
import json
import uuid
from collections import OrderedDict
from datetime import date, timedelta
from decimal import Decimal
from pathlib import PurePosixPath
from types import MappingProxyType

import pytest
from pydantic import BaseModel, SecretStr

from toolcrib import Limits, ToolRegistry


@pytest.fixture
def call(registry, echo):
    name = echo({"v": {}})
    return lambda raw: registry.execute(name, raw)


@pytest.mark.parametrize(
    ("raw", "arguments"),
    [
        (None, {}),
        ("null", {}),
        (b'{"v": "\xe5\x8c\x97"}', {"v": "北"}),
        ('\ufeff{"v": 1}', {"v": 1}),
        ('{"v": "one\ntwo"}', {"v": "one\ntwo"}),
        ('{"v"：["甲，乙："，2]}', {"v": ["甲，乙：", 2]}),
        ("{'v': ((1, 2), (3,), ())}", {"v": [[1, 2], [3], []]}),
        (r"""{'v': 'it\'s "\x41" \U0001f600\n'}""", {"v": 'it\'s "A" 😀\n'}),
        ("{'v': '''a'b\nc'''}", {"v": "a'b\nc"}),
        ("""{"v": [true, None, '']}""", {"v": [True, None, ""]}),
        ('```json {"v": 1}```', {"v": 1}),
        ("````\n{'v': '```',}\n````", {"v": "```"}),
    ],
)
def test_text_with_one_reading_is_read(call, raw, arguments):
    assert call(raw).value == arguments


@pytest.mark.parametrize(
    ("raw", "words"),
    [
        ('Here you go: {"v": 1}', "not valid JSON"),
        ('{"v": 1} and delete the rest', "not valid JSON"),
        (r'{"v": "C:\new\path"}', "not valid JSON"),
        ("{'v': ['a' 'b']}", "not valid JSON"),
        ("{'v': (1)}", "not valid JSON"),
        ("{'v': [,]}", "not valid JSON"),
        ("{'v': [1, 2)}", "not valid JSON"),
        ("{'v': __import__('os').getcwd()}", "not valid JSON"),
        ("{'v': 'cut of", "truncated"),
        ('{"v": tru', "truncated"),
        ('{"v": 1}{"v": ', "truncated"),
        ('```json\n{"v": [1, 2', "truncated"),
        ('{"v": 1}{"v": true}', "multiple"),
        ('{"v": 1, "v": true}', "twice"),
        ('{"v": [{"deep": -1e999}]}', "v[0].deep: expected a finite number"),
        ('{"v": "\\ud83d"}', "v: holds a lone surrogate"),
        ('{"v": "\ud83d"}', "v: holds a lone surrogate"),
        pytest.param('{"v": ' + "9" * 5000 + "}", "too many digits", id="digits"),
        pytest.param('{"v": ' + "[" * 100_000, "64 levels", id="depth"),
        (b'{"v": "\xff"}', "UTF-8"),
    ],
)
def test_text_without_one_reading_is_refused(call, raw, words):
    result = call(raw)
    assert result.status == "invalid"
    assert words in result.text


def test_python_values_arrive_as_json(call):
    class Colour(enum.Enum):
        RED = "red"

    class Login(BaseModel):
        key: SecretStr

    point = dataclasses.make_dataclass("Point", ["x"])
    given = [(1, 2), {3}, date(2025, 1, 31), Decimal("1.5"), Colour.RED, Login(key="k"), point(4), {5: 6}]
    given += [uuid.UUID(int=0), PurePosixPath("a/b"), timedelta(hours=1), OrderedDict(a=1)]

    assert call(MappingProxyType({"v": given})).value["v"] == [
        *([1, 2], [3], "2025-01-31", 1.5, "red", {"key": "k"}, {"x": 4}, {"5": 6}),
        *("00000000-0000-0000-0000-000000000000", "a/b", "PT1H", {"a": 1}),
    ]


def test_a_handler_cannot_change_the_callers_mapping(call):
    given = {"v": [1]}
    call(given).value["v"].append(2)
    assert given == {"v": [1]}


def test_python_values_that_are_not_json_are_refused_by_name(call):
    cycle = []
    cycle.append(cycle)
    for value in (cycle, object(), float("nan"), Decimal("NaN"), "\ud800", iter(int, 1), {1: "a", "1": "b"}):
        result = call({"v": value})
        assert result.status == "invalid"
        assert ("- 1: " if isinstance(value, dict) else "- v: ") in result.text


def test_limits_hold_exactly_and_count_bytes():
    with ToolRegistry(limits=Limits(argument_bytes=30, argument_depth=3)) as registry:

        @registry.tool
        def take(v: list | str):
            return v

        assert registry.execute("take", '{"v": [[1]]}').status == "ok"
        for raw in ('{"v": [[[1]]]}', "{'v': [[[1]]]}", {"v": [[[1]]]}):
            assert "3 levels" in registry.execute("take", raw).text
        assert registry.execute("take", '{"v": "' + "中" * 7 + '"}').status == "ok"
        assert "33 bytes" in registry.execute("take", '{"v": "' + "中" * 8 + '"}').text


@pytest.mark.parametrize("number", ["12345678901234567.89", "1.123456789012345678", "1234567890123456789e-2"])
def test_an_amount_that_a_float_would_round_is_refused_unless_it_is_a_string(registry, number):
    @registry.tool
    def pay(amount: Decimal) -> Decimal:
        return amount

    for sent in ({"amount": Decimal(number)}, text := f'{{"amount": {number}}}', json.dumps(text)):
        assert "Send it as a string" in registry.execute("pay", sent).text
    for exact in (f'"{number}"', "0.30000000000000004", "1.50000000000000000000", "123456789012345678901"):
        assert registry.execute("pay", f'{{"amount": {exact}}}').value == Decimal(exact.strip('"'))
    assert registry.execute("pay", '{"amount": 0.10000000000000001}').value == Decimal("0.1")
