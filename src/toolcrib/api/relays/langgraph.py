"""LangGraph.

To resume, it runs a node again from its start, with all its calls. The node's task has the same id each time.

`interrupt()` hands out a task's answers by position, so a tool's own would be given the one that approved it.
Our interrupts therefore have ids of their own, and their answers are read from the config.
"""

from base64 import b64decode, b64encode
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from copy import deepcopy
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import ensure_config
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand, is_invalid_resume
from langgraph.prebuilt.tool_node import ToolInvocationError
from langgraph.types import Command, Interrupt, Send

from toolcrib.api.relays.pauses import FrameworkCall, Json, Pauses, Reply, digest, next_number
from toolcrib.base import reasons
from toolcrib.base.calls import Result, Status
from toolcrib.base.drivers import Driver
from toolcrib.base.errors import FailedUpstreamError, ToolcribError
from toolcrib.base.relay import Signal
from toolcrib.base.serialization import to_text
from toolcrib.engine.call.direct import CallRefused

_HOW = 'Resume with {"id": the id of this approval, "approved": True or False}.'
_NOT_KEPT = "!"

_at_work: list[str] = []
"""For each call under way, its task."""


class ToolRefused(CallRefused, ToolInvocationError):
    """The one error that a `ToolNode` gives to the model by default."""

    @property
    def message(self) -> str:  # type: ignore[override]
        return self.result.text


class RunPaused(CallRefused, GraphInterrupt):
    pass


class GraphCall(FrameworkCall):
    framework = "LangGraph"

    def __init__(self, call_id: str | None, runtime: Any = None) -> None:
        super().__init__(runtime)
        config = ensure_config()
        self._given, self._call_id = config.get("configurable", {}), call_id
        self._task = config.get("metadata", {}).get("langgraph_checkpoint_ns", "")
        self._scratchpad: Any = self._given.get("__pregel_scratchpad")
        self.pauses = bool(self._task and self._scratchpad) and self._given.get("thread_id") is not None
        self._interrupt_id = self._problem = ""
        self._output: Any = None
        self._content: Any = ""

    # Pausing

    def count(self, what: str) -> int:
        return next_number(self._scratchpad.get_null_resume, digest(self._call_id, what))

    async def recall(self, what: tuple[object, ...], pauses: Pauses) -> tuple[str, Reply | None]:
        key = digest(self._task, self._call_id, *what)
        self._interrupt_id, by_id = key[:32], self._given.get("__pregel_resume_map")
        # One that was given without an id stays in the checkpoint, even once later ones have come.
        unaddressed = self._scratchpad.get_null_resume(by_id is not None)
        match answer := unaddressed if by_id is None else by_id.get(self._interrupt_id):
            case {"id": str(id), "approved": bool(approved)} if by_id or await pauses.read(id):
                self._scratchpad.get_null_resume(True)
                return key, Reply(id, approved, str(answer.get("reason") or ""))
        self._problem = "" if answer is None else _HOW
        return key, None

    async def pause(self, result: Result, request: Json | None, pauses: Pauses) -> None:
        if request:
            value = request | {"tool_call_id": self._call_id, "problem": request["problem"] or self._problem}
            self.signal = RunPaused(result)
            self.signal.args = ((Interrupt(value, self._interrupt_id),),)

    @asynccontextmanager
    async def at_work(self, driver: Driver) -> AsyncIterator[None]:
        """An async `ToolNode` abandons the other calls when one pauses, so that one waits for them."""
        if not self.pauses or driver.blocking:
            yield
            return
        _at_work.append(self._task)
        try:
            yield
        finally:
            _at_work.remove(self._task)
            while self.signal and self._task in _at_work:
                await driver.sleep(0.02)

    # The handler's own control flow

    def starting(self, *, is_approved: bool) -> None:
        super().starting(is_approved=is_approved)
        if is_approved and self.pauses:  # Whatever resumed the run, it was no answer to the handler.
            self._scratchpad.get_null_resume(True)

    def raised(self, error: BaseException) -> Signal | None:
        if not (isinstance(error, GraphBubbleUp) or is_invalid_resume(error)):
            return None
        self.signal = error
        return Signal.HANDOFF if isinstance(error, ParentCommand) else Signal.PAUSE

    def returned(self, value: Any) -> Any:
        """Of a `Command`, the result is the message that answers its call. The rest is kept without that."""
        parts = value if isinstance(value, list) else [value]
        if not (parts and all(isinstance(each, Command | ToolMessage) for each in parts)):
            return value
        self._output, self.state_update = deepcopy(value), _NOT_KEPT
        message = self._message()
        self._content, message["content"] = message.get("content", ""), ""
        if self.pauses:
            with suppress(TypeError):  # With no checkpointer, a state may hold anything.
                self.state_update = b64encode(_serializer().dumps_typed(self._output)[1]).decode()
        if message.get("status") == "error":
            raise FailedUpstreamError(to_text(self._content))
        return self._content

    def output(self, result: Result, content: Any) -> Any:
        is_own = result.status is Status.OK or reasons.FAILED_UPSTREAM.matches(result.reason)
        if not (is_own and self.state_update):
            return None
        if self._output is None:
            try:
                kept = b64decode(self.state_update, validate=True)
                self._output = _serializer().loads_typed(("msgpack", kept))
            except ValueError:
                raise ToolcribError(f"Call {result.id} has run, but its Command was not kept.") from None
        self._message()["content"] = self._content if content == to_text(self._content) else content
        return self._output

    def refuse(self, result: Result, cause: Exception | None) -> Any:
        raise ToolRefused(result) from cause

    def _message(self) -> Json:
        """The last, since a handoff may carry a history in which ids recur."""
        own = [each for each in _tool_messages(self._output) if self._call_id in (None, each["tool_call_id"])]
        return own[-1] if own else {}


def _tool_messages(node: Any, depth: int = 8) -> Iterator[Json]:
    """Their fields, to be changed in place."""
    fields = vars(node) if isinstance(node, ToolMessage) else node
    if isinstance(fields, dict) and fields.keys() >= {"tool_call_id", "content"}:
        yield fields
    elif isinstance(node, Command | Send):
        yield from _tool_messages(node.arg if isinstance(node, Send) else [node.goto, node.update], depth)
    elif depth and isinstance(node, dict | list | tuple):
        for each in node.values() if isinstance(node, dict) else node:
            yield from _tool_messages(each, depth - 1)


def _serializer() -> JsonPlusSerializer:
    """It makes none but LangChain's own classes, whatever is in the store."""
    return JsonPlusSerializer(allowed_msgpack_modules=None)
