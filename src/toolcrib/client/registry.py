"""`connect`, and the registry that it gives."""

from collections.abc import Iterable
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

from toolcrib.calls import ANONYMOUS, Principal
from toolcrib.checks import caller_of, expect
from toolcrib.client.catalog import UNREACHABLE, Listing, RemoteCatalog, tool_of
from toolcrib.client.connection import Connection, segment
from toolcrib.client.runtime import RemoteRuntime
from toolcrib.definitions.tool import Tool
from toolcrib.errors import NotFoundError, ToolcribError
from toolcrib.registry import ToolRegistry
from toolcrib.toolset import ToolSet

_LOOK_SECONDS = 10


def connect(
    url: str,
    *,
    api_key: str | None = None,
    cache: str | PathLike[str] | None = None,
    timeout_seconds: float = 60,
) -> "RemoteRegistry":
    """The registry that `toolcrib serve` offers at `url`. Raises if it refuses the key, not if it is down.

    `cache` is a file, or an existing folder, that keeps the tool list for a start while the server is down.
    """
    is_span = type(timeout_seconds) in (int, float) and 0 < timeout_seconds < 1e6
    expect(is_span, "timeout_seconds", "a number above 0", timeout_seconds)
    expect(isinstance(cache, str | PathLike | None), "cache", "a path", cache)
    connection = Connection(url, api_key, timeout_seconds)
    catalog = RemoteCatalog(connection, api_key, Path(cache).expanduser().absolute() if cache else None)
    try:
        catalog.listing(ANONYMOUS)
    except ToolcribError:
        if not catalog.problem:
            connection.close()
            raise
    return RemoteRegistry(connection, catalog)


def _on_the_server(*_: Any, **__: Any) -> NoReturn:
    raise ToolcribError(
        "A remote registry lists and calls tools. Define them on the server, "
        "and manage and approve through its REST API, console or command line."
    )


class RemoteRegistry(ToolRegistry):
    """Lists and calls like any registry. The key is the caller; `principal=` needs the role `delegate`."""

    def __init__(self, connection: Connection, catalog: RemoteCatalog) -> None:
        self._connection, self._lists = connection, catalog
        # The inherited calling methods, and an agent, use only what these two have in common with the usual.
        self._runtime = RemoteRuntime(connection, catalog)  # type: ignore[assignment]
        self._catalog = catalog  # type: ignore[assignment]

    register = register_all = load = bind_handler = unregister = add_group = add_scene = use = _on_the_server
    enable = disable = rollback = unpin = accept = settle = _on_the_server
    approvals = audit = property(_on_the_server)

    def __repr__(self) -> str:
        return f"RemoteRegistry({self._connection.url!r})"

    @property
    def stale(self) -> bool:
        """True from a request that found the server down until one that finds it up."""
        return self._lists.problem is not None

    @property
    def groups(self) -> dict[str, str]:
        return dict(self._lists.listing(ANONYMOUS).scenes.groups)

    @property
    def scenes(self) -> dict[str, tuple[str, ...]]:
        return dict(self._lists.listing(ANONYMOUS).scenes.scenes)

    def close(self) -> None:
        self._runtime.close()

    def get(self, name: str, version: str | None = None) -> Tool:
        with suppress(*UNREACHABLE):
            if version is None:
                return tool_of(self._look("GET", f"tools/{segment(name)}"))
            history = {tool.version: tool for tool in self.versions(name)}
            if str(version) in history:
                return history[str(version)]
            raise NotFoundError(f"Tool {name!r} has no version {version!r}. It has: {', '.join(history)}.")
        tool = self._lists.listing(ANONYMOUS).tools.get(name)
        if tool is None or (version is not None and str(version) != tool.version):
            raise ToolcribError(f"{self._lists.problem}, and that tool or version is not cached.")
        return tool

    def versions(self, name: str) -> list[Tool]:
        return list(map(tool_of, self._look("GET", f"tools/{segment(name)}/versions")["versions"]))

    def tools(
        self, *, scene: str | None = None, group: str | None = None, principal: Principal | None = None
    ) -> ToolSet:
        listing = self._lists.listing(caller := caller_of(principal))
        scope = listing.scenes.scope(scene, group)
        found = (
            tool for tool in listing.tools.values() if scope is None or not scope.isdisjoint(tool.groups)
        )
        return self._set(found, caller, listing)

    def select(
        self, task: str, *, limit: int = 15, scene: str | None = None, principal: Principal | None = None
    ) -> ToolSet:
        """Ranked by the server, or by words alone from the cache while it is down."""
        expect(isinstance(task, str), "task", "text", task)
        expect(type(limit) is int and limit > 0, "limit", "a whole number above 0", limit)
        listing = self._lists.listing(caller := caller_of(principal))
        if not self.stale:
            with suppress(*UNREACHABLE):
                body = {"query": task, "limit": min(limit, 1000), "scene": scene}
                found = self._look("POST", "search", caller, body=body)["tools"]
                return self._set(map(self._lists.tool, found), caller, listing)
        scope = listing.scenes.scope(scene)
        assert listing.ranking is not None
        ranked = listing.ranking.selector().rank(
            task,
            limit=limit,
            allowed=lambda tool: scope is None or not scope.isdisjoint(tool.groups),
            groups=listing.scenes.groups,
            scope=scope,
        )
        return self._set(ranked, caller, listing)

    def _set(self, tools: Iterable[Tool], caller: Principal, listing: Listing) -> ToolSet:
        return ToolSet(self._runtime, tools, caller, listing.ranking)

    def _look(self, method: str, path: str, caller: Principal | None = None, **more: Any) -> dict[str, Any]:
        seconds = min(_LOOK_SECONDS, self._connection.timeout_seconds)
        try:
            data = self._connection.data(method, path, caller, seconds=seconds, **more)
        except UNREACHABLE as error:
            self._lists.note(error)
            raise
        self._lists.note(None)
        return data
