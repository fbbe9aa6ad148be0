"""Pydantic AI."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic_ai import BinaryContent, ModelRetry, RunContext, ToolDefinition
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool

from toolcrib.api.relays.origins import framework_thread
from toolcrib.api.relays.pauses import FrameworkCall, Reply
from toolcrib.api.relays.pydantic_ai import AgentCall, last_response, load_note
from toolcrib.api.toolset import ToolSet
from toolcrib.base.calls import Principal, Result, Status
from toolcrib.frameworks.bridge import Bridge, Origin
from toolcrib.tools.providers.formats.common import IMAGES, PDF, failed, split_media


class GuardedToolset(AbstractToolset[Any]):
    def __init__(self, tools: ToolSet, approver: Principal | None) -> None:
        self._bridge = Bridge(tools, approver)
        self._tools = {
            each["name"]: ToolsetTool(
                toolset=self,
                tool_def=ToolDefinition(
                    name=each["name"],
                    description=each.get("description"),
                    parameters_json_schema=each["parameters"],
                    strict=False,
                ),
                max_retries=0,
                args_validator=_Unchecked(),
            )
            for each in self._bridge.declarations
        }

    @property
    def id(self) -> str | None:
        return None

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        await self._pass_on_denials(ctx)
        origin = _origin(ctx)
        return {
            name: replace(
                tool,
                tool_def=replace(tool.tool_def, sequential=self._bridge.is_serial(name, origin)),
                max_retries=ctx.max_retries,
            )
            for name, tool in self._tools.items()
        }

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        bridge, driver, relay, id = self._bridge, self._bridge.awaiting, AgentCall(ctx), ""
        arguments = tool_args.as_sent() if isinstance(tool_args, _Arguments) else tool_args
        note = await relay.last_pause(pauses := bridge.pauses(driver))
        # An approval covers the arguments that were shown, so `override_args` cannot use it.
        if note and not note.is_own and note.call != relay.digest_of((name, tool_args)):
            reason = f"Make the call again, with these arguments: {json.dumps(tool_args, default=str)}"
            await pauses.decide(Reply(id := note.id, False, reason))
        relay.pauses = not id and bool(note or ctx.tool_call_approved or bridge.may_pause(name, arguments))
        result = await bridge.call(name, arguments, _origin(ctx), relay, driver, id=id, shown=tool_args)
        # Only a handler's own retry has a budget, and its end does not end the run.
        if relay.is_retry(result) and ctx.retry < ctx.max_retries:
            raise ModelRetry(result.text)
        if failed(result):
            raise ToolFailed(result.text)
        return _content(result)

    async def _pass_on_denials(self, ctx: RunContext[Any]) -> None:
        """A denied call never reaches its tool. It shows in the history, just before the model reads it."""
        bridge, pauses = self._bridge, self._bridge.pauses(self._bridge.awaiting)
        for part in last_response(ctx)[1]:
            if part.outcome != "denied" or part.tool_name not in self._tools:
                continue
            note = await load_note(ctx, part.tool_call_id, pauses)
            if note and note.is_own:  # It has ended, unless the tool's own question was for that call.
                await pauses.driver.call(pauses.backend.calls.cancel, note.id, pauses.caller)
            elif note and not await pauses.decide(Reply(note.id, False, part.model_response_str())):
                result = await bridge.call(
                    part.tool_name, None, _origin(ctx), FrameworkCall(), pauses.driver, id=note.id
                )
                if result.status not in (Status.DENIED, Status.CANCELLED):  # It has run meanwhile.
                    part.content, part.outcome = result.text, "failed" if failed(result) else "success"


class _Arguments(dict[str, Any]):
    """The model's text, as the mapping that the framework's hooks expect."""

    def __init__(self, text: str) -> None:
        super().__init__(_parsed(text))
        self._text = text

    def as_sent(self) -> object:
        """The text, unless a hook has changed the mapping."""
        return self._text if self == _parsed(self._text) else dict(self)


class _Unchecked:
    """Stands where a validator would, so that repairing, refusing and recording are the pipeline's."""

    def validate_json(self, input: str | bytes | bytearray, **_: Any) -> Any:
        return _Arguments(input if isinstance(input, str) else input.decode(errors="replace"))

    def validate_python(self, input: Any, **_: Any) -> Any:
        return input


def _parsed(text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    return {}


def _origin(ctx: RunContext[Any]) -> Origin:
    return Origin(framework_thread(ctx), ctx.deps)


def _content(result: Result) -> Any:
    text, media = split_media(result, IMAGES | {PDF})
    return [text, *(BinaryContent(each.data, media_type=each.mime_type) for each in media)] if media else text
