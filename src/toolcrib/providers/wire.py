"""A set of tools in one wire format: definitions out, calls in, results out."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

from toolcrib.calls import Result
from toolcrib.definitions.tool import ToolVersion
from toolcrib.errors import ToolcribError
from toolcrib.providers.adapting import TARGETS, adapt, parameter_aliases, too_many, tool_aliases
from toolcrib.providers.formats import anthropic, gemini, mcp, openai_chat, openai_responses
from toolcrib.providers.formats.common import Format, Json, WireCall
from toolcrib.providers.names import rename_keys, unmarked

__all__ = ["FORMATS", "Wire", "WireCall"]

FORMATS: dict[str, Format] = {
    "openai": openai_chat,
    "openai-responses": openai_responses,
    "anthropic": anthropic,
    "gemini": gemini,
    "mcp": mcp,
}


class Wire:
    """`server` names one that speaks `format` with rules of its own, such as "ollama"."""

    def __init__(self, tools: Sequence[ToolVersion], format: str, *, server: str | None = None) -> None:
        if not isinstance(format, str) or format not in FORMATS:
            raise ToolcribError(f"There is no format {format!r}. Choose from {', '.join(FORMATS)}.")
        self._tools = tuple(tools)
        self._format = FORMATS[format]
        self._target = TARGETS[server or format]
        self._aliases = tool_aliases(self._tools, self._target)
        # Real names work too: a model may have read one in a description or a refusal.
        self._named = {name: tool for tool in self._tools for name in (tool.name, self.name_of(tool.name))}

    def name_of(self, name: str) -> str:
        """The wire name of a tool."""
        return self._aliases.get(name, name)

    def export(self, *, strict: bool = False) -> list[Json]:
        """The value of the API's `tools` field, as a fresh copy."""
        if crowded := too_many(len(self._tools), self._target):
            # Not an error: compatible servers speak the same format without the cap.
            warnings.warn(crowded, stacklevel=3)
        return self._format.declare(adapt(self._tools, self._target, try_strict=strict))

    def calls(self, reply: object) -> list[WireCall]:
        """The calls in a whole reply, or in its assistant message, under their real names."""
        calls = []
        for call in self._format.read(reply):
            name, arguments = self.restore(call.name, call.arguments)
            calls.append(replace(call, name=name, arguments=arguments))
        return calls

    def restore(self, name: str, arguments: object) -> tuple[str, object]:
        """One call's tool and parameter names, mapped back. An unknown tool's stay as they were sent."""
        tool = self._named.get(name) or self._named.get(unmarked(name).removeprefix("functions."))
        if tool is None:
            return name, arguments
        real = {alias: name for name, alias in parameter_aliases(tool, self._target).items()}
        return tool.name, rename_keys(arguments, real)

    def messages(self, calls: Sequence[WireCall], results: Sequence[Result]) -> list[Json]:
        """What to append after the assistant's turn: one result for each call, in their order."""
        return self._format.answer(list(zip(calls, results, strict=True))) if calls else []
