"""A tool registry and guarded tool-calling runtime for LLM agents.

Only the names in `__all__`, here and in `toolcrib.toolkits`, `toolcrib.frameworks` and
`toolcrib.server`, are public. Each is imported on first use, which keeps start-up quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toolcrib.agent.agent import Agent
    from toolcrib.agent.run import AgentError, Event, Run
    from toolcrib.approvals.approval import Approval, Decision
    from toolcrib.approvals.terminal import terminal_approver
    from toolcrib.calls import Context, Media, Principal, Result, RiskLevel, Status
    from toolcrib.client.connect import connect
    from toolcrib.conversation import Conversation
    from toolcrib.definitions.marking import tool
    from toolcrib.definitions.tool import Tool
    from toolcrib.errors import ApprovalError, DefinitionError, StoreError, ToolcribError, ToolError
    from toolcrib.execution.call import Call
    from toolcrib.execution.direct import CallRefused
    from toolcrib.limits import Limits
    from toolcrib.policy.entries import Policy, Quota, Require, Rule
    from toolcrib.questions import Question
    from toolcrib.registry import ToolRegistry, require_approval
    from toolcrib.selection.settings import Selection
    from toolcrib.store.records import Record
    from toolcrib.toolset import ToolSet

_HOMES = {
    "Agent": "agent.agent",
    "AgentError": "agent.run",
    "Approval": "approvals.approval",
    "ApprovalError": "errors",
    "Call": "execution.call",
    "CallRefused": "execution.direct",
    "Context": "calls",
    "Conversation": "conversation",
    "Decision": "approvals.approval",
    "DefinitionError": "errors",
    "Event": "agent.run",
    "Limits": "limits",
    "Media": "calls",
    "Policy": "policy.entries",
    "Principal": "calls",
    "Question": "questions",
    "Quota": "policy.entries",
    "Record": "store.records",
    "Require": "policy.entries",
    "Result": "calls",
    "RiskLevel": "calls",
    "Rule": "policy.entries",
    "Run": "agent.run",
    "Selection": "selection.settings",
    "Status": "calls",
    "StoreError": "errors",
    "Tool": "definitions.tool",
    "ToolError": "errors",
    "ToolRegistry": "registry",
    "ToolSet": "toolset",
    "ToolcribError": "errors",
    "connect": "client.connect",
    "require_approval": "registry",
    "terminal_approver": "approvals.terminal",
    "tool": "definitions.marking",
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
