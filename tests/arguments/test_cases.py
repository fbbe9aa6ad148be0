import json
from pathlib import Path

import pytest

from tests.support import data_path, read_jsonl

CASES = read_jsonl(Path(__file__).with_name("arguments.jsonl"))


def exactly(value):
    """Text that tells 1 from 1.0 and from true."""
    return json.dumps(value, sort_keys=True)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_arguments_as_models_write_them(registry, case):
    received = []
    definition = {"name": "tool", "description": "", "parameters": case["parameters"]}
    registry.register(definition, lambda **arguments: received.append(arguments))

    result = registry.execute("tool", case["raw"])

    if "error" in case["expect"]:
        assert (result.status, received) == ("invalid", [])
        assert case["expect"]["error"].lower() in result.text.lower()
    else:
        assert exactly(received) == exactly([case["expect"]["arguments"]])
        if case["kind"] in ("valid", "string_untouched", "null_not_omitted"):
            assert result.repairs == ()
        elif case["kind"] not in ("empty", "unknown_argument"):
            assert result.repairs


def test_published_calls_arrive_unchanged(registry):
    rows = read_jsonl(data_path("calls.jsonl"))
    assert len(rows) == 600
    for number, row in enumerate(rows):
        registry.register(row["tool"], lambda **arguments: arguments, name=f"tool_{number}")
        result = registry.execute(f"tool_{number}", json.dumps(row["arguments"]))
        assert (result.status, result.repairs) == ("ok", ()), result.text
        assert exactly(result.value) == exactly(row["arguments"])
