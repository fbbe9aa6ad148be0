"""PostgreSQL: the store for several machines.

Each transaction makes the settings that it needs, for itself alone. A session's own may be anything, and
behind a pooler such as PgBouncer the session is another program's a moment later.
"""

import math
import selectors
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.sql import Literal

from toolcrib.base.deadlines import BUSY_SECONDS, LEASE_SECONDS, call_deadline
from toolcrib.base.errors import StoreError, log
from toolcrib.base.limits import MIB
from toolcrib.base.serialization import dump_json
from toolcrib.store.db.database import Database, Places, Row, Session, storable

# Without these, a server that vanishes without a word would hold a call for many minutes.
_DEFAULTS = {
    "application_name": "toolcrib",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 10_000,
}
_STATEMENT_ROWS = 4096
_SILENCE_SECONDS = 30
"""A frozen server's kernel still answers keepalives. Every usual statement must fit in this."""
_UNHURRIED_SECONDS = 600
_OVERDUE_SECONDS = 0.2
"""The silence that a call bears after its deadline, so that the server's own lock timeout comes first."""
_LEAST_CONNECT_SECONDS = 2
"""The driver takes no shorter timeout."""
_ABANDONED_SECONDS = LEASE_SECONDS // 2
"""A lost client's transaction keeps its locks this long, and the renewal of leases may wait on them."""
_REWRITTEN_BYTES = 256 * MIB
"""Calls wait while a table is rewritten, so what is left of it must be quick to copy."""
_REWRITE_WAIT_SECONDS = 2
"""Pruning sets off autovacuum, which gives way after a second. Calls queue behind this wait."""
_PRUNED_TABLES = [f"toolcrib_{name}" for name in ("calls", "tickets", "events", "seals", "idempotency_keys")]
# Times are sealed, so they need all their digits. A commit waits at least for the disk.
_SETTINGS = """
    SELECT set_config('search_path', {path}, true), set_config('lock_timeout', '{lock}', true),
        set_config('idle_in_transaction_session_timeout', '{idle}s', true),
        set_config('statement_timeout', '0', true), set_config('extra_float_digits', '3', true),
        set_config('standard_conforming_strings', 'on', true),
        set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)"""
_STORES = """
    SELECT relnamespace::regnamespace::text, pg_table_is_visible(oid) FROM pg_class
    WHERE relname = 'toolcrib_migrations'
        AND (pg_table_is_visible(oid) OR pg_has_role(relowner, 'USAGE'))
    ORDER BY 2 DESC, 1"""


