"""What a config has put into one registry, and replacing that with what the file says now."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from toolcrib.base import reasons
from toolcrib.base.errors import StoreError, ToolcribError, log
from toolcrib.base.messages import Reason
from toolcrib.base.threads import ForkAware
from toolcrib.engine.runtime import Runtime
from toolcrib.policy import versions
from toolcrib.sources.config import Config, read_config
from toolcrib.sources.loading.agent_source import agent_source, agent_tables
from toolcrib.sources.loading.reload import Loaded, Reload
from toolcrib.sources.loading.sources import Local, Remote, naming, open_source
from toolcrib.sources.loading.tables import check_names, read_middleware, read_scenes
from toolcrib.store.log.events import add_event

_RELOADED = ("sources", "tools", "groups", "scenes", "policy", "middleware")


class Loader(ForkAware):
    def __init__(self, runtime: Runtime, config: Config) -> None:
        """Add the config's tools, groups, scenes and middleware. An upstream that is down may come later."""
        super().__init__()
        self.checks: list[Callable[[Any], object]] = [Config.registry_settings, Config.store, Config.local]
        """Each is given a reloaded config, and raises if the next start would refuse it."""
        self._runtime, self._first = runtime, config
        self._retired: list[Remote] = []
        self._is_closed = False
        runtime.store.writer.notes_gaps = True
        layers, catalog = read_middleware(config), runtime.catalog
        sources: dict[str, Local | Remote] = {}
        for name in config.table("sources"):
            catalog.scenes.groups[name] = ""
            source = sources[name] = open_source(runtime, config, name)
            if isinstance(source, Remote):
                runtime.sources.append(source.upstream)
            else:
                with naming(config, name):
                    runtime.registrar.add(source.tools)
        catalog.agent_tables = agent_tables(config)
        for name, source in agent_source(config, runtime.policy).items():
            runtime.registrar.add(source.tools)
            sources[name] = source
        for upstream in runtime.sources:
            upstream.wait()
        served = {tool.name: catalog.get(tool.name) for tool in catalog.everything()}
        scenes = read_scenes(config, catalog.everything())
        catalog.scenes.groups |= scenes.groups
        catalog.scenes.scenes |= scenes.scenes
        unknown, problems = check_names(config, runtime.policy, served, runtime.sources, catalog)
        runtime.registrar.warn(problems)
        with runtime.changing():
            # An upstream may have come up meanwhile.
            runtime.registrar.use_policy(runtime.policy, unknown.after(catalog.everything()))
            runtime.middleware[:0] = layers
        self._loaded = Loaded(sources, scenes, len(layers))

    def _reset(self) -> None:
        self._lock = threading.Lock()

    def reload(self, by: str) -> dict[str, list[str]]:
        """Apply all that the file now says, or raise `ToolcribError` and change nothing. Blocks."""
        with self._lock:
            if self._is_closed:
                raise ToolcribError("This registry is closed.")
            try:
                return self._reload(by)
            except ToolcribError as error:
                why = reasons.RELOAD_REFUSED(problem=str(error))
                log.error("%s", why)
                if isinstance(error, StoreError):
                    raise
                with suppress(StoreError):
                    self._record("reload_refused", by, why)
                raise ToolcribError(why) from error

    def close(self) -> None:
        """Wait for a reload under way, and end the connections that were only finishing their calls."""
        with self._lock:
            self._is_closed = True
            for source in self._retired:
                source.upstream.close()

    def _reload(self, by: str) -> dict[str, list[str]]:
        config = read_config(self._first.path)
        if not config.data:  # Applied, it would remove every tool and every guard.
            raise config.error("the file is empty, as it may be while it is being written.")
        for check in self.checks:
            check(config)
        restart = _needing_restart(self._first, config)
        with Reload(self._runtime, config, self._loaded) as reload:
            changes = reload.prepare()
            done = reasons.RELOADED(**{key: len(names) for key, names in changes.items()})
            old, new = self._runtime.policy, reload.policy
            if old.version != new.version:
                self._runtime.registrar.keep_policy(new)
                edits = {
                    key: ", ".join(names) or "-"
                    for key, names in versions.changes(old.text, new.text).items()
                }
                done = reasons.POLICY_RELOADED(tools=done, was=old.version, now=new.version, **edits)
            self._record("reload", by, done)  # The last step that can fail.
            self._loaded = reload.apply()
        self._retired = [each for each in self._retired if not each.upstream.has_ended] + reload.retired
        log.info("%s", done)
        if restart:
            log.warning("These settings take effect only at a restart: %s", ", ".join(restart))
        return changes | {"needs_restart": restart}

    def _record(self, kind: str, by: str, detail: Reason) -> None:
        with self._runtime.store.database.transaction() as session:
            add_event(session, kind, tool="", actor=by, detail=detail)


def _needing_restart(first: Config, now: Config) -> list[str]:
    def settings(config: Config) -> dict[str, object]:
        found: dict[str, object] = {}
        for key, value in config.data.items():
            if key not in _RELOADED:
                found |= (
                    {f"{key}.{k}": v for k, v in value.items()} if isinstance(value, dict) else {key: value}
                )
        return found

    old, new = settings(first), settings(now)
    return sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
