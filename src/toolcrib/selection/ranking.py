"""A selector that is made on first use, so that a program which never selects never loads numpy."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from toolcrib.base.threads import ForkAware
from toolcrib.selection.residents import residents_of
from toolcrib.selection.settings import Selection
from toolcrib.tools.definitions.tool import ToolVersion

if TYPE_CHECKING:
    from toolcrib.selection.learning import Learning
    from toolcrib.selection.selector import Selector

Listener = Callable[[str, ToolVersion | None], None]


class Ranking(ForkAware):
    """`subscribe` tells a listener of every tool now served, and of every later change."""

    def __init__(
        self,
        settings: Selection | None,
        subscribe: Callable[[Listener], None],
        learning: Learning | None = None,
    ) -> None:
        super().__init__()
        self.settings = settings or Selection()
        self.learning = learning
        self._subscribe = subscribe
        self._selector: Selector | None = None

    def _reset(self) -> None:
        self._lock = threading.Lock()

    @classmethod
    def of(cls, tools: Iterable[ToolVersion]) -> Ranking:
        """By words alone, over tools that never change."""

        def subscribe(listener: Listener) -> None:
            for tool in tools:
                listener(tool.name, tool)

        return cls(None, subscribe)

    def residents(self, tools: Iterable[ToolVersion]) -> list[ToolVersion]:
        """Those of `tools` that are listed beside `search_tools`, and so are not searched."""
        return residents_of(tools, self.settings.resident_after_calls)

    def selector(self) -> Selector:
        with self._lock:
            if self._selector is None:
                from toolcrib.selection.selector import Selector

                selector = self._selector = Selector(self.settings)
                self._subscribe(lambda name, tool: selector.put(tool) if tool else selector.remove(name))
            return self._selector

    def close(self) -> None:
        if self._selector is not None:
            self._selector.close()
