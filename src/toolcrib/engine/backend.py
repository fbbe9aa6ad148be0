"""What a registry, a tool set and an agent need of the place where tools run: this process, or a server."""

from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple, Protocol

from toolcrib.base.calls import ANONYMOUS, Elsewhere, Principal, Progress, Result, Status, outcome
from toolcrib.base.drivers import Driver, Threads, Work
from toolcrib.base.limits import Limits
from toolcrib.base.scope import Scope, is_in_handler
from toolcrib.engine.catalog.scenes import Scenes
from toolcrib.engine.stored.calls import Calls
from toolcrib.policy.coverage import Dependencies
from toolcrib.selection.ranking import Ranking
from toolcrib.store.db.database import Database
from toolcrib.tools.definitions.tool import ToolVersion, no_such_tool


class Offered(NamedTuple):
    tools: Iterable[ToolVersion]
    ranking: Ranking
    """For searching among them."""


class Backend(Protocol):
    """`Runtime` and `RemoteBackend` implement it, and tests/contract holds both to it."""

    @property
    def limits(self) -> Limits: ...
    @property
    def threads(self) -> Threads: ...
    @property
    def calls(self) -> Calls: ...
    @property
    def result_tool(self) -> ToolVersion: ...
    @property
    def run_database(self) -> Database:
        """Where an agent keeps its paused runs."""

    @property
    def is_local(self) -> bool:
        """Whether it is a `Runtime`. A client can ask this without loading the engine."""

    @property
    def is_stale(self) -> bool:
        """Whether tool lists come from a cache, because their source cannot be reached."""

    def caller(self, principal: Principal | None) -> Principal:
        """Whose call it is. One that names nobody is the running handler's, or the open conversation's."""

    def scenes(self) -> Scenes: ...
    def served(self) -> Mapping[str, ToolVersion]:
        """The version now served of each tool, whoever may call it."""

    def get(self, name: str, version: str | None) -> ToolVersion: ...
    def versions(self, name: str) -> list[ToolVersion]: ...
    def tools(self, caller: Principal, scene: str | None, group: str | None) -> Offered: ...
    def select(self, caller: Principal, task: str, limit: int, scene: str | None) -> Offered: ...
    def may_pause(self, tool: ToolVersion) -> bool:
        """Whether a call to it may need approval."""

    def dependencies(self, tool: ToolVersion) -> Dependencies:
        """The calls that bear on how its own are judged."""

    def needs_history(self, tool: ToolVersion) -> bool:
        """Whether the policy judges its calls by their conversation, or later calls by its own."""

    def take_labels(self, principal: Principal, tools: Set[str]) -> None:
        """The current conversation has read results of these tools, which came from none of its calls."""

    def add_user_message(self, scope: Scope, text: str | None) -> None:
        """None leaves a gap. Raises if the policy reads user messages, and this one could not be kept."""

    def call(
        self,
        tool: ToolVersion | str,
        arguments: object,
        principal: Principal,
        driver: Driver,
        key: str | None = None,
        on_progress: Progress | None = None,
    ) -> Work[Result]:
        """Where every new call enters: by name for the version now served, or on a tool set's own."""

    def authorize(
        self,
        name: str,
        arguments: object,
        principal: Principal,
        driver: Driver,
        key: str | None,
        elsewhere: Elsewhere,
    ) -> Work[Result]:
        """Start a call that its caller runs."""

    def refuse(
        self,
        tool: ToolVersion | str,
        arguments: object,
        principal: Principal,
        driver: Driver,
        refusal: Result,
    ) -> Work[Result]:
        """Put on record a call that its front end will not run. The name need not be any tool's."""

    def close(self) -> None: ...


def not_found(
    backend: Backend, name: str, arguments: object, principal: Principal, driver: Driver, offered: list[str]
) -> Work[Result]:
    """Refuse a call to a tool that is not among those `offered`."""
    refusal = outcome(Status.NOT_FOUND, no_such_tool(name, offered))
    return backend.refuse(name[:200], arguments, principal, driver, refusal)


def acting_caller(backend: Backend, named: Principal, conversation: Scope | None) -> Principal:
    """The caller of a tool set or a conversation. If it names nobody, that is settled at each use.

    It may be kept and used for other callers, so it is never bound to the one for whom it was made.
    """
    if named is not ANONYMOUS or (conversation and not is_in_handler()):
        return named
    return backend.caller(None)
