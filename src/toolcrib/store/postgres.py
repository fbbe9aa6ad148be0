"""PostgreSQL: the store for several machines."""

import json
import math
import selectors
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from toolcrib.deadlines import BUSY_SECONDS, call_deadline
from toolcrib.errors import StoreError, log
from toolcrib.limits import MIB
from toolcrib.store.database import Database, Session, storable
from toolcrib.store.durable_call import LEASE_SECONDS

# Without these, a server that vanishes without a word would hold a call for many minutes.
_DEFAULTS = {
    "application_name": "toolcrib",
    "client_encoding": "utf8",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 10_000,
}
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
_PRUNED_TABLES = (
    "toolcrib_calls, toolcrib_tickets, toolcrib_events, toolcrib_seals, toolcrib_idempotency_keys"
)


class _Connection(psycopg.Connection[Any]):
    """One that gives up on a server that has stopped answering."""

    is_unhurried = False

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
    lock_sql = "SELECT pg_advisory_xact_lock(hashtextextended(?, 0))"
    has_table_sql = "SELECT 1 FROM pg_tables WHERE tablename = ? AND schemaname = current_schema()"
    dialect = "POSTGRES"
    has_segments = False
    for_update = "FOR UPDATE"
    skip_locked = "FOR UPDATE SKIP LOCKED"
    size_of = "octet_length"
    snapshot_sql = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    types: ClassVar = {"id": 'TEXT COLLATE "C"', "serial": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"}

    def __init__(self, url: str) -> None:
        try:
            self._settings: dict[str, Any] = {**_DEFAULTS, **conninfo_to_dict(url)}
        except psycopg.Error:
            # The driver's own message may quote the password.
            raise StoreError(
                "The store's URL is not like postgresql://user:password@host:5432/name."
            ) from None
        name = f"postgresql://{self._settings.get('host', '')}/{self._settings.get('dbname', '')}"
        super().__init__(name, shared=True, connections=8, writers=6)
        self._is_unreachable = False

    def connect(self, seconds: float) -> psycopg.Connection[Any]:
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
        connection.execute(
            f"SET lock_timeout = '{BUSY_SECONDS}s';"
            f" SET idle_in_transaction_session_timeout = '{_ABANDONED_SECONDS}s'"
        )
        return connection

    def set_lock_timeout(self, connection: psycopg.Connection[Any], seconds: float) -> None:
        connection.execute(f"SET lock_timeout = {math.ceil(seconds * 1000)}")

    def send(self, connection: psycopg.Connection[Any], sql: str, parameters: Sequence[Any]) -> Any:
        return connection.execute(sql.replace("%", "%%").replace("?", "%s"), storable(parameters))

    def is_usable(self, connection: psycopg.Connection[Any]) -> bool:
        if connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
            return False
        # An idle connection has something to read only when the server has hung up.
        with selectors.DefaultSelector() as selector:
            selector.register(connection.fileno(), selectors.EVENT_READ)
            return not selector.select(0)

    def begin(self, session: Session, *, durable: bool) -> None:
        session.execute("BEGIN ISOLATION LEVEL READ COMMITTED")

    @contextmanager
    def unhurried(self, session: Session) -> Iterator[None]:
        setting = "SET idle_in_transaction_session_timeout = '{}s'"
        session.execute(setting.format(_UNHURRIED_SECONDS))
        session.connection.is_unhurried = True
        try:
            yield
        finally:
            session.connection.is_unhurried = False
            with suppress(psycopg.Error):  # In a transaction that failed, the rollback undoes it.
                session.execute(setting.format(_ABANDONED_SECONDS))

    def as_stored(self, values: Sequence[Any]) -> Sequence[Any]:
        return storable(values)

    def insert_many(self, session: Session, table: str, columns: Mapping[str, Sequence[Any]]) -> int:
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        names = ", ".join(columns)
        return session.execute(
            f"INSERT INTO {table} ({names}) SELECT {names} FROM json_populate_recordset(NULL::{table}, ?)"
            " ON CONFLICT DO NOTHING",
            json.dumps(rows, ensure_ascii=False),
        )

    def insert_numbered(self, session: Session, sql: str, values: Sequence[Any]) -> int:
        return int(session.query(f"{sql} RETURNING number", *values)[0][0])

    def shrink(self, deleted: int) -> None:
        """Otherwise autovacuum makes the space free for new rows."""
        with self.writing() as session, self.unhurried(session):
            size = " + ".join(f"pg_total_relation_size('{each}')" for each in _PRUNED_TABLES.split(", "))
            ((left, size),) = session.query(f"SELECT count(*), {size} FROM toolcrib_calls")
            if deleted * 3 > left and size * left / (left + deleted) < _REWRITTEN_BYTES:
                self._rewrite(session)

    def _rewrite(self, session: Session) -> None:
        self.set_lock_timeout(session.connection, _REWRITE_WAIT_SECONDS)
        try:
            session.execute(f"VACUUM (FULL, ANALYZE) {_PRUNED_TABLES}")
        except psycopg.errors.LockNotAvailable:
            log.warning("%s keeps its size, and will reuse the space: its tables are in use.", self.name)
        finally:
            self.set_lock_timeout(session.connection, BUSY_SECONDS)
