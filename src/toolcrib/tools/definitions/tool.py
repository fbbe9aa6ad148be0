"""A tool: its frozen specification, its changing state, and the public view of both."""

import time
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from toolcrib.base import clock, reasons
from toolcrib.base.calls import Principal, RiskLevel, identity
from toolcrib.base.messages import Reason
from toolcrib.base.text import did_you_mean
from toolcrib.tools.definitions.definition import Definition, Handler, Schema
from toolcrib.tools.definitions.options import Options, published_options


class ToolSpec(NamedTuple):
    """What a version is. Binding a handler gives the version a new one."""

    definition: Definition
    handler: Handler | None
    options: Options


@dataclass(slots=True)
class Stats:
    """What this process has counted for one tool, over all its versions."""

    calls: int = 0
    """The calls that reached the handler."""
    errors: int = 0
    """Those of `calls` that did not end `ok`."""
    refusals: int = 0
    """The calls that were refused before the handler ran."""
    total_latency_ms: float = 0
    """The time that `calls` took together."""
    max_latency_ms: float = 0
    """The time that the slowest took."""

    @property
    def mean_latency_ms(self) -> float:
        """0 until there has been a call."""
        return self.total_latency_ms / self.calls if self.calls else 0


@dataclass(slots=True, eq=False, repr=False)
class SharedState:
    """What all versions of one name have in common."""

    enabled: bool = True
    has_cut_results: bool = False
    stats: Stats = field(default_factory=Stats)


@dataclass(slots=True, eq=False, repr=False)
class VersionState:
    """Why one version may be out of service."""

    held: bool = False
    unhealthy: Reason | None = None
    failures: int = 0
    open_until: float = 0
    """When the breaker lets a trial call through, on the monotonic clock; 0 while it is closed."""
    open_for: Principal | None = None
    """The one caller whose failures opened the breaker, and whom alone it keeps out."""

    def breaker_spares(self, caller: Principal) -> bool:
        return self.open_for is not None and identity(self.open_for) != identity(caller)


class ToolVersion:
    """One version of a tool, as toolcrib's own code holds it. Users get its `view`."""

    __slots__ = ("_view", "created_at", "name", "plan", "shared", "spec", "state", "version")

    def __init__(self, definition: Definition, handler: Handler | None, options: Options) -> None:
        self.spec = ToolSpec(definition, handler, options)
        self.name = definition.name
        # The store has the last word on these two, when the tool is registered.
        self.version = options.version or ""
        self.created_at = clock.now()
        self.shared = SharedState()
        self.state = VersionState()
        self.plan: Any = None
        """The engine keeps here what its calls go through."""
        self._view: Tool | None = None

    @property
    def view(self) -> "Tool":
        if self._view is None:
            self._view = Tool(self)
        return self._view

    @property
    def description(self) -> str:
        return self.spec.definition.description

    @property
    def risk(self) -> RiskLevel:
        return self.spec.options.risk

    @property
    def groups(self) -> tuple[str, ...]:
        return self.spec.options.group

    @property
    def takes_deps(self) -> bool:
        return self.spec.handler is not None and self.spec.handler.takes_deps

    def outage(self, caller: Principal | None = None, *, for_all: bool = False) -> Reason | None:
        """Why the tool is out of the lists and refuses calls, or None while it is in service.

        A breaker that is open for one caller counts, unless `caller` is another or `for_all` is set.
        """
        state = self.state
        if not self.shared.enabled:
            return reasons.DISABLED()
        if state.held:
            return reasons.HELD()
        if state.unhealthy is not None:
            return reasons.UNHEALTHY()
        if state.open_until and (left := state.open_until - time.monotonic()) > 0:
            if state.open_for and (for_all or (caller and state.breaker_spares(caller))):
                return None
            return reasons.BREAKER_OPEN(failures=state.failures, retry_seconds=int(left) + 1)
        return None

    def permits(self, principal: Principal) -> bool:
        roles = self.spec.options.roles
        for role in principal.roles:
            if role in roles:
                return True
        return not roles

    def is_within(self, scope: frozenset[str] | None) -> bool:
        """Whether it is in one of these groups. None stands for every tool."""
        return scope is None or not scope.isdisjoint(self.spec.options.group)


