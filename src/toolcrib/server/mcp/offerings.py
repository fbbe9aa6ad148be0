"""The resources and prompts that one caller is offered, and which source a request for one means.

A URI stays as its source gave it, so that links in results can be followed. One that two sources claim is
listed as `toolcrib://SOURCE/URI`, and any URI can be asked for in that form. An app's page must keep its
scheme, so it is `ui://toolcrib/SOURCE/URI`.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple
from urllib.parse import quote

from toolcrib.sources.mcp.apps import page_of
from toolcrib.sources.mcp.features import INSTRUCTIONS, PROMPT, READ
from toolcrib.sources.mcp.source import McpSource
from toolcrib.tools.definitions.tool import ToolVersion

Entry = dict[str, Any]

_OURS, _OURS_FOR_PAGES = _PREFIXES = "toolcrib://", "ui://toolcrib/"


class Place(NamedTuple):
    source: McpSource
    name: str
    """The URI or the prompt's name, as the source has it."""


def qualified(source: McpSource, uri: str) -> str:
    return _prefix(source, _OURS_FOR_PAGES if _scheme(uri) == "ui" else _OURS) + uri


def _prefix(source: McpSource, ours: str) -> str:
    return f"{ours}{quote(source.name, safe='')}/"


class Offerings:
    """A source that is down is in no list, but keeps its claims: its URIs never lead to another."""

    def __init__(
        self,
        sources: Sequence[McpSource],
        covers: Callable[[ToolVersion], bool],
        is_in_service: Callable[[ToolVersion], bool],
    ) -> None:
        self._sources, self._covers, self._is_in_service = sources, covers, is_in_service
        self.has_sources = bool(sources)

    def method(self, source: McpSource, name: str) -> ToolVersion | None:
        """The source's unlisted tool for a method, if this caller may use it."""
        tool = source.method(name)
        return tool if tool and self._covers(tool) else None

    @cached_property
    def instructions(self) -> str | None:
        tools = ((source, self.method(source, INSTRUCTIONS)) for source in self._serving(INSTRUCTIONS))
        sections = [f"# {s.name}__*\n\n{t.description}" for s, t in tools if t and t.description.strip()]
        return "\n\n".join(sections) or None

    @cached_property
    def resources(self) -> list[Entry]:
        return [
            entry | {"uri": self.uri(source, entry["uri"])}
            for source in self._serving(READ)
            for entry in source.features.resources
        ]

    @cached_property
    def templates(self) -> list[Entry]:
        def shown(source: McpSource, template: str) -> str:
            stem = _stem(template)
            others = (theirs for other, theirs in self._stems if other is not source)
            is_shared = any(stem.startswith(theirs) or theirs.startswith(stem) for theirs in others)
            is_shared |= any(uri.startswith(stem) and s != [source] for uri, s in self._listers.items())
            return qualified(source, template) if is_shared else template

        return [
            entry | {"uriTemplate": shown(source, entry["uriTemplate"])}
            for source in self._serving(READ)
            for entry in source.features.templates
        ]

    @cached_property
    def prompts(self) -> list[Entry]:
        return [
            entry | {"name": f"{source.name}__{entry['name']}"}
            for source in self._serving(PROMPT)
            for entry in source.features.prompts
        ]

    def uri(self, source: McpSource, own: str) -> str:
        """How a client asks for a source's resource."""
        return own if self.resource(own) == [Place(source, own)] else qualified(source, own)

    def resource(self, uri: str) -> list[Place]:
        """Where a URI or template may be: with those who list it, a template for it, or its scheme."""
        sources = self._having(READ)
        for source, ours in product(sources, _PREFIXES):
            if uri.startswith(prefix := _prefix(source, ours)):
                return [Place(source, uri.removeprefix(prefix))]
        if uri.startswith(_PREFIXES) and uri not in self._listers:
            return []
        found = (
            self._listers.get(uri)
            or list(dict.fromkeys(source for source, stem in self._stems if uri.startswith(stem)))
            or [source for source in sources if _scheme(uri) in self._schemes[source]]
            or sources  # A tool may link to a resource that no list has.
        )
        return [Place(source, uri) for source in found]

    def prompt(self, name: str) -> Place | None:
        """By its listed name, or by the source's own, which its texts use, if no other prompt has that."""
        places = [Place(s, entry["name"]) for s in self._having(PROMPT) for entry in s.features.prompts]
        found = [place for place in places if name == f"{place.source.name}__{place.name}"]
        found = found or [place for place in places if name == place.name]
        return found[0] if len(set(found)) == 1 else None

    @cached_property
    def _listers(self) -> dict[str, list[McpSource]]:
        found: dict[str, list[McpSource]] = {}
        for source in self._having(READ):
            pages = filter(None, (page_of(tool.spec.definition.details) for tool in source.tools))
            for uri in {*pages, *(entry["uri"] for entry in source.features.resources)}:
                found.setdefault(uri, []).append(source)
        return found

    @cached_property
    def _stems(self) -> list[tuple[McpSource, str]]:
        return [
            (s, _stem(entry["uriTemplate"])) for s in self._having(READ) for entry in s.features.templates
        ]

    @cached_property
    def _schemes(self) -> dict[McpSource, set[str]]:
        return {
            source: {_scheme(entry["uri"]) for entry in source.features.resources}
            | {_scheme(entry["uriTemplate"]) for entry in source.features.templates}
            for source in self._sources
        }

    def _having(self, method: str) -> list[McpSource]:
        return [source for source in self._sources if self.method(source, method)]

    def _serving(self, method: str) -> list[McpSource]:
        return [s for s in self._sources if (tool := self.method(s, method)) and self._is_in_service(tool)]


def _stem(template: str) -> str:
    return template.partition("{")[0]


def _scheme(uri: str) -> str:
    return uri.partition(":")[0]
