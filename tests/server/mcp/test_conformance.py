"""The protocol's own suite. The tools that it names are ordinary ones, and the rest is an upstream's.

The baselines list what fails. The scored scenarios among them need sampling, roots or logging. Of the others,
`json-schema-2020-12` fails because registration drops `$schema` and resolves `$anchor`.
"""

import json
import os
import subprocess
import time
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from tests.server.mcp.clients import node_program
from tests.sources.upstreams import ScriptedMcp, open_gateway
from tests.support import eventually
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
SAMPLES = {"string": "text", "number": 2, "integer": 2, "boolean": True}
HAND_OVER = 'printf "%s %s" "$1" "$MCP_CONFORMANCE_CONTEXT" > draft && mv draft given && cat done'
"""The suite starts its client as a program. This one leaves the work to the test, which is quicker."""
REGION = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
TITLED = [{"const": f"value{n}", "title": f"Option {n}"} for n in (1, 2, 3)]
Option = Literal["option1", "option2", "option3"]


class UserName(BaseModel):
    name: str


class Colour(BaseModel):
    color: str


class Consent(BaseModel):
    ok: bool


class Account(BaseModel):
    username: str
    email: str


class Defaults(BaseModel):
    name: str = "John Doe"
    age: int = 30
    score: float = 95.5
    status: Literal["active", "inactive", "pending"] = "active"
    verified: bool = True


class Choices(BaseModel):
    untitledSingle: Option
    titledSingle: str = Field(json_schema_extra={"oneOf": TITLED})
    legacyEnum: Literal["opt1", "opt2"] = Field(json_schema_extra={"enumNames": ["One", "Two"]})
    untitledMulti: list[Option]
    titledMulti: list[str] = Field(json_schema_extra={"items": {"anyOf": TITLED}})


QUESTIONS = {
    "test_elicitation": [Account],
    "test_elicitation_sep1034_defaults": [Defaults],
    "test_elicitation_sep1330_enums": [Choices],
    "test_streaming_elicitation": [Consent],
    "test_input_required_result_elicitation": [UserName],
    "test_input_required_result_request_state": [Consent],
    "test_input_required_result_tampered_state": [Consent],
    "test_input_required_result_multi_round": [UserName, Colour],
}
ASKING_PROMPT = "test_input_required_result_prompt"
CONTEXT = {"type": "object", "properties": {"context": {"type": "string"}}}

PICTURE = {"type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png"}
RESOURCES = {
    "test://static-text": {
        "mimeType": "text/plain",
        "text": "This is the content of the static text resource.",
    },
    "test://static-binary": {"mimeType": "image/png", "blob": PICTURE["data"]},
    "test://watched-resource": {"mimeType": "text/plain", "text": "Watched."},
}
PROMPTS = {
    "test_simple_prompt": lambda: {"type": "text", "text": "This is a simple prompt for testing."},
    "test_prompt_with_arguments": lambda arg1, arg2: {"type": "text", "text": f"{arg1} and {arg2}"},
    "test_prompt_with_embedded_resource": lambda resourceUri: {
        "type": "resource",
        "resource": {"uri": resourceUri, "mimeType": "text/plain", "text": "Embedded."},
    },
    "test_prompt_with_image": lambda: PICTURE,
    ASKING_PROMPT: lambda: {"type": "text", "text": "Answered."},
}


@pytest.fixture
def registry(tmp_path):
    def read(params):
        uri = params["uri"]
        found = {"text": f"Data at {uri}"} if uri.startswith("test://template/") else RESOURCES.get(uri)
        return {"contents": [{"uri": uri, **found}]} if found else {"code": -32602, "message": "Not found"}

    def prompt(params):
        if params["name"] == ASKING_PROMPT and "inputResponses" not in params:
            form = {
                "method": "elicitation/create",
                "params": {"message": "Which?", "requestedSchema": CONTEXT},
            }
            return {"resultType": "input_required", "inputRequests": {"context": form}}
        content = PROMPTS[params["name"]](**params.get("arguments", {}))
        return {"messages": [{"role": "user", "content": content}]}

    about = {"name": "fixture", "description": "A fixture."}
    with ScriptedMcp() as upstream, ScriptedMcp(capabilities={"prompts": {}}) as more:
        more.results["prompts/list"] = {"prompts": [about]}
        upstream.results |= {
            "resources/list": {"resources": [about | {"uri": uri} for uri in RESOURCES]},
            "resources/templates/list": {
                "resourceTemplates": [about | {"uriTemplate": "test://template/{id}/data"}]
            },
            "resources/read": read,
            "prompts/list": {"prompts": [about | {"name": name} for name in PROMPTS]},
            "prompts/get": prompt,
            "completion/complete": {"completion": {"values": ["paris"]}},
        }
        with open_gateway(tmp_path, {"up": {"url": upstream.url}, "more": {"url": more.url}}) as opened:
            yield opened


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

    def asking(models):
        async def ask(context: Context, message="Please fill this in."):
            return [await context.ask(message, model) for model in models]

        return ask

    def fail():
        raise ToolError("This tool intentionally returns an error for testing")

    def advance(context: Context):
        for done in (0, 50, 100):
            context.progress(done, 100)
            time.sleep(0.01)
        return "Done."

    def toggle(name):
        (registry.disable if registry.get(name).enabled else registry.enable)(name)
        return "Changed."

    for name, answer in ANSWERS.items():
        add(name, giving(answer))
    for name, models in QUESTIONS.items():
        add(name, asking(models), {"type": "object", "properties": {"message": {"type": "string"}}})
    add("test_error_handling", fail)
    add("test_tool_with_progress", advance)
    add("test_trigger_tool_change", lambda: toggle("spare"))
    add("test_trigger_prompt_change", lambda: toggle("more__prompts/get"))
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


# All that are scored, but for those of OAuth.
@pytest.mark.parametrize(
    ("version", "scenario"),
    [
        *(("2025-11-25", name) for name in ("initialize", "tools_call", "sse-retry")),
        ("2025-11-25", "elicitation-sep1034-client-defaults"),
        ("2026-07-28", "sep-2322-client-request-state"),
        *(("2026-07-28", name) for name in ("tools_call", "request-metadata", "json-schema-ref-no-deref")),
        *(("2026-07-28", f"http-{name}-headers") for name in ("standard", "custom", "invalid-tool")),
    ],
)
def test_the_gateway_passes_as_a_client(version, scenario, tmp_path):
    (tmp_path / "client.sh").write_text(HAND_OVER)
    os.mkfifo(tmp_path / "done")
    options = ["--command", "sh client.sh", "--scenario", scenario, "--spec-version", version]
    with subprocess.Popen([*node_program("conformance"), "client", *options], cwd=tmp_path) as suite:
        eventually((tmp_path / "given").exists, 60)
        url, _, context = (tmp_path / "given").read_text(encoding="utf-8").partition(" ")
        try:
            with open_gateway(tmp_path, {"up": {"url": url, "risk": "low"}}) as gateway:
                for name, arguments in calls_to(gateway, json.loads(context or "{}")):
                    if (result := gateway.execute(name, arguments)).question:
                        gateway.answer(result.id, {})
        finally:
            (tmp_path / "done").write_text("")
    assert suite.returncode == 0


def calls_to(gateway, context):
    """Those that the scenario asks for, or else one to each tool."""
    if "toolCalls" in context:
        return [(f"up__{call['name']}", call["arguments"]) for call in context["toolCalls"]]
    return [
        (
            tool.name,
            {key: SAMPLES.get(each.get("type")) for key, each in tool.parameters["properties"].items()},
        )
        for tool in gateway.tools()
    ]
