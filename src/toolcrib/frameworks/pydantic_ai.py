"""Pydantic AI.

A paused call's approval id is noted in the metadata of the response that made the call, so it travels with
the message history. A resume goes by that id, and never by the wire's call id alone.
"""

import json
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic_ai import ApprovalRequired, BinaryContent, RunContext, ToolDefinition
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ModelResponse, ToolReturnPart
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool

from toolcrib.api.origins import framework_thread
from toolcrib.api.toolset import ToolSet
from toolcrib.base.calls import Principal, Result, Status
from toolcrib.frameworks.bridge import Bridge, Origin, digest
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
            name: replace(tool, tool_def=replace(tool.tool_def, sequential=True))
            if self._bridge.is_serial(name, origin)
            else tool
            for name, tool in self._tools.items()
        }

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        bridge, driver, problem = self._bridge, self._bridge.awaiting, ""
        arguments = tool_args.as_sent() if isinstance(tool_args, _Arguments) else tool_args
        response, call_id, same = _last_response(ctx)[0], str(ctx.tool_call_id), digest(name, tool_args)
        note = _notes(response).get(call_id) if ctx.tool_call_approved else None
        if note is None:
            result = await bridge.call(name, arguments, _origin(ctx), driver)
        else:
            if note["call"] == same:
                problem = await driver.call(partial(bridge.decide, note["id"], approved=True))
            else:  # An approval covers the arguments that were shown, so `override_args` cannot use it.
                reason = f"Make the call again, with these arguments: {json.dumps(tool_args, default=str)}"
                await driver.call(partial(bridge.decide, note["id"], approved=False, reason=reason))
            result = await bridge.outcome(name, note["id"], _origin(ctx), driver)
        if result.status is Status.PENDING and response:
            notes = _notes(response) | {call_id: {"id": result.id, "call": same}}
            response.metadata = (response.metadata or {}) | {"toolcrib": notes}
            request = await driver.call(bridge.request, result.id) or {"id": result.id}
            raise ApprovalRequired(request | {"problem": problem})
        if failed(result):
            raise ToolFailed(result.text)  # Unlike ModelRetry, it has no budget whose end would end the run.
        return _content(result)

    async def _pass_on_denials(self, ctx: RunContext[Any]) -> None:
        """A denied call never reaches its tool. It shows in the history, just before the model reads it."""
        bridge, (response, later) = self._bridge, _last_response(ctx)
        for part in later:
            note = _notes(response).get(part.tool_call_id)
            if note and part.outcome == "denied" and part.tool_name in self._tools:
                reject = partial(bridge.decide, note["id"], approved=False, reason=part.model_response_str())
                if await bridge.awaiting.call(reject):
                    continue
                result = await bridge.outcome(part.tool_name, note["id"], _origin(ctx), bridge.awaiting)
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


def _last_response(ctx: RunContext[Any]) -> tuple[ModelResponse | None, list[ToolReturnPart]]:
    """With the results that have followed it."""
    later: list[ToolReturnPart] = []
    for message in reversed(ctx.messages):
        if isinstance(message, ModelResponse):
            return message, later
        later += [part for part in message.parts if isinstance(part, ToolReturnPart)]
    return None, []


def _notes(response: ModelResponse | None) -> dict[str, dict[str, str]]:
    return dict(((response and response.metadata) or {}).get("toolcrib", {}))


def _content(result: Result) -> Any:
    text, media = split_media(result, IMAGES | {PDF})
    return [text, *(BinaryContent(each.data, media_type=each.mime_type) for each in media)] if media else text
