"""The figures behind the charts, counted from the audit log in the background and kept bar by bar.

A page never waits long for them, and the audit writer does no work for them. Records do change after
they were counted (a slow call ends, old ones are pruned), so every bar is counted again: the newest
after seconds, an old one after a tenth of its age. Nothing is counted while nobody looks.
"""

import math
import threading
import time
from concurrent import futures
from dataclasses import dataclass, field
from typing import NamedTuple

from toolcrib.store.counts import Counts, count_calls
from toolcrib.store.database import Database
from toolcrib.threads import Workers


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

_PATIENCE_SECONDS = 0.04
_UNSETTLED_SECONDS = 10
_REST = 5
"""Counting rests this many times as long as it worked, which bounds the load on the store."""


class Bar(NamedTuple):
    start: int
    counts: Counts
    counted_at: float
    due_at: float


class Summary(NamedTuple):
    bars: list[Bar]
    total: Counts
    busiest: list[tuple[str, int]]
    failing: list[tuple[str, int]]


@dataclass(slots=True)
class _Tally:
    bars: dict[int, Bar] = field(default_factory=dict)
    summary: Summary | None = None
    rests_until: float = 0


class Statistics:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._tallies = {name: _Tally() for name in SPANS}
        self._lock = threading.Lock()
        self._workers = Workers("charts", 2)

    def summary(self, name: str) -> Summary | None:
        """The latest figures for a span, brought up to date if that is quick. None until the first count."""
        tally = self._tallies[name]
        with self._lock:
            if time.monotonic() < tally.rests_until:
                return tally.summary
            tally.rests_until = math.inf
        work = self._workers.submit(self._update, tally, SPANS[name])
        if futures.wait([work], _PATIENCE_SECONDS).done:
            work.result()  # Raises if the store is down.
        return tally.summary

    def _update(self, tally: _Tally, span: Span) -> None:
        began = time.monotonic()
        try:
            newest = int(time.time()) // span.bar_seconds * span.bar_seconds
            starts = range(newest - span.seconds + span.bar_seconds, newest + 1, span.bar_seconds)
            due = [
                start
                for start in starts
                if start not in tally.bars or tally.bars[start].due_at <= time.time()
            ]
            for start in due:
                tally.bars[start] = self._count(start, start + span.bar_seconds)
            if due or tally.summary is None:
                tally.bars = {start: tally.bars[start] for start in starts}
                tally.summary = _summarise(list(tally.bars.values()))
        finally:
            tally.rests_until = time.monotonic() + _REST * (time.monotonic() - began)

    def _count(self, start: int, end: int) -> Bar:
        began = time.time()
        counts = count_calls(self._database, start, end)
        pause = max(0, began - end) / 10
        if counts.waiting or counts.statuses["unknown"]:
            pause = min(pause, _UNSETTLED_SECONDS)
        return Bar(start, counts, began, began + pause)


def _summarise(bars: list[Bar]) -> Summary:
    total = Counts()
    for bar in bars:
        total.add(bar.counts)
    return Summary(bars, total, total.calls_by_tool.most_common(8), total.failures_by_tool.most_common(8))
