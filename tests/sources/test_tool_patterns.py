"""`[tools."PATTERN"]`."""

import pytest

from tests.sources.upstreams import read_only_tools
from toolcrib import ToolcribError

MODULE = """
from toolcrib import tool

@tool(risk="high", roles="admin", labels="own")
def delete_user(): ...

@tool
def delete_note(): ...

@tool
def get_note(): ...

@tool(read_only=False)
def get_payout(): ...
"""
PATHS = {f"/{name}": {"get": {"operationId": name}} for name in ("log", "log_all", "push")}


@pytest.fixture
def local(gateway, tmp_path):
    (tmp_path / "patterned.py").write_text(MODULE)
    return lambda tools: gateway({"own": {"module": "patterned"}}, tools=tools)


def test_the_narrower_table_wins_wherever_it_stands_and_labels_join(serve):
    tools = {
        "api__log_all": {"risk": "medium"},
        "api__log*": {"risk": "low", "labels": ["b"]},
        "api__*": {"risk": "high", "labels": ["a"]},
        "*": {"roles": ["dev"]},
    }
    registry = serve(PATHS, tools=tools)
    found = [registry.get(f"api__{name}") for name in ("log", "log_all", "push")]
    assert [(each.risk, each.labels, each.roles) for each in found] == [
        ("low", ("a", "b"), ("dev",)),
        ("medium", ("a", "b"), ("dev",)),
        ("high", ("a",), ("dev",)),
    ]


def test_a_pattern_never_loosens_a_guard_that_the_tool_has_itself(local):
    registry = local({"delete_*": {"risk": "medium", "roles": ["staff"], "labels": ["new"]}})
    found = map(registry.get, ("delete_user", "delete_note", "get_note"))
    assert [(each.risk, each.roles, each.labels) for each in found] == [
        ("high", ("admin",), ("own", "new")),
        ("medium", ("staff",), ("new",)),
        ("low", (), ()),
    ]


def test_a_pattern_never_makes_a_write_read_only(local):
    registry = local({"*": {"read_only": True}})
    assert read_only_tools(registry, ["admin"]) == ["delete_note", "get_note"]


def test_a_renamed_tool_matches_under_its_new_name_too(serve):
    registry = serve(PATHS, tools={"api__push": {"name": "send_all"}, "send_*": {"risk": "high"}})
    assert registry.get("send_all").risk == "high"


def test_of_two_patterns_that_overlap_the_higher_risk_holds(local):
    assert local({"delete_*": {"risk": "high"}, "*_note": {"risk": "low"}}).get("delete_note").risk == "high"


@pytest.mark.parametrize(
    ("tools", "words"),
    [
        ({"delte_*": {"risk": "high"}}, "names no tool"),
        ({"get_*": {"name": "x"}}, "cannot give a name"),
        ({"delete_*": {"roles": ["a"]}, "*_note": {"roles": ["b"]}}, "different values of roles"),
    ],
)
def test_a_mistake_stops_the_start(local, tools, words):
    with pytest.raises(ToolcribError, match=words):
        local(tools)
