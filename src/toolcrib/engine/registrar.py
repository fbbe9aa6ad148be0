"""Changing a registry's tools and policy, each checked against the other."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol

from toolcrib.base.errors import DefinitionError, StoreError, log
from toolcrib.base.threads import Ticker
from toolcrib.engine.call.results import RESULT_TOOL
from toolcrib.engine.catalog import agent_tools
from toolcrib.engine.catalog.catalog import Catalog
from toolcrib.engine.catalog.health import Health
from toolcrib.engine.catalog.references import dangling_scenes
from toolcrib.engine.plans import Plans
from toolcrib.engine.stored.queue import Queue
from toolcrib.policy.checking import Problem, problems, problems_with_tool
from toolcrib.policy.coverage import CompiledPolicy
from toolcrib.policy.names import Unknown
from toolcrib.store import policies
from toolcrib.store.store import Store
from toolcrib.store.versions import Hold
from toolcrib.tools.definitions.tool import ToolVersion


class Source(Protocol):
    """Somewhere that tools are imported from, over a connection that can fail."""

    @property
    def name(self) -> str: ...
    @property
    def problem(self) -> str | None: ...
    @property
    def tried(self) -> bool: ...
    @property
    def may_have_more(self) -> bool:
        """Whether it may have tools that it has not been able to list."""

    def summary(self) -> dict[str, Any]: ...
    def wait(self) -> None:
        """Block until the first attempt to connect has ended. Sources connect side by side until then."""

    def close(self) -> None: ...


class Registrar:
    def __init__(
        self,
        store: Store,
        catalog: Catalog,
        plans: Plans,
        health: Health,
        queue: Queue,
        ticker: Ticker,
        sources: Sequence[Source],
    ) -> None:
        self._store, self._catalog, self._plans, self._sources = store, catalog, plans, sources
        self._health, self._queue, self._ticker = health, queue, ticker
        self._warned: set[Problem] = set()

    def add(self, tools: Sequence[ToolVersion], *, replace: bool = False, hold: Hold | None = None) -> None:
        """Register all of `tools`, or none. See `Catalog.add`."""
        if any(tool.name == RESULT_TOOL for tool in tools):
            raise DefinitionError(f"Tool {RESULT_TOOL!r}: that name is toolcrib's own. Choose another.")
        for tool in () if replace else tools:  # An upstream's change must not take its other tools down.
            for problem in problems_with_tool(self._plans.policy, tool):
                if problem.is_fatal:
                    raise DefinitionError(problem.message)
        self._catalog.add(tools, replace=replace, hold=hold)
        options, watched = [tool.spec.options for tool in tools], self._plans.policy.watched
        if self._plans.unknown.names or any(
            each.mask or watched.intersection(each.labels) for each in options
        ):
            with self._plans.changing():
                self._show_to_policy(tools)
        self._watch(tools)

    def exchange(self, old: Sequence[ToolVersion], new: Sequence[ToolVersion]) -> None:
        """See `Catalog.exchange`. Call it while `Plans.changing`."""
        self._show_to_policy(new)
        for tool in old:
            self._health.forget(tool.name)
        self._watch(self._catalog.exchange(old, new))

    def remove(self, name: str) -> None:
        self._catalog.remove(name)
        self._health.forget(name)

    def keep_policy(self, policy: CompiledPolicy) -> None:
        policies.keep(
            self._store.database, policy.version, policy.text, reads_transcripts=bool(policy.recalled)
        )

    def use_policy(self, policy: CompiledPolicy, unknown: Unknown) -> None:
        """Call it while `Plans.changing`."""
        policy.find_tool = self._catalog.for_permits
        self._plans.policy, self._plans.unknown = policy, unknown
        # Labels and gaps that no entry named are stored with their calls' records.
        with suppress(StoreError):
            self._store.writer.flush()

    def dangling(self) -> list[Problem]:
        """Entries and scenes that name something which nothing has."""
        tools = [*self._catalog.serving.values(), *self._catalog.unlisted.values()]
        absent = tuple(f"{source.name}__" for source in self._sources if source.may_have_more)
        absent += (agent_tools.PREFIX,)
        found = problems(self._plans.policy, self._plans.unknown, tools, absent, self._catalog.has_had)
        return [*dict.fromkeys(found), *dangling_scenes(self._catalog.scenes)]

    def warn(self, problems: Sequence[Problem]) -> None:
        for problem in problems:
            if problem not in self._warned:
                self._warned.add(problem)
                log.warning("%s", problem.message)

    def _show_to_policy(self, tools: Sequence[ToolVersion]) -> None:
        self._plans.unknown = self._plans.unknown.after(tools)
        self._plans.masks |= {mask.name for tool in tools for mask in tool.spec.options.mask}

    def _watch(self, tools: Sequence[ToolVersion]) -> None:
        for tool in tools:
            if check := tool.spec.options.health_check:
                self._health.watch(tool, check)
                self._ticker.start()
            self._queue.has_tools |= tool.spec.options.background
