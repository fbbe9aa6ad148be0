import pytest

from toolcrib import DefinitionError, ToolRegistry


def register(registry, pattern):
    parameters = {"properties": {"text": {"type": "string", "pattern": pattern}}}
    registry.register({"name": "act", "parameters": parameters}, handler=lambda text="": text)


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^[\w-.]+$", "site-a.v2", "a,b"),
        (r"^[+-\d]+$", "+-1", ","),
        (r"^[\p{L}-.]+$", "张-三.", "1"),
        (r"\A[\p{Alnum}_]+\Z", "a_1", "中"),
        (r"^\p{XDigit}{2}\P{XDigit}$", "aFz", "aFa"),
        (r"^\p{InCJKUnifiedIdeographs}+$", "中文", "a"),
        (r"^\Qa.b\E$", "a.b", "axb"),
        (r"^{\w+}$", "{id}", "id"),
        (r"^[^]\h\！$", "\n ！", "a ?"),
        (r"^\ud83d\ude00$", "😀", "a"),
        (r"^\\Z[\w-.]$", "\\Z-", "-"),
    ],
)
def test_patterns_of_java_and_javascript_are_enforced(pattern, good, bad):
    with ToolRegistry() as registry:
        register(registry, pattern)
        assert [registry.execute("act", {"text": text}).status for text in (good, bad)] == ["ok", "invalid"]


def test_a_broken_pattern_is_refused_as_it_was_written():
    with ToolRegistry() as registry, pytest.raises(DefinitionError, match=r"w-\.\]"):
        register(registry, r"([\w-.]")
