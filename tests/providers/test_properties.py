from hypothesis import assume, given, settings
from hypothesis import strategies as st
from jsonschema_rs import is_valid

from tests.providers.replies import FORMATS, declared, lint
from tests.wire_rules import RULES
from toolcrib import DefinitionError, ToolRegistry

NAMES = st.sampled_from(["a", "type", "properties", "名字", "$ref"])
LEAVES = st.sampled_from(
    [
        *({}, True, False, {"type": "string", "format": "uri", "pattern": "(?=a)"}, {"type": "array"}),
        *({"type": ["integer", "null"], "exclusiveMinimum": 0, "default": None}, {"type": "object"}),
        *({"const": 1}, {"enum": ["a", None]}, {"enum": [[1]]}, {"type": "integer", "default": 1}),
        *({"$ref": "#"}, {"$ref": "#/$defs/D"}, {"$ref": "#/$defs/D", "description": "A D."}),
    ]
)


def objects(inner):
    return st.fixed_dictionaries(
        {"type": st.just("object"), "properties": st.dictionaries(NAMES, inner, max_size=3)},
        optional={"required": st.lists(NAMES, unique=True, max_size=1), "additionalProperties": inner},
    )


def combined(inner):
    keywords = st.sampled_from(["anyOf", "oneOf", "allOf"])
    return st.dictionaries(keywords, st.lists(inner, min_size=1, max_size=2), max_size=1)


SCHEMAS = st.recursive(
    LEAVES,
    lambda inner: (
        objects(inner)
        | combined(inner)
        | st.fixed_dictionaries({"type": st.just("array"), "items": inner})
        | st.fixed_dictionaries({"not": inner})
    ),
    max_leaves=4,
)
VALUES = st.sampled_from([1, "a", None, [], {}, {"a": 1}])


def test_any_schema_exports_within_the_rules_and_loose_exports_lose_no_call(tmp_path):
    schemas = []

    @settings(max_examples=80)
    @given(objects(SCHEMAS), combined(objects(SCHEMAS) | LEAVES), SCHEMAS, VALUES)
    def check(root, union, definition, value):
        with ToolRegistry() as registry:
            try:
                tool = registry.register(
                    {"name": "t", "parameters": root | union | {"$defs": {"D": definition}}}
                )
            except DefinitionError:
                assume(False)
            tools = registry.tools()
            schemas.append(tool.parameters)
            for format in FORMATS:
                RULES[format](tools.export(format, strict=True))
                RULES[format](loose := tools.export(format))
                for arguments in {}, {"a": value}, {"a": value, "type": value}:
                    if not union:  # A merged union is only like the original.
                        shown = declared(format, loose)[0][1]
                        assert is_valid(shown, arguments) or not is_valid(tool.parameters, arguments)

    check()
    definitions = [{"name": f"t{number}", "parameters": each} for number, each in enumerate(schemas)]
    assert lint(tmp_path, definitions, "ollama") and lint(tmp_path, definitions, "llama.cpp")
