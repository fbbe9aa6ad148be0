"""The parts of one registry, wired together. Every door reaches them as `registry._runtime`."""

import atexit
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from typing import Any, Protocol

from toolcrib.approvals.approval import Approver
from toolcrib.approvals.decisions import Approvals
from toolcrib.approvals.policy import Policy
from toolcrib.calls import Principal, Progress, Result, Status
from toolcrib.catalog.catalog import Catalog, near_names
from toolcrib.catalog.health import Health
from toolcrib.definitions.definition import Definition
from toolcrib.definitions.options import Options
from toolcrib.definitions.tool import Tool
from toolcrib.drivers import AsyncDriver, BlockingDriver, Driver, Work
from toolcrib.errors import DefinitionError, StoreError, ToolcribError, log
from toolcrib.execution.call import Middleware
from toolcrib.execution.leases import Leases
from toolcrib.execution.results import RESULT_TOOL
from toolcrib.execution.state import CallState
from toolcrib.lifecycle.queue import Background
from toolcrib.lifecycle.result_tool import result_tool
from toolcrib.lifecycle.service import StoredCalls
from toolcrib.limits import Limits
from toolcrib.pipeline.approval import Gate
from toolcrib.pipeline.pipeline import Pipeline
from toolcrib.pipeline.rates import RedisRates
from toolcrib.pipeline.recording import Recorder
from toolcrib.store import open_database
from toolcrib.store.audit import Audit
from toolcrib.store.durable_call import DurableCall
from toolcrib.store.durable_calls import DurableCalls
from toolcrib.store.runs import Expiry
from toolcrib.store.versions import Hold, Versions
from toolcrib.store.writer import Writer
from toolcrib.threads import LoopThread, Ticker


class Source(Protocol):
    """Somewhere that tools are imported from, over a connection that can fail."""

    @property
    def name(self) -> str: ...
    @property
    def problem(self) -> str | None: ...
    @property
    def tried(self) -> bool: ...
    def summary(self) -> dict[str, Any]: ...
    def wait(self) -> None:
        """Block until the first attempt to connect has ended. Sources connect side by side until then."""

    def close(self) -> None: ...


