"""Stray backslashes, and empty strings for fields that a model has no use for."""

import pytest

TEXT, INTEGER = {"type": "string"}, {"type": "integer"}


@pytest.mark.parametrize(
    ("sent", "received"),
    [
        (r'{"a": "\d+\.\d+"}', {"a": r"\d+\.\d+"}),
        (r'{"a": "C:\users\文档", "b": "\w"}', {"a": r"C:\users\文档", "b": r"\w"}),
        (r"{'a': '\d'}", {"a": r"\d"}),
        (r'{"a": \n[10,\t40,\n]\n}\n', {"a": [10, 40]}),
        (r'{"a": \n"one\ntwo"}', {"a": "one\ntwo"}),
    ],
)
def test_backslashes_with_one_reading_are_repaired(registry, echo, sent, received):
    result = registry.execute(echo({"a": {}, "b": {}}), sent)
    assert result.value == received and result.repairs


@pytest.mark.parametrize(
    "sent",
    [
        r'{"a": "C:\new\data"}',
        r'{"a": "C:\data", "b": "C:\new"}',
        r'{"a": "\\server\docs"}',
        r'{"a": "\d\u4e2d"}',
        r'{"a": "\x1b[0m"}',
        r'{"a": "C:\data\"}',
        r'{"a": 1\n2}',
        r'{"a": "\d',
        r"\n",
    ],
)
def test_backslashes_with_two_readings_or_none_are_refused(registry, echo, sent):
    assert registry.execute(echo({"a": {}, "b": {}}), sent).status == "invalid"


def test_the_refusal_says_how_to_write_a_backslash(registry, echo):
    assert "each backslash twice" in registry.execute(echo({"a": TEXT}), r'{"a": "C:\new\data"}').text


@pytest.mark.parametrize("schema", [INTEGER, {"enum": ["a"]}, TEXT | {"format": "date"}, {"type": "array"}])
def test_an_empty_string_that_a_field_cannot_take_counts_as_omitted(send, schema):
    result = send(schema, "")
    assert (result.value, result.repairs) == ({}, ("v: treated an empty string as omitted",))
    assert send({"type": "object", "properties": {"inner": schema}}, {"inner": ""}).value == {"v": {}}
    assert send(schema, "", required=["v"]).status == "invalid"


def test_an_empty_string_stays_where_it_is_valid(registry, echo):
    assert registry.execute(echo({"a": TEXT, "b": INTEGER}), {"a": "", "b": ""}).value == {"a": ""}


WHERE = {"origin": "York", "seats": 2}


@pytest.fixture
def trains(registry):
    properties = {"origin": {"type": "string"}, "seats": {"type": "integer"}}
    definition = {
        "name": "find",
        "description": "Find.",
        "parameters": {"type": "object", "properties": properties},
    }
    registry.register(definition, lambda **given: given)
    return registry


@pytest.mark.parametrize(
    "sent",
    [
        {"arguments": WHERE},
        {"parameters": {"origin": "York", "seats": "2"}},
        {"name": "find", "arguments": '{"origin": "York", "seats": 2}'},
        {"arguments": {"arguments": WHERE}},
        "<arg_key>origin</arg_key>\n<arg_value>York</arg_value>\n<arg_key>seats</arg_key><arg_value>2</arg_value>",
    ],
)
def test_arguments_are_taken_out_of_an_envelope(trains, sent):
    result = trains.execute("find", sent)
    assert (result.value, bool(result.repairs), trains.audit.query()[0].arguments) == (WHERE, True, WHERE)


@pytest.mark.parametrize(
    "sent",
    [
        {"arguments": WHERE, "seats": 3},
        {"name": "book", "arguments": WHERE},
        {"filter": WHERE},
        {"args": [WHERE]},
    ],
)
def test_an_envelope_with_another_reading_is_refused(trains, sent):
    assert trains.execute("find", sent).status == "invalid"


def test_a_tools_own_parameter_is_no_envelope(registry):
    def relay(arguments: list[str] | None = None, origin: str = ""):
        return origin

    registry.register(relay)
    assert "arguments: expected" in registry.execute("relay", {"arguments": {"origin": "York"}}).text
