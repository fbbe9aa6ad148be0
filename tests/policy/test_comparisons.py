"""A comparison with no sound answer is undecided, so it neither meets a requirement nor escapes a rule."""

from decimal import Decimal
from typing import Any

import pytest

from tests.store.marks import sqlite_only
from toolcrib import Policy, Require, ToolRegistry

OUTCOMES = {"ok": True, "not_allowed": False, "undecided": None}


def answer_of(result):
    return OUTCOMES[result.reason.code if result.reason else "ok"]


def answer(that, value, kind=Any):
    def act(x): ...

    act.__annotations__ = {"x": kind}
    with ToolRegistry(policy=Policy(require=[Require(tool="act", that=that)])) as registry:
        registry.register(act)
        return answer_of(registry.execute("act", {"x": value}))


@pytest.mark.parametrize(
    ("that", "value", "expected"),
    [
        ("args.x <= '80.00'", "1,000.00", None),
        ("args.x <= '$80.00'", "$100.00", None),
        ("args.x <= '80元'", "100元", None),
        ("args.x <= '八十'", "一百", None),
        ("args.x < '05/01/2024'", "04/01/2025", None),
        ("args.x < '2024-05-15T10:00:00Z'", "2024-05-15T09:00:00-08:00", None),
        ("args.x > '17:00'", "9:00", None),
        ("args.x < '17:00'", "09:00", True),
        ("args.x < '2024-05-15'", "2024-05-14T23:00:00Z", True),
        ("args.x < 'm'", "ann", True),
        ("args.x < '2024-05-01T09:00:00'", "2024-05-01T08:00:00-10:00", None),
        ("args.x >= '2024年01月01日'", "2024年05月01日", True),
        ("args.x >= '2024/01/01'", "2023/12/31", False),
        ("args.x.sort()[1] == '$80'", ["$100", "$80"], None),
        ("args.x.sortBy(e, e.price)[1].id == 2", [{"id": 1, "price": "100"}, {"id": 2, "price": "80"}], None),
        ("args.x.sort()[0] == '2023-12-31'", ["2024-01-01", "2023-12-31"], True),
        ("args.x.sort() == ['ann', 'bob']", ["bob", "ann"], True),
        ("args.x >= 'P1'", "P2", True),
        ("args.x >= 'P2'", "P10", None),
        ("!('eve@example.com' in args.x)", [["eve@example.com"]], None),
        ("type(args.x) in [string, int] && args.?x == optional.of(1)", 1, True),
        ("args.x != 12345", "12345", None),
        ("args.x != '12345'", 12345, None),
        ("args.x != true", "true", None),
        ("args.x != true", 1, None),
        ("args.x != 'eve@example.com'", ["eve@example.com"], None),
        ("args.x != [1, 2]", ["1", 2], None),
        ("args.x != [1, 2]", ["1", 3], True),
        ("args.x != {'id': 1}", {"id": "1"}, None),
        ("!(args.x in [12345])", "12345", None),
        ("!('12345' in args.x)", [12345], None),
        ("!(12345 in args.x)", {"12345": 1}, None),
        ("args.x in [1, 'all']", 1, True),
        ("args.x in [1, 'all']", 2, False),
        ("args.x == 'all' || 'none' == args.x", 2, False),
        ("args.x != 5 && args.x == null", None, True),
        ("args.x != null", "5", True),
    ],
)
def test_cel_leaves_an_unsound_comparison_undecided(that, value, expected):
    assert answer(that, value) is expected


@pytest.mark.parametrize(
    ("test", "value", "kind", "expected"),
    [
        ({"equals": 500}, "500", Decimal, True),
        ({"one_of": [1, 500]}, "500.00", Decimal, True),
        ({"equals": "500"}, 500.0, Decimal, True),
        ({"equals": 0.1}, "0.10", Decimal, True),
        ({"equals": 500}, "501", Decimal, False),
        ({"equals": 500}, "500.00", str, True),
        ({"equals": "007"}, "7", str, False),
        ({"equals": 500}, "$500", str, None),
        ({"equals": 1}, True, bool, None),
        ({"equals": "ann"}, ["ann"], list, None),
        ({"at_most": 500}, "-Infinity", str, None),
        ({"at_most": 500}, "499.99", str, True),
    ],
)
def test_a_table_of_tests_compares_numbers_by_value(test, value, kind, expected):
    assert answer({"x": test}, value, kind) is expected


@pytest.mark.parametrize(
    ("that", "expected"),
    [
        ("args.to != earlier.result.blocked", None),
        ("args.to != earlier.result.badge", None),
        ("args.to != earlier.args.password", None),
        ("!('eve@example.com' in earlier.result.copies)", None),
        ("!earlier.result.note.contains(args.to)", None),
        ("!(args.to in earlier.result.by_address)", None),
        ("earlier.result.people.all(each, each.email != args.to)", None),
        ("earlier.result.people[0].email == earlier.result.blocked", None),
        (lambda arguments, facts: arguments["to"] != facts.earlier.result["blocked"], None),
        ("earlier.result.people.exists(each, each.age == 30) && has(earlier.result.blocked)", True),
    ],
)
@sqlite_only
def test_a_masked_value_of_an_earlier_call_is_undecided(store, that, expected):
    eve = "eve@example.com"
    found = {"blocked": eve, "badge": "B-17", "note": f"Not {eve}.", "by_address": {eve: 1}}
    found["copies"] = [eve]
    found["people"] = [{"email": "ann@example.com", "age": 30}]
    with ToolRegistry(
        store, policy=Policy(require=[Require(tool="send", after="look", that=that)])
    ) as registry:
        registry.register(
            lambda password: found, name="look", mask=["email", {"pattern": "B-17", "name": "badge"}]
        )
        registry.register(lambda to: None, name="send")
        registry.execute("look", {"password": "correct horse"})
        assert answer_of(registry.execute("send", {"to": eve})) is expected


def test_inside_does_not_answer_for_a_path_that_a_link_takes_elsewhere(tmp_path):
    for name in ("docs", "private"):
        (tmp_path / name).mkdir()
    (tmp_path / "docs/shared").symlink_to("../private")
    (tmp_path / "alias").symlink_to("docs")
    for folder, path, expected in [
        ("docs", "docs/a", True),
        ("docs", "docs/shared/a", None),
        ("docs", "docs/shared/../a", None),
        ("private", "docs/shared/a", None),
        ("alias", "alias/a", True),
        ("alias", "docs/a", True),
    ]:
        assert answer(f"inside(args.x, '{tmp_path / folder}')", f"{tmp_path}/{path}") is expected


@pytest.mark.parametrize(
    ("that", "expected"),
    [
        (lambda arguments: arguments["x"] <= 5 or "金额太大", None),
        (lambda arguments: (arguments["x"] <= 5, "Too much"), None),
        (lambda arguments: (each <= 5 for each in [arguments["x"]]), None),
        (lambda arguments: "", False),
        (lambda arguments: None, False),
        (lambda arguments: arguments["x"], True),
    ],
)
def test_a_function_that_answers_with_a_complaint_does_not_allow(that, expected):
    assert answer(that, 9) is expected
