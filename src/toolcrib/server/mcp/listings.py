"""The tools that one caller is offered, and which of them a call means.

The protocol forbids a list to change because of other requests. So, unlike in a `ToolSet`, `get_call_result`
is always there, an open breaker hides nothing, and no tool becomes resident by being called.
"""

import re
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import starmap
from operator import itemgetter

from toolcrib.api.host import RESULT_TOOL, Hidden, Runtime
from toolcrib.selection.on_demand import OnDemand
from toolcrib.selection.residents import residents_of
from toolcrib.server.mcp.apps import Apps
from toolcrib.server.mcp.client import Client
from toolcrib.server.mcp.offerings import Offerings
from toolcrib.server.mcp.outputs import keeps_its_form
from toolcrib.sources.mcp.source import McpSource
from toolcrib.tools.definitions.tool import ToolVersion
from toolcrib.tools.providers.adapting import TARGETS, tool_aliases
from toolcrib.tools.providers.names import aliases

_REMEMBERED = 64
_NO_NAME = re.compile("(?!)")


class Listing:
    """For callers with the same rights, one scene and one revision of the catalog. Parts are made on use."""

    def __init__(
        self, runtime: Runtime, client: Client, scope: frozenset[str] | None, hidden: Hidden
    ) -> None:
        self._runtime, self._hidden = runtime, hidden
        self._caller, self._scope, self._on_demand = client.caller, scope, client.on_demand
        self._naming = TARGETS["anthropic" if client.portable_names else "mcp"]
        self.offerings = Offerings(mcp_sources(runtime), self._covers, _is_in_service)
        self.apps = Apps(mcp_sources(runtime) if client.shows_apps else (), self._covers, self.offerings)

    @cached_property
    def in_service(self) -> dict[str, ToolVersion]:
        tools = list(self._runtime.catalog.serving.values())
        return {tool.name: tool for tool in tools if self._covers(tool) and _is_in_service(tool)}

    @cached_property
    def fixed(self) -> OnDemand | None:
        if not self._on_demand:
            return None
        residents = residents_of(self.in_service.values(), None)  # Without `resident_after_calls`.
        return OnDemand(self.in_service, residents, self._runtime.ranking, self._runtime.limits)

    @cached_property
    def for_model(self) -> Mapping[str, ToolVersion]:
        return self.fixed.residents if self.fixed else self.in_service

    @cached_property
    def listed(self) -> list[tuple[str, ToolVersion]]:
        """By name, so that replicas agree on the order and a cursor outlives a change.

        An app's tools are there under its own names too, since a client may refuse a call to any other.
        """
        for_apps = {
            name: tool
            for name, tool in (self.apps.by_own_names() | self.apps.tools).items()
            if self.find(name) is tool and _is_in_service(tool)
        }
        return sorted({**for_apps, **self.for_model}.items(), key=itemgetter(0))

    @cached_property
    def own(self) -> dict[str, ToolVersion]:
        """The tools of toolcrib itself, which end the list."""
        leading = (self.fixed.search_tool, self.fixed.call_tool) if self.fixed else ()
        return {tool.name: tool for tool in (*leading, self._runtime.result_tool)}

    @cached_property
    def aliases(self) -> dict[str, str]:
        """Wire names for those that the protocol or the client does not allow, such as Chinese ones, and
        for those by which an app means another tool."""
        covered = list(filter(self._covers, list(self._runtime.catalog.serving.values())))
        unlisted = [tool for tool in self.apps.tools.values() if not tool.spec.definition.is_listed]
        contested = (tool.name for tool in covered if self.apps.is_contested(tool))
        return aliases(contested, _NO_NAME, "tool") | tool_aliases(covered + unlisted, self._naming)

    @cached_property
    def stamp(self) -> int:
        """Differs between two listings whose lists differ."""
        return hash(tuple(starmap(self._stamp_of, self.listed)))

    def _stamp_of(self, name: str, tool: ToolVersion) -> object:
        shown = tool.spec.definition.fingerprint, tool.version, tool.risk, keeps_its_form(self._runtime, tool)
        return name, shown, self.apps.is_contested(tool), repr(self.apps.meta(name, tool))

    def find(self, name: str) -> ToolVersion | None:
        """The tool that a `tools/call` names."""
        if own := self.own.get(name):
            return own
        if tool := self.reach(name):
            is_listed = not self.fixed or tool.spec.options.resident
            return tool if is_listed and not (name == tool.name and self.apps.is_contested(tool)) else None
        return self.apps.tools.get(self._real_names.get(name, name)) or self.apps.find(name)

    def reach(self, name: str) -> ToolVersion | None:
        """The tool that `call_tool` names. One out of service is found, so that its call can say why."""
        if name == RESULT_TOOL:
            return self._runtime.result_tool
        serving = self._runtime.catalog.serving
        tool = serving.get(name) or serving.get(self._real_names.get(name, ""))
        return tool if tool and self._covers(tool) else None

    @cached_property
    def _real_names(self) -> dict[str, str]:
        return {alias: name for name, alias in self.aliases.items()}

    def _covers(self, tool: ToolVersion) -> bool:
        return tool.is_within(self._scope) and tool.permits(self._caller) and tool not in self._hidden


def listings(runtime: Runtime) -> Callable[[Client], Listing]:
    """A function that gives the current listing for a client."""
    catalog = runtime.catalog
    known: dict[object, Listing] = {}
    revision = catalog.revision

    def listing(client: Client) -> Listing:
        nonlocal revision
        if revision != catalog.revision or len(known) > _REMEMBERED:
            revision = catalog.revision
            known.clear()
        scope, hidden = catalog.scenes.scope(client.scene), runtime.hidden_from(client.caller)
        key = (
            client.caller.roles,
            hidden.key,
            scope,
            client.on_demand,
            client.portable_names,
            client.shows_apps,
        )
        if key not in known:
            known[key] = Listing(runtime, client, scope, hidden)
        return known[key]

    return listing


def mcp_sources(runtime: Runtime) -> list[McpSource]:
    return [source for source in runtime.sources if isinstance(source, McpSource)]


def _is_in_service(tool: ToolVersion) -> bool:
    return tool.shared.enabled and not tool.state.held and tool.state.unhealthy is None
