"""The geometry of the overview's charts, in a box of 100 by 100 that the page stretches."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from toolcrib.server.console.statistics import Bar


class Column(NamedTuple):
    at: datetime
    bar: Bar
    x: float
    width: float
    parts: list[tuple[str, float, float]]
    """The kind, top and height of each piece."""


class Chart(NamedTuple):
    top: float
    """The value at the top edge."""
    columns: list[Column]
    lines: dict[str, str]
    """SVG paths by kind."""


def calls_chart(bars: Sequence[Bar]) -> Chart:
    return _stacked(
        bars,
        [
            {"ok": c.statuses["ok"], "waiting": c.waiting, "refused": c.refused, "failed": c.failed}
            for c in (bar.counts for bar in bars)
        ],
    )


def failures_chart(bars: Sequence[Bar]) -> Chart:
    return _stacked(bars, [{"failed": bar.counts.failed} for bar in bars])


def latency_chart(bars: Sequence[Bar]) -> Chart:
    series = {kind: [bar.counts.latency_ms(at) for bar in bars] for kind, at in (("p95", 0.95), ("p50", 0.5))}
    top = _round_up(max((value or 0 for value in series["p95"]), default=0) or 1)
    columns = [_column(bars, index, []) for index in range(len(bars))]
    lines = {}
    for kind, values in series.items():
        steps, joined = [], False
        for column, value in zip(columns, values, strict=True):
            if value is not None:
                point = f"{column.x + column.width / 2:.2f} {100 - 100 * value / top:.2f}"
                steps.append(f"L{point}" if joined else f"M{point}h0")  # The empty stroke draws a lone point.
            joined = value is not None
        lines[kind] = "".join(steps)
    return Chart(top, columns, lines)


def _stacked(bars: Sequence[Bar], stacks: list[dict[str, int]]) -> Chart:
    top = _round_up(max(2, *(sum(stack.values()) for stack in stacks)))
    columns = []
    for index, stack in enumerate(stacks):
        y, parts = 100.0, []
        for kind, count in stack.items():
            if count:
                y -= (height := 100 * count / top)
                parts.append((kind, round(y, 2), round(height, 2)))
        columns.append(_column(bars, index, parts))
    return Chart(round(top), columns, {})


def _column(bars: Sequence[Bar], index: int, parts: list[tuple[str, float, float]]) -> Column:
    bar, width = bars[index], 100 / len(bars)
    return Column(datetime.fromtimestamp(bar.start, UTC), bar, index * width, width, parts)


def _round_up(value: float) -> float:
    """The next round number whose half is round too."""
    unit = 10.0 ** math.floor(math.log10(value))
    return next(step * unit for step in (1, 2, 4, 6, 8, 10) if step * unit >= value)
