"""From filters to SQL that finds calls by an index."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from toolcrib.base.scope import Scope
from toolcrib.store.db.database import Database, among
from toolcrib.store.log import segments
from toolcrib.store.log.call_rows import read_row
from toolcrib.store.log.records import COLUMNS, CallRow, first_id_at, owner_text

STATUS_TOLD = "coalesce(nullif(told_status, ''), status)"
"""Calls are found and counted by what their callers got. It is spelt as its index has it."""
UNSETTLED = "unsettled"
"""In the place of a status: the calls that are still `unknown`."""

_UNLISTED = {"conversation": "", "status": "ok", "tenant": "", "principal": None, "tool": None}
"""The columns that have an index, each with the value that it leaves out."""
_COMPOUND = {
    "tenant": ("tenant", "tool"),
    "principal": ("principal", "tool"),
    "tenant_principal": ("tenant", "principal", "tool"),
}
"""The indexes that narrow by more than one column."""
_PROBED = 10_000
"""An index with fewer matches than this is quick to read whole, whatever the other filters drop."""
LISTED = COLUMNS.replace("whole", "''").replace("explanation", "''")
"""A page of records has no use for uncut results, which may be megabytes each."""


class Search(NamedTuple):
    values: Mapping[str, Sequence[str]]
    """For each column, the values that match."""
    low: str = ""
    high: str = "g"
    """Ids run from `low` up to, but not including, `high`."""
    tests: Sequence[tuple[Any, ...]] = ()
    """Further conditions, each as SQL followed by its parameters."""
    entry: Mapping[str, Sequence[str]] = {}
    """The names of an entry that has left a verdict, each with any policy versions that it holds for."""

    @classmethod
    def within(cls, scope: Scope, since: float, *tests: tuple[Any, ...]) -> "Search":
        """A conversation's calls; or with none, its owner's from that time on. Never another tenant's."""
        owner, tenant = scope.owner, scope.owner.tenant or ""
        if not scope.id:
            low = first_id_at(datetime.fromtimestamp(max(since, 0), UTC))
            return cls({"principal": [owner.id], "tenant": [tenant]}, low, tests=tests)
        # Only the conversation's index is worth using.
        is_own = "tenant || '' = ? AND (owner = '' AND principal || '' = ? OR owner = ?)"
        own = (is_own, tenant, owner.id, owner_text(owner))
        return cls({"conversation": [scope.id]}, tests=(own, *tests))

    def matches(self, row: CallRow) -> bool:
        """For a row that is not stored yet. `tests` and `entry` are not applied."""
        return self.low <= row.id < self.high and all(
            (row.status_told if column == "status" else getattr(row, column)) in values
            for column, values in self.values.items()
        )

    def newest(self, database: Database, limit: int, *, from_start: bool = False) -> list[CallRow]:
        """With `from_start`, the oldest that match. Either way the newest comes first."""
        index, way = self._best_index(database), "ASC" if from_start else "DESC"
        source, parameters = self.source(database, index)
        order = f"segment {way}, id {way}" if _is_by_segment(index) else f"id {way}"
        # Ids first, so that sorting the matches reads no long rows.
        rows = database.query(
            f"SELECT {LISTED} FROM toolcrib_calls WHERE id IN (SELECT id {source} ORDER BY {order} LIMIT ?)"
            " ORDER BY id DESC",
            *(*parameters, limit),
        )
        return list(map(CallRow._make, rows))

    def oldest(self, database: Database, limit: int) -> Iterator[CallRow]:
        """Whole, and read only when they are reached."""
        source, parameters = self.best_source(database)
        for (id,) in database.query(f"SELECT id {source} ORDER BY id || '' LIMIT ?", *parameters, limit):
            if row := read_row(database, id):
                yield row

    def totals(self, database: Database, most: int | None = None) -> Counter[str]:
        """By status. With `most`, it stops after that many calls."""
        source, parameters = self.best_source(database)
        matching = f"SELECT {STATUS_TOLD} AS told {source}" + ("" if most is None else f" LIMIT {most:d}")
        rows = database.query(f"SELECT told, count(*) FROM ({matching}) AS matching GROUP BY 1", *parameters)
        return Counter({row[0]: row[1] for row in rows})

    def best_source(self, database: Database) -> tuple[str, list[Any]]:
        return self.source(database, self._best_index(database))

    def _indexes(self) -> list[str]:
        return [name for name, left in _UNLISTED.items() if left not in self.values.get(name, [left])]

    def _best_index(self, database: Database) -> str:
        """SQLite keeps no statistics, so it is told. PostgreSQL chooses for itself."""
        indexes = self._indexes() + ["policy"] * bool(self.entry)
        if not database.has_segments or not all(self.values.values()):
            return ""
        if "tenant" in indexes and "principal" in indexes:
            indexes = ["tenant_principal", *(each for each in indexes if each not in _COMPOUND)]
        if len(indexes) < 2:
            return indexes[0] if indexes else ""

        def size(index: str) -> int:
            columns = _COMPOUND.get(index, (index,))
            values = {c: v for c, v in self.values.items() if c in columns}
            narrowed = Search(values, self.low, self.high, entry=self.entry if index == "policy" else {})
            source, parameters = narrowed.source(database, index, by_id=not _is_by_segment(index))
            sql = f"SELECT count(*) FROM (SELECT 1 {source} LIMIT {_PROBED})"
            return int(database.query(sql, *parameters)[0][0])

        return min(indexes, key=size)

    def source(self, database: Database, index: str, *, by_id: bool = True) -> tuple[str, list[Any]]:
        """FROM and WHERE, with their parameters. Without `by_id`, the range is only as fine as a segment."""
        if not all(self.values.values()):
            return "FROM toolcrib_calls WHERE FALSE", []
        tests = list(self.tests)
        if by_id and (self.low or self.high != "g"):
            tests.append(("id >= ? AND id < ?", self.low, self.high))
        for column, values in self.values.items():
            tests.append((f"{_sql(column)} {among(values)}", *values))
        if self.entry:
            tests.append(_has_verdict(self.entry))
        # A partial index is used only if its condition is spelt out.
        tests += [
            (f"{_sql(name)} <> '{_UNLISTED[name]}'",)
            for name in self._indexes()
            if _UNLISTED[name] is not None
        ]
        if _is_by_segment(index):
            tests.append((segments.AMONG, self.low, self.high))
        hint = database.indexed_by(f"toolcrib_calls_by_{index}") if index else ""
        where = " AND ".join(test[0] for test in tests) or "TRUE"
        return f"FROM toolcrib_calls {hint} WHERE {where}", [value for test in tests for value in test[1:]]


def with_statuses(statuses: Sequence[str]) -> dict[str, Sequence[str]]:
    """The `values` for any of these, or for all if there are none."""
    if UNSETTLED in statuses:
        return {"status": ["unknown"], "told_status": [""]}
    return {"status": statuses} if statuses else {}


def _sql(column: str) -> str:
    return STATUS_TOLD if column == "status" else column


def _has_verdict(entry: Mapping[str, Sequence[str]]) -> tuple[str, ...]:
    tests, values = [], []
    for name, versions in entry.items():
        tests.append(
            "replace(policy, ?, '') <> policy" + f" AND policy_version {among(versions)}" * bool(versions)
        )
        values += [json.dumps({"entry": name}, ensure_ascii=False)[:-1] + ",", *versions]
    return f"policy <> '' AND ({' OR '.join(tests)})", *values


def _is_by_segment(index: str) -> bool:
    return index not in ("", "status", "policy")
