"""Chooses the few tools that a task needs."""

import threading
from collections.abc import Callable, Mapping

import numpy as np

from toolcrib.definitions.tool import Tool
from toolcrib.selection.fields import weighted_text
from toolcrib.selection.lexical import TextIndex
from toolcrib.selection.settings import Selection


class Selector:
    def __init__(self, settings: Selection) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._changes: dict[str, Tool | None] = {}
        self._index: TextIndex[str] = TextIndex()
        self._tools: dict[int, Tool] = {}

    def put(self, tool: Tool) -> None:
        self._changes[tool.name] = tool

    def remove(self, name: str) -> None:
        self._changes[name] = None

    def rank(
        self, task: str, *, limit: int, allowed: Callable[[Tool], bool], groups: Mapping[str, str]
    ) -> list[Tool]:
        with self._lock:
            for name in list(self._changes):
                tool = self._changes.pop(name)
                if (slot := self._index.remove(name)) is not None:
                    del self._tools[slot]
                if tool is not None:
                    self._tools[self._index.put(name, weighted_text(tool))] = tool
            order = np.argsort(-self._index.scores(task), kind="stable").tolist()
            tools = [tool for slot in order if (tool := self._tools.get(slot)) is not None and allowed(tool)]
        kept = set(sorted(tools, key=lambda tool: not tool._options.resident)[:limit])
        return [tool for tool in tools if tool in kept]
