"""A tool set inside another agent framework, with the pipeline still in force.

A call that needs approval pauses the run in the framework's own way. The framework's "approve" is then a
decision by `approver`, or by the set's principal if none is named, and counts only as far as the policy
lets that person decide. It is never a second factor.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from toolcrib.base.errors import needs_extra

if TYPE_CHECKING:
    from agents import Tool
    from langchain_core.tools import BaseTool
    from pydantic_ai.toolsets import AbstractToolset

    from toolcrib.api.toolset import ToolSet
    from toolcrib.base.calls import Principal

__all__ = ["langchain_tools", "openai_agents_tools", "pydantic_ai_toolset"]


def langchain_tools(tools: ToolSet, *, approver: Principal | None = None) -> list[BaseTool]:
    """Tools for LangChain's `create_agent` and LangGraph's `ToolNode`.

    A pause is an interrupt whose value is the approval. Resume with `{"id": its id, "approved": True}`.
    That is a decision by `approver`, or else by the set's principal, as far as the policy lets them decide.
    Raises `ToolcribError` without the extra `langchain`.
    """
    with needs_extra("langchain"):
        from toolcrib.frameworks.langchain import adapted
    return adapted(tools, approver)


def pydantic_ai_toolset(tools: ToolSet, *, approver: Principal | None = None) -> AbstractToolset[Any]:
    """A toolset for Pydantic AI's `Agent(toolsets=[...])`. A pause is a `DeferredToolRequests` output.

    `approver` is as for `langchain_tools`. Raises `ToolcribError` without the extra `pydantic-ai`.
    """
    with needs_extra("pydantic-ai"):
        from toolcrib.frameworks.pydantic_ai import GuardedToolset
    return GuardedToolset(tools, approver)


def openai_agents_tools(tools: ToolSet, *, approver: Principal | None = None) -> list[Tool]:
    """Tools for the OpenAI Agents SDK's `Agent(tools=...)`. A pause is one of `result.interruptions`.

    `approver` is as for `langchain_tools`. Raises `ToolcribError` without the extra `openai-agents`.
    """
    with needs_extra("openai-agents"):
        from toolcrib.frameworks.openai_agents import adapted
    return adapted(tools, approver)
