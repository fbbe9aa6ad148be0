import copy

import pytest


def add(registry, name, description="Look up.", **options):
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}}
    definition = {"name": name, "description": description, "parameters": parameters}
    registry.register(definition, lambda city="": city, **options)


def spoil(value):
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            spoil(member)
        value.clear()


@pytest.fixture(autouse=True)
def many_tools(registry):
    for number in range(40):
        add(registry, f"tool_{number}", risk="low")


@pytest.mark.parametrize("format", ["openai", "openai-responses", "anthropic", "gemini", "mcp"])
def test_changing_an_export_does_not_spoil_the_next(registry, format):
    first = registry.tools().export(format)
    expected = copy.deepcopy(first)
    spoil(first)
    spoil(registry.tools().export(format))
    assert registry.tools().export(format) == expected


def test_an_export_follows_the_tools_the_format_and_strictness(registry):
    loose, strict = (registry.tools().export("openai", strict=each) for each in (False, True))
    assert [bool(each[0]["function"].get("strict")) for each in (loose, strict)] == [False, True]
    assert registry.tools()[::-1].export("openai") == loose[::-1]
    assert registry.tools().export("mcp")[0]["annotations"]["readOnlyHint"]
    registry.unregister("tool_39")
    add(registry, "tool_39", risk="high")
    assert not registry.tools().export("mcp")[-1]["annotations"]["readOnlyHint"]
    add(registry, "tool_39", "查询。", version="99")
    assert registry.tools().export("openai")[-1]["function"]["description"] == "查询。"
