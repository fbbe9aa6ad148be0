from datetime import date
from typing import Annotated

import pytest
from pydantic import Field, SecretStr

import toolcrib
from toolcrib import Context, DefinitionError, ToolRegistry

PARAMETERS = {
    "type": "object",
    "properties": {"day": {"type": "string"}, "hours": {"type": "number", "default": 12}},
    "required": ["day"],
}
FORECAST = {"name": "forecast", "description": "天气预报", "parameters": PARAMETERS}
ABOUT = {"name": "forecast", "description": "天气预报"}


@pytest.mark.parametrize(
    "entry",
    [
        {"type": "function", "function": FORECAST | {"strict": False}},
        {"type": "function", "strict": None, **FORECAST},
        ABOUT | {"input_schema": PARAMETERS, "cache_control": {"type": "ephemeral"}},
        ABOUT | {"parameters": PARAMETERS | {"type": "OBJECT"}},
        {"functionDeclarations": [ABOUT | {"parametersJsonSchema": PARAMETERS}]},
        ABOUT | {"inputSchema": PARAMETERS, "title": "T", "annotations": {}, "icons": [], "_meta": {}},
        FORECAST | {"x-role": "mine", "owner": "weather team"},
    ],
)
def test_every_wrapping_gives_the_same_tool(registry, entry):
    tool = registry.register(entry)
    assert (tool.name, tool.description) == ("forecast", "天气预报")
    assert tool.parameters == PARAMETERS | {"additionalProperties": False}


def test_a_definition_carries_options_and_explicit_ones_win(registry):
    tool = registry.register(FORECAST | {"risk": "high", "roles": ["ops"], "version": "2"}, roles="staff")
    assert (tool.risk, tool.roles, tool.version) == ("high", ("staff",), "2")


@pytest.mark.parametrize(
    ("key", "hint"),
    [
        ("rsik", "'risk'"),
        ("role", "'roles'"),
        ("Risk", "'risk'"),
        ("requires_approval", "'risk'"),
        ("rateLimit", "'rate_limit'"),
        ("timeout", "'timeout_seconds'"),
        ("权限", "'roles'"),
        ("paramters", "'parameters'"),
        ("required", "inside 'parameters'"),
        ("enabled", "disable"),
        ("type", "not a function tool"),
    ],
)
def test_a_misspelt_or_misplaced_key_is_not_ignored(registry, key, hint):
    with pytest.raises(DefinitionError, match=f"'forecast'.*{key}.*{hint}"):
        registry.register(FORECAST | {key: "high"})


def test_a_handler_can_be_bound_later(registry, call):
    registry.register(FORECAST)
    assert registry.execute("forecast", {"day": "today"}).status == "unavailable"
    registry.bind_handler("forecast", lambda **arguments: arguments)
    assert call("forecast", day="today") == {"day": "today"}


def test_a_typed_handler_gets_its_types_and_the_default_that_it_lacks(registry, call):
    def forecast(day: date, hours: Annotated[int, Field(le=24)], context: Context):
        return day, hours

    registry.register(FORECAST, forecast)
    assert call("forecast", day="2026-01-31") == (date(2026, 1, 31), 12)
    assert repr(call("forecast", day="2026-01-31", hours=3.0)[1]) == "3"
    assert registry.execute("forecast", {"day": "someday"}).status == "invalid"
    assert registry.execute("forecast", {"day": "2026-01-31", "hours": 25}).status == "invalid"


def test_a_handlers_secret_hint_keeps_the_argument_out_of_the_record(registry, call):
    def forecast(day: SecretStr, hours=1):
        return len(day.get_secret_value())

    registry.register(FORECAST, forecast)
    assert call("forecast", day="judgement") == 9
    assert "judgement" not in repr(registry.audit.query())


def counts_days(day: int, hours=1): ...


def shadows(day, hours: Context): ...


@toolcrib.tool(risk="high")
def risky(day, hours=1): ...


@pytest.mark.parametrize(
    ("handler", "message"),
    [
        (lambda dya, hours=1: 0, "does not take the parameter 'day'"),
        (lambda day, city, hours=1: 0, "needs 'city'"),
        (counts_days, "'day' is string.*integer"),
        (shadows, "'hours'.*Context"),
        (risky, "marked with risk"),
        ("forecast", "must be callable"),
    ],
)
def test_a_handler_that_does_not_fit_is_refused_and_changes_nothing(registry, call, handler, message):
    registry.register(FORECAST, lambda **_: "first")
    with pytest.raises(DefinitionError, match=f"'forecast'.*{message}"):
        registry.bind_handler("forecast", handler)
    assert call("forecast", day="today") == "first"


def test_a_marked_handler_brings_its_options_to_a_definition(registry):
    assert registry.register(FORECAST, risky).risk == "high"


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"properties": {"a": {"type": "integer"}}}, "optional, but the handler needs it"),
        ({"properties": {"a": {"type": "integer", "default": "ten"}}}, "default breaks its own schema"),
        ({"properties": {"a": {}}, "required": ["a"], "additionalProperties": True}, r"needs \*\*kwargs"),
    ],
)
def test_a_valid_call_that_would_break_the_handler_is_foreseen(registry, schema, message):
    with pytest.raises(DefinitionError, match=message):
        registry.register({"name": "one", "parameters": schema}, lambda a: a)


def test_a_schema_without_properties_is_open_only_to_kwargs(registry):
    registry.register({"name": "ping"})
    for handler, status in [(lambda **_: 1, "ok"), (lambda: 1, "invalid"), (lambda **_: 1, "ok")]:
        registry.bind_handler("ping", handler)
        assert registry.execute("ping", {"extra": 1}).status == status
        assert registry.get("ping").parameters["additionalProperties"] is (status == "ok")


def test_a_schema_closed_by_its_author_stays_closed(define, accepts):
    define({"type": "object", "additionalProperties": False})
    assert not accepts({"extra": 1})


def test_a_version_stands_for_the_description_and_parameters_alone(tmp_path):
    def version(description, names, handler=None):
        schema = {"properties": {name: {} for name in names}, "required": list(names)}
        with ToolRegistry(tmp_path / "tools.db") as registry:
            definition = {"name": "add", "description": description, "parameters": schema}
            return registry.register(definition, handler).version

    first = version("Add.", "ab")
    assert version("Add.", "ba", lambda a, b: a + b) == first
    assert len({first, version("Sum.", "ab"), version("Add.", "abc")}) == 3
