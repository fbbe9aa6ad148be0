"""The names of the tools and callers in the log, for searching by part of one."""

import threading
from functools import lru_cache
from typing import NamedTuple

from toolcrib.store.db.database import Database, Row

_MOST_KEPT = 200_000


class NameMatch(NamedTuple):
    name: str
    is_part: bool = False
    """Anywhere in the name, whatever the case of its ASCII letters."""

    def matches(self, name: str) -> bool:
        return _lower(self.name) in _lower(name) if self.is_part else self.name == name


class Names:
    """No index of SQLite's starts with a name. So they are read once, and then only from newer rows."""

    def __init__(self, database: Database, column: str) -> None:
        self._database = database
        self._column = column
        self._lock = threading.Lock()
        self._known: set[str] = set()
        self._last: list[Row] = []

    def matching(self, part: str, most: int) -> list[str] | None:
        """Those that hold `part`, whatever the case of their ASCII letters. None if there are too many."""
        if not self._database.has_segments:
            found = self._by_index(part, most + 1)
        elif (known := self._read()) is None:
            return None
        else:
            wanted = part.encode(errors="replace").lower()
            found = [name for name in known if wanted in name.encode().lower()]
        return found if len(found) <= most else None

    def _read(self) -> list[str] | None:
        column = self._column
        with self._lock, self._database.snapshot() as session:
            query = session.query
            if len(self._known) > _MOST_KEPT:
                return None
            # Pruning and restoring can number the rows anew.
            row = self._last[0][0] if self._last else 0
            if row and self._last == query("SELECT rowid, id FROM toolcrib_calls WHERE rowid = ?", row):
                rows = query(f"SELECT DISTINCT {column} FROM toolcrib_calls NOT INDEXED WHERE rowid > ?", row)
            else:
                rows = query(f"SELECT DISTINCT {column} FROM toolcrib_calls LIMIT {_MOST_KEPT + 1}")
                self._known.clear()
            self._known.update(name for (name,) in rows)
            self._last = query("SELECT rowid, id FROM toolcrib_calls ORDER BY rowid DESC LIMIT 1")
            return list(self._known) if len(self._known) <= _MOST_KEPT else None

    def _by_index(self, part: str, limit: int) -> list[str]:
        """Steps from each name to the next."""
        column = self._column
        rows = self._database.query(
            f"WITH RECURSIVE names (name) AS (SELECT min({column}) FROM toolcrib_calls UNION ALL"
            f" SELECT (SELECT min({column}) FROM toolcrib_calls WHERE {column} > name) FROM names"
            " WHERE name IS NOT NULL) SELECT name FROM names WHERE lower(name) LIKE ? ESCAPE '!' LIMIT ?",
            *(like_pattern(part), limit),
        )
        return [name for (name,) in rows]


@lru_cache(maxsize=8)
def names_in(database: Database, column: str) -> Names:
    return Names(database, column)


def like_pattern(part: str) -> str:
    """For `lower(...) LIKE ? ESCAPE '!'`."""
    return f"%{_lower(part).replace('!', '!!').replace('%', '!%').replace('_', '!_')}%"


def _lower(text: str) -> str:
    """As both databases do it: ASCII letters only."""
    return text.encode(errors="replace").lower().decode()
