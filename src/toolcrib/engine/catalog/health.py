"""Periodic health checks. Tools that share a check share its verdict."""

import threading
import time
from collections.abc import Awaitable, Callable
from concurrent import futures
from dataclasses import dataclass, field
from typing import Any

from toolcrib.base import reasons
from toolcrib.base.errors import log
from toolcrib.base.messages import Reason
from toolcrib.base.threads import ForkAware, LoopThread, Workers
from toolcrib.tools.definitions.tool import ToolVersion

_PATIENCE_SECONDS = 10


@dataclass(slots=True, eq=False, repr=False)
class _Check:
    """One function, with the tools that share it."""

    function: Callable[[], Any]
    tools: dict[tuple[str, str], ToolVersion] = field(default_factory=dict)
    began: float = float("-inf")
    running: futures.Future[None] | None = None


class Health(ForkAware):
    def __init__(self, interval_seconds: float, loop: LoopThread, on_change: Callable[[str], None]) -> None:
        self._interval = interval_seconds
        self._loop = loop
        self._on_change = on_change
        self._checks: list[_Check] = []
        self._pool = Workers("health", 256)
        super().__init__()

    def _reset(self) -> None:
        self._lock = threading.Lock()
        for check in self._checks:
            check.running = None

    def watch(self, tool: ToolVersion, function: Callable[[], Any]) -> None:
        with self._lock:
            check = next((each for each in self._checks if each.function == function), None)
            if check is None:
                self._checks.append(check := _Check(function))
            check.tools[tool.name, tool.version] = tool
            check.began = check.began if check.running else float("-inf")

    def forget(self, name: str) -> None:
        with self._lock:
            for check in self._checks:
                check.tools = {key: tool for key, tool in check.tools.items() if tool.name != name}
            self._checks = [check for check in self._checks if check.tools]

    def run_due(self, *, all_now: bool = False) -> list[futures.Future[None]]:
        """Start the checks that are due. One that hangs is not started again until it ends."""
        now = time.monotonic()
        with self._lock:
            checks = self._checks[:]
            for check in checks:
                if check.running is None and (all_now or now >= check.began + self._interval):
                    check.began, check.running = now, self._pool.submit(self._run, check)
        for check in checks:
            if check.running and now >= check.began + _PATIENCE_SECONDS:
                self._judge(check, reasons.CHECK_TIMED_OUT(seconds=_PATIENCE_SECONDS))
        return [running for check in checks if (running := check.running)]

    def check_now(self) -> None:
        futures.wait(self.run_due(all_now=True), _PATIENCE_SECONDS)
        self.run_due()

    def _run(self, check: _Check) -> None:
        try:
            answer = check.function()
            if isinstance(answer, Awaitable):
                answer = self._loop.submit(_within_patience(answer)).result()
            problem = None if answer is None or answer else reasons.CHECK_SAID_NO()
        except Exception as error:  # noqa: BLE001 - any failure means unhealthy
            problem = reasons.CHECK_RAISED(error=f"{type(error).__name__}: {error}")
        self._judge(check, problem)
        with self._lock:
            check.running = None

    def _judge(self, check: _Check, problem: Reason | None) -> None:
        for tool in list(check.tools.values()):
            before, tool.state.unhealthy = tool.state.unhealthy, problem
            if (before is None) != (problem is None):
                log.warning("%s is %s.", tool.name, f"unhealthy: {problem}" if problem else "healthy again")
                self._on_change(tool.name)


async def _within_patience(answer: Awaitable[Any]) -> Any:
    import asyncio

    return await asyncio.wait_for(answer, _PATIENCE_SECONDS)
