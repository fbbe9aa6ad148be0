"""The tools of one process, and the version that it serves of each.

Calls read `serving` without a lock and never the store. `refresh` brings in other processes' changes.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from toolcrib.base import reasons
from toolcrib.base.calls import Principal
from toolcrib.base.errors import DefinitionError, NotFoundError, ToolcribError
from toolcrib.base.messages import Reason
from toolcrib.base.threads import ForkAware
from toolcrib.engine.catalog import agent_tools
from toolcrib.engine.catalog.scenes import Scenes
from toolcrib.policy.visibility import Hidden
from toolcrib.store.versions import Hold, Setting, Versions
from toolcrib.tools.definitions.marking import guards_of
from toolcrib.tools.definitions.notebooks import current_cell
from toolcrib.tools.definitions.overrides import Tables
from toolcrib.tools.definitions.tool import ToolVersion, no_such_tool, tool_data

Listener = Callable[[str, ToolVersion | None], None]
"""Told, under the lock, of a name whose listing may have changed, and of the version now served."""

_UNTOUCHED = Setting()


class Catalog(ForkAware):
    def __init__(self, versions: Versions) -> None:
        super().__init__()
        self._versions = versions
        self._registered: dict[
            str, dict[str, ToolVersion]
        ] = {}  # By name, then version, in the order registered.
        self._settings, self._seen = versions.settings(0)
        self._cells: dict[tuple[str, str], object] = {}  # The notebook cell that registered a version.
        self._listeners: list[Listener] = []
        self.serving: dict[str, ToolVersion] = {}
        self.unlisted: dict[str, ToolVersion] = {}
        """The same for what has versions and guards, but is not offered: see `Definition.is_listed`."""
        self.scenes = Scenes()
        self.agent_tables: Tables | None = {}
        """The config's options for a coding agent's tools. None if a source has their prefix."""
        self.revision = 0
        """Grows whenever a list of tools may have changed."""

    def _reset(self) -> None:
        self._lock = threading.RLock()

    def add(self, tools: Sequence[ToolVersion], *, replace: bool = False, hold: Hold | None = None) -> None:
        """Register all of `tools`, or none. With `replace`, each takes the place of its earlier versions."""
        with self._lock:
            cell = current_cell()
            if not replace:
                refuse_duplicates(tools, self._staying(tools, cell))
            self._versions.number(tools, hold)
            for tool in tools:
                if current := self.find(tool.name):
                    tool.shared = current.shared
                if replace:
                    for each in self._registered.get(tool.name, {}).values():
                        each.state.held |= each.version != tool.version  # Older tool sets still hold it.
                    self._registered[tool.name] = {}
                own = self._registered.setdefault(tool.name, {})
                if (old := own.pop(tool.version, None)) and self._is_of_earlier_cell(old, cell):
                    old.spec = tool.spec  # Tool sets made in other cells still hold it.
                own[tool.version] = tool
                if cell:
                    self._cells[tool.name, tool.version] = cell
                for group in tool.groups:
                    self.scenes.groups.setdefault(group, "")
                self._serve(tool.name)

    def number(self, tools: Sequence[ToolVersion], hold: Hold) -> None:
        """Give tools their versions, as `exchange` needs, without serving them."""
        self._versions.number(tools, hold)

    def exchange(self, old: Sequence[ToolVersion], new: Sequence[ToolVersion]) -> list[ToolVersion]:
        """Serve `new` in place of `old`, and return them as they are registered.

        A version that stays takes the new specification in place. So it keeps its breaker and its waiting
        calls, and a tool set made earlier cannot call it with the old guards.
        """
        with self._lock:
            registered = [self._take_in(tool) for tool in new]
            for tool in set(old).difference(registered):
                own = self._registered.get(tool.name, {})
                if list(own.values()) == [tool]:
                    self.remove(tool.name)
                elif own.get(tool.version) is tool:
                    del own[tool.version]
                    self._serve(tool.name)
                    tool.state.held = True  # Older tool sets still hold it.
            self.changed("")  # Even with the same tools: lists also show what the policy does to them.
            return registered

    def _take_in(self, tool: ToolVersion) -> ToolVersion:
        own = self._registered.setdefault(tool.name, {})
        if same := own.get(tool.version):
            same.spec, tool = tool.spec, same
        elif own:
            last = next(reversed(own.values()))
            tool.shared = last.shared
            tool.state = replace(last.state, held=tool.state.held, unhealthy=None)  # Its breaker goes on.
        own[tool.version] = tool
        self._serve(tool.name)
        return tool

    def exchange_scenes(self, old: Scenes, new: Scenes) -> None:
        """The same for a config's groups and scenes. Those that code added stay."""
        with self._lock:
            scenes, tools = self.scenes, self.everything()
            scenes.removed |= {*old.groups, *old.scenes}
            groups = {name: text for name, text in scenes.groups.items() if name not in old.groups}
            scenes.groups = {group: "" for tool in tools for group in tool.groups} | groups | new.groups
            for name, members in new.scenes.items():
                self.add_scene(name, members)
            for name in old.scenes.keys() - new.scenes.keys():
                self.add_scene(name, ())  # So that its clients hear.
                del scenes.scenes[name]

    def everything(self) -> list[ToolVersion]:
        """Every version that is registered here."""
        with self._lock:
            return [tool for own in self._registered.values() for tool in own.values()]

    def bind(self, name: str, version: str | None, bind: Callable[[ToolVersion], None]) -> ToolVersion:
        """Give a version its handler: the one named, or else the last that was registered here."""
        with self._lock:
            self.get(name)
            own = self._registered[name]
            tool = self.latest(name) if version is None else self.get(name, version)
            bind(tool)
            self._versions.note_handler(name)
            if tool.version not in own:  # It was only in the store. It does not become the one served.
                self._registered[name] = {tool.version: tool, **own}
            self._serve(name)
            return tool

    def remove(self, name: str) -> None:
        with self._lock:
            self.get(name).shared.enabled = False  # ToolVersion sets made earlier still hold it.
            del self._registered[name], (self.serving if name in self.serving else self.unlisted)[name]
            self.changed(name)

    def add_scene(self, name: str, groups: Iterable[str]) -> None:
        with self._lock:
            is_known = name in (*self.scenes.scenes, *self.scenes.groups)
            before = self.scenes.scope(name) if is_known else None
            self.scenes.add_scene(name, groups)
            if before is not None:  # Someone may have listed it.
                moved = before.symmetric_difference(self.scenes.scenes[name])
                for tool in list(self.serving.values()):
                    if not moved.isdisjoint(tool.groups):
                        self.changed(tool.name)

    def find(self, name: str) -> ToolVersion | None:
        """The version in use, listed or not."""
        return self.serving.get(name) or self.unlisted.get(name)

    def for_permits(self, name: str) -> ToolVersion | None:
        """`find`. An agent's tool needs no registering, so that callers cannot fill the store with names."""
        tool = self.find(name)
        if tool is None and name.startswith(agent_tools.PREFIX) and self.agent_tables is not None:
            with suppress(DefinitionError):
                return agent_tools.agent_tool(name, self.agent_tables)
        return tool

    def has_handler(self, name: str) -> bool:
        """In any version, and in any process: the tool's results would count the same from each."""
        return self._has_handler_here(name) or self._versions.has_handler(name)

    def _has_handler_here(self, name: str) -> bool:
        return any(tool.spec.handler for tool in list(self._registered.get(name, {}).values()))

    def get(self, name: str, version: str | None = None) -> ToolVersion:
        if (tool := self.find(name)) is None:
            raise NotFoundError(no_such_tool(str(name), list(self.serving)))
        if version is None:
            return tool
        if found := self._registered.get(name, {}).get(str(version)):
            return found
        history = {each.version: each for each in self.history(name)}
        if str(version) not in history:
            raise NotFoundError(f"Tool {name!r} has no version {version!r}. It has: {', '.join(history)}.")
        return history[str(version)]

    def history(self, name: str) -> list[ToolVersion]:
        """Every version in the store, oldest first; with its handler where this process has it."""
        stored = self._versions.history(name)
        if not stored:
            self.get(name)
        own = self._registered.get(name, {})
        return [own.get(tool.version) or self._with_own_options(tool) for tool in stored]

    def history_data(self, name: str) -> list[dict[str, Any]]:
        """`history` as JSON data, with the state of each version here."""
        served, pinned = self.find(name), self.pinned(name)
        return [
            tool_data(tool)
            | {
                "served": served is not None and tool.version == served.version,
                "pinned": tool.version == pinned,
                "held": tool.state.held,
                "has_handler": tool.spec.handler is not None,
            }
            for tool in self.history(name)
        ]

    def has_had(self, name: str) -> bool:
        """Whether any process on this store ever registered the name."""
        return bool(self._versions.history(name))

    def runnable(self, name: str, version: str) -> ToolVersion | Reason:
        """The version that a stored call is bound to, or why this process cannot run it."""
        tool = self.registered(name, version)
        if (pinned := self.pinned(name)) and pinned != version:
            return reasons.ROLLED_BACK(version=version, pinned=pinned)
        if tool is None or tool.spec.handler is None:
            return reasons.NO_HANDLER_HERE(version=version)
        if tool.spec.handler.is_direct_only:
            return reasons.DIRECT_ONLY()
        return tool.outage(for_all=True) or tool

    def registered(self, name: str, version: str) -> ToolVersion | None:
        return self._registered.get(name, {}).get(version)

    def latest(self, name: str) -> ToolVersion:
        """The version that is served unless another is pinned."""
        return next(reversed(self._registered[name].values()))

    def is_withdrawn(self, tool: ToolVersion) -> bool:
        """Whether it was held, and its upstream has since gone back or moved on."""
        return tool.state.held and self.registered(tool.name, tool.version) is None

    def within(self, scene: str | None, group: str | None = None) -> list[ToolVersion]:
        """Every tool of a scene or group, whoever may call it and whether or not it is in service."""
        scope = self.scenes.scope(scene, group)
        return [tool for tool in list(self.serving.values()) if tool.is_within(scope)]

    def pinned(self, name: str) -> str | None:
        return self._settings.get(name, _UNTOUCHED).pinned or None

    def offer(
        self, principal: Principal, scope: frozenset[str] | None, hidden: Hidden
    ) -> Callable[[ToolVersion], bool]:
        """A test for the tools that this caller is shown."""
        hides_any = bool(hidden)
        return lambda tool: (  # It runs for every tool, so it calls only what it must.
            (scope is None or tool.is_within(scope))
            and (not tool.spec.options.roles or tool.permits(principal))
            and tool.outage(principal) is None
            and not (tool.spec.handler and tool.spec.handler.is_direct_only)
            and not (hides_any and tool in hidden)
        )

    def change(self, name: str, kind: str, by: Principal | None, version: str = "") -> None:
        """Enable, disable, roll back, unpin or accept a tool, or close its breaker, for every process."""
        if by and by.tenant is not None:  # Tools are common to all tenants.
            raise ToolcribError(reasons.OUTSIDE_TENANT(id=by.id, tenant=by.tenant))
        tool = self.get(name, version or None)
        if kind == "rollback" and tool.spec.handler is None:
            raise ToolcribError(reasons.CANNOT_ROLL_BACK(name=name, version=version))
        if kind == "accept" and self.is_withdrawn(tool):  # It could come back at any time, unannounced.
            raise ToolcribError(reasons.VERSION_WITHDRAWN(name=name, version=version))
        self._versions.change(
            name, kind, by.id if by else "", version, is_bare=not self._has_handler_here(name)
        )
        self.refresh()

    def refresh(self) -> None:
        settings, latest = self._versions.settings(self._seen)
        if not settings:  # Leases are renewed on this thread, so it must not wait out a long registration.
            return
        with self._lock:
            if latest <= self._seen:
                return
            self._settings |= settings
            for name in settings.keys() & self._registered.keys():
                for tool in self._registered[name].values():
                    tool.state.held &= tool.version in settings[name].held
                    tool.state.failures, tool.state.open_until = 0, 0  # An operator has had a look.
                self._serve(name)
            self._seen = latest  # Last, since serving a pinned version may fail to read the store.

    def subscribe(self, listener: Listener) -> None:
        """Tell `listener` of every tool now served, and of every later change."""
        with self._lock:
            for name, tool in self.serving.items():
                listener(name, tool)
            self._listeners.append(listener)

    def changed(self, name: str) -> None:
        with self._lock:
            self.revision += 1
            for listener in self._listeners:
                listener(name, self.serving.get(name))

    def _serve(self, name: str) -> None:
        own, setting = self._registered[name], self._settings.get(name, _UNTOUCHED)
        tool = own.get(setting.pinned) if setting.pinned else next(reversed(own.values()))
        if tool is None:
            stored = next(each for each in self._versions.history(name) if each.version == setting.pinned)
            tool = self._with_own_options(stored)
        tool.shared.enabled = setting.enabled
        is_listed = tool.spec.definition.is_listed
        (self.serving if is_listed else self.unlisted)[name] = tool
        (self.unlisted if is_listed else self.serving).pop(name, None)
        self.changed(name)

    def _with_own_options(self, stored: ToolVersion) -> ToolVersion:
        """Give a version that is only in the store the options of the one registered here."""
        if own := self._registered.get(stored.name):
            latest = next(reversed(own.values()))
            options = replace(latest.spec.options, version=stored.version, risk=stored.risk, examples=())
            definition = replace(stored.spec.definition, is_listed=latest.spec.definition.is_listed)
            stored.spec = stored.spec._replace(definition=definition, options=options)
            stored.shared = latest.shared
        return stored

    def _is_of_earlier_cell(self, tool: ToolVersion, cell: object) -> bool:
        return cell is not None and self._cells.get((tool.name, tool.version), cell) is not cell

    def _staying(self, tools: Sequence[ToolVersion], cell: object) -> Iterator[ToolVersion]:
        """Their namesakes, but for those of a cell that is run again or of a function that they guard."""
        for new in tools:
            for old in self._registered.get(new.name, {}).values():
                was, now = old.spec.handler, new.spec.handler
                is_own_guard = was and now and was.guard in guards_of(now.function)
                if not is_own_guard and not self._is_of_earlier_cell(old, cell):
                    yield old


def refuse_duplicates(tools: Sequence[ToolVersion], beside: Iterable[ToolVersion]) -> None:
    versions: dict[str, set[str | None]] = {}
    for tool in beside:
        versions.setdefault(tool.name, set()).add(tool.version or tool.spec.options.version)
    for tool in tools:
        taken, label = versions.setdefault(tool.name, set()), tool.spec.options.version
        if taken and (label is None or label in taken):
            what = f"Version {label!r} of tool" if label else "Tool"
            raise DefinitionError(
                f"{what} {tool.name!r} is already registered. Use another name, or a new version=."
            )
        taken.add(label)
