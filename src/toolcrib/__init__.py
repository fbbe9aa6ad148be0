"""A tool registry and guarded tool-calling runtime for LLM agents.

Only the names in `__all__`, here and in `toolcrib.toolkits`, `toolcrib.frameworks` and
`toolcrib.server`, are public. Each is imported on first use, which keeps start-up quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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

_HOMES = {
    "Agent": "agent.agent",
    "AgentError": "agent.run",
    "Approval": "approvals.approval",
    "ApprovalError": "base.errors",
    "Call": "engine.call.view",
    "CallRefused": "engine.call.direct",
    "Context": "base.calls",
    "Conversation": "api.conversation",
    "Decision": "approvals.approval",
    "DefinitionError": "base.errors",
    "Event": "agent.run",
    "Limits": "base.limits",
    "Media": "base.calls",
    "Policy": "policy.entries",
    "Principal": "base.calls",
    "Question": "base.questions",
    "Quota": "policy.entries",
    "Record": "store.log.records",
    "Require": "policy.entries",
    "Result": "base.calls",
    "RiskLevel": "base.calls",
    "Rule": "policy.entries",
    "Run": "agent.run",
    "Selection": "selection.settings",
    "Status": "base.calls",
    "StoreError": "base.errors",
    "Tool": "tools.definitions.tool",
    "ToolError": "base.errors",
    "ToolRegistry": "api.registry",
    "ToolSet": "api.toolset",
    "ToolcribError": "base.errors",
    "connect": "client.connect",
    "require_approval": "api.registry",
    "terminal_approver": "approvals.terminal",
    "tool": "tools.definitions.marking",
}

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