class _Connection(psycopg.Connection[Any]):
    """One that gives up on a server that has stopped answering."""

    is_unhurried = False
    lock_seconds: float = BUSY_SECONDS

    def wait(self, gen: Generator[Any, Any, Any], *arguments: Any, **options: Any) -> Any:
        return super().wait(self._until_silence(gen), *arguments, **options)

    def _until_silence(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        # psycopg resumes an exchange with what its socket is ready for, or ten times a second with nothing.
        ready, heard_at, deadline = None, time.monotonic(), call_deadline() or math.inf
        silence = _UNHURRIED_SECONDS if self.is_unhurried else _SILENCE_SECONDS
        while True:
            try:
                wanted = exchange.send(ready)
            except StopIteration as done:
                return done.value
            if ready := (yield wanted):
                heard_at = time.monotonic()
            elif time.monotonic() > min(heard_at + silence, max(heard_at, deadline) + _OVERDUE_SECONDS):
                self.close()
                raise psycopg.OperationalError("it has not answered in time")


class Postgres(Database):
    errors = (psycopg.Error,)
    has_locks = True
    has_table_sql = "SELECT 1 FROM pg_tables WHERE tablename = ? AND schemaname = current_schema()"
    dialect = "POSTGRES"
    has_segments = False
    for_update = "FOR UPDATE"
    skip_locked = "FOR UPDATE SKIP LOCKED"
    size_of = "octet_length"
    position_of = "strpos"
    snapshot_sql = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    types: ClassVar = {
        "id": 'TEXT COLLATE "C"',
        "serial": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
        "counted": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
        "keyed": "",
    }

    def __init__(self, url: str) -> None:
        try:
            self._settings: dict[str, Any] = {**_DEFAULTS, **conninfo_to_dict(url), "client_encoding": "utf8"}
        except psycopg.Error:
            # The driver's own message may quote the password.
            raise StoreError(
                "The store's URL is not like postgresql://user:password@host:5432/name."
            ) from None
        name = f"postgresql://{self._settings.get('host', '')}/{self._settings.get('dbname', '')}"
        super().__init__(name, shared=True, connections=8, writers=6)
        self._is_unreachable = False
        self._path = ""
        """The search path that leads to the store's tables, as an SQL literal."""

    def connect(self, seconds: float) -> _Connection:
        if self._is_unreachable and seconds < _LEAST_CONNECT_SECONDS:
            raise self.failure("it has not answered in time")
        settings = self._settings
        if call_deadline() and not 0 < float(settings["connect_timeout"]) <= seconds:
            settings = settings | {"connect_timeout": max(int(seconds), _LEAST_CONNECT_SECONDS)}
        try:
            # Prepared statements would get generic plans, which choose badly among the audit log's indexes.
            connection = _Connection.connect(autocommit=True, prepare_threshold=None, **settings)
        except psycopg.OperationalError:
            self._is_unreachable = True
            raise
        self._is_unreachable = False
        # One record that the database cannot hold would keep all later ones waiting behind it.
        if (encoding := connection.info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
            connection.close()
            raise self.failure(f"its encoding is {encoding}. Create the database with ENCODING 'UTF8'")
        try:
            self._path = self._path or Literal(f"{self._schema(connection)}, pg_temp").as_string(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _schema(self, connection: _Connection) -> str:
        """Where the store is, or a new one goes. A change of search_path must not start an empty one."""
        for schema, is_visible in connection.execute(_STORES):
            if is_visible:
                return str(schema)
            if "search_path" not in self._settings.get("options", ""):
                raise self.failure(
                    f"its tables are in the schema {schema}, which is not in search_path. Put it there, or "
                    "choose a schema by ending the URL with ?options=-csearch_path%3DSCHEMA"
                )
        [(schema,)] = connection.execute("SELECT quote_ident(current_schema())")
        if schema is None:
            raise self.failure("search_path names no schema that exists")
        return str(schema)

    def set_lock_timeout(self, connection: _Connection, seconds: float) -> None:
        connection.lock_seconds = seconds

    def send(self, connection: _Connection, sql: str, parameters: Sequence[Any]) -> Any:
        sql = sql.replace("%", "%%").replace("?", "%s")
        # Not in a pipeline: a client that stalled half way through one would keep its locks for ever.
        if connection.pgconn.transaction_status != psycopg.pq.TransactionStatus.IDLE:
            return connection.execute(sql, storable(parameters))
        if sql.startswith("BEGIN"):
            return connection.execute(f"{sql}; {self._settings_sql(connection)}")
        with connection.pipeline():  # The two are one transaction, and one round trip.
            connection.execute(self._settings_sql(connection))
            return connection.execute(sql, storable(parameters))

    def _settings_sql(self, connection: _Connection) -> str:
        idle = _UNHURRIED_SECONDS if connection.is_unhurried else _ABANDONED_SECONDS
        return _SETTINGS.format(path=self._path, lock=math.ceil(connection.lock_seconds * 1000), idle=idle)

    def is_usable(self, connection: psycopg.Connection[Any]) -> bool:
        if connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
            return False
        # An idle connection has something to read only when the server has hung up.
        with selectors.DefaultSelector() as selector:
            selector.register(connection.fileno(), selectors.EVENT_READ)
            return not selector.select(0)

    def begin(self, session: Session, *, durable: bool) -> None:
        session.execute("BEGIN ISOLATION LEVEL READ COMMITTED")

    def take_time(self, connection: _Connection) -> None:
        connection.is_unhurried = True

    def put_back(self, connection: Any, held: list[Places]) -> None:
        if connection is not None:
            connection.is_unhurried = False
        super().put_back(connection, held)

    def as_stored(self, values: Sequence[Any]) -> Sequence[Any]:
        return storable(values)

    def insert_many(self, session: Session, table: str, columns: Mapping[str, Sequence[Any]]) -> int:
        names = ", ".join(columns)
        return session.execute(
            f"INSERT INTO {table} ({names}) SELECT {names} FROM json_populate_recordset(NULL::{table}, ?)"
            " ON CONFLICT DO NOTHING",
            _as_json(tuple(columns), list(zip(*columns.values(), strict=True))),
        )

    def as_table(
        self, table: str, names: tuple[str, ...], rows: Sequence[Row]
    ) -> Iterator[tuple[str, Sequence[Any]]]:
        selected = ", ".join(f"{name} AS column{place}" for place, name in enumerate(names, 1))
        sql = f"SELECT {selected} FROM json_populate_recordset(NULL::{table}, ?)"
        for start in range(0, len(rows), _STATEMENT_ROWS):
            yield sql, [_as_json(names, rows[start : start + _STATEMENT_ROWS])]

    def insert_numbered(self, session: Session, sql: str, values: Sequence[Any]) -> int:
        return int(session.query(f"{sql} RETURNING number", *values)[0][0])

    def shrink(self, deleted: int) -> None:
        """Otherwise autovacuum makes the space free for new rows."""
        with self.writing() as session:
            self.take_time(session.connection)
            size = " + ".join(f"pg_total_relation_size('{each}')" for each in _PRUNED_TABLES)
            ((left, size),) = session.query(f"SELECT count(*), {size} FROM toolcrib_calls")
            if deleted * 3 > left and size * left / (left + deleted) < _REWRITTEN_BYTES:
                self._rewrite(session)

    def _rewrite(self, session: Session) -> None:
        self.set_lock_timeout(session.connection, _REWRITE_WAIT_SECONDS)
        try:
            # VACUUM FULL cannot run in a transaction, where the lock timeout is.
            for table in _PRUNED_TABLES:
                session.execute(f"CLUSTER {table} USING {table}_pkey")
                session.execute(f"ANALYZE {table}")
        except psycopg.errors.LockNotAvailable:
            log.warning("%s keeps its size, and will reuse the space: its tables are in use.", self.name)


def _as_json(names: Sequence[str], rows: Sequence[Row]) -> str:
    text = dump_json([dict(zip(names, row, strict=True)) for row in rows])
    is_storable = "\\u0000" not in text and "\\ud" not in text
    return text if is_storable else dump_json([dict(zip(names, storable(row), strict=True)) for row in rows])
