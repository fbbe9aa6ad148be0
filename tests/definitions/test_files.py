import json

import pytest

from toolcrib import ToolcribError

PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}, "additionalProperties": False}
ENTRY = {
    "name": "weather",
    "description": "查询城市今天的天气情况",
    "risk": "medium",
    "parameters": PARAMETERS,
}
YAML = """\
name: weather
description: 查询城市今天的天气情况
risk: medium
parameters: {type: object, properties: {city: {type: string}}}
"""
TOML = """\
description = "查询城市今天的天气情况"
risk = "medium"
parameters.properties.city.type = "string"
"""


@pytest.fixture
def load(registry, tmp_path):
    def load(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return registry.load(tmp_path / name)

    return load


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("one.json", json.dumps(ENTRY)),
        ("list.JSON", json.dumps([{"type": "function", "function": ENTRY}], indent=2)),
        ("request.json", json.dumps({"model": "m", "tools": [{"functionDeclarations": [ENTRY]}]})),
        ("reply.json", json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"tools": [ENTRY]}})),
        ("lines.jsonl", f"\n{json.dumps(ENTRY)}\n\n"),
        ("tools.txt", json.dumps(ENTRY)),
        ("one.yaml", YAML),
        ("documents.yml", f"---\n{YAML}---\n"),
        ("array.toml", f'[[tools]]\nname = "weather"\n{TOML}'),
        ("tables.toml", f"[tools.weather]\n{TOML}"),
    ],
)
def test_each_layout_gives_the_same_tool(load, name, text):
    [tool] = load(name, text)
    assert {key: getattr(tool, key) for key in ENTRY} == ENTRY


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
def test_files_saved_on_windows_are_read(load, encoding):
    [tool] = load("tools.yaml", YAML.replace("\n", "\r\n"), encoding)
    assert tool.description == ENTRY["description"]


def test_yaml_values_are_read_as_they_were_written(load):
    [tool] = load(
        "tools.yaml",
        """\
name: traps
version: 1.10
idempotent: yes
parameters:
  required: [on, 404]
  properties:
    on: &choice {enum: [no, NO, off, 2024-01-31, 12:30, 00501, 1e3, true, null]}
    404: {type: string, enum: [1.10, 2, true], default: 1.10}
    copy: {<<: *choice, description: 2024}
    loud: {type: boolean, default: no}
""",
    )
    choices = ["no", "NO", "off", "2024-01-31", "12:30", "00501", 1000.0, True, None]
    assert tool.version == "1.10"
    assert tool.parameters["required"] == ["on", "404"]
    assert tool.parameters["properties"] == {
        "on": {"enum": choices},
        "404": {"type": "string", "enum": ["1.10", "2", "true"], "default": "1.10"},
        "copy": {"enum": choices, "description": "2024"},
        "loud": {"type": "boolean", "default": False},
    }


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
FAULTS = [
    ("a.json", '{"name": "a",\n "risk": "high",\n "risk": "low"}', "line 3.*'risk'.*twice"),
    ("a.jsonl", '{"name": "a"}\n{"name": }\n', "line 2, column 10"),
    ("a.json", '[{"name": "a"}, "b"]', "entry 2"),
    ("a.json", '{"items": []}', "entry 1.*'name'.*'items'"),
    ("a.json", '{"openapi": "3.1.0"}', "OpenAPI"),
    ("a.json", " \n", "empty"),
    ("a.json", "[" * 100_000, "too deeply"),
    ("a.yaml", "name: a\nrisk: high\nrisk: low\n", "line 3.*'risk'.*twice"),
    ("a.yaml", "name: a\n\trisk: high\n", "line 2.*tabs"),
    ("a.yaml", "name: !!python/name:os.getcwd ''\n", "line 1.*tag"),
    ("a.yaml", "tools: &tools [*tools]\n", "without end"),
    ("a.yaml", "[" * 300, "200 levels"),
    ("a.yaml", BOMB, "aliases"),
    ("a.toml", 'name = "a"\nname = "b"\n', "line 2"),
]


@pytest.mark.parametrize(("name", "text", "message"), FAULTS, ids=[fault[2] for fault in FAULTS])
def test_a_fault_names_the_file_and_the_place(load, name, text, message):
    with pytest.raises(ToolcribError, match=f"{name}.*{message}"):
        load(name, text)
