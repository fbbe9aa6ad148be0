"""A call as it was asked for."""

from dataclasses import dataclass
from typing import Any

from toolcrib.base.calls import Elsewhere, Principal, Progress
from toolcrib.base.drivers import Driver
from toolcrib.base.relay import Relay
from toolcrib.base.scope import Scope
from toolcrib.engine.call.lookup import ForPolicy
from toolcrib.engine.call.plan import Plan


@dataclass(slots=True, eq=False, repr=False)
class Request:
    """It never changes. Freezing it would add a twentieth to the cost of a call."""

    id: str
    plan: Plan
    raw: object
    principal: Principal
    scope: Scope | None
    """None for a call outside any conversation or handler."""
    driver: Driver
    began: float = 0
    """By the performance counter."""
    key: str | None = None
    on_progress: Progress | None = None
    lookup: ForPolicy | None = None
    elsewhere: Elsewhere = Elsewhere()  # noqa: RUF009 - a tuple

    @property
    def name(self) -> str:
        return self.plan.tool.name

    @property
    def relay(self) -> Relay | None:
        relay = self.scope.relay if self.scope else None
        return relay if relay and relay.tool == self.name and not self.lookup else None

    @property
    def deps(self) -> Any:
        """None for a background tool, which outlives the request that they belong to."""
        if self.scope is None or self.plan.options.background:
            return None
        return self.scope.deps_for(self.plan.tool.takes_deps)

    @property
    def has_deps(self) -> bool:
        """For its handler, or for a lookup that judges it."""
        is_given = self.scope and self.scope.deps is not None and not self.plan.options.background
        return bool(is_given and (self.deps is not None or self.plan.looks_up_with_deps))
