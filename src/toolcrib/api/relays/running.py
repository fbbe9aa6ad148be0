"""Which framework, if any, is calling a guarded function."""

import sys
from contextlib import suppress

from toolcrib.api.relays.origins import langchain_config, pydantic_run
from toolcrib.api.relays.pauses import FrameworkCall


def framework_call(function: object, *, is_nested: bool) -> FrameworkCall | None:
    """A call that `is_nested` in a handler never pauses, since that would start the handler again."""
    with suppress(ImportError):  # An old release of one gets what any other program does.
        if relay := _innermost(None if is_nested else function):
            relay.pauses &= not is_nested
            return relay
    return None


def _innermost(function: object) -> FrameworkCall | None:
    """An agent inside a graph is likelier than a graph inside an agent's tool."""
    if function and "agents" in sys.modules:
        from toolcrib.api.relays.openai_agents import RunnerCall, is_being_invoked

        if is_being_invoked(function):
            return RunnerCall()
    if (run := pydantic_run()) and run.tool_call_id:
        from toolcrib.api.relays.pydantic_ai import AgentCall, takes_deferred_calls

        relay = AgentCall(run)
        relay.pauses = takes_deferred_calls(run)
        return relay
    if "langgraph_checkpoint_ns" in (metadata := langchain_config().get("metadata", {})):
        from toolcrib.api.relays.langgraph import GraphCall

        return GraphCall(metadata.get("lc_tool_call_id"))
    return None
