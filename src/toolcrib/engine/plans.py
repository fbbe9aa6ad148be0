"""Each tool's plan, worked out at its first call, and again after any change."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from toolcrib.base.limits import Limits
from toolcrib.base.threads import ForkAware
from toolcrib.engine.call.plan import Plan
from toolcrib.engine.call.results import RESULT_TOOL
from toolcrib.engine.call.view import Middleware
from toolcrib.engine.catalog import agent_tools
from toolcrib.engine.catalog.catalog import Catalog
from toolcrib.policy.coverage import CompiledPolicy, Coverage
from toolcrib.policy.names import Unknown
from toolcrib.tools.definitions.options import read_options
from toolcrib.tools.definitions.overrides import may_name
from toolcrib.tools.definitions.tool import ToolVersion


class Plans(ForkAware):
    """Change its policy, middleware and masks only while it is `changing`."""

    def __init__(
        self,
        policy: CompiledPolicy,
        unknown: Unknown,
        catalog: Catalog,
        limits: Limits,
        *,
        shares_rates: bool,
    ) -> None:
        self.policy, self.unknown = policy, unknown
        self.layers: list[Middleware] = []
        self.masks: frozenset[str] = frozenset()
        self._catalog, self._limits, self._shares_rates = catalog, limits, shares_rates
        self._revision = 0
        super().__init__()

    def _reset(self) -> None:
        self._changing = threading.Lock()

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Around a change of policy, middleware or tools. A call sees all of it, or none."""
        with self._changing:
            self._revision += 1
            yield

    def of(self, tool: ToolVersion) -> Plan:
        plan: Plan | None = tool.plan
        while plan is None or plan.spec is not tool.spec or plan.revision != self._revision:
            with self._changing:
                revision, layers = self._revision, tuple(self.layers)
            plan = Plan(
                tool, self.coverage(tool), layers, self._limits, revision, shares_rates=self._shares_rates
            )
            if asked := plan.coverage.dependencies.labels & self.policy.tightening:
                plan.labelled = {
                    (name, each) for name, own in self._labels() for each in own if each in asked
                }
            tool.plan = plan
        return plan

    def _labels(self) -> Iterator[tuple[str, Iterable[str]]]:
        """By tool, or by pattern for a coding agent's, which need no registering."""
        for tool in self.unknown.tools():
            yield tool.name, tool.spec.options.labels
        for key, table in (self._catalog.agent_tables or {}).items():
            if "labels" in table and may_name(key, agent_tools.SOURCE):
                yield key, read_options(key, {"labels": table["labels"]}).labels

    def is_current(self, plan: Plan) -> bool:
        return plan.revision == self._revision

    def for_permit(self, tool: ToolVersion, arguments: object) -> Plan:
        """No schema says which of a coding agent's arguments are secret, so they go by their names."""
        plan = self.of(tool).for_permits
        names = agent_tools.secret_names(arguments) if tool.name.startswith(agent_tools.PREFIX) else ()
        return plan.redacting(names) if names else plan

    def coverage(self, tool: ToolVersion) -> Coverage:
        # Asking after a call must not need an approval or a quota of its own.
        if tool.name == RESULT_TOOL:
            return Coverage(self.policy)
        coverage = self.policy.coverage(tool)
        if self.unknown.names or self.masks:
            return replace(coverage, mistakes=tuple(self.unknown.mistakes(tool)), masks=self.masks)
        return coverage