class Tool:
    """A read-only view of one version of a tool, from `ToolRegistry.register`, `get` or a `ToolSet`.

    `enabled`, `stats` and `outage` give the state at the moment when they are read.
    """

    __slots__ = ("_tool",)

    def __init__(self, tool: ToolVersion) -> None:
        self._tool = tool

    @property
    def name(self) -> str:
        """The name that calls and policy entries use, with any prefix. An export may give it an alias."""
        return self._tool.name

    @property
    def description(self) -> str:
        """What the model is told that the tool does."""
        return self._tool.description

    @property
    def parameters(self) -> Schema:
        """A copy of the JSON Schema that is shown and enforced."""
        return deepcopy(self._tool.spec.definition.parameters)

    @property
    def version(self) -> str:
        """The `version` that was given, or else a number that counts up as the definition changes."""
        return self._tool.version

    @property
    def risk(self) -> RiskLevel:
        """Under the default policy, calls of `medium` and `high` risk need approval."""
        return self._tool.risk

    @property
    def groups(self) -> tuple[str, ...]:
        """The groups that it is in, by which scenes choose tools."""
        return self._tool.groups

    @property
    def roles(self) -> tuple[str, ...]:
        """A caller needs any one of these. With none, anyone may call."""
        return self._tool.spec.options.roles

    @property
    def labels(self) -> tuple[str, ...]:
        """Names that policy entries match, such as `"untrusted"`."""
        return self._tool.spec.options.labels

    @property
    def enabled(self) -> bool:
        """False from `ToolRegistry.disable` until `enable`, for every version."""
        return self._tool.shared.enabled

    @property
    def created_at(self) -> datetime:
        """When this version was first registered with the store."""
        return datetime.fromtimestamp(self._tool.created_at, UTC)

    @property
    def stats(self) -> Stats:
        """A copy of this process's counts of calls, errors and latency."""
        return replace(self._tool.shared.stats)

    @property
    def outage(self) -> str | None:
        """Why the tool is out of the lists and refuses calls, or None while it is in service."""
        return str(why) if (why := self._tool.outage()) else None

    def __repr__(self) -> str:
        return f"Tool({self.name!r}, version={self.version!r}, risk={self.risk.value!r})"


def stand_in(name: str) -> ToolVersion:
    """For the record of a call to a tool that this process does not have."""
    return ToolVersion(Definition(name, "", {"type": "object"}, ""), None, Options())


def version_of(tool: Tool) -> ToolVersion:
    return tool._tool  # noqa: SLF001 - the one place where a Tool hands over what it shows


def shown_data(tool: ToolVersion) -> dict[str, Any]:
    """A copy of what a model that finds the tool reads of it."""
    entry = {"name": tool.name, "description": tool.description, "parameters": tool.view.parameters}
    examples = [dict(example) for example in tool.spec.options.examples]
    return entry | ({"examples": examples} if examples else {})


def tool_data(tool: ToolVersion) -> dict[str, Any]:
    """A tool as JSON data, for the command line and REST. It shares the schema: do not change it."""
    return {
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.spec.definition.parameters,
        "version": tool.version,
        "groups": tool.groups,
        **published_options(tool.spec.options),
        "enabled": tool.shared.enabled,
        "outage": tool.view.outage,
        "created_at": tool.view.created_at.isoformat(),
        "stats": asdict(tool.shared.stats),
    }


def no_such_tool(name: str, known: list[str]) -> Reason:
    return reasons.NO_SUCH_TOOL(name=name[:200], hint=did_you_mean(name, known))
