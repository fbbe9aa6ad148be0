"""The tools of the `sql` toolkit."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from toolcrib.base.errors import ToolcribError, ToolError, needs_extra
from toolcrib.base.text import did_you_mean
from toolcrib.base.validation import Count, Must
from toolcrib.toolkits.database.backend import CELL_CHARS, Backend, Bounds, Column, not_allowed
from toolcrib.toolkits.factory import GRACE_SECONDS, Location, Seconds, Toolkit, factory
from toolcrib.toolkits.results import fitting, page, shortened
from toolcrib.tools.definitions.marking import tool


@factory
def sql(
    url: Location,
    *,
    tables: Annotated[list[str], Must("a list of names", quote=True)] | None = None,
    max_rows: Count = 100,
    timeout_seconds: Seconds = 10,
) -> Toolkit:
    """`list_tables`, `describe_table` and `query_data`, which read a database and cannot change it.

    Args:
        url: A SQLite file, as a path or `sqlite:///path`, or a `postgresql://` URL.
        tables: The only tables and views that may be read. By default, all.
        max_rows: The most rows in one result.
        timeout_seconds: When a query is stopped.

    Raises:
        ToolcribError: The SQLite file is not there, or `url` is of another kind. PostgreSQL is not contacted
            until a call.
    """
    database = _open(str(url), Bounds(tables, max_rows, timeout_seconds))
    backstop = timeout_seconds + GRACE_SECONDS

    @tool(read_only=True, idempotent=True, timeout_seconds=backstop)
    def list_tables(offset: Annotated[int, Field(ge=0)] = 0) -> str:
        """List the database's tables and views by name (数据库表). Use it first; it shows no columns.

        Args:
            offset: Where to read on, as given at the end of a long list.
        """
        names = [name if kind == "table" else f"{name} ({kind})" for name, kind in database.tables().items()]
        return page("\n".join(names), offset) or "There are no tables that may be read."

    @tool(read_only=True, idempotent=True, timeout_seconds=backstop, examples=[{"table": "orders"}])
    def describe_table(table: Annotated[str, Field(min_length=1, max_length=300)]) -> str:
        """Show one table's columns, types and keys (表结构). Use it before writing SQL; it shows no rows.

        Args:
            table: The name of a table or view, as list_tables gives it.
        """
        known = database.tables()
        alike = [name for name in known if _plain(name) == _plain(table)]
        if not alike:
            if tables is not None:
                raise not_allowed(table, known)
            hint = did_you_mean(table, known) or " See list_tables."
            raise ToolError(f"There is no table {table!r}.{hint}", status="invalid")
        name = table if table in known else alike[0]
        return "\n".join([f"{known[name]} {name}", *map(_described, database.columns(name))])

    @tool(
        description=f"Run one read-only {database.title} SELECT query (查询数据) and return its columns "
        f"and at most {max_rows} rows. It cannot change data. "
        "Count and sum in SQL, to keep results small.",
        read_only=True,
        idempotent=True,
        timeout_seconds=backstop,
        examples=[{"sql": "SELECT status, count(*) FROM orders GROUP BY status"}],
    )
    def query_data(
        sql: Annotated[
            str,
            Field(
                min_length=1,
                max_length=50_000,
                description="A single SELECT statement. WITH or EXPLAIN may lead it.",
            ),
        ],
    ) -> dict[str, Any]:
        names, found, note = database.run(sql)
        # SQLite names a column after its whole expression.
        columns = [shortened(name, 100) for name in names]
        cut = (
            [shortened(cell, CELL_CHARS) if isinstance(cell, str) else cell for cell in row] for row in found
        )
        rows, more = fitting(cut, max_rows)
        if more:
            note += f" Only the first {len(rows)} rows are shown."
            note += " Aggregate, filter, or page with ORDER BY and OFFSET."
        return ({"note": note.strip()} if note else {}) | {"columns": columns, "rows": rows}

    return [list_tables, describe_table, query_data]


def _open(url: str, bounds: Bounds) -> Backend:
    with needs_extra("toolkits"):
        from toolcrib.toolkits.database.sqlite import Sqlite

    if postgres := re.match(r"postgres(ql)?(\+\w+)?://", url):
        with needs_extra("postgres"):
            from toolcrib.toolkits.database.postgres import Postgres
        return Postgres(f"postgresql://{url[postgres.end() :]}", bounds)
    path = url.removeprefix("sqlite:///")
    if "://" in path:
        raise ToolcribError(
            f"The sql toolkit cannot read {path.partition('://')[0]}:// URLs. "
            "Give a SQLite file's path, sqlite:///path, or a postgresql:// URL."
        )
    return Sqlite(Path(path).expanduser(), bounds)


def _plain(name: str) -> str:
    return name.replace('"', "").lower().removeprefix("public.")


def _described(column: Column) -> str:
    quoted = '"' + column.name.replace('"', '""') + '"'
    parts = [
        column.name if re.fullmatch(r"[^\W\dA-Z][^\WA-Z]*", column.name) else quoted,
        column.type,
        "PRIMARY KEY" if column.primary_key else "" if column.nullable else "NOT NULL",
        column.references and f"REFERENCES {column.references}",
        column.comment and f"-- {shortened(' '.join(column.comment.split()), 200)}",
    ]
    return "  " + " ".join(filter(None, parts))
