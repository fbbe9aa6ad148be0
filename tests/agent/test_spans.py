import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.model_servers import Fail, Say
from toolcrib import Agent, AgentError


@pytest.fixture
def spans(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    # The public way to set a provider cannot be undone.
    monkeypatch.setattr("opentelemetry.trace._TRACER_PROVIDER", provider)
    return exporter.get_finished_spans


def test_turns_and_calls_are_spans_of_the_run_without_their_content(registry, chat, drive, spans):
    registry.register(lambda word: word, name="echo")
    chat.script += [Say(calls=[("echo", {"word": "private"})] * 2), Say("private")]
    drive(Agent(chat.model, registry), "run", "private")
    *children, run = spans()
    assert [span.name for span in children] == ["chat scripted", *["execute_tool echo"] * 2, "chat scripted"]
    assert run.name == "invoke_agent" and {span.parent.span_id for span in children} == {run.context.span_id}
    assert dict(children[0].attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "scripted",
        "gen_ai.response.id": "r1",
        "gen_ai.response.finish_reasons": ("tool_calls",),
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.output_tokens": 10,
    }
    assert "private" not in json.dumps([dict(span.attributes) for span in spans()])


def test_a_call_has_the_models_id_which_its_own_calls_do_not_inherit(registry, chat, drive, spans):
    registry.register(lambda: "in", name="inner")
    registry.register(lambda: registry.execute("inner").text, name="outer")
    chat.script += [Say(calls=[("outer", {})] * 2), Say("Done.")]
    drive(Agent(chat.model, registry), "run", "Go.")

    def ids(tool, key):
        return sorted(span.attributes[key] for span in spans() if span.name == f"execute_tool {tool}")

    assert ids("outer", "gen_ai.tool.call.id") == ["call_1_0", "call_1_1"]
    assert ids("outer", "toolcrib.call.id") == sorted(each.id for each in registry.audit.query(tool="outer"))
    assert ids("inner", "gen_ai.tool.call.id") == ids("inner", "toolcrib.call.id")


def test_a_failed_turn_is_marked(registry, chat, spans):
    chat.script += [Fail()]
    with pytest.raises(AgentError):
        Agent(chat.model, registry).run("Hello.")
    assert [span.attributes["error.type"] for span in spans()] == ["BadRequestError"] * 2
