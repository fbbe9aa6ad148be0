"""LangGraph.

To resume, it runs a node again from its start, with all its calls. The node's task has the same id each time.

`interrupt()` hands out a task's answers by position. That goes wrong once a finished call is not run again,
or an approval comes before a tool's own question. So a call's interrupts, ours and its handler's, have ids of
their own, and their answers are kept with the call and not with the task.
"""

from base64 import b64decode, b64encode
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from inspect import getclosurevars
from itertools import count
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables.config import ensure_config, var_child_runnable_config
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand, is_invalid_resume
from langgraph.prebuilt.tool_node import ToolInvocationError
from langgraph.types import Command, Interrupt, Send

from toolcrib.api.relays.pauses import FrameworkCall, Json, Pauses, Reply, next_number
from toolcrib.base import reasons
from toolcrib.base.calls import Result, Status
from toolcrib.base.drivers import Driver
from toolcrib.base.errors import FailedUpstreamError, ToolcribError
from toolcrib.base.relay import Signal
from toolcrib.base.scope import leave
from toolcrib.base.serialization import to_text
from toolcrib.engine.call.direct import CallRefused
from toolcrib.store.db.database import digest

_HOW = 'Resume with {"id": the id of this approval, "approved": True or False}.'
_SCRATCHPAD, _SEND, _BY_ID = "__pregel_scratchpad", "__pregel_send", "__pregel_resume_map"
_WITHIN = "__toolcrib_task"
_NOT_KEPT = "!"

_at_work: list[str] = []
"""For each call under way, its task."""


class ToolRefused(CallRefused, ToolInvocationError):
    """The one error that a `ToolNode` gives to the model by default."""

    message = property(str)


class RunPaused(CallRefused, GraphInterrupt):
    pass


