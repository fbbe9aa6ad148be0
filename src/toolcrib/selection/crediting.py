"""Which task a call was made for. All of it is in memory, and bounded."""

import threading
import time
from collections import deque
from collections.abc import Container, Hashable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from toolcrib.base.calls import Principal, Status, identity
from toolcrib.base.drivers import Work
from toolcrib.base.scope import Observed, Scope
from toolcrib.base.threads import ForkAware
from toolcrib.store.log.records import new_id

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
    used: tuple[str, ...] = ()
    id: str = field(default_factory=new_id)


class _Search(NamedTuple):
    task: Task
    found: Container[str]
    open_until: float


_CURRENT: ContextVar[tuple[Task, Container[str]] | None] = ContextVar("toolcrib_task", default=None)


async def for_task(task: Task, offered: Container[str], work: Work[T]) -> T:
    """The calls that `work` makes to those tools are made for `task`."""
    token = _CURRENT.set((task, offered))
    try:
        return await work
    finally:
        with suppress(ValueError):  # A dropped coroutine is closed in whichever context collects it.
            _CURRENT.reset(token)


class Credits(ForkAware):
    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._searches: dict[Hashable, deque[_Search]] = {}
        self._unfinished: dict[str, list[Task]] = {}
        self._credited: dict[Task, None] = {}

    def searched(self, task: Task, found: Container[str], scope: Scope | None) -> None:
        """For a task whose calls do not come through a tool set of its own, but only from the same caller."""
        key = _key(task.caller, scope)
        with self._lock:
            searches = self._searches.pop(key, None) or deque(maxlen=_MOST_SEARCHES)
            searches.appendleft(_Search(task, found, time.monotonic() + _OPEN_SECONDS))
            _remember(self._searches, key, searches)

    def observe(self, call: Observed) -> None:
        id, name, status = call.id, call.tool, call.status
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

    def _tasks_of(self, call: Observed) -> list[Task]:
        """That of its tool set or run, and its caller's latest search that found the tool."""
        name, tasks = call.tool, []
        if current := _CURRENT.get():
            own, offered = current
            if name in offered and own.caller == call.principal:
                tasks.append(own)
        for search in self._searches.get(_key(call.principal, call.scope), ()):
            if name in search.found and time.monotonic() < search.open_until:
                return [*tasks, search.task]
        return tasks


def _key(caller: Principal, scope: Scope | None) -> Hashable:
    return identity(caller), scope.id if scope else ""


def _remember(entries: dict[Any, T], key: Hashable, value: T) -> None:
    entries[key] = value
    if len(entries) > _MOST_REMEMBERED:
        del entries[next(iter(entries))]
