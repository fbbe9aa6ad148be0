"""Running the calls that wait in the store with nobody to resume them."""

import threading
from contextlib import suppress
from contextvars import Context
from functools import partial

from toolcrib.base.calls import Principal, Status
from toolcrib.base.drivers import BlockingDriver, run_sync
from toolcrib.base.errors import StoreError, log
from toolcrib.base.threads import ForkAware, LoopThread, Workers
from toolcrib.engine.call.view import Middleware
from toolcrib.engine.catalog.catalog import Catalog
from toolcrib.engine.stored.application_loop import ApplicationLoop
from toolcrib.engine.stored.service import CallService
from toolcrib.store.calls.tickets import Lane
from toolcrib.store.store import Store
from toolcrib.tools.definitions.tool import ToolVersion


class Queue(ForkAware):
    def __init__(
        self,
        service: CallService,
        store: Store,
        catalog: Catalog,
        layers: list[Middleware],
        loop: LoopThread,
        workers: int,
    ) -> None:
        self.workers = workers
        """For each tool, so that a stuck one holds up only its own queue."""
        self.has_tools = False
        self.runs_approved = False
        """A server also runs approved calls that are not background ones."""
        self.loop = ApplicationLoop(loop)
        self._service = service
        self._calls, self._suspensions = store.calls, store.suspensions
        self._catalog = catalog
        self._layers = layers
        self._driver = BlockingDriver(self.loop)
        self._pool = Workers("background", 1024)
        super().__init__()

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._running: dict[str, str] = {}  # Tool names by call id.
        self._poked = False

    def __len__(self) -> int:
        return len(self._running)

    def poke(self) -> None:
        """Look at the queue now rather than at the next tick."""
        if self._is_wanted and not self._poked:
            self._poked = True
            Context().run(self._pool.submit, self._look)  # One caller's context must not reach another's.

    def dispatch(self) -> None:
        if not self._is_wanted:
            return
        for lane in self._calls.lanes():
            if self._room_for(lane.tool) > 0 and (tool := self._tool_for(lane)):
                # Some of these may be ours already, and not claimed yet. The others still fill the room.
                self._start(tool, self._calls.ready(lane, self.workers, partial(self._is_held, tool)))

    def _is_held(self, tool: ToolVersion, caller: Principal, owner: Principal) -> bool:
        """Such calls must not keep other callers' waiting behind them."""
        return bool(tool.outage(caller) or self._suspensions.stopping(caller, owner))

    def _room_for(self, name: str) -> int:
        return self.workers - list(self._running.values()).count(name)

    def _start(self, tool: ToolVersion, ids: list[str]) -> None:
        with self._lock:
            for id in ids:
                if id not in self._running and self._room_for(tool.name) > 0:
                    self._running[id] = tool.name
                    self._pool.submit(self._run, id, _is_async(tool) or bool(self._layers))

    @property
    def _is_wanted(self) -> bool:
        return bool(self.workers) and (self.has_tools or self.runs_approved)

    def _tool_for(self, lane: Lane) -> ToolVersion | None:
        """None unless this process is to run its calls now."""
        if not (lane.background or self.runs_approved):
            return None
        tool = self._catalog.runnable(lane.tool, lane.version)
        if not isinstance(tool, ToolVersion):
            return None
        # A mounted app learns its loop at its first request. Until then, the call's own caller can resume it.
        return None if _is_async(tool) and not lane.background and not self.loop.is_known else tool

    def _look(self) -> None:
        self._poked = False
        with suppress(StoreError):
            self.dispatch()

    def _run(self, id: str, needs_loop: bool) -> None:
        try:
            if needs_loop and not self.loop.is_free():
                return
            result = run_sync(self._service.run_if_ready(id, None, self._driver, as_worker=True))
        except Exception:
            log.exception("Running call %s from the queue failed", id)
            return
        finally:
            with self._lock:
                del self._running[id]
        if result.status is not Status.UNAVAILABLE:  # That one is still queued, and waits for the next tick.
            self.poke()


def _is_async(tool: ToolVersion) -> bool:
    return tool.spec.handler is not None and tool.spec.handler.is_async
