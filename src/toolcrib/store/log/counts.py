"""What the console asks of the audit log: the calls that match a filter, and counts of them."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import accumulate
from typing import NamedTuple

from toolcrib.base.calls import Principal, Status
from toolcrib.store.db.database import Database
from toolcrib.store.log.names import NameMatch, like_pattern, names_in
from toolcrib.store.log.records import MALFORMED, Record, Verdict, first_id_at, load_verdicts, owner_text
from toolcrib.store.log.searching import STATUS_TOLD, UNSETTLED, Search, with_statuses

FAILED = ("error", "timeout", "unknown")
RAN = ("ok", *FAILED)
OUTCOMES = {
    "failed": FAILED,
    "refused": ("invalid", "not_found", "denied", "rate_limited", "unavailable", "cancelled"),
    "waiting": ("pending", "running"),
    "ran": RAN,
    UNSETTLED: (UNSETTLED,),
    "found": tuple(status.value for status in Status if status is not Status.NOT_FOUND),
}
"""The statuses that each word stands for, on every page."""

_MOST_NAMES = 100

_BOUNDS_MS = tuple(round(10 ** (step / 10), 5) for step in range(-20, 71))
"""Latency classes from 0.01 ms to nearly 3 hours, each about 26% wider than the last."""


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
    entry_names: Mapping[str, Sequence[str]] = {}
    """See `Search.entry`. For one that is named by its place."""
    has_lookups: bool = True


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


def find_calls(
    database: Database, wanted: CallFilter, limit: int, *, from_start: bool = False
) -> list[Record]:
    """Newest first, without their uncut results, which may be megabytes each."""
    return [row.record() for row in _search(database, wanted).newest(database, limit, from_start=from_start)]


def count_statuses(database: Database, wanted: CallFilter, most: int | None) -> Counter[str] | None:
    """None if more than `most` calls match."""
    totals = _search(database, wanted).totals(database, None if most is None else most + 1)
    return None if most is not None and totals.total() > most else totals


def count_calls(database: Database, start: float, end: float, tenant: str | None = None) -> Counts:
    """The calls that began in a span, read by id: the log needs no index of its own for this."""
    counts = Counts()
    low, high = (first_id_at(datetime.fromtimestamp(moment, UTC)) for moment in (start, end))
    among, span = Search({"tenant": [tenant]} if tenant else {}, low, high).best_source(database)
    for status, latency, calls in database.query(
        f"SELECT {STATUS_TOLD}, {_CLASS}, count(*) {among} GROUP BY 1, 2", *span
    ):
        counts.statuses[status] += calls
        if status in RAN:
            counts.latencies[latency] += calls
    if counts.statuses:
        # Grouped by the bare column, SQLite would walk that column's whole index. A name that was
        # not found is a model's invention, and there is no end to those.
        for tool, calls, failures in database.query(
            f"SELECT tool || '', count(*), count(*) FILTER (WHERE {STATUS_TOLD} IN {FAILED}) {among}"
            " AND status <> 'not_found' GROUP BY 1",
            *span,
        ):
            counts.calls_by_tool[tool] = calls
            if failures:
                counts.failures_by_tool[tool] = failures
    return counts


def count_verdicts(database: Database, after: str, most: int) -> tuple[Counter[tuple[str, Verdict]], str]:
    """Those on the latest `most` calls that have any, by policy version, and the id that they follow."""
    index = database.indexed_by("toolcrib_calls_by_policy")
    judged = f"FROM toolcrib_calls {index} WHERE policy <> '' AND id > ?"
    beyond = database.query(f"SELECT id {judged} ORDER BY id DESC LIMIT 1 OFFSET ?", after, most)
    after, counts = beyond[0][0] if beyond else after, Counter[tuple[str, Verdict]]()
    sql = f"SELECT policy_version, policy, count(*) {judged} GROUP BY 1, 2"
    for version, verdicts, calls in database.query(sql, after):
        with suppress(*MALFORMED):
            counts.update({(version, each): calls for each in load_verdicts(verdicts)})
    return counts, after


def _search(database: Database, wanted: CallFilter) -> Search:
    values = with_statuses(wanted.statuses)
    tests: list[tuple[str, ...]] = [("detail <> ''",)] if wanted.has_detail else []
    for column, match in (("tool", wanted.tool), ("principal", wanted.principal)):
        if match and not match.is_part:
            values[column] = [match.name]
        elif match:
            # A few names are found by their index. Many have many calls, so a scan soon fills a page.
            if (names := names_in(database, column).matching(match.name, _MOST_NAMES)) is None:
                tests.append((f"lower({column}) LIKE ? ESCAPE '!'", like_pattern(match.name)))
            else:
                values[column] = names
    for column, value in (("tenant", wanted.tenant), ("conversation", wanted.conversation)):
        if value:
            values[column] = [value]
    if not wanted.has_lookups:
        values["lookup_for"] = [""]
    if owner := wanted.owner:
        is_owned = "(owner = ? OR (owner = '' AND principal = ? AND tenant = ?))"
        tests.append((is_owned, owner_text(owner), owner.id, owner.tenant or ""))
    entry = wanted.entry_names or ({wanted.entry: ()} if wanted.entry else {})
    return Search(values, wanted.after and f"{wanted.after}0", wanted.before or "g", tests, entry)


def _class_sql(low: int, high: int) -> str:
    """A binary search in plain SQL, since not every SQLite has logarithms."""
    if low == high:
        return str(low)
    middle = (low + high) // 2
    below, above = _class_sql(low, middle), _class_sql(middle + 1, high)
    return f"CASE WHEN duration_ms <= {_BOUNDS_MS[middle]} THEN {below} ELSE {above} END"


_CLASS = _class_sql(0, len(_BOUNDS_MS) - 1)
