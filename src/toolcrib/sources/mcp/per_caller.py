"""A stdio server that holds state, with a process for each caller.

One more process takes no calls. It gives the lists that everyone sees, so they hold nothing of any caller's.
"""

import asyncio
import contextvars
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import anyio
from mcp import Client

from toolcrib.base import reasons
from toolcrib.base.calls import Context, identity
from toolcrib.base.errors import AtCapacityError, NotReachedError, log
from toolcrib.engine.runtime import Runtime
from toolcrib.sources.imported_tools import UpstreamTool
from toolcrib.sources.mcp.features import SUBSCRIBE
from toolcrib.sources.mcp.requester import Requester
from toolcrib.sources.mcp.source import McpSource
from toolcrib.sources.settings import Settings
from toolcrib.tools.definitions.tool import ToolVersion

_MAX_PROCESSES = 32
_IDLE_SECONDS = 600


class PerCallerSource(McpSource):
    def __init__(self, runtime: Runtime, name: str, settings: Settings) -> None:
        super().__init__(runtime, name, settings)
        self._places = settings.own.get("max_processes", _MAX_PROCESSES) - 1
        self._processes: set[_CallersProcess] = set()
        """Those that are ending too: each keeps its place until it is gone. Used only on the loop."""

    def method(self, name: str) -> ToolVersion | None:
        """Clients share one subscription, which would tell each of the others' changes."""
        return None if name == SUBSCRIBE else super().method(name)

    async def _call(self, name: str, arguments: dict[str, Any], context: Context) -> Any:
        process = await self._process_of(identity(context.principal))
        return await process.call(name, arguments, context)

    async def _process_of(self, owner: str) -> "_CallersProcess":
        while not self._closed:
            if own := next(
                (each for each in self._processes if each.owner == owner and each.is_usable), None
            ):
                return own
            if len(self._processes) < self._places:
                process = _CallersProcess(self._runtime, self.name, self._settings, owner)
                self._processes.add(process)
                process.life.add_done_callback(self._forget)
                return process
            # Nobody is turned out to make room: they would lose their state in the middle of a task.
            if not (ending := [each.life for each in self._processes if not each.is_usable]):
                raise AtCapacityError(reasons.NO_FREE_PROCESS(source=self.name))
            await asyncio.wait(ending, return_when=asyncio.FIRST_COMPLETED)
        raise NotReachedError(f"the connection to {self.name} is closed")

    def _forget(self, life: asyncio.Task[None]) -> None:
        self._processes = {each for each in self._processes if each.life is not life}

    async def _keep(self) -> None:
        await super()._keep()
        await asyncio.gather(*(each.life for each in self._processes))

    async def _stop(self) -> None:
        for process in self._processes:
            process.end()
        await super()._stop()


class _CallersProcess(McpSource):
    """Starts at once, and lasts until it is idle or fails. It registers nothing, and is not started again."""

    def __init__(self, runtime: Runtime, name: str, settings: Settings, owner: str) -> None:
        super().__init__(runtime, name, replace(settings, standby=True))
        self.owner = owner
        self._started = asyncio.Event()
        self._alive = anyio.CancelScope()
        self._at_work = 0
        # With no context, or the first call's conversation and trace would stay with it.
        self.life = asyncio.create_task(self._live(), context=contextvars.Context())

    @property
    def is_usable(self) -> bool:
        has_failed = self._started.is_set() and self._requester is None
        return not (has_failed or self._alive.cancel_called)

    async def call(self, name: str, arguments: dict[str, Any], context: Context) -> Any:
        self._at_work += 1
        self._alive.deadline = float("inf")
        try:
            await self._started.wait()
            if self._requester is None:
                raise NotReachedError(f"your process of {self.name} could not be started")
            return await self._call(name, arguments, context)
        finally:
            self._at_work -= 1
            if not self._at_work:
                idle_seconds = self._settings.own.get("idle_seconds", _IDLE_SECONDS)
                self._alive.deadline = anyio.current_time() + idle_seconds

    def end(self) -> None:
        self._alive.cancel()

    async def _live(self) -> None:
        try:
            with self._alive:
                await self._serve()
        except Exception as error:  # noqa: BLE001 - it concerns one caller, whose next call starts another
            self._report(self._explain(error))
        finally:
            self._started.set()

    def _report(self, problem: str | None) -> None:
        if problem:
            log.warning(
                "A caller's process of %r failed: %s", self.name, self._settings.secrets.mask(problem)
            )
        self._started.set()

    def _offer(self, offers: Iterable[UpstreamTool], unreadable: Mapping[str, str]) -> None:
        """Its list is asked for only as a health check."""

    async def _list_features(self, client: Client, requester: Requester) -> None:
        """They are this caller's own."""
