"""Runs one SQLite query, as a program: a request on standard input, the answer on standard output, as JSON.

Only a process of its own can be held to a memory limit, or stopped in the middle of one slow function.
It imports nothing from toolcrib, so that it starts quickly.
"""

import json
import math
import sqlite3
import sys
import time
from itertools import islice

MEMORY_MIB = 256


def connect(uri: str) -> sqlite3.Connection:
    """The second guard: a connection that cannot write, to this file or to any other."""
    connection = sqlite3.connect(f"{uri}?mode=ro", uri=True)
    connection.execute("PRAGMA query_only = ON")
    connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # VACUUM INTO attaches its target too.
    connection.text_factory = lambda data: data.decode(errors="surrogateescape")
    return connection


def _cell(value: object, size: int) -> object:
    if isinstance(value, bytes):
        value = f"\\x{value[:size].hex()}"
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value[: 4 * size] if isinstance(value, str) else value  # In another encoding, these are bytes.


def _answer(
    uri: str, sql: str, backquoted: str, hidden: list[str], rows: int, cell_chars: int, seconds: float
) -> dict[str, object]:
    deadline = time.monotonic() + seconds

    def authorize(action: int, table: str | None, *_: object) -> int:
        """SQLite asks this for the columns that are read, also by a view or a virtual table."""
        is_hidden = action == sqlite3.SQLITE_READ and str(table).lower().startswith(tuple(hidden))
        return sqlite3.SQLITE_DENY if is_hidden else sqlite3.SQLITE_OK

    try:
        connection = connect(uri)
        connection.execute(f"PRAGMA hard_heap_limit = {MEMORY_MIB << 20}")
        connection.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
        connection.set_authorizer(authorize)
        # It does not ask about a column that is only named in USING, so the program is looked at too.
        trees = connection.execute("SELECT tbl_name, rootpage FROM sqlite_master")
        barred = {page for table, page in trees if table.lower().startswith(tuple(hidden))}
        program = connection.execute(f"EXPLAIN {backquoted}").fetchall()
        if any(step in ("OpenRead", "ReopenIdx") and page in barred for _, step, _, page, *_ in program):
            return {"error": "not authorized", "code": "SQLITE_AUTH"}
        cursor = connection.execute(sql)
        return {
            "columns": [column[0] for column in cursor.description],
            "rows": [[_cell(value, cell_chars) for value in row] for row in islice(cursor, rows)],
        }
    except MemoryError:
        return {"error": f"the query needs more than {MEMORY_MIB} MiB of memory", "code": "SQLITE_NOMEM"}
    except sqlite3.Error as error:
        return {"error": str(error), "code": getattr(error, "sqlite_errorname", "SQLITE_ERROR")}


if __name__ == "__main__":
    json.dump(_answer(**json.load(sys.stdin)), sys.stdout)
