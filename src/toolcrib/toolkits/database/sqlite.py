"""Reading a SQLite file."""

import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from toolcrib.base.errors import ToolcribError, ToolError
from toolcrib.base.text import encoding_of
from toolcrib.toolkits.database import sqlite_worker
from toolcrib.toolkits.database.backend import (
    CELL_CHARS,
    OWN_PREFIX,
    Bounds,
    Column,
    Rows,
    not_allowed,
    reaches_store,
    shows_beyond,
)
from toolcrib.toolkits.database.query import read_query

# Others, such as pragma_table_info and dbstat, tell of tables outside the allow-list.
_PLAIN_TABLE_FUNCTIONS = {"json_each", "json_tree", "jsonb_each", "jsonb_tree"}
_UNDECODED = re.compile("[\udc80-\udcff]")
_HIDDEN = [OWN_PREFIX, "sqlite_dbpage", "sqlite_stat4"]  # The last two hold other tables' values.
# The worker stops itself on time, except inside one slow function. This also covers its start.
_KILL_AFTER_SECONDS = 3

_TABLES = r"""
    SELECT name, type FROM sqlite_master
    WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY name"""
_COLUMNS = """
    SELECT c.name, c.type, NOT c."notnull" AND NOT c.pk, c.pk > 0,
        (SELECT k."table" || coalesce('.' || k."to", '') FROM pragma_foreign_key_list(:table) k
         WHERE k."from" = c.name)
    FROM pragma_table_xinfo(:table) c WHERE c.hidden != 1 ORDER BY c.cid"""


class Sqlite:
    title = "SQLite"

    def __init__(self, path: Path, bounds: Bounds) -> None:
        if not path.is_file():
            raise ToolcribError(f"The sql toolkit: there is no SQLite file at {path}.")
        self._uri = path.resolve().as_uri()
        self._bounds = bounds
        self._allowed = None if bounds.tables is None else {name.lower() for name in bounds.tables}

    def tables(self) -> dict[str, str]:
        found = (row for row in self._fetch(_TABLES) if not row[0].lower().startswith(OWN_PREFIX))
        return {name: kind for name, kind in found if self._allowed is None or name.lower() in self._allowed}

    def columns(self, table: str) -> list[Column]:
        return [
            Column(name, kind, bool(nullable), bool(key), references, None)
            for name, kind, nullable, key, references in self._fetch(_COLUMNS, table=table)
        ]

    def _fetch(self, sql: str, **values: str) -> list[Any]:
        try:
            with closing(sqlite_worker.connect(self._uri)) as connection:
                return connection.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise ToolError(f"SQLite cannot read the database: {error}.") from error

    def run(self, sql: str) -> Rows:
        query = read_query(sql, "sqlite")
        named = {name.lower() for _, name in query.tables} | query.table_functions
        if any(name.startswith(tuple(_HIDDEN)) for name in named):
            raise reaches_store()
        if self._allowed is not None and (refused := named - _PLAIN_TABLE_FUNCTIONS - self._allowed):
            raise not_allowed(min(refused), self._allowed)
        if self._allowed is not None and query.explain:
            for name, kind in self.tables().items():
                if kind == "view" and name.lower() in named:
                    raise shows_beyond(name)
        seconds = self._bounds.timeout_seconds
        request = {
            "uri": self._uri,
            "sql": query.explain + query.text,
            "backquoted": query.backquoted,
            "hidden": _HIDDEN,
            "seconds": seconds,
        }
        request |= {"rows": self._bounds.max_rows + 1, "cell_chars": CELL_CHARS + 1}
        try:
            done = subprocess.run(
                [sys.executable, "-I", "-S", sqlite_worker.__file__],
                input=json.dumps(request).encode(),
                capture_output=True,
                timeout=seconds + _KILL_AFTER_SECONDS,
                check=True,
            )
        except subprocess.TimeoutExpired:
            raise self._bounds.too_slow() from None
        answer = json.loads(done.stdout)
        if answer.get("code") == "SQLITE_INTERRUPT":
            raise self._bounds.too_slow()
        if answer.get("code") == "SQLITE_AUTH":
            raise reaches_store()
        if "error" in answer:
            mistake = answer["code"] == "SQLITE_ERROR"
            # Wording: this is SQL.
            has_quotes = query.backquoted != query.text
            hint = " Double quotes name a column: put text in single quotes." * has_quotes
            raise ToolError(
                f"SQLite: {answer['error']}.{hint * mistake}", status="invalid" if mistake else "error"
            )
        return _decoded(Rows(**answer))


def _decoded(found: Rows) -> Rows:
    """SQLite keeps whatever bytes it was given as text."""
    raw = {
        cell: cell.encode(errors="surrogateescape")
        for row in found.rows
        for cell in row
        if isinstance(cell, str) and _UNDECODED.search(cell)
    }
    if not raw:
        return found
    codec = encoding_of(b"\n".join(raw.values()))
    rows = [
        [raw[cell].decode(codec, "replace") if cell in raw else cell for cell in row] for row in found.rows
    ]
    note = f"Some text is not stored as UTF-8, and was read as {codec}. SQL cannot match it with your text."
    return Rows(found.columns, rows, note)
