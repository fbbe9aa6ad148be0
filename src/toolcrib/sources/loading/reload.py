"""One reload: everything is built and checked beside what is served, and then takes its place at once."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from toolcrib.base.errors import ToolcribError
from toolcrib.engine.call.results import RESULT_TOOL
from toolcrib.engine.catalog.catalog import refuse_duplicates
from toolcrib.engine.catalog.scenes import Scenes
from toolcrib.engine.runtime import Runtime
from toolcrib.policy.coverage import CompiledPolicy
from toolcrib.sources.config import Config
from toolcrib.sources.loading.agent_source import agent_source, agent_tables
from toolcrib.sources.loading.sources import Local, Remote, naming, open_source
from toolcrib.sources.loading.tables import check_names, read_middleware, read_scenes
from toolcrib.tools.definitions.options import OPTIONS
from toolcrib.tools.definitions.tool import ToolVersion

if TYPE_CHECKING:
    from toolcrib.sources.imported_tools import ImportedTools


class Loaded(NamedTuple):
    """What came from the config. Whatever else the registry has came from code, and a reload leaves it."""

    sources: dict[str, Local | Remote]
    scenes: Scenes
    layers: int
    """So many of the outermost middleware."""


class Reload(ExitStack):
    """Leaving it without `apply` ends the connections that it made."""

    def __init__(self, runtime: Runtime, config: Config, before: Loaded) -> None:
        super().__init__()
        self.retired: list[Remote] = []
        self._runtime, self._config, self._before = runtime, config, before
        self._sources: dict[str, Local | Remote] = {}
        self._drafts: dict[str, ImportedTools] = {}
        self._old: list[ToolVersion] = []
        self._new: list[ToolVersion] = []
        self._connections = self.enter_context(ExitStack())

    def prepare(self) -> dict[str, list[str]]:
        """Raises `ToolcribError`, or names the tools that will be added, changed and removed."""
        config, catalog = self._config, self._runtime.catalog
        self.policy, self._layers = CompiledPolicy(config.policy()), read_middleware(config)
        self._open_sources()
        self._sources |= agent_source(config, self.policy)
        for source in _remotes(self._before.sources) + _remotes(self._sources):
            self.enter_context(source.upstream.lock)  # From here on, no upstream's own change comes between.
        tools = self._build_tools()
        self._scenes = read_scenes(config, tools)
        upstreams = [source.upstream for source in _remotes(self._sources)]
        served = {tool.name: tool for tool in tools}
        self._unknown, self._problems = check_names(config, self.policy, served, upstreams, catalog)
        catalog.number(self._new, self._holds)
        old, new = ({tool.name: tool for tool in each} for each in (self._old, self._new))
        return {
            "added": [name for name in new if name not in old],
            "changed": [name for name in new if name in old and _differ(old[name], new[name])],
            "removed": [name for name in old if name not in new],
        }

    def apply(self) -> Loaded:
        runtime, before, catalog = self._runtime, self._before, self._runtime.catalog
        upstreams = [source.upstream for source in _remotes(self._sources)]
        self._connections.pop_all()
        self.retired = [source for source in _remotes(before.sources) if source.upstream not in upstreams]
        for source in self.retired:
            source.upstream.retire()
        with runtime.changing():
            runtime.registrar.use_policy(self.policy, self._unknown)
            runtime.middleware[: before.layers] = self._layers
            runtime.sources = list(upstreams)
            catalog.agent_tables = agent_tables(self._config)
            runtime.registrar.exchange(self._old, self._new)
            for name, each in self._sources.items():
                if isinstance(each, Local):
                    each.tools = [catalog.registered(tool.name, tool.version) or tool for tool in each.tools]
                elif name in self._drafts:
                    each.upstream.adopt(self._drafts[name])
            catalog.exchange_scenes(before.scenes, self._scenes)
        runtime.registrar.warn(self._problems)
        return Loaded(self._sources, self._scenes, len(self._layers))

    def _open_sources(self) -> None:
        config, connecting = self._config, []
        known = [source.upstream for source in _remotes(self._before.sources)]
        for name in config.table("sources"):
            source = open_source(self._runtime, config, name, self._before.sources.get(name), standby=True)
            self._sources[name] = source
            if isinstance(source, Remote) and source.upstream not in known:
                self._connections.callback(source.upstream.close)
                connecting.append(source.upstream)
        for upstream in connecting:
            upstream.wait()
            if upstream.problem:  # A slip in its address must not replace a connection that works.
                raise config.error(f"[sources.{upstream.name}] cannot be used: {upstream.problem}")

    def _build_tools(self) -> list[ToolVersion]:
        """All that there will be. Only those of sources that differ are made anew."""
        before, config = self._before.sources, self._config
        for name, source in before.items():
            if self._sources.get(name) is not source:
                self._old += source.tools
        leaving = set(self._old)
        tools = [tool for tool in self._runtime.catalog.everything() if tool not in leaving]
        changed = {name: each for name, each in self._sources.items() if each is not before.get(name)}
        # Local ones first: an upstream's tool whose name is taken is skipped, and a local one is an error.
        for name, source in sorted(changed.items(), key=lambda item: isinstance(item[1], Remote)):
            with naming(config, name):
                if isinstance(source, Remote):
                    taken = {RESULT_TOOL, *(tool.name for tool in tools)}
                    self._drafts[name] = source.upstream.draft(source.settings, taken)
                    fresh = self._drafts[name].tools
                else:
                    fresh = source.tools
                    refuse_duplicates(fresh, [*tools, self._runtime.result_tool])
                    _keep_bound_handlers(before[name].tools if name in before else [], fresh)
            tools += fresh
            self._new += fresh
        return tools

    def _holds(self, accepted: ToolVersion, proposed: ToolVersion) -> bool:
        draft = next((each for each in self._drafts.values() if proposed in each.tools), None)
        return draft is not None and draft.holds(accepted, proposed)


def _remotes(sources: dict[str, Local | Remote]) -> list[Remote]:
    return [source for source in sources.values() if isinstance(source, Remote)]


def _differ(old: ToolVersion, new: ToolVersion) -> bool:
    was, now = old.spec.options, new.spec.options
    return old.version != new.version or any(getattr(was, name) != getattr(now, name) for name in OPTIONS)


def _keep_bound_handlers(old: list[ToolVersion], new: list[ToolVersion]) -> None:
    """Code gave a file's definitions their handlers, and will not do so again."""
    bound = {(tool.name, tool.spec.options.version): tool.spec for tool in old if tool.spec.handler}
    for tool in new:
        definition, handler, options = tool.spec
        if handler is None and (spec := bound.get((tool.name, options.version))):
            if spec.definition.fingerprint != definition.fingerprint:
                raise ToolcribError(
                    f"code has bound a handler to {tool.name}, so changing it needs a restart."
                )
            redact = tuple(dict.fromkeys([*options.redact, *spec.options.redact]))  # Its hints may add some.
            tool.spec = spec._replace(options=replace(options, redact=redact))
