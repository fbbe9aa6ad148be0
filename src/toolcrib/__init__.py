"""A tool registry and guarded tool-calling runtime for LLM agents.

Only the names in `__all__`, here and in `toolcrib.toolkits`, `toolcrib.frameworks`, `toolcrib.server`
and `toolcrib.testing`, are public. Each is imported on first use, which keeps start-up quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Type checkers read these imports, and the API reference `__all__`. Neither can run the lookup in `_NAMES`.
if TYPE_CHECKING:
    from toolcrib.agent.agent import Agent
    from toolcrib.agent.run import AgentError, Event, Run
    from toolcrib.api.conversation import Conversation
    from toolcrib.api.registry import ToolRegistry, require_approval
    from toolcrib.api.toolset import ToolSet
    from toolcrib.approvals.approval import Approval, Decision
    from toolcrib.approvals.terminal import terminal_approver
    from toolcrib.base.calls import Context, Media, Principal, Result, RiskLevel, Status
    from toolcrib.base.errors import ApprovalError, DefinitionError, StoreError, ToolcribError, ToolError
    from toolcrib.base.limits import Limits
    from toolcrib.base.questions import Question
    from toolcrib.client.connect import connect
    from toolcrib.engine.call.direct import CallRefused
    from toolcrib.engine.call.view import Call
    from toolcrib.policy.entries import Policy, Quota, Require, Rule
    from toolcrib.selection.settings import Selection
    from toolcrib.store.log.records import Record
    from toolcrib.tools.definitions.marking import tool
    from toolcrib.tools.definitions.tool import Tool

_NAMES = {
    "agent.agent": ["Agent"],
    "agent.run": ["AgentError", "Event", "Run"],
    "api.conversation": ["Conversation"],
    "api.registry": ["ToolRegistry", "require_approval"],
    "api.toolset": ["ToolSet"],
    "approvals.approval": ["Approval", "Decision"],
    "approvals.terminal": ["terminal_approver"],
    "base.calls": ["Context", "Media", "Principal", "Result", "RiskLevel", "Status"],
    "base.errors": ["ApprovalError", "DefinitionError", "StoreError", "ToolError", "ToolcribError"],
    "base.limits": ["Limits"],
    "base.questions": ["Question"],
    "client.connect": ["connect"],
    "engine.call.direct": ["CallRefused"],
    "engine.call.view": ["Call"],
    "policy.entries": ["Policy", "Quota", "Require", "Rule"],
    "selection.settings": ["Selection"],
    "store.log.records": ["Record"],
    "tools.definitions.marking": ["tool"],
    "tools.definitions.tool": ["Tool"],
}
_HOMES = {name: home for home, names in _NAMES.items() for name in names}

__all__ = [
    "Agent",
    "AgentError",
    "Approval",
    "ApprovalError",
    "Call",
    "CallRefused",
    "Context",
    "Conversation",
    "Decision",
    "DefinitionError",
    "Event",
    "Limits",
    "Media",
    "Policy",
    "Principal",
    "Question",
    "Quota",
    "Record",
    "Require",
    "Result",
    "RiskLevel",
    "Rule",
    "Run",
    "Selection",
    "Status",
    "StoreError",
    "Tool",
    "ToolError",
    "ToolRegistry",
    "ToolSet",
    "ToolcribError",
    "connect",
    "require_approval",
    "terminal_approver",
    "tool",
]


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # Hidden from type checkers, so that they still catch a misspelt name.

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'toolcrib' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"toolcrib.{_HOMES[name]}"), name)
        return value
