"""SQLite: a file that the processes of one machine share, or memory."""

import os
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

from toolcrib.deadlines import BUSY_SECONDS, run_until
from toolcrib.errors import log
from toolcrib.limits import MIB
from toolcrib.store.database import Database, Session, storable, text_in

_LOG_BYTES = 8 * MIB
"""A write-ahead log that outgrows this is copied into the file, and cut back to this when it starts over."""
_PAGES_FREED = 2048
"""In one transaction."""
_NUMBERED_ANEW = """
    SELECT name FROM sqlite_master m WHERE type = 'table' AND name NOT GLOB 'toolcrib_*'
    AND name NOT GLOB 'sqlite_*' AND NOT EXISTS (SELECT 1 FROM pragma_table_info(m.name) WHERE pk)
"""
"""An application's tables whose rowids VACUUM would change."""


class SQLite(Database):
    errors = (sqlite3.Error, OSError)
    lock_sql = ""  # A write transaction already has the whole file.
    has_table_sql = "SELECT 1 FROM sqlite_master WHERE name = ?"
    dialect = "SQLITE"
    has_segments = True
    for_update = skip_locked = ""
    size_of = "length"
    snapshot_sql = "BEGIN"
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
                if not Path(self.name).stat().st_size:
                    connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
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
        is_kept = even_closed and self._closed and self.shared and Path(self.name).exists()
        with super().writing(even_closed=is_kept) as session:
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

    def as_stored(self, values: Sequence[Any]) -> Sequence[Any]:
        try:
            text_in(values).encode()
        except UnicodeEncodeError:
            return storable(values)
        return values

    def insert_many(self, session: Session, table: str, columns: Mapping[str, Sequence[Any]]) -> int:
        # One statement, not executemany: that gives up the GIL at every row, and beside a busy
        # thread waits 5 ms to get it back. It is padded to a power of two, so that few are cached.
        count = len(columns["id"])
        size = 1 << (count - 1).bit_length()
        # Binding costs as much as writing, and some columns are empty in nearly every batch.
        bound = {name: each for name, each in columns.items() if each[0] != "" or each.count("") < count}
        values: list[Any] = [0] * (len(bound) * size)
        for position, column in enumerate(bound.values()):
            values[position : len(bound) * count : len(bound)] = column
        if is_padded := size > count:
            values.append(count)
        sql = _insert_sql(table, tuple(columns), tuple(bound), size, is_padded)
        return self.send(session.connection, sql, values).rowcount

    def insert_numbered(self, session: Session, sql: str, values: Sequence[Any]) -> int:
        return self.send(session.connection, sql, values).lastrowid or 0

    def yield_to_writers(self) -> None:
        time.sleep(
            0.02 if self.shared else 0
        )  # Another process polls for the lock, and would never see it free.

    def shrink(self, deleted: int) -> None:
        if not self.shared:
            return
        with self.writing() as session:
            mode, free, pages = (
                _pragma(session, each) for each in ("auto_vacuum", "freelist_count", "page_count")
            )
            # A file that was not made to shrink is rewritten once, when that gains enough.
            if not mode and free * 4 > pages:
                if foreign := session.query(_NUMBERED_ANEW):
                    log.warning(
                        "%s keeps its size, and will reuse the space: VACUUM would renumber the rows of %s.",
                        *(self.name, foreign[0][0]),
                    )
                else:
                    session.connection.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
        for _ in range(0, free if mode else 0, _PAGES_FREED):
            with self.writing() as session:
                session.connection.executescript(f"PRAGMA incremental_vacuum({_PAGES_FREED})")
            self.yield_to_writers()
        self.purge()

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


@lru_cache(maxsize=256)
def _insert_sql(
    table: str, columns: tuple[str, ...], bound: tuple[str, ...], size: int, is_padded: bool
) -> str:
    row = ",".join("?" if each in bound else "''" for each in columns)
    rows = ",".join([f"({row})"] * size)
    source = f"SELECT * FROM (VALUES {rows}) LIMIT ?" if is_padded else f"VALUES {rows}"
    return f"INSERT OR IGNORE INTO {table} ({', '.join(columns)}) {source}"


def _pragma(session: Session, name: str) -> int:
    return int(session.query(f"PRAGMA {name}")[0][0])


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
