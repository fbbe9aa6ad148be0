"""Which task a call was made for. All of it is in memory, and bounded."""

import threading
import time
from collections import deque
from collections.abc import Container, Hashable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from toolcrib.calls import Principal, Status, identity
from toolcrib.drivers import Work
from toolcrib.execution.state import CallState
from toolcrib.scope import Scope
from toolcrib.threads import ForkAware

T = TypeVar("T")

_OPEN_SECONDS = 600
_MOST_SEARCHES = 8
"""For one caller and conversation."""
_MOST_REMEMBERED = 2000
_MOST_TOOLS = 16


@dataclass(slots=True, eq=False, repr=False)
class Task:
    caller: Principal
    text: str
    offered: Container[str]
    used: tuple[str, ...] = ()
    began: float = field(default_factory=time.monotonic)


_CURRENT: ContextVar[Task | None] = ContextVar("toolcrib_task", default=None)


async def for_task(task: Task, work: Work[T]) -> T:
    """The calls that `work` makes are made for `task`."""
    token = _CURRENT.set(task)
    try:
        return await work
    finally:
        with suppress(ValueError):  # A dropped coroutine is closed in whichever context collects it.
            _CURRENT.reset(token)


class Credits(ForkAware):
    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._searches: dict[Hashable, deque[Task]] = {}
        self._unfinished: dict[str, list[Task]] = {}
        self._credited: dict[Task, None] = {}

    def searched(self, task: Task, scope: Scope | None) -> None:
        """For a task whose calls do not come through a tool set of its own, but only from the same caller."""
        key = _key(task.caller, scope)
        with self._lock:
            searches = self._searches.pop(key, None) or deque(maxlen=_MOST_SEARCHES)
            searches.appendleft(task)
            _remember(self._searches, key, searches)

    def observe(self, call: CallState, status: Status, _: float) -> None:
        id, name = call.stored.id if call.stored else call.id, call.tool.name
        with self._lock:
            tasks = self._unfinished.pop(id, None) or self._tasks_of(call)
            if tasks and status in (Status.PENDING, Status.RUNNING):
                _remember(self._unfinished, id, tasks)
            elif status is Status.OK:
                for task in tasks:
                    if name not in task.used and len(task.used) < _MOST_TOOLS:
                        task.used += (name,)
                        _remember(self._credited, task, None)

    def waiting(self) -> list[tuple[Task, tuple[str, ...]]]:
        """The tasks that have gained a tool since they were last `written`, with their tools."""
        with self._lock:
            return [(task, task.used) for task in self._credited]

    def written(self, task: Task, used: tuple[str, ...]) -> None:
        with self._lock:
            if task.used == used:
                self._credited.pop(task, None)

    def _tasks_of(self, call: CallState) -> list[Task]:
        """That of its tool set or run, and its caller's latest search that found the tool."""
        name, tasks = call.tool.name, []
        if (own := _CURRENT.get()) and own.caller == call.principal and name in own.offered:
            tasks.append(own)
        for search in self._searches.get(_key(call.principal, call.scope), ()):
            if name in search.offered and time.monotonic() - search.began < _OPEN_SECONDS:
                return [*tasks, search]
        return tasks


def _key(caller: Principal, scope: Scope | None) -> Hashable:
    return identity(caller), scope.id if scope else ""


def _remember(entries: dict[Any, T], key: Hashable, value: T) -> None:
    entries[key] = value
    if len(entries) > _MOST_REMEMBERED:
        del entries[next(iter(entries))]
