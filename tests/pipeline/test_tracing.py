import json
import os
import subprocess
import sys

import pytest

# A tracer provider can be set once in a process, so this runs in one of its own.
PROGRAM = """
import json
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from toolcrib import ToolRegistry

spans, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(spans))
trace.set_tracer_provider(provider)
registry = ToolRegistry()

@registry.tool(redact="pin")
async def login(user: str, pin: str):
    with trace.get_tracer("app").start_as_current_span("inside"):
        return "welcome"

registry.execute("login", {"user": "ann", "pin": "8642"})
registry.execute("login", {"user": "ann"})
print(json.dumps([json.loads(span.to_json()) for span in spans.get_finished_spans()]))
"""


def spans(**environment):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], capture_output=True, check=True, env=os.environ | environment
    )
    return json.loads(done.stdout)


def test_each_call_is_a_span_without_its_values():
    inside, good, refused = spans()
    assert (good["name"], inside["parent_id"]) == ("execute_tool login", good["context"]["span_id"])
    assert good["attributes"]["gen_ai.operation.name"] == "execute_tool"
    assert refused["attributes"]["error.type"] == "invalid"
    assert "ann" not in json.dumps([good["attributes"], refused["attributes"]])


def test_a_spans_values_can_be_switched_on_and_stay_masked():
    attributes = spans(OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="true")[1]["attributes"]
    assert json.loads(attributes["gen_ai.tool.call.arguments"]) == {"user": "ann", "pin": "[redacted]"}


@pytest.mark.parametrize(("provider", "traced"), [("sdk_tracer_provider", True), ("misspelt", False)])
def test_a_provider_that_the_environment_names_is_used_from_the_first_call(provider, traced):
    program = """
import sys, toolcrib

def is_traced():
    trace = sys.modules.get("opentelemetry.trace")
    return bool(trace and trace.get_current_span().is_recording())

registry = toolcrib.ToolRegistry()
registry.register(is_traced)
print(registry.execute("is_traced").value)
"""
    environment = os.environ | {"OTEL_PYTHON_TRACER_PROVIDER": provider}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment).strip() == b"%r" % traced
