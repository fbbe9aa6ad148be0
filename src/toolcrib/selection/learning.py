"""Learning from use: takes credited tasks to the store, and what the store holds to the ranking."""

import threading
from collections.abc import Container, Iterable, Sequence

from toolcrib.base.calls import Principal
from toolcrib.base.errors import StoreError, log
from toolcrib.base.scope import current_scope
from toolcrib.base.threads import ForkAware
from toolcrib.selection.crediting import Credits, Task
from toolcrib.selection.learnt import Learnt
from toolcrib.selection.lessons import lessons_by_tool
from toolcrib.selection.task import shortened
from toolcrib.store.lessons import Lessons, name_of

_MOST_TENANTS = 256
"""In memory. Another's lessons are read again at its next query."""


class Learning(ForkAware):
    def __init__(self, lessons: Lessons) -> None:
        super().__init__()
        self.credits = Credits()
        self._lessons = lessons
        self._tenants: dict[str | None, Learnt] = {}

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._reading = threading.Lock()
        self._writing = threading.Lock()

    def learnt(self, tenant: str | None) -> Learnt:
        """Only a tenant's first query reads the store. `sync` keeps it up to date from then on."""
        with self._lock:
            known = self._tenants.pop(tenant, None)
            learnt = self._tenants[tenant] = known or Learnt()
            if len(self._tenants) > _MOST_TENANTS:
                del self._tenants[next(iter(self._tenants))]
        if known is None:
            try:
                self._read({tenant: learnt})
            except StoreError as error:
                log.warning("%s Until it is back, tools are ranked without what was learnt.", error)
        return learnt

    def task(self, caller: Principal, text: str) -> Task:
        return Task(caller, shortened(text))

    def searched(self, caller: Principal, text: str, found: Container[str]) -> None:
        """The caller's next calls to these tools, in the current conversation, are made for this search."""
        self.credits.searched(self.task(caller, text), found, current_scope())

    def teach(self, tenant: str | None, tasks: Iterable[tuple[str, Sequence[str]]]) -> None:
        """Trusted pairs of a task and its tools. They count at once."""
        self._lessons.add(tenant, lessons_by_tool(("", text, tools) for text, tools in tasks))
        self._read_all()

    def sync(self) -> None:
        """A periodic job, so that no call waits for a write."""
        self._write()
        self._read_all()

    def close(self) -> None:
        try:
            self._write()
        except StoreError as error:
            log.warning("%s The latest tasks were not learnt.", error)

    def _write(self) -> None:
        with self._writing:
            tenants: dict[str | None, list[tuple[Task, tuple[str, ...]]]] = {}
            for task, used in self.credits.waiting():
                tenants.setdefault(task.caller.tenant, []).append((task, used))
            for tenant, tasks in tenants.items():
                lessons = lessons_by_tool((name_of(task.caller), task.text, used) for task, used in tasks)
                self._lessons.add(tenant, lessons, [(task.caller, task.id) for task, _ in tasks])
                for task, used in tasks:
                    self.credits.written(task, used)

    def _read_all(self) -> None:
        with self._lock:
            tenants = dict(self._tenants)
        if tenants:
            self._read(tenants)

    def _read(self, tenants: dict[str | None, Learnt]) -> None:
        with self._reading:
            revision = self._lessons.revision()
            for tenant, learnt in tenants.items():
                if learnt.revision < revision:
                    for tool, lessons in self._lessons.changed(tenant, learnt.revision):
                        learnt.put(tool, lessons)
                    learnt.revision = revision