class GraphCall(FrameworkCall):
    framework = "LangGraph"

    def __init__(self, call_id: str | None, runtime: Any = None) -> None:
        super().__init__(runtime)
        self._config, self._call_id = ensure_config(), call_id
        self._given = given = self._config.get("configurable", {})
        self._task = self._config.get("metadata", {}).get("langgraph_checkpoint_ns", "")
        is_saved = given.get("__pregel_checkpointer") and given.get("thread_id") is not None
        self.pauses = bool(is_saved and _SCRATCHPAD in given and given.get(_WITHIN) != self._task)
        if self.pauses and (info := given["__pregel_runtime"].execution_info):
            self.attempt = info.node_attempt
        self._key = self._problem = ""
        self._answers: list[Any] = []
        """To the handler's own interrupts."""
        self._asked = count()
        self._output: Any = None
        self._scrub: Callable[[str], str] = str

    # Our approvals

    def count(self, what: str) -> int:
        return next_number(self._unaddressed, digest(self._call_id, self.attempt, what))

    async def recall(self, what: tuple[object, ...], pauses: Pauses) -> tuple[str, Reply | None]:
        self._key, by_id = digest(self._task, self._call_id, *what), self._given.get(_BY_ID)
        # One that was given without an id stays in the checkpoint, even once later ones have come.
        unaddressed = self._unaddressed(by_id is not None)
        match answer := unaddressed if by_id is None else by_id.get(self._interrupt_id("approval")):
            case {"id": str(id), "approved": bool(approved)} if by_id or await pauses.read(id):
                self._unaddressed(True)
                return self._key, Reply(id, approved, str(answer.get("reason") or ""))
        if unaddressed is not None and self._was_asked():  # If it was decided elsewhere, the node goes on.
            self._unaddressed(True)
        self._problem = "" if answer is None else _HOW
        return self._key, None

    async def pause(self, result: Result, request: Json | None, pauses: Pauses) -> None:
        if request:
            value = request | {"tool_call_id": self._call_id, "problem": request["problem"] or self._problem}
            self.signal = RunPaused(result)
            self.signal.args = ((Interrupt(value, self._interrupt_id("approval")),),)

    def refuse(self, result: Result, cause: Exception | None) -> Any:
        raise ToolRefused(result) from cause

    @property
    def _unaddressed(self) -> Any:
        """Gives the answer that came with no interrupt's id. With True, it uses that up."""
        return self._given[_SCRATCHPAD].get_null_resume

    def _was_asked(self) -> bool:
        """Whether the run paused for this call's approval. An async saver cannot be read from sync code."""
        writes = getclosurevars(self._unaddressed).nonlocals.get("pending_writes", ())
        shown = (each for _, channel, value in writes if channel == "__interrupt__" for each in value)
        return any(each.id == self._interrupt_id("approval") for each in shown)

    def _interrupt_id(self, which: object) -> str:
        return digest(self._key, which)[:32]

    # The handler's own interrupts

    @asynccontextmanager
    async def at_work(self, driver: Driver) -> AsyncIterator[None]:
        """An async `ToolNode` abandons the other calls when one pauses, so that one waits for them."""
        if not self.pauses:
            yield
            return
        scratchpad = replace(
            self._given[_SCRATCHPAD], resume=self._answers, interrupt_counter=self._asked.__next__
        )
        own = {_SCRATCHPAD: scratchpad, _SEND: self._send, _WITHIN: self._task}
        token = var_child_runnable_config.set(self._config | {"configurable": self._given | own})
        _at_work.append(self._task)
        try:
            yield
        finally:
            leave(token)
            _at_work.remove(self._task)
            while self.signal and not driver.blocking and self._task in _at_work:
                await driver.sleep(0.02)

    def starting(self, *, is_approved: bool, scrub: Callable[[str], str]) -> None:
        super().starting(is_approved=is_approved, scrub=scrub)
        self._scrub = scrub
        if not self.pauses:
            return
        if is_approved:  # Whatever resumed the run, it was no answer to the handler.
            self._unaddressed(True)
        with suppress(ToolcribError):  # Then it asks again.
            self._answers[:] = _unpacked(self.kept) if self.kept else ()
        if (id := self._interrupt_id(len(self._answers))) in (by_id := self._given.get(_BY_ID, ())):
            self._answers.append(by_id[id])

    def _send(self, writes: Any) -> None:
        """`interrupt()` writes the answers that it has accepted."""
        for channel, value in writes:
            if channel == "__resume__":
                self.kept = self._packed(value)
            else:
                self._given[_SEND]([(channel, value)])

    def raised(self, error: BaseException) -> Signal | None:
        if not (isinstance(error, GraphBubbleUp) or is_invalid_resume(error)):
            return None
        self.signal = error
        # Not a subgraph's, which has answers of its own.
        if isinstance(error, GraphInterrupt) and next(self._asked) > len(self._answers):
            error.args[0][0].id = self._interrupt_id(len(self._answers))
        return Signal.HANDOFF if isinstance(error, ParentCommand) else Signal.PAUSE

    # Commands

    def returned(self, value: Any) -> Any:
        """Of a `Command`, the result is the message that answers its call. The rest is kept without that."""
        parts, self.kept = value if isinstance(value, list) else [value], ""
        if not (parts and all(isinstance(each, Command | ToolMessage) for each in parts)):
            return value
        self._output, message = value, self._message_in(value)
        content, message["content"] = message.get("content", ""), ""
        self.kept = self._packed({"call_id": self._call_id, "output": value}) if self.pauses else ""
        message["content"] = content
        if message.get("status") == "error":
            raise FailedUpstreamError(to_text(content))
        return content

    def output(self, result: Result, content: Any) -> Any:
        if result.status is not Status.OK and not reasons.FAILED_UPSTREAM.matches(result.reason):
            return None
        # An identical call that has joined another must not apply that one's update again.
        if not self.has_started and self.kept and (kept := _unpacked(self.kept))["call_id"] == self._call_id:
            self._output = kept["output"]
        message = self._message_in(self._output)
        if content != to_text(message.get("content", "")):
            message["content"] = content
        return self._output

    def _message_in(self, output: Any) -> Json:
        """The last, since a handoff may carry a history in which ids recur."""
        if isinstance(output, ToolMessage):
            return vars(output)
        own = [each for each in _tool_messages(output) if each["tool_call_id"] == self._call_id]
        return own[-1] if own else {}

    def _packed(self, value: Any) -> str:
        """Nothing is kept that holds one of the call's secrets."""
        with suppress(TypeError):
            packed = _serializer().dumps_typed(value)[1]
            if self._scrub(text := packed.decode(errors="replace")) == text:
                return b64encode(packed).decode()
        return _NOT_KEPT


def _unpacked(kept: str) -> Any:
    try:
        return _serializer().loads_typed(("msgpack", b64decode(kept, validate=True)))
    except ValueError:
        raise ToolcribError(
            "A call that has run cannot give its Command again: that held a secret, or could not be stored."
        ) from None


def _serializer() -> JsonPlusSerializer:
    """It makes none but LangChain's own classes, whatever is in the store."""
    return JsonPlusSerializer(allowed_msgpack_modules=None)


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
