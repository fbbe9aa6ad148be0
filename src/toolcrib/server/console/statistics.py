"""The figures behind the charts, counted from the audit log in the background and kept bar by bar.

A page never waits long for them, and the audit writer does no work for them. Records do change after
they were counted (a slow call ends, old ones are pruned), so every bar is counted again: the newest
after seconds, an old one after a tenth of its age. Nothing is counted while nobody looks.
"""

import math
import threading
import time
from collections import defaultdict
from concurrent import futures
from dataclasses import dataclass, field
from typing import NamedTuple

from toolcrib.api.host import Counts, Reach
from toolcrib.base import clock
from toolcrib.base.threads import Workers


class Span(NamedTuple):
    bars: int
    bar_seconds: int

    @property
    def seconds(self) -> int:
        return self.bars * self.bar_seconds


SPANS = {
    "hour": Span(60, 60),
    "day": Span(48, 1800),
    "week": Span(56, 3 * 3600),
    "month": Span(60, 12 * 3600),
}

_WAIT_SECONDS = 0.04
_RECOUNT_OPEN_CALLS_SECONDS = 10
_PAUSE_FACTOR = 5
"""Counting pauses this many times as long as it worked, which bounds the load on the store."""


class Bar(NamedTuple):
    start: int
    end: float
    """For the bar that is still filling, when it was counted."""
    counts: Counts
    counted_at: float
    due_at: float


class Summary(NamedTuple):
    bars: list[Bar]
    total: Counts
    busiest: list[tuple[str, int]]
    failing: list[tuple[str, int]]


@dataclass(slots=True)
class _Cache:
    bars: dict[int, Bar] = field(default_factory=dict)
    summary: Summary | None = None
    paused_until: float = 0


class Statistics:
    def __init__(self) -> None:
        self._caches: dict[tuple[str, str | None], _Cache] = defaultdict(_Cache)
        self._lock = threading.Lock()
        self._workers = Workers("charts", 2)

    def summary(self, name: str, reach: Reach) -> Summary | None:
        """The latest figures for a span, brought up to date if that is quick. None until the first count."""
        with self._lock:
            cache = self._caches[name, reach.tenant]
            if time.monotonic() < cache.paused_until:
                return cache.summary
            cache.paused_until = math.inf
        work = self._workers.submit(self._update, cache, SPANS[name], reach)
        if futures.wait([work], _WAIT_SECONDS).done:
            work.result()  # Raises if the store is down.
        return cache.summary

    def _update(self, cache: _Cache, span: Span, reach: Reach) -> None:
        began = time.monotonic()
        try:
            newest = int(clock.now()) // span.bar_seconds * span.bar_seconds
            starts = range(newest - span.seconds + span.bar_seconds, newest + 1, span.bar_seconds)
            due = [
                start
                for start in starts
                if start not in cache.bars or cache.bars[start].due_at <= clock.now()
            ]
            for start in due:
                cache.bars[start] = self._count(start, start + span.bar_seconds, reach)
            if due or cache.summary is None:
                cache.bars = {start: cache.bars[start] for start in starts}
                cache.summary = _summarise(list(cache.bars.values()))
        finally:
            cache.paused_until = time.monotonic() + _PAUSE_FACTOR * (time.monotonic() - began)

    def _count(self, start: int, end: float, reach: Reach) -> Bar:
        began = clock.now()
        counts = reach.counts(start, end := min(end, began))
        pause = max(0, began - end) / 10
        if counts.waiting or counts.statuses["unknown"]:
            pause = min(pause, _RECOUNT_OPEN_CALLS_SECONDS)
        return Bar(start, end, counts, began, began + pause)


def _summarise(bars: list[Bar]) -> Summary:
    total = Counts()
    for bar in bars:
        total.add(bar.counts)
    return Summary(bars, total, total.calls_by_tool.most_common(8), total.failures_by_tool.most_common(8))
