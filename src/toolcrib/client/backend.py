"""The remote backend: a server's tools, listed and called through its REST API."""

from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

from toolcrib.base.calls import (
    ANONYMOUS,
    Elsewhere,
    Principal,
    Progress,
    Result,
    RiskLevel,
    Status,
    identity,
    is_truncated,
)
from toolcrib.base.checks import caller_of
from toolcrib.base.drivers import Driver, Threads, Work
from toolcrib.base.errors import NotFoundError, ToolcribError
from toolcrib.base.limits import Limits
from toolcrib.base.scope import Scope, current_caller, current_scope, pinned
from toolcrib.base.serialization import to_text
from toolcrib.client.calls import RemoteCalls
from toolcrib.client.catalog import UNREACHABLE, RemoteCatalog, tool_of
from toolcrib.client.connection import Connection, RefusedError, segment
from toolcrib.engine.backend import Offered
from toolcrib.engine.call.results import RESULT_DEFINITION
from toolcrib.engine.catalog.agent_tools import PREFIX
from toolcrib.engine.catalog.scenes import Scenes
from toolcrib.policy.coverage import Dependencies
from toolcrib.store import open_database
from toolcrib.store.db.database import Database
from toolcrib.store.runs import Expiry
from toolcrib.tools.arguments.checking import Checker
from toolcrib.tools.arguments.refusals import InvalidArguments
from toolcrib.tools.definitions.definition import Handler
from toolcrib.tools.definitions.options import HINTED, Options
from toolcrib.tools.definitions.tool import ToolVersion

_LOOK_SECONDS = 10
_MOST_CONVERSATIONS = 10_000


