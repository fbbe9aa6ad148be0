"""The conversation of a call that another framework makes."""

import sys
from contextlib import suppress
from typing import Any
from uuid import UUID

from toolcrib.base import reasons
from toolcrib.base.calls import ANONYMOUS, Principal, Result, Status, outcome
from toolcrib.base.errors import ToolcribError
from toolcrib.base.scope import conversation_id, current_scope
from toolcrib.engine.backend import Backend
from toolcrib.store.db.database import digest
from toolcrib.tools.definitions.tool import ToolVersion


def framework_thread(run: Any = None) -> str:
    """The id that the running framework has for its conversation, or nothing.

    All are asked in one order, so that tools agree when one framework runs inside another. An id that
    Pydantic AI made up comes last: an agent inside a graph gets a new one each time.
    """
    # The SDK's own `get_current_trace` would start its exporter.
    trace = _ask("agents.tracing.scope", "Scope", "get_current_trace")
    given = langchain_config().get("configurable", {})
    ids = [given.get("thread_id"), given.get("session_id"), getattr(trace, "group_id", None)]
    run = run or pydantic_run()
    if run and (id := run.conversation_id):
        if not is_made_up(id):
            ids.insert(0, id)
        # A history without its id is given a new one, which would shed its labels.
        elif all(each.conversation_id == id for each in run.messages if each.kind == "response"):
            ids.append(id)
    if not (thread := next((str(each) for each in ids if each not in (None, "")), "")):
        return ""
    try:
        return conversation_id(thread)
    except ToolcribError:  # The frameworks take any id, however long.
        return digest(thread)


def is_in_frameworks_tool() -> bool:
    """Whether one of them is running a tool, whose arguments a model wrote."""
    span, run = _ask("agents.tracing.scope", "Scope", "get_current_span"), pydantic_run()
    in_langchain = langchain_config().get("metadata", {}).get("lc_tool_call_id")
    return bool(in_langchain or (run and run.tool_call_id) or (span and span.span_data.type == "function"))


def refusal_of_pooled(backend: Backend, tool: ToolVersion, caller: Principal) -> Result | None:
    """With neither caller nor conversation, every customer of the program would share one history."""
    if (
        caller is not ANONYMOUS
        or ((scope := current_scope()) and scope.id)
        or not backend.needs_history(tool)
    ):
        return None
    return outcome(Status.DENIED, reasons.CONVERSATION_UNKNOWN(name=tool.name))


def is_made_up(id: str) -> bool:
    """Whether Pydantic AI may have chosen this conversation id itself."""
    with suppress(ValueError):
        return UUID(id).version == 7
    return False


def langchain_config() -> Any:
    return _ask("langchain_core.runnables", "ensure_config") or {}


def pydantic_run() -> Any:
    return _ask("pydantic_ai._run_context", "get_current_run_context")


def _ask(module: str, *path: str) -> Any:
    """Call a framework's function. One that is not loaded is not running."""
    found: Any = sys.modules.get(module)
    for name in path:
        found = getattr(found, name, None)
    return found and found()
