"""From filters to SQL that finds calls by an index."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from toolcrib.store.database import Database, Row

_UNLISTED = {"conversation": "", "status": "ok", "policy": "", "principal": None, "tenant": "", "tool": None}
"""The columns that have an index, each with the value that it leaves out. Earlier ones hold more columns."""
_BY_SEGMENT = ("conversation", "principal", "tenant", "tool")
_PROBED = 5000
"""An index with fewer matches than this is quick to read whole, whatever the other filters drop."""


class Search(NamedTuple):
    values: Mapping[str, Sequence[str]]
    """For each column, the values that match. For `policy`, these are names of entries."""
    low: str = ""
    high: str = "g"
    """Ids run from `low` up to, but not including, `high`."""
    tests: Sequence[tuple[Any, ...]] = ()
    """Further conditions, each as SQL followed by its parameters."""

    def matches(self, row: Any) -> bool:
        """For a `CallRow` that is not stored yet. `tests` are not applied."""
        return self.low <= row.id < self.high and all(
            any(_verdict(name) in row.policy for name in values)
            if column == "policy"
            else getattr(row, column) in values
            for column, values in self.values.items()
        )

    def newest(self, database: Database, columns: str, limit: int) -> list[Row]:
        index = self._best_index(database)
        source, parameters = self._source(database, index)
        order = "segment DESC, id DESC" if database.has_segments and index in _BY_SEGMENT else "id DESC"
        # Ids first, so that sorting the matches of several values reads no rows.
        return database.query(
            f"SELECT {columns} FROM toolcrib_calls WHERE id IN (SELECT id {source} ORDER BY {order} LIMIT ?)"
            " ORDER BY id DESC",
            *(*parameters, limit),
        )

    def count(self, database: Database, most: int | None = None) -> dict[str, int]:
        """By status. With `most`, it stops after that many calls."""
        source, parameters = self._source(database, self._best_index(database))
        matching = f"SELECT status {source}" + ("" if most is None else f" LIMIT {most:d}")
        rows = database.query(f"SELECT status, count(*) FROM ({matching}) AS matching GROUP BY 1", *parameters)
        return {row[0]: row[1] for row in rows}

    def _indexes(self) -> list[str]:
        return [name for name, left in _UNLISTED.items() if left not in self.values.get(name, [left])]

    def _best_index(self, database: Database) -> str:
        """SQLite keeps no statistics, so it is told. PostgreSQL chooses for itself."""
        indexes = [name for name in self._indexes() if self.values[name]] if database.has_segments else []
        if len(indexes) < 2:
            return indexes[0] if indexes else ""

        def size(index: str) -> int:
            source, parameters = Search({index: self.values[index]}, self.low, self.high)._source(database, index)
            return int(database.query(f"SELECT count(*) FROM (SELECT 1 {source} LIMIT {_PROBED})", *parameters)[0][0])

        return min(indexes, key=size)

    def _source(self, database: Database, index: str) -> tuple[str, list[Any]]:
        if not all(self.values.values()):
            return "FROM toolcrib_calls WHERE FALSE", []
        tests = [("id >= ? AND id < ?", self.low, self.high), *self.tests]
        for column, values in self.values.items():
            if column == "policy":
                either = " OR ".join(["replace(policy, ?, '') <> policy"] * len(values))
                tests.append((f"({either})", *map(_verdict, values)))
            else:
                tests.append((f"{column} IN ({','.join('?' * len(values))})", *values))
        # A partial index is used only if its condition is spelt out.
        tests += [(f"{name} <> '{_UNLISTED[name]}'",) for name in self._indexes() if _UNLISTED[name] is not None]
        if database.has_segments and index in _BY_SEGMENT:
            tests.append(("segment IN (SELECT number FROM toolcrib_segments WHERE first_id < ?)", self.high))
        hint = database.indexed_by(f"toolcrib_calls_by_{index}") if index else ""
        where = " AND ".join(test[0] for test in tests)
        return f"FROM toolcrib_calls {hint} WHERE {where}", [value for test in tests for value in test[1:]]


def _verdict(entry: str) -> str:
    """How a verdict of this entry starts, in the column `policy`."""
    return json.dumps({"entry": entry}, ensure_ascii=False)[:-1] + ","
