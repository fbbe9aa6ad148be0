"""Upstreams' apps, for a client that shows them.

An app calls tools by its own server's names, and its call does not say which app it comes from. So such a
name leads to a tool only while one source alone could be meant. The client takes all sources for one server,
so the tools that are no app's are listed as the model's alone.
"""

from collections.abc import Callable, Iterable
from typing import Any

from toolcrib.server.mcp.offerings import Offerings
from toolcrib.sources.mcp.apps import APP, MODEL, PAGE_KEYS, is_for, meta_of, page_of, ui_of
from toolcrib.sources.mcp.source import McpSource
from toolcrib.tools.definitions.tool import ToolVersion


class Apps:
    def __init__(
        self, sources: Iterable[McpSource], covers: Callable[[ToolVersion], bool], offerings: Offerings
    ) -> None:
        self._offerings = offerings
        self._sources = [each for each in sources if each.app_names and any(map(covers, each.tools))]
        self._own = {
            (source, name): tool
            for source in self._sources
            for name in source.app_names
            if (tool := source.tool(name)) and tool.spec.definition.details is not None and covers(tool)
        }
        self._source_of = {tool.name: source for (source, _), tool in self._own.items()}
        self.tools = {tool.name: tool for tool in self._own.values() if _is_for(APP, tool)}
        """Those that an app may call, by our names."""

    def claimants(self, name: str) -> list[McpSource]:
        """Whose app may call by this name. A tool that is excluded, or not this caller's, still counts."""
        return [
            source
            for source in self._sources
            if name in source.app_names or source is self._source_of.get(name)
        ]

    def find(self, name: str) -> ToolVersion | None:
        """By the name that an app knows."""
        sources = self.claimants(name)
        tool = self._own.get((sources[0], name)) if len(sources) == 1 else None
        return tool if tool and tool.name in self.tools else None

    def is_contested(self, tool: ToolVersion) -> bool:
        """Whether an app means another tool by this one's name."""
        name = tool.name
        return any(name in each.app_names and each.tool(name) is not tool for each in self._sources)

    def by_own_names(self) -> dict[str, ToolVersion]:
        return {name: tool for _, name in self._own if (tool := self.find(name))}

    def meta(self, name: str, tool: ToolVersion) -> dict[str, Any]:
        """What changes in the `_meta` of a tool that is listed under this name."""
        if not self._sources:
            return {}
        details, source = tool.spec.definition.details, self._source_of.get(tool.name)
        own, changed = meta_of(details), {}
        ui = dict(ui_of(own))
        if name != tool.name or not _is_for(MODEL, tool):
            ui["visibility"] = [APP]
        elif tool.name not in self.tools:
            ui["visibility"] = [MODEL]
        if source and (page := page_of(details)) and (uri := self._offerings.uri(source, page)) != page:
            ui["resourceUri"] = uri
            changed = {key: uri for key in PAGE_KEYS if key in own}
        return changed | {"ui": ui} if ui else changed


def _is_for(reader: str, tool: ToolVersion) -> bool:
    return is_for(reader, tool.spec.definition.details)
