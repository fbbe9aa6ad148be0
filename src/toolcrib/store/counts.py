"""What the console asks of the audit log: the calls that match a filter, and counts of them."""

import json
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import accumulate
from typing import NamedTuple

from toolcrib.calls import Principal, Status
from toolcrib.store.database import Database
from toolcrib.store.records import COLUMNS, CallRow, Record, Verdict, first_id_at, load_verdicts

FAILED = ("error", "timeout", "unknown")
RAN = ("ok", *FAILED)
OUTCOMES = {
    "failed": FAILED,
    "refused": ("invalid", "not_found", "denied", "rate_limited", "unavailable", "cancelled"),
    "waiting": ("pending", "running"),
    "ran": RAN,
    "found": tuple(status.value for status in Status if status is not Status.NOT_FOUND),
}
"""The statuses that each word stands for, on every page."""

_MOST_NAMES = 100

_BOUNDS_MS = tuple(round(10 ** (step / 10), 5) for step in range(-20, 71))
"""Latency classes from 0.01 ms to nearly 3 hours, each about 26% wider than the last."""


class NameMatch(NamedTuple):
    name: str
    is_part: bool = False
    """Anywhere in the name, whatever the case of its ASCII letters."""

    def matches(self, name: str) -> bool:
        return _lower(self.name) in _lower(name) if self.is_part else self.name == name


class CallFilter(NamedTuple):
    tool: NameMatch | None = None
    principal: NameMatch | None = None
    statuses: tuple[str, ...] = ()
    after: str = ""
    """An id, or `first_id_at` a moment. So is `before`."""
    before: str = ""
    has_detail: bool = False
    tenant: str | None = None
    conversation: str = ""
    owner: Principal | None = None
    """Of the conversation. Another caller's use of its id is another conversation."""
    entry: str = ""
    """Of the policy, which has left a verdict on the call."""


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
        return sum(self.statuses[status] for status in OUTCOMES["waiting"])

    @property
    def refused(self) -> int:
        return sum(self.statuses[status] for status in OUTCOMES["refused"])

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


def find_calls(database: Database, wanted: CallFilter, limit: int) -> list[Record]:
    """Newest first, without their uncut results, which may be megabytes each."""
    where, values = _where(database, wanted)
    columns = COLUMNS.replace("whole", "''")
    sql = f"SELECT {columns} FROM toolcrib_calls WHERE {where} ORDER BY id DESC LIMIT ?"
    return [CallRow(*row).record() for row in database.query(sql, *values, limit)]


def count_statuses(database: Database, wanted: CallFilter, most: int | None) -> Counter[str] | None:
    """None if more than `most` calls match."""
    where, values = _where(database, wanted)
    limit = "" if most is None else f"LIMIT {most + 1}"
    matching = f"SELECT status FROM toolcrib_calls WHERE {where} {limit}"
    rows = database.query(f"SELECT status, count(*) FROM ({matching}) AS matching GROUP BY 1", *values)
    totals = Counter({status: calls for status, calls in rows})  # noqa: C416 - a row is not typed as a pair
    return None if most is not None and totals.total() > most else totals


def count_calls(database: Database, start: float, end: float, tenant: str | None = None) -> Counts:
    """The calls that began in a span, read by id: the log needs no index of its own for this."""
    counts = Counts()
    span = [first_id_at(datetime.fromtimestamp(moment, UTC)) for moment in (start, end)]
    among = "FROM toolcrib_calls WHERE id >= ? AND id < ?"
    if tenant:
        among += " AND tenant = ? AND tenant <> ''"
        span.append(tenant)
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


def count_verdicts(database: Database, after: str, most: int) -> tuple[Counter[Verdict], str]:
    """Those on the latest `most` calls that have any, and the id after which they were counted."""
    judged = "FROM toolcrib_calls WHERE policy <> '' AND id > ?"
    for (beyond,) in database.query(f"SELECT id {judged} ORDER BY id DESC LIMIT 1 OFFSET ?", after, most):
        after = beyond
    counts = Counter[Verdict]()
    for verdicts, calls in database.query(f"SELECT policy, count(*) {judged} GROUP BY 1", after):
        counts.update(dict.fromkeys(load_verdicts(verdicts), calls))
    return counts, after


def _where(database: Database, wanted: CallFilter) -> tuple[str, list[str]]:
    tests, values = ["TRUE"], list[str]()

    def add(test: str, *given: str) -> None:
        tests.append(test)
        values.extend(given)

    def among(column: str, given: tuple[str, ...]) -> None:
        add(f"{column} IN ({', '.join('?' * len(given))})" if given else "FALSE", *given)

    for column, match in (("tool", wanted.tool), ("principal", wanted.principal)):
        if match and not match.is_part:
            among(column, (match.name,))
        elif match:
            escaped = _lower(match.name).replace("!", "!!").replace("%", "!%").replace("_", "!_")
            # A few names are found by their index. Many have many calls, so a scan soon fills a page.
            if len(names := _names_like(database, column, f"%{escaped}%")) <= _MOST_NAMES:
                among(column, names)
            else:
                add(f"lower({column}) LIKE ? ESCAPE '!'", f"%{escaped}%")
    if wanted.statuses:
        among("status", wanted.statuses)
        if "ok" not in wanted.statuses:
            add("status <> 'ok'")  # The partial index is used only if its condition is spelt out.
    if wanted.tenant:
        add("tenant = ? AND tenant <> ''", wanted.tenant)
    if wanted.conversation:
        add("conversation = ? AND conversation <> ''", wanted.conversation)
    if owner := wanted.owner:
        is_caller = "owner = '' AND principal = ? AND tenant = ?"
        add(f"(owner = ? OR {is_caller})", json.dumps([owner.tenant, owner.id]), owner.id, owner.tenant or "")
    if wanted.entry:
        verdict = json.dumps({"entry": wanted.entry}, ensure_ascii=False)[:-1] + ","
        add("replace(policy, ?, '') <> policy AND policy <> ''", verdict)
    if wanted.after:
        add("id > ?", wanted.after)
    if wanted.before:
        add("id < ?", wanted.before)
    if wanted.has_detail:
        add("detail <> ''")
    return " AND ".join(tests), values


def _names_like(database: Database, column: str, pattern: str) -> tuple[str, ...]:
    """Steps from each name to the next, which needs an index that starts with the column."""
    rows = database.query(
        f"WITH RECURSIVE names (name) AS (SELECT min({column}) FROM toolcrib_calls UNION ALL"
        f" SELECT (SELECT min({column}) FROM toolcrib_calls WHERE {column} > name) FROM names"
        " WHERE name IS NOT NULL) SELECT name FROM names WHERE lower(name) LIKE ? ESCAPE '!' LIMIT ?",
        *(pattern, _MOST_NAMES + 1),
    )
    return tuple(name for (name,) in rows)


def _lower(text: str) -> str:
    """As both databases do it: ASCII letters only."""
    return text.encode(errors="replace").lower().decode()


def _class_sql(low: int, high: int) -> str:
    """A binary search in plain SQL, since not every SQLite has logarithms."""
    if low == high:
        return str(low)
    middle = (low + high) // 2
    below, above = _class_sql(low, middle), _class_sql(middle + 1, high)
    return f"CASE WHEN duration_ms <= {_BOUNDS_MS[middle]} THEN {below} ELSE {above} END"


_CLASS = _class_sql(0, len(_BOUNDS_MS) - 1)
