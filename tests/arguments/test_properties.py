import json

from hypothesis import given, settings
from hypothesis import strategies as st

from toolcrib import ToolRegistry

TEMPTING = ["5", "null", "true", "[1]", '{"a": 1}', "１２", "it's", ",}", "```", "None", " A "]
texts = st.text(max_size=8) | st.sampled_from(TEMPTING)
scalars = st.one_of(
    st.tuples(st.just({"type": "string"}), texts),
    st.tuples(st.just({"type": "integer"}), st.integers()),
    st.tuples(st.just({"type": "number"}), st.floats(allow_nan=False, allow_infinity=False)),
    st.tuples(st.just({"type": "boolean"}), st.booleans()),
    st.tuples(st.just({"type": "null"}), st.none()),
    st.tuples(st.just({"enum": ["a", "A", "5"]}), st.sampled_from(["a", "A", "5"])),
)


def as_object(members):
    schema = {"type": "object", "properties": {name: pair[0] for name, pair in members.items()}}
    return schema, {name: pair[1] for name, pair in members.items()}


def objects(inner):
    names = st.sampled_from(["a", "type", "self", "$ref", "名", "a/b", "1"])
    return st.dictionaries(names, inner, min_size=1, max_size=3).map(as_object)


# A schema, with a value that is valid under it.
pairs = st.recursive(
    scalars,
    lambda inner: st.one_of(
        objects(inner),
        inner.map(lambda pair: ({"type": "array", "items": pair[0]}, [pair[1]] * 2)),
        st.tuples(inner, scalars).map(lambda two: ({"anyOf": [two[1][0], two[0][0]]}, two[0][1])),
    ),
    max_leaves=6,
)
PIECES = [*"{}[](),:'\"\\，： \n", '"a"', "'名'", "1", "1e999", "NaN", "None", "```", "\ud800", "\\u12", "\0"]
junk = st.one_of(
    st.lists(st.sampled_from(PIECES), max_size=14).map("".join),
    st.binary(max_size=20),
    st.recursive(
        texts | st.none() | st.floats() | st.integers() | st.decimals() | st.dates() | st.builds(object),
        lambda inner: (
            st.lists(inner, max_size=3)
            | st.dictionaries(st.sampled_from(["a", "名", "type", 1, None, "\ud800"]), inner, max_size=3)
        ),
        max_leaves=6,
    ),
)


def echo(registry, schema, **options):
    definition = {"name": "echo", "description": "", "parameters": schema}
    registry.register(definition, lambda **arguments: arguments, **options)


@settings(max_examples=60)
@given(objects(pairs), st.booleans())
def test_valid_arguments_are_never_changed(pair, ascii_only):
    schema, arguments = pair
    with ToolRegistry() as registry:
        echo(registry, schema)
        for raw in (arguments, json.dumps(arguments, ensure_ascii=ascii_only)):
            result = registry.execute("echo", raw)
            assert (json.dumps(result.value), result.repairs) == (json.dumps(arguments), ())


@settings(max_examples=30)
@given(objects(pairs))
def test_no_prefix_of_a_call_runs(pair):
    schema, arguments = pair
    text = json.dumps(arguments)
    with ToolRegistry() as registry:
        echo(registry, schema)
        for end in range(1, len(text)):
            assert "truncated" in registry.execute("echo", text[:end]).text


@settings(max_examples=60)
@given(objects(pairs), st.lists(junk, min_size=4, max_size=4), st.booleans())
def test_no_input_makes_execute_raise(pair, inputs, secret):
    schema, arguments = pair
    first = next(iter(arguments))
    with ToolRegistry() as registry:
        echo(registry, schema, redact=[first] * secret)
        for raw in (*inputs, *({first: value} for value in inputs)):
            result = registry.execute("echo", raw)
            assert result.status in ("ok", "invalid")
            if result.status == "invalid":
                assert len(result.text.encode().decode()) < 2000
            else:
                assert registry.execute("echo", result.value).repairs == ()
