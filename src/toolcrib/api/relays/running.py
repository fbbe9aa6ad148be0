"""Which framework, if any, is calling a guarded function."""

import sys
from contextlib import suppress

from toolcrib.api.relays.origins import langchain_config, pydantic_run
from toolcrib.api.relays.pauses import FrameworkCall


def framework_call(function: object) -> FrameworkCall | None:
    """An agent inside a graph is likelier than a graph inside an agent's tool."""
    with suppress(ImportError):  # An old release of one gets what any other program does.
        if "agents" in sys.modules:
            from toolcrib.api.relays.openai_agents import RunnerCall, is_being_invoked

            if is_being_invoked(function):
                return RunnerCall()
        if (run := pydantic_run()) and run.tool_call_id:
            from toolcrib.api.relays.pydantic_ai import AgentCall

            return AgentCall(run)
        metadata = langchain_config().get("metadata", {})
        if "langgraph_checkpoint_ns" in metadata:
            from toolcrib.api.relays.langgraph import GraphCall

            return GraphCall(metadata.get("lc_tool_call_id"))
    return None
