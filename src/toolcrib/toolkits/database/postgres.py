"""Reading a PostgreSQL database."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.string import TextLoader

from toolcrib.base.errors import NotReachedError, ToolcribError, ToolError, log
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
from toolcrib.toolkits.database.query import Query, read_query
from toolcrib.toolkits.results import exact_number

Connection = psycopg.Connection[Any]

_NUMBERS = {
    psycopg.postgres.types[name].oid for name in ("int2", "int4", "int8", "float4", "float8", "numeric")
}
_KEPT_TYPES = {*_NUMBERS, psycopg.postgres.types["bool"].oid}
_PASSWORD_TABLES = {"pg_authid", "pg_shadow", "pg_subscription", "pg_user_mapping", "pg_user_mappings"}
_HARMLESS = """clock_timestamp gen_random_uuid pg_database_size pg_indexes_size pg_relation_size
    pg_size_pretty pg_sleep pg_table_size pg_total_relation_size pg_typeof random random_normal timeofday"""

_SETTINGS = """
    SELECT set_config('statement_timeout', %s, true), set_config('standard_conforming_strings', 'on', true),
        set_config('extra_float_digits', '3', true)"""
_HAS_STORE = f"SELECT FROM pg_class WHERE starts_with(relname, '{OWN_PREFIX}') LIMIT 1"
# Planning a query locks every table and view that it reads. Statistics hold tables' values. A view must not
# be a copy of the store, nor call a function that could read it, since even an error may quote a value.
_STORE_LOCKED = f"""
    SELECT FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
    LEFT JOIN pg_rewrite r ON r.ev_class = c.oid
    LEFT JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
    LEFT JOIN pg_class t ON d.refclassid = 'pg_class'::regclass AND t.oid = d.refobjid
    LEFT JOIN pg_proc f ON d.refclassid = 'pg_proc'::regclass AND f.oid = d.refobjid
    WHERE l.pid = pg_backend_pid() AND (starts_with(c.relname, '{OWN_PREFIX}') OR c.relkind = 't'
        OR c.relname IN ('pg_statistic', 'pg_statistic_ext_data') OR starts_with(t.relname, '{OWN_PREFIX}')
        OR f.provolatile <> 'i' OR f.prosrc ~* '{OWN_PREFIX}') LIMIT 1"""
_TABLES = f"""
    SELECT c.oid::regclass::text, CASE WHEN c.relkind IN ('v', 'm') THEN 'view' ELSE 'table' END
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'f', 'v', 'm') AND has_any_column_privilege(c.oid, 'SELECT')
        AND NOT starts_with(c.relname, '{OWN_PREFIX}')
        AND CASE WHEN %(allowed)s::text[] IS NULL
            THEN n.nspname !~ '^(pg_|information_schema$)' AND NOT c.relispartition
            ELSE n.nspname || '.' || c.relname = ANY(%(allowed)s::text[])
                OR (c.relname = ANY(%(allowed)s::text[]) AND pg_table_is_visible(c.oid)) END
    ORDER BY 1"""
_RESOLVE = "SELECT to_regclass(concat_ws('.', quote_ident(nullif(%s, '')), quote_ident(%s)))::text"
# A plan spells out a view, a row security policy, and what a foreign table asks of its server.
_HIDES_MORE = (
    "SELECT FROM pg_class WHERE oid = %s::regclass AND (relkind IN ('v', 'f') OR row_security_active(oid))"
)
_COLUMNS = """
    SELECT a.attname, format_type(a.atttypid, a.atttypmod), NOT a.attnotnull,
        EXISTS (SELECT FROM pg_constraint k
                WHERE k.conrelid = a.attrelid AND k.contype = 'p' AND a.attnum = ANY(k.conkey)),
        (SELECT k.confrelid::regclass::text || '.' || f.attname FROM pg_constraint k JOIN pg_attribute f
            ON f.attrelid = k.confrelid AND f.attnum = k.confkey[array_position(k.conkey, a.attnum)]
         WHERE k.conrelid = a.attrelid AND k.contype = 'f' LIMIT 1),
        col_description(a.attrelid, a.attnum)
    FROM pg_attribute a WHERE a.attrelid = %s::regclass AND a.attnum > 0 AND NOT a.attisdropped
    ORDER BY a.attnum"""
# A read-only transaction still lets a function read the server's files, end sessions or use dblink. The
# catalog marks all of those volatile. Where some tables are barred, functions that could read one go too.
# An extension's operator, such as pg_trgm's `<%`, is in C and is stable because it reads a setting.
_UNSAFE_FUNCTIONS = f"""
    SELECT proname, operator_id::text FROM (
        SELECT oid, NULL::oid FROM pg_proc
        WHERE (lower(proname) = ANY(%(calls)s)
            OR (lower(proname) = ANY(%(attributes)s) AND pronargs > 0 AND pronargs - pronargdefaults <= 1))
            AND prorettype NOT IN ('trigger'::regtype, 'tsm_handler'::regtype)
            AND NOT (pronamespace = 'pg_catalog'::regnamespace AND proname = ANY(%(harmless)s))
        UNION ALL SELECT oprcode::oid, oid FROM pg_operator
        WHERE oprname = ANY(%(operators)s) AND (pg_operator_is_visible(oid) OR 'operator' = ANY(%(calls)s))
    ) named(id, operator_id) JOIN pg_proc f ON f.oid = id JOIN pg_language l ON l.oid = prolang
    WHERE provolatile = 'v' OR proname ~ '_to_xml' OR prosrc ~* '{OWN_PREFIX}'
        OR (%(listed)s AND provolatile = 's' AND (operator_id IS NULL OR lanname <> 'c')
            AND (pronamespace <> 'pg_catalog'::regnamespace OR proname ~ '^pg_'))"""
_SHOW_PARSE = """
    SET LOCAL debug_pretty_print = off; SET LOCAL client_min_messages = log;
    SET LOCAL debug_print_parse = on"""


class Postgres:
    title = "PostgreSQL"

    def __init__(self, url: str, bounds: Bounds) -> None:
        try:
            self._settings: dict[str, Any] = {"connect_timeout": 5, **conninfo_to_dict(url)}
        except psycopg.Error:
            # The driver's message may quote the password.
            raise ToolcribError("The sql toolkit: url is not like postgresql://user@host/database.") from None
        # A pooler may give each transaction another session, which has none of its prepared statements.
        self._settings |= {"client_encoding": "utf8", "prepare_threshold": None}
        self._bounds = bounds

    @contextmanager
    def _reading(self) -> Iterator[Connection]:
        """The second guard: a read-only transaction, never committed, on a connection that is used once."""
        try:
            connection = psycopg.connect(**self._settings)
        except psycopg.OperationalError as error:
            log.warning("The sql toolkit cannot connect: %s", error)
            raise NotReachedError("The database cannot be reached, or refused the login.") from error
        try:
            connection.read_only = True
            connection.execute(_SETTINGS, [str(math.ceil(self._bounds.timeout_seconds * 1000))])
            yield connection
        except errors.QueryCanceled as error:
            raise self._bounds.too_slow() from error
        except psycopg.Error as error:
            said = " ".join(
                filter(None, [f"{error.diag.message_primary or error}.", error.diag.message_hint])
            )
            if isinstance(error, errors.ReadOnlySqlTransaction | errors.InsufficientPrivilege):
                raise ToolError(f"PostgreSQL: {said}", status="denied") from error
            mistake = isinstance(error, psycopg.ProgrammingError | psycopg.DataError)
            raise ToolError(f"PostgreSQL: {said}", status="invalid" if mistake else "error") from error
        finally:
            connection.close()

    def tables(self) -> dict[str, str]:
        with self._reading() as connection:
            return self._tables(connection)

    def _tables(self, connection: Connection) -> dict[str, str]:
        return dict(connection.execute(_TABLES, {"allowed": self._bounds.tables}).fetchall())

    def columns(self, table: str) -> list[Column]:
        with self._reading() as connection:
            return [Column(*row) for row in connection.execute(_COLUMNS, [table])]

    def run(self, sql: str) -> Rows:
        query = read_query(sql, "postgres")
        with self._reading() as connection:
            self._check_tables(connection, query)
            has_store = connection.execute(_HAS_STORE).fetchone() is not None
            self._check_functions(connection, query, is_listed=has_store or self._bounds.tables is not None)
            with connection.cursor("shape") as cursor:  # Declaring one plans the query, and runs nothing.
                columns = cursor.execute(query.text).description or []
            if has_store and connection.execute(_STORE_LOCKED).fetchone() is not None:
                raise reaches_store()
            if query.explain:
                connection.adapters.register_loader("json", TextLoader)
                plan = connection.cursor().stream(query.explain + query.text)
                lines = [[line] for (text,) in plan for line in text.split("\n")]
                return Rows(["QUERY PLAN"], lines[: self._bounds.max_rows + 1])
            # The server cuts long values, so that a huge one never reaches this process.
            names = [f"c{place}" for place in range(len(columns))]
            cells = [
                name if column.type_code in _KEPT_TYPES else f"left({name}::text, {CELL_CHARS + 1})"
                for name, column in zip(names, columns, strict=True)
            ]
            bounded = (
                f"SELECT {', '.join(cells)} FROM ({query.text}) AS q({', '.join(names)}) "
                f"LIMIT {self._bounds.max_rows + 1}"
            )
            rows = [list(map(_cell, row)) for row in connection.cursor().stream(bounded)]
            return Rows([column.name for column in columns], rows)

    def _check_tables(self, connection: Connection, query: Query) -> None:
        allowed = None if self._bounds.tables is None else self._tables(connection)
        for schema, name in sorted(query.tables):
            if name.startswith(OWN_PREFIX):
                raise reaches_store()
            if name in _PASSWORD_TABLES:
                raise not_allowed(name, ())
            if allowed is not None:
                [(resolved,)] = connection.execute(_RESOLVE, [schema, name])
                if resolved not in allowed:
                    raise not_allowed(f"{schema}.{name}" if schema else name, allowed)
                if query.explain and connection.execute(_HIDES_MORE, [resolved]).fetchone() is not None:
                    raise shows_beyond(resolved)

    def _check_functions(self, connection: Connection, query: Query, *, is_listed: bool) -> None:
        names = {"calls": query.calls, "attributes": query.attributes, "operators": query.operators}
        rules = {"harmless": _HARMLESS.split(), "listed": is_listed}
        given = {key: list(each) for key, each in names.items()} | rules
        unsafe = connection.execute(_UNSAFE_FUNCTIONS, given).fetchall()
        if unsafe and all(operator for _, operator in unsafe) and (used := _ids_used(connection, query)):
            unsafe = [(name, operator) for name, operator in unsafe if operator in used]
        for name, _ in unsafe:
            raise ToolError(
                f"The function {name} is not allowed: it may have effects, or read beyond the tables.",
                status="denied",
            )


def _ids_used(connection: Connection, query: Query) -> set[str]:
    """The numbers in the server's parse tree, or none if it sends none. It is not planned, so nothing runs.

    Only the server knows which of the operators with one sign is meant.
    """
    trees: list[str] = []
    connection.add_notice_handler(lambda notice: trees.append(notice.message_detail or ""))
    connection.execute(_SHOW_PARSE)
    parsed = connection.pgconn.prepare(b"", query.text.encode())
    if parsed.error_message:
        raise errors.error_from_result(parsed)
    connection.execute("SET LOCAL debug_print_parse = off")
    return {id for tree in trees if ":opno" in tree or ":sortop" in tree for id in re.findall(r"\d+", tree)}


def _cell(value: object) -> object:
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return exact_number(value) if isinstance(value, Decimal) else value
