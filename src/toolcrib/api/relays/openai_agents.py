"""The OpenAI Agents SDK. It tells a model nothing of an exception, and a running tool cannot pause it."""

from typing import Any

from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.run_internal.agent_tool_configuration import _current_run
from agents.tracing.scope import Scope

from toolcrib.api.relays.pauses import FrameworkCall
from toolcrib.base.calls import Result
from toolcrib.base.relay import PausedError, Signal


class RunnerCall(FrameworkCall):
    framework = "OpenAI Agents"

    def returned(self, value: Any) -> Any:
        if call := getattr(self.context, "tool_call", None):
            nested = peek_agent_tool_run_result(call, scope_id=get_agent_tool_state_scope(self.context))
            if nested and nested.interruptions:
                raise PausedError(Signal.PAUSE)  # The tool is an agent, whose own run has paused.
        return value

    def raised(self, error: BaseException) -> Signal | None:
        if not isinstance(error, PausedError):
            return None
        self.signal = error
        return error.signal

    def refuse(self, result: Result, cause: Exception | None) -> Any:
        return result.text


def is_being_invoked(function: object) -> bool:
    """Whether it is the very tool that the SDK is calling. No other caller may get a refusal as a value."""
    run, span = _current_run.get(), Scope.get_current_span()
    if not (run and span and span.span_data.type == "function"):
        return False
    name = getattr(span.span_data, "name", None)
    tools: list[Any] = [tool for each in list(run.resolutions.values()) for tool in each.agent.tools]
    named = [tool for tool in tools if getattr(tool, "qualified_name", None) == name]
    return bool(named) and all(getattr(tool, "__wrapped__", None) is function for tool in named)