class Runtime:
    def __init__(
        self,
        store: str | PathLike[str] | None,
        approver: Approver | None,
        policy: Policy,
        limits: Limits,
        redis: str | None,
    ) -> None:
        shared_rates = RedisRates(redis) if redis else None
        self.limits = limits
        self.policy = policy
        self.closed = False
        self.layers: list[Middleware] = []
        self.sources: list[Source] = []
        self.loop = LoopThread()
        self.blocking = BlockingDriver(self.loop)
        self.awaiting = AsyncDriver()
        self.ticker = Ticker()

        self.database = open_database(store)
        self.writer = Writer(self.database, limits)
        self.tickets = DurableCalls(self.database)
        self.audit = Audit(self.database, self.writer, self.tickets)
        self.catalog = catalog = Catalog(Versions(self.database))
        self.approvals = Approvals(self.tickets, on_ready=lambda: self.background.poke())

        self.leases = Leases(self.tickets)
        self.recorder = Recorder(self.writer, self.leases, limits, self.layers, self.blocking)
        self.gate = Gate(
            self.tickets,
            self.leases,
            self.approvals,
            policy=policy,
            approver=approver,
            limits=limits,
            on_ticket=self._opened,
        )
        self.pipeline = Pipeline(
            self.recorder,
            self.gate,
            self.tickets,
            layers=self.layers,
            limits=limits,
            shared_rates=shared_rates,
            on_change=catalog.changed,
        )
        self.calls = StoredCalls(
            self.pipeline,
            self.tickets,
            self.leases,
            self.audit,
            runnable=catalog.runnable,
            refresh=self._refresh,
        )
        self.background = Background(
            self.calls, self.tickets, catalog.runnable, self.blocking, limits.background_workers
        )
        self.health = Health(limits.health_interval_seconds, self.loop, catalog.changed)
        self.result_tool = result_tool(self.calls, self.blocking, self._page_size)

        self.ticker.jobs += [self.leases.tend, self.health.tend, self.background.dispatch, self.tickets.sweep]
        self.ticker.jobs.append(Expiry(self.database))
        if self.database.shared:
            self.ticker.jobs.append(catalog.refresh)
            self.ticker.start()
        _open.add(self)

    def add(self, tools: Sequence[Tool], *, replace: bool = False, hold: Hold | None = None) -> None:
        """Register all of `tools`, or none. See `Catalog.add`."""
        if any(tool.name == RESULT_TOOL for tool in tools):
            raise DefinitionError(f"Tool {RESULT_TOOL!r}: that name is toolcrib's own. Choose another.")
        self.catalog.add(tools, replace=replace, hold=hold)
        for tool in tools:
            if check := tool._options.health_check:
                self.health.watch(tool, check)
                self.ticker.start()
            self.background.has_tools |= tool._options.background

    def remove(self, name: str) -> None:
        self.catalog.remove(name)
        self.health.forget(name)

    def call(
        self,
        tool: Tool | str,
        arguments: object,
        principal: Principal,
        driver: Driver,
        key: str | None = None,
        on_progress: Progress | None = None,
    ) -> Work[Result]:
        """Where every new call enters: on the version now served, or on the one that a tool set holds."""
        if self.closed or self.ticker.interrupted:
            self._wake()
        if not isinstance(tool, Tool):
            name = tool if isinstance(tool, str) else repr(tool)
            found = self.result_tool if name == RESULT_TOOL else self.catalog.serving.get(name)
            if found is None:
                offered = filter(self.catalog.offer(principal, None), list(self.catalog.serving.values()))
                return self.not_found(name, arguments, principal, driver, [each.name for each in offered])
            tool = found
        return self.pipeline.run(CallState(tool, arguments, principal, driver, key, on_progress))

    def refuse(
        self, tool: Tool, arguments: object, principal: Principal, driver: Driver, why: str
    ) -> Work[Result]:
        """Put on record a call that its door will not run, such as one in a reply that was cut off."""
        return self.pipeline.run(
            CallState(tool, arguments, principal, driver), refusal=Result(Status.INVALID, why)
        )

    def not_found(
        self, name: str, arguments: object, principal: Principal, driver: Driver, offered: list[str]
    ) -> Work[Result]:
        name = name[:200]
        text = f"There is no tool {name!r}.{near_names(name, offered)}"
        # With no schema to say which arguments are secret, only their length goes on record.
        unread = f"[{len(arguments)} characters]" if isinstance(arguments, str | bytes) else "[not kept]"
        return self.refuse_by_name(name, unread, principal, driver, Result(Status.NOT_FOUND, text))

    def refuse_by_name(
        self,
        name: str,
        arguments: str,
        principal: Principal,
        driver: Driver,
        refusal: Result,
        detail: str = "",
    ) -> Work[Result]:
        """Put a refusal on record under a name that need not be any tool's."""
        nothing = Tool(Definition(name, "", {"type": "object"}, ""), None, Options())
        return self.pipeline.run(
            CallState(nothing, arguments, principal, driver, detail=detail), refusal=refusal
        )

    def wait(self, id: str, principal: Principal, driver: Driver, seconds: float | None) -> Work[Result]:
        return self.calls.wait(id, principal, driver, seconds)

    def drain(self, seconds: float) -> None:
        """Take no more calls from the queue, and give those that run some time to end."""
        self.background.workers = 0
        deadline = time.monotonic() + seconds
        while (self.leases or self.background) and time.monotonic() < deadline:
            time.sleep(0.02)

    def close(self) -> None:
        if not self.closed:
            self.drain(5)
            self.closed = True
            for source in self.sources:
                source.close()
        try:
            self.leases.close()
        finally:
            self.loop.close()
            self.writer.close()
        self.ticker.stop()
        self.database.close()
        _open.discard(self)

    def catch_up(self) -> None:
        """In a forked child, take in what operators have changed since the fork, and keep up from now on."""
        if self.ticker.interrupted:
            with suppress(StoreError):
                self.catalog.refresh()
            self.ticker.start()

    def _refresh(self) -> None:
        self.catch_up()
        self.catalog.refresh()

    def _wake(self) -> None:
        if self.closed:
            raise ToolcribError("This registry is closed.")
        self.catch_up()

    def _opened(self, ticket: DurableCall) -> None:
        self.ticker.start()
        self.writer.count_ticket()
        if ticket.state == "ready":
            self.background.poke()

    def _page_size(self, name: str) -> int:
        tool = self.catalog.serving.get(name)
        return (tool and tool._options.max_result_chars) or self.limits.result_chars


_open: weakref.WeakSet[Runtime] = weakref.WeakSet()


@atexit.register
def _close_at_exit() -> None:
    for runtime in list(_open):
        try:
            runtime.close()
        except StoreError as error:
            log.critical("%s", error)
