import subprocess
import sys

import pytest

from toolcrib import Agent, AgentError, ToolcribError, ToolRegistry
from toolcrib.testing import ScriptedModel


@pytest.fixture
def registry():
    with ToolRegistry() as registry:
        registry.register(lambda city: f"{city}：晴", name="查天气", description="查询天气。")
        yield registry


def test_a_script_makes_real_calls_and_keeps_what_it_was_sent(registry, drive):
    both = [("查天气", {"city": "杭州"}), ("查天气", "{'city': 'Oslo',}")]
    model = ScriptedModel([both, ("查天气", {"city": "北京"}), "三个城市今天都是晴天，适合出门。"])
    run = drive(Agent(model, registry, system="Be brief."), "run", "天气？")
    assert (run.status, run.output) == ("done", "三个城市今天都是晴天，适合出门。")
    assert [len(request["messages"]) for request in model.requests] == [2, 5, 7]
    told = [m["content"] for m in model.requests[-1]["messages"] if m["role"] == "tool"]
    assert told == ["杭州：晴", "Oslo：晴", "北京：晴"]
    assert len(model.requests[0]["tools"]) == 1


def test_a_script_that_runs_out_says_so(registry, drive):
    with pytest.raises(AgentError, match="no turn left for request 2"):
        drive(Agent(ScriptedModel([("查天气", {"city": "杭州"})]), registry), "run", "天气？")


@pytest.mark.parametrize("turns", ["hello", [5], [[]], [("name",)], [["text", ("name", {})]], [{"a": 1}]])
def test_a_turn_of_another_shape_is_refused_at_once(turns):
    with pytest.raises(ToolcribError, match="turn"):
        ScriptedModel(turns)


def test_no_sdk_is_loaded():
    program = """
import sys, toolcrib, toolcrib.testing
toolcrib.Agent(toolcrib.testing.ScriptedModel(["Hi."]), toolcrib.ToolRegistry()).run("Hello.")
assert not {"openai", "httpx2"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
