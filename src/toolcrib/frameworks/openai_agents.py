"""The OpenAI Agents SDK.

It can pause only before a tool is invoked, so a call that the policy covers enters the pipeline when the SDK
asks whether it needs approval. Invoking it then collects the outcome by its id.
"""

import json
from collections.abc import Iterator
from contextvars import ContextVar
from itertools import count, takewhile
from typing import Any, NamedTuple
from uuid import uuid4

from agents import Agent, AgentBase, FunctionTool, RunContextWrapper, Tool, ToolOutputImage, ToolOutputText
from agents.items import ToolApprovalItem
from agents.tool_context import ToolContext

from toolcrib.api.relays.openai_agents import RunnerCall
from toolcrib.api.relays.origins import framework_thread
from toolcrib.api.relays.pauses import Reply
from toolcrib.api.toolset import ToolSet
from toolcrib.base.calls import Principal, Result, Status
from toolcrib.base.relay import PausedError
from toolcrib.frameworks.bridge import Bridge, Origin
from toolcrib.tools.providers.formats.common import IMAGES, Json, encoded, split_media

_Context = RunContextWrapper[Any]
_unpaused: ContextVar[tuple[str, Result] | None] = ContextVar("unpaused", default=None)
"""From the question to the invocation, which share a task: a call id, and how that call has ended."""


def adapted(tools: ToolSet, approver: Principal | None) -> list[Tool]:
    bridge = Bridge(tools, approver)
    return [_Guarded(bridge, each["name"]).tool(each) for each in bridge.declarations]


class _Note(NamedTuple):
    call_id: str
    id: str
    paused: bool


class _Guarded:
    def __init__(self, bridge: Bridge, name: str) -> None:
        self._bridge, self._name = bridge, name
        self._ledger = f"toolcrib-{name}"

    def tool(self, declaration: Json) -> FunctionTool:
        may_pause = self._bridge.may_pause(self._name)
        return FunctionTool(
            self._name,
            declaration.get("description", ""),
            declaration["parameters"],
            self._invoke,
            strict_json_schema=False,
            # Given a function, the SDK pauses by itself at any arguments that it cannot parse.
            needs_approval=self._needs_approval if may_pause else False,
            is_enabled=self._pass_on_rejections if may_pause else True,
        )

    async def _needs_approval(self, context: _Context, arguments: Json, call_id: str) -> bool:
        if note := self._note(context, call_id):
            return note.paused
        if not self._bridge.may_pause(self._name, arguments):
            return False
        if (result := await self._call(context, call_id, arguments)) is None:
            return False
        self._add_note(context, note := _Note(call_id, result.id, result.status is Status.PENDING))
        _unpaused.set(None if note.paused else (call_id, result))
        return note.paused

    async def _invoke(self, context: ToolContext[Any], arguments: str) -> Any:
        note = self._note(context, context.tool_call_id)
        if note and (ended := _unpaused.get()) and (ended[0], ended[1].id) == (note.call_id, note.id):
            return _output(ended[1])
        if note and note.paused and context.is_tool_approved(self._name, note.call_id):
            await self._decide(Reply(note.id, True))
        result = await self._call(context, context.tool_call_id, arguments, note.id if note else "")
        return result and _output(result)

    async def _pass_on_rejections(self, context: _Context, agent: AgentBase[Any]) -> bool:
        """A rejected call never reaches its tool, but the SDK asks on resuming whether a tool is enabled."""
        for note in self._notes(context):
            if note.paused and context.is_tool_approved(self._name, note.call_id) is False:
                reason = context.get_rejection_message(self._name, note.call_id) or ""
                await self._decide(Reply(note.id, False, reason))
        return True

    async def _call(self, context: _Context, call_id: str, arguments: object, id: str = "") -> Result | None:
        """None if the tool is an agent that has paused. The SDK finds that out, and invokes it again."""
        bridge, relay = self._bridge, RunnerCall(context)
        # With a ticket, it stays one call however often it pauses.
        if bridge.is_agent(self._name, arguments):
            relay.key = uuid4().hex
        try:
            return await bridge.call(self._name, arguments, _origin(context), relay, bridge.awaiting, id=id)
        except PausedError:
            if not id and relay.result and relay.result.status is Status.PENDING:
                self._add_note(context, _Note(call_id, relay.result.id, False))
            return None

    async def _decide(self, reply: Reply) -> None:
        await self._bridge.pauses(self._bridge.awaiting).decide(reply)

    # A saved state has no id of its own, and call ids recur between runs. The one place in it that a tool can
    # write to is its list of decisions, so each note is kept as the rejection of a call that does not exist.

    def _notes(self, context: _Context) -> Iterator[_Note]:
        texts = (context.get_rejection_message(self._ledger, f"{self._ledger}-{n}") for n in count())
        return (_Note(*json.loads(text or "")) for text in takewhile(bool, texts))

    def _note(self, context: _Context, call_id: str) -> _Note | None:
        return next((note for note in self._notes(context) if note.call_id == call_id), None)

    def _add_note(self, context: _Context, note: _Note) -> None:
        id = f"{self._ledger}-{len(list(self._notes(context)))}"
        call = {"type": "custom_tool_call", "name": self._ledger, "call_id": id, "input": ""}
        item = ToolApprovalItem(agent=Agent(self._ledger), raw_item=call, tool_name=self._ledger)
        context.reject_tool(item, rejection_message=json.dumps(note))


def _origin(context: _Context) -> Origin:
    """Every context of one run has the same `usage`."""
    return Origin(framework_thread(), context.context, id(context.usage))


def _output(result: Result) -> Any:
    text, media = split_media(result, IMAGES)
    images = [ToolOutputImage(image_url=f"data:{each.mime_type};base64,{encoded(each)}") for each in media]
    return [ToolOutputText(text=text), *images] if images else text
