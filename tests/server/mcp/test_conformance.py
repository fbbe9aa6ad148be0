"""The protocol's own suite. The tools that it asks for by name are ordinary ones."""

import subprocess
import time
from pathlib import Path

import pytest

from tests.server.mcp.clients import node_program
from toolcrib import Context, Media, ToolError

IMAGE = Media(b"\x89PNG\r\n\x1a\n", "image/png")
FILE = Media(b'{"test": "data"}', "application/json", "test://embedded-resource")
ANSWERS = {
    "test_simple_text": "This is a simple text response for testing.",
    "test_image_content": IMAGE,
    "test_audio_content": Media(b"RIFF\0\0\0\0WAVE", "audio/wav"),
    "test_embedded_resource": FILE,
    "test_multiple_content_types": ["Multiple content types test:", IMAGE, FILE],
    "test_logging_tool": "Nothing was logged.",
}
CONFIRMED = (
    "test_streaming_elicitation",
    "test_input_required_result_elicitation",
    "test_input_required_result_request_state",
    "test_input_required_result_tampered_state",
)
CONTACT = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {
        "address": {"$anchor": "addressDef", "type": "object", "properties": {"city": {"type": "string"}}}
    },
    "properties": {
        "address": {"$ref": "#/$defs/address"},
        "contactMethod": {"type": "string", "enum": ["phone", "email"]},
        "phone": {"type": "string"},
        "email": {"type": "string"},
    },
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}
REGION = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}


@pytest.fixture
def fixtures(registry):
    def add(name, handler, parameters=None, **options):
        definition = {
            "name": name,
            "description": "A fixture.",
            "parameters": parameters or {"type": "object"},
        }
        registry.register(definition, handler, **options)

    def giving(answer):
        return lambda: answer

    def fail():
        raise ToolError("This tool intentionally returns an error for testing")

    def advance(context: Context):
        for done in (0, 50, 100):
            context.progress(done, 100)
            time.sleep(0.01)
        return "Done."

    def change():
        (registry.disable if registry.get("spare").enabled else registry.enable)("spare")
        return "Changed."

    for name, answer in ANSWERS.items():
        add(name, giving(answer))
    for name in CONFIRMED:
        add(name, lambda: "Confirmed.", risk="medium")
    message = {"type": "object", "properties": {"message": {"type": "string"}}}
    add("test_elicitation", lambda message="": "Confirmed.", message, risk="medium")
    add("test_error_handling", fail)
    add("test_tool_with_progress", advance)
    add("test_trigger_tool_change", change)
    add("spare", lambda: "")
    add("json_schema_2020_12_tool", lambda **_: "Saved.", CONTACT)
    add("test_header_tool", lambda region="": region, REGION)
    return registry


def test_only_the_scenarios_in_the_baseline_fail(fixtures, serve, protocol, tmp_path):
    baseline = Path(__file__).with_name(f"baseline-{protocol}.yml")
    url = f"{serve(fixtures, auth=False).url}/mcp"
    options = ["--url", url, "--requirements", protocol, "--expected-failures", baseline]
    run = subprocess.run(
        [*node_program("conformance"), "server", *options], cwd=tmp_path, capture_output=True, text=True
    )
    print(run.stdout, run.stderr)
    assert run.returncode == 0
    assert "✓ tools-call-simple-text" in run.stdout
