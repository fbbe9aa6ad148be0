"""SQLite: a file that the processes of one machine share, or memory."""

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Any, ClassVar

from toolcrib.deadlines import BUSY_SECONDS, run_until
from toolcrib.limits import MIB
from toolcrib.store.database import Database, Row, Session, storable

_LOG_BYTES = 8 * MIB
"""A write-ahead log that outgrows this is copied into the file, and cut back to this when it starts over."""


class SQLite(Database):
    errors = (sqlite3.Error, OSError)
    lock_sql = ""  # A write transaction already has the whole file.
    has_table_sql = "SELECT 1 FROM sqlite_master WHERE name = ?"
    types: ClassVar = {"id": "TEXT", "serial": "INTEGER PRIMARY KEY AUTOINCREMENT"}

    def __init__(self, path: str) -> None:
        shared = path != ":memory:"
        name = str(Path(path).expanduser().absolute()) if shared else path
        # With one writer, threads queue here rather than in SQLite, which would have them sleep and poll.
        super().__init__(name, shared=shared, connections=8 if shared else 1, writers=1)
        self._log = Path(f"{os.path.realpath(name)}-wal")

    def connect(self, seconds: float) -> sqlite3.Connection:
        if self.shared and not Path(self.name).exists():
            Path(self.name).parent.mkdir(parents=True, exist_ok=True)
            Path(self.name).touch(0o600)  # It holds arguments, results and credentials.
        connection = sqlite3.connect(
            self.name,
            timeout=seconds,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=256,
        )
        try:
            if self.shared:
                connection.execute("PRAGMA page_size = 8192")  # Takes effect on a new file only.
                _enter_wal_mode(connection, seconds)
                connection.execute("PRAGMA synchronous = NORMAL")
                connection.execute("PRAGMA secure_delete = ON")
                connection.execute("PRAGMA wal_autocheckpoint = 0")  # See `_checkpoint`.
                connection.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}").fetchall()
            self.set_lock_timeout(connection, BUSY_SECONDS)
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def set_lock_timeout(self, connection: sqlite3.Connection, seconds: float) -> None:
        connection.execute(f"PRAGMA busy_timeout = {seconds * 1000:.0f}").fetchall()

    def send(self, connection: sqlite3.Connection, sql: str, parameters: Sequence[Any]) -> sqlite3.Cursor:
        try:
            return connection.execute(sql, parameters)
        except UnicodeEncodeError:
            return connection.execute(sql, storable(parameters))

    def is_usable(self, connection: sqlite3.Connection) -> bool:
        return not (self.shared and connection.in_transaction)

    @contextmanager
    def begin(self, session: Session, *, durable: bool) -> Iterator[None]:
        if durable:
            session.execute("PRAGMA synchronous = FULL")
        try:
            session.execute("BEGIN IMMEDIATE")
            yield
        finally:
            if durable:
                with suppress(sqlite3.Error):
                    session.execute("PRAGMA synchronous = NORMAL")

    @contextmanager
    def writing(self, *, even_closed: bool = False) -> Iterator[Session]:
        with super().writing(even_closed=even_closed) as session:
            yield session
            with suppress(*self.errors):  # The write has landed, and the next one will try again.
                if self.shared and self._log.stat().st_size > _LOG_BYTES:
                    self._checkpoint(session)

    def _checkpoint(self, session: Session) -> None:
        """Copy the log into the file, with every writer locked out.

        SQLite's own checkpoints run beside writers. Before 3.51.3, one that overlaps another process's
        write can drop committed transactions: https://sqlite.org/wal.html#the_wal_reset_bug
        """
        with closing(sqlite3.connect(self.name, timeout=0, isolation_level=None)) as holder:
            holder.execute("BEGIN IMMEDIATE")
            session.query("PRAGMA wal_checkpoint(PASSIVE)")

    def upsert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
        # One statement, not executemany: that gives up the GIL at every row, and beside a busy
        # thread waits 5 ms to get it back. It is padded to a power of two, so that few are cached.
        size = 1 << (len(rows) - 1).bit_length()
        # Binding costs as much as writing, and some columns are empty in nearly every batch.
        by_column = list(zip(*rows, strict=True))
        bound = tuple(each.count("") < len(rows) if each[0] == "" else True for each in by_column)
        values: list[Any] = [0] * (sum(bound) * size)
        for position, column in enumerate(compress(by_column, bound)):
            values[position : sum(bound) * len(rows) : sum(bound)] = column
        if is_padded := size > len(rows):
            values.append(len(rows))
        is_kept = self._closed and self.shared and Path(self.name).exists()
        with self.writing(even_closed=is_kept) as session:
            self.send(session.connection, _upsert_sql(table, tuple(columns), bound, size, is_padded), values)

    def indexed_by(self, index: str) -> str:
        return f"INDEXED BY {index}"

    def purge(self) -> None:
        # Its own deadline: a call that has used up its time must not leave its secrets in the log.
        run_until(None, self._purge)

    def _purge(self) -> None:
        with self.writing() as session:
            self.set_lock_timeout(session.connection, 0.1)  # A long reader must not hold up a call.
            try:
                # This kind locks writers out by itself, but goes ahead beside one that outlasts the timeout.
                session.query("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                self.set_lock_timeout(session.connection, BUSY_SECONDS)

    def failure(self, cause: object) -> Any:
        if getattr(cause, "sqlite_errorname", "") in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
            cause = f"it is corrupt or not a SQLite file ({cause}). Restore a backup, or name another file"
        return super().failure(cause)


@cache
def _upsert_sql(
    table: str, columns: tuple[str, ...], bound: tuple[bool, ...], size: int, is_padded: bool
) -> str:
    row = ",".join("?" if each else "''" for each in bound)
    rows = ",".join([f"({row})"] * size)
    source = f"SELECT * FROM (VALUES {rows}) LIMIT ?" if is_padded else f"VALUES {rows}"
    return f"INSERT OR REPLACE INTO {table} ({', '.join(columns)}) {source}"


def _enter_wal_mode(connection: sqlite3.Connection, seconds: float) -> None:
    # When processes race to open a new file, SQLite refuses this switch without waiting.
    deadline = time.monotonic() + seconds
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
