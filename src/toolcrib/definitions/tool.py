"""A registered tool, and what this process knows of its condition."""

import time
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from toolcrib.calls import Principal, RiskLevel
from toolcrib.definitions.definition import Definition, Handler, Schema
from toolcrib.definitions.options import Options


@dataclass(slots=True)
class Stats:
    """Counts of this process. `calls` reached the handler, and `errors` of them did not end `ok`."""

    calls: int = 0
    errors: int = 0
    refusals: int = 0
    total_latency_ms: float = 0
    max_latency_ms: float = 0

    @property
    def mean_latency_ms(self) -> float:
        return self.total_latency_ms / self.calls if self.calls else 0


@dataclass(slots=True)
class Shared:
    """What all versions of one name have in common."""

    enabled: bool = True
    has_cut_results: bool = False
    stats: Stats = field(default_factory=Stats)


@dataclass(slots=True)
class Condition:
    """Why one version may be out of service."""

    held: bool = False
    unhealthy: str | None = None
    failures: int = 0
    open_until: float = 0
    """When the breaker lets a trial call through, on the monotonic clock; 0 while it is closed."""


class Tool:
    """One version of a tool. Made by `ToolRegistry.register`."""

    __slots__ = (
        "_chain",
        "_condition",
        "_created",
        "_definition",
        "_handler",
        "_options",
        "_shared",
        "_version",
    )

    def __init__(self, definition: Definition, handler: Handler | None, options: Options) -> None:
        self._definition = definition
        self._handler = handler
        self._options = options
        self._version = options.version or ""
        self._created = time.time()
        self._shared = Shared()
        self._condition = Condition()
        self._chain: Any = None  # The pipeline keeps its composed steps here.

    @property
    def name(self) -> str:
        return self._definition.name

    @property
    def description(self) -> str:
        return self._definition.description

    @property
    def parameters(self) -> Schema:
        """A copy of the JSON Schema that is shown and enforced."""
        return deepcopy(self._definition.parameters)

    @property
    def version(self) -> str:
        return self._version

    @property
    def risk(self) -> RiskLevel:
        return self._options.risk

    @property
    def groups(self) -> tuple[str, ...]:
        return self._options.group

    @property
    def roles(self) -> tuple[str, ...]:
        return self._options.roles

    @property
    def enabled(self) -> bool:
        return self._shared.enabled

    @property
    def created_at(self) -> datetime:
        """When this version was first registered with the store."""
        return datetime.fromtimestamp(self._created, UTC)

    @property
    def stats(self) -> Stats:
        return replace(self._shared.stats)

    @property
    def outage(self) -> str | None:
        """Why the tool is out of the lists and refuses calls, or None while it is in service."""
        condition = self._condition
        if not self._shared.enabled:
            return "it is disabled; try again once an operator has enabled it"
        if condition.held:
            return "its definition changed and is held for review; try again once an operator has accepted it"
        if condition.unhealthy is not None:
            return "it is unhealthy; try again once it has recovered"
        if condition.open_until and (left := condition.open_until - time.monotonic()) > 0:
            return f"it failed {condition.failures} times in a row; try again in {int(left) + 1} seconds"
        return None

    def _permits(self, principal: Principal) -> bool:
        roles = self._options.roles
        for role in principal.roles:
            if role in roles:
                return True
        return not roles

    def __repr__(self) -> str:
        return f"Tool({self.name!r}, version={self._version!r}, risk={self.risk.value!r})"


def tool_data(tool: Tool) -> dict[str, Any]:
    """A tool as JSON data, for the command line and REST. It shares the schema: do not change it."""
    options = tool._options
    plain = (
        "timeout_seconds",
        "retries",
        "idempotent",
        "background",
        "resident",
        "examples",
        "max_result_chars",
    )
    return {
        "name": tool.name,
        "description": tool.description,
        "parameters": tool._definition.parameters,
        "version": tool.version,
        "risk": tool.risk.value,
        "groups": tool.groups,
        "roles": tool.roles,
        "rate_limit": options.rate_limit and "{}/{} seconds".format(*options.rate_limit),
        **{name: getattr(options, name) for name in plain},
        "enabled": tool.enabled,
        "outage": tool.outage,
        "created_at": tool.created_at.isoformat(),
        "stats": asdict(tool._shared.stats),
    }