class RemoteBackend:
    is_local = False

    def __init__(self, connection: Connection, catalog: RemoteCatalog) -> None:
        self.limits = Limits()
        self.threads = Threads()
        self.calls = RemoteCalls(connection, catalog)
        options = Options(version="1", idempotent=True, read_only=True, stated=HINTED)
        self.result_tool = ToolVersion(RESULT_DEFINITION, None, options)
        self._connection = connection
        self._catalog = catalog
        self._owners: Callable[[str, str], set[str]] = lru_cache(_MOST_CONVERSATIONS)(lambda *_: set())

    def __repr__(self) -> str:
        return repr(self._connection.url)

    @cached_property
    def run_database(self) -> Database:
        """In memory, so paused runs last only as long as this process."""
        database = open_database(None)
        self.threads.ticker.jobs.append(Expiry(database))
        return database

    @property
    def is_stale(self) -> bool:
        return self._catalog.problem is not None

    def caller(self, principal: Principal | None) -> Principal:
        """Another registry's caller is not passed on: to the server, its handlers are this key."""
        scope = current_scope()
        return (
            current_caller()
            if principal is None and scope and scope.backend is self
            else caller_of(principal)
        )

    def scenes(self) -> Scenes:
        return self._catalog.listing(ANONYMOUS).scenes

    def served(self) -> Mapping[str, ToolVersion]:
        return self._catalog.served()

    def get(self, name: str, version: str | None) -> ToolVersion:
        with suppress(*UNREACHABLE):
            if version is None:
                return tool_of(self._look("GET", f"tools/{segment(name)}"))
            history = {tool.version: tool for tool in self.versions(name)}
            if str(version) in history:
                return history[str(version)]
            raise NotFoundError(f"Tool {name!r} has no version {version!r}. It has: {', '.join(history)}.")
        tool = self._catalog.listing(ANONYMOUS).tools.get(name)
        if tool is None or (version is not None and str(version) != tool.version):
            raise ToolcribError(f"{self._catalog.problem}, and that tool or version is not cached.")
        return tool

    def versions(self, name: str) -> list[ToolVersion]:
        return list(map(tool_of, self._look("GET", f"tools/{segment(name)}/versions")["versions"]))

    def tools(self, caller: Principal, scene: str | None, group: str | None) -> Offered:
        listing = self._catalog.listing(caller)
        scope = listing.scenes.scope(scene, group)
        assert listing.ranking is not None
        return Offered([tool for tool in listing.tools.values() if tool.is_within(scope)], listing.ranking)

    def select(self, caller: Principal, task: str, limit: int, scene: str | None) -> Offered:
        """Ranked by the server, or by words alone from the cache while it is down."""
        listing = self._catalog.listing(caller)
        assert listing.ranking is not None
        if not self.is_stale:
            with suppress(*UNREACHABLE):
                body = {"query": task, "limit": min(limit, 1000), "scene": scene}
                found = self._look("POST", "search", caller, body=body)["tools"]
                return Offered(map(self._catalog.tool, found), listing.ranking)
        scope = listing.scenes.scope(scene)
        ranked = listing.ranking.selector().rank(
            task,
            limit=limit,
            allowed=lambda tool: tool.is_within(scope),
            groups=listing.scenes.groups,
            scope=scope,
        )
        return Offered(ranked, listing.ranking)

    def may_pause(self, tool: ToolVersion) -> bool:
        return tool.risk is not RiskLevel.LOW or bool(self._catalog.data(tool.name).get("may_pause"))

    def dependencies(self, tool: ToolVersion) -> Dependencies:
        said = self._catalog.data(tool.name).get("depends_on", {})
        return Dependencies(*(frozenset(said.get(kind, ())) for kind in Dependencies._fields))

    def needs_history(self, tool: ToolVersion) -> bool:
        return bool(self._catalog.data(tool.name).get("needs_history"))

    def take_labels(self, principal: Principal, tools: Set[str]) -> None:
        self._look("POST", "labels", principal, body={"tools": sorted(tools)})

    def add_user_message(self, scope: Scope, text: str | None) -> None:
        """A server that is down, or of release 0.2, stops no run whose policy does not read it."""
        self._keep_apart(scope.owner)
        try:
            if not self.is_stale or self._catalog.listing(scope.owner).reads_user_messages:
                with pinned(scope):
                    self._connection.data(
                        "POST", "user-messages", scope.owner, body={"text": text}, seconds=_LOOK_SECONDS
                    )
        except (*UNREACHABLE, RefusedError) as error:
            if self._catalog.listing(scope.owner).reads_user_messages:
                raise ToolcribError(
                    f"The user's message was not kept, and the policy reads it: {error}."
                ) from error

    async def call(
        self,
        tool: ToolVersion | str,
        arguments: object,
        principal: Principal,
        driver: Driver,
        key: str | None = None,
        on_progress: Progress | None = None,
    ) -> Result:
        if isinstance(tool, ToolVersion) and tool.spec.handler:
            return await driver.offload(self._search, tool, tool.spec.handler, arguments)
        self._keep_apart(principal)
        result = await self.calls.send(tool, arguments, principal, driver, key)
        if isinstance(tool, ToolVersion) and is_truncated(result):
            tool.shared.has_cut_results = True
        return result

    def authorize(
        self,
        name: str,
        arguments: object,
        principal: Principal,
        driver: Driver,
        key: str | None,
        elsewhere: Elsewhere,
    ) -> Work[Result]:
        self._keep_apart(principal)
        return self.calls.authorize(name, arguments, principal, driver, key, elsewhere)

    def refuse(
        self,
        tool: ToolVersion | str,
        arguments: object,
        principal: Principal,
        driver: Driver,
        refusal: Result,
    ) -> Work[Result]:
        # No schema here says what is secret. The server masks an agent's arguments by their names.
        is_agents = isinstance(tool, str) and tool.startswith(PREFIX) and isinstance(arguments, dict)
        return self.calls.refuse(tool, refusal, principal, driver, arguments if is_agents else None)

    def close(self) -> None:
        self._connection.close()
        self.threads.ticker.stop()
        self.threads.loop.close()
        if "run_database" in vars(self):
            self.run_database.close()

    def _keep_apart(self, principal: Principal) -> None:
        """Raises if the server, which is told only the id, would take two owners' conversations for one."""
        scope = current_scope()
        if not (scope and scope.id) or identity(scope.owner) == identity(principal):
            return
        owners = self._owners(identity(principal), scope.id)
        if owners - {owner := identity(scope.owner)} and any(map(self.needs_history, self.served().values())):
            raise ToolcribError(
                f"Two callers have the conversation {scope.id!r}, and the server would merge them. "
                "Pass principal=, or give each conversation an id of its own."
            )
        owners.add(owner)

    def _search(self, tool: ToolVersion, handler: Handler, arguments: object) -> Result:
        """`search_tools` is the one tool with a handler on this side. It reads only its own tool set."""
        try:
            values, _, repairs = Checker(tool.spec.definition, self.limits, None).check(arguments)
        except InvalidArguments as refusal:
            return refusal.as_result()
        found = handler.function(**values)
        return Result(Status.OK, to_text(found), found, repairs=tuple(map(str, repairs)))

    def _look(self, method: str, path: str, caller: Principal | None = None, **more: Any) -> dict[str, Any]:
        seconds = min(_LOOK_SECONDS, self._connection.timeout_seconds)
        try:
            data = self._connection.data(method, path, caller, seconds=seconds, **more)
        except UNREACHABLE as error:
            self._catalog.note(error)
            raise
        self._catalog.note(None)
        return data
