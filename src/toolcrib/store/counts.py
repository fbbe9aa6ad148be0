"""What the console asks of the audit log: counts over a span of time."""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import accumulate

from toolcrib.store.database import Database
from toolcrib.store.records import first_id_at

FAILED = ("error", "timeout", "unknown")
RAN = ("ok", *FAILED)

_BOUNDS_MS = tuple(round(10 ** (step / 10), 5) for step in range(-20, 71))
"""Latency classes from 0.01 ms to nearly 3 hours, each about 26% wider than the last."""


@dataclass(slots=True)
class Counts:
    statuses: Counter[str] = field(default_factory=Counter)
    latencies: Counter[int] = field(default_factory=Counter)
    """The calls that ran, by latency class."""
    calls_by_tool: Counter[str] = field(default_factory=Counter)
    failures_by_tool: Counter[str] = field(default_factory=Counter)

    @property
    def calls(self) -> int:
        return self.statuses.total()

    @property
    def failed(self) -> int:
        return sum(self.statuses[status] for status in FAILED)

    @property
    def waiting(self) -> int:
        return self.statuses["pending"] + self.statuses["running"]

    @property
    def refused(self) -> int:
        return self.calls - self.statuses["ok"] - self.failed - self.waiting

    def latency_ms(self, quantile: float) -> float | None:
        """Estimated from its place within a latency class, so right to about a quarter."""
        if not self.latencies:
            return None
        classes = sorted(self.latencies)
        totals = list(accumulate(self.latencies[each] for each in classes))
        at = bisect_left(totals, rank := quantile * totals[-1])
        above = (totals[at] - rank) / self.latencies[classes[at]]
        return float(_BOUNDS_MS[classes[at]] / 10 ** (above / 10))

    def add(self, other: "Counts") -> None:
        self.statuses.update(other.statuses)
        self.latencies.update(other.latencies)
        self.calls_by_tool.update(other.calls_by_tool)
        self.failures_by_tool.update(other.failures_by_tool)


def count_calls(database: Database, start: float, end: float) -> Counts:
    """The calls that began in a span, read by id: the log needs no index of its own for this."""
    counts = Counts()
    span = [first_id_at(datetime.fromtimestamp(moment, UTC)) for moment in (start, end)]
    among = "FROM toolcrib_calls WHERE id >= ? AND id < ?"
    for status, latency, calls in database.query(
        f"SELECT status, {_CLASS}, count(*) {among} GROUP BY 1, 2", *span
    ):
        counts.statuses[status] += calls
        if status in RAN:
            counts.latencies[latency] += calls
    if counts.statuses:
        # Grouped by the bare column, SQLite would walk that column's whole index. A name that was
        # not found is a model's invention, and there is no end to those.
        for tool, calls, failures in database.query(
            f"SELECT tool || '', count(*), count(*) FILTER (WHERE status IN {FAILED}) {among}"
            " AND status <> 'not_found' GROUP BY 1",
            *span,
        ):
            counts.calls_by_tool[tool] = calls
            if failures:
                counts.failures_by_tool[tool] = failures
    return counts


def _class_sql(low: int, high: int) -> str:
    """A binary search in plain SQL, since not every SQLite has logarithms."""
    if low == high:
        return str(low)
    middle = (low + high) // 2
    below, above = _class_sql(low, middle), _class_sql(middle + 1, high)
    return f"CASE WHEN duration_ms <= {_BOUNDS_MS[middle]} THEN {below} ELSE {above} END"


_CLASS = _class_sql(0, len(_BOUNDS_MS) - 1)
