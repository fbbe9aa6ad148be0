"""A set of tools in one wire format: definitions out, calls in, results out."""

import warnings
from collections.abc import Sequence, Set
from dataclasses import replace
from functools import cached_property, lru_cache

from jiter import from_json, to_json

from toolcrib.base.calls import Result
from toolcrib.base.errors import ToolcribError
from toolcrib.tools.definitions.tool import ToolVersion
from toolcrib.tools.providers.adapting import TARGETS, adapt, parameter_aliases, too_many, tool_aliases
from toolcrib.tools.providers.formats import anthropic, gemini, mcp, openai_chat, openai_responses
from toolcrib.tools.providers.formats.common import Format, Json, WireCall
from toolcrib.tools.providers.names import rename_keys, unmarked

__all__ = ["FORMATS", "Wire", "WireCall", "called"]

FORMATS: dict[str, Format] = {
    "openai": openai_chat,
    "openai-responses": openai_responses,
    "anthropic": anthropic,
    "gemini": gemini,
    "mcp": mcp,
}

_FEWEST_KEPT = 32
"""Selections are smaller and seldom repeat. Keeping their exports would push out the costly ones."""


class _Export:
    json = b""
    sources: object = None
    """Held, so that the ids in this export's key stay theirs."""


@lru_cache(16)
def _export_of(*key: object) -> _Export:
    return _Export()


class Wire:
    """`server` names one that speaks `format` with rules of its own, such as "ollama"."""

    def __init__(self, tools: Sequence[ToolVersion], format: str, *, server: str | None = None) -> None:
        if not isinstance(format, str) or format not in FORMATS:
            raise ToolcribError(f"There is no format {format!r}. Choose from {', '.join(FORMATS)}.")
        self._tools = tuple(tools)
        self._format = FORMATS[format]
        self._target = TARGETS[server or format]

    @cached_property
    def _aliases(self) -> dict[str, str]:
        return tool_aliases(self._tools, self._target)

    @cached_property
    def _named(self) -> dict[str, ToolVersion]:
        # Real names work too: a model may have read one in a description or a refusal.
        return {name: tool for tool in self._tools for name in (tool.name, self.name_of(tool.name))}

    def name_of(self, name: str) -> str:
        """The wire name of a tool."""
        return self._aliases.get(name, name)

    def export(self, *, strict: bool = False) -> list[Json]:
        """The value of the API's `tools` field, as a fresh copy."""
        if crowded := too_many(len(self._tools), self._target):
            # Not an error: compatible servers speak the same format without the cap.
            warnings.warn(crowded, stacklevel=3)
        if len(self._tools) < _FEWEST_KEPT:
            return self._declare(strict)
        # Both are frozen: a tool that changes gets new ones.
        sources = [part for tool in self._tools for part in (tool.spec.definition, tool.spec.options)]
        kept = _export_of(id(self._format), self._target, bool(strict), tuple(map(id, sources)))
        if not kept.json:
            kept.sources, kept.json = sources, to_json(self._declare(strict))
        fresh: list[Json] = from_json(kept.json)
        return fresh

    def _declare(self, strict: bool) -> list[Json]:
        return self._format.declare(adapt(self._tools, self._target, try_strict=strict))

    def calls(self, reply: object) -> list[WireCall]:
        """The calls in a whole reply, or in its assistant message, under their real names."""
        calls = []
        for call in self._format.read(reply):
            name, arguments = self.restore(call.name, call.arguments)
            calls.append(replace(call, name=name, arguments=arguments))
        return calls

    def restore(self, name: str, arguments: object) -> tuple[str, object]:
        """One call's tool and parameter names, mapped back. An unknown tool's only lose their markup."""
        if name not in self._named:
            name, arguments = unmarked(name, arguments)
        tool = self._named.get(name) or self._named.get(name.removeprefix("functions."))
        if tool is None:
            return name, arguments
        real = {alias: name for name, alias in parameter_aliases(tool, self._target).items()}
        return tool.name, rename_keys(arguments, real)

    def messages(self, calls: Sequence[WireCall], results: Sequence[Result]) -> list[Json]:
        """What to append after the assistant's turn: one result for each call, in their order."""
        return self._format.answer(list(zip(calls, results, strict=True))) if calls else []


def called(tools: Sequence[ToolVersion], names: Set[str]) -> list[ToolVersion]:
    """Those that have one of these names, in any format."""
    aliases = (tool_aliases(tools, target) for target in TARGETS.values())
    real = {name for each in aliases for name, alias in each.items() if alias in names}
    return [tool for tool in tools if tool.name in names or tool.name in real]
