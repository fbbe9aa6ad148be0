"""SQLite: a file that the processes of one machine share, or memory."""

import os
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from itertools import chain, filterfalse
from pathlib import Path
from typing import Any, ClassVar

from toolcrib.base.deadlines import BUSY_SECONDS, run_until
from toolcrib.base.errors import StoreError, log
from toolcrib.base.limits import MIB
from toolcrib.store.db.database import Database, Row, Session, storable

_OLDEST = (3, 35)
"""The first with RETURNING."""
_LOG_BYTES = 4 * MIB
"""A write-ahead log that outgrows this is copied into the file, and cut back to this when it starts over.
Records wait during the copy, and twice this would keep some waiting for more than 100 ms."""
_LOOK_SECONDS = 0.02
_STATEMENT_ROWS = 1024
_SELDOM_SAME = frozenset(("id", "duration_ms", "arguments", "text"))
_is_text = str.__instancecheck__
_PAGES_FREED = 4096
"""In one transaction."""
_NUMBERED_ANEW = """
    SELECT name FROM sqlite_master m WHERE type = 'table' AND rootpage AND name NOT GLOB 'toolcrib_*'
    AND name NOT GLOB 'sqlite_*' AND NOT EXISTS (SELECT 1 FROM pragma_table_info(m.name) WHERE pk)
"""
"""An application's tables whose rowids VACUUM would change."""


class _Connection(sqlite3.Connection):
    is_durable = False
    """Whether its commits are flushed to the disk."""
    lock_ms = 0


class SQLite(Database):
    errors = (sqlite3.Error, OSError)
    has_locks = False
    has_table_sql = "SELECT 1 FROM sqlite_master WHERE name = ?"
    dialect = "SQLITE"
    has_segments = True
    for_update = skip_locked = ""
    size_of = "length"
    position_of = "instr"
    snapshot_sql = "BEGIN"
    types: ClassVar = {
        "id": "TEXT",
        "serial": "INTEGER PRIMARY KEY AUTOINCREMENT",
        "counted": "INTEGER PRIMARY KEY",
        "keyed": "WITHOUT ROWID",
    }

    def __init__(self, path: str) -> None:
        if sqlite3.sqlite_version_info < _OLDEST:
            raise StoreError(
                f"toolcrib needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}. "
                "Use a Python that is built with a newer one, or a postgresql:// store."
            )
        shared = path != ":memory:"
        name = str(Path(path).expanduser().absolute()) if shared else path
        # With one writer, threads queue here rather than in SQLite, which would have them sleep and poll.
        super().__init__(name, shared=shared, connections=8 if shared else 1, writers=1)
        self._log = Path(f"{os.path.realpath(name)}-wal")
        self._looked_at = 0.0

    def connect(self, seconds: float) -> sqlite3.Connection:
        if self.shared and not Path(self.name).exists():
            Path(self.name).parent.mkdir(parents=True, exist_ok=True)
            Path(self.name).touch(0o600)  # It holds arguments, results and credentials.
        connection = sqlite3.connect(
            self.name,
            factory=_Connection,
            timeout=seconds,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=256,
        )
        try:
            if self.shared:
                if not Path(self.name).stat().st_size:
                    connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
                _enter_wal_mode(connection, seconds)
                self._keep_private()
                connection.execute("PRAGMA synchronous = NORMAL")
                connection.execute("PRAGMA secure_delete = ON")
                connection.execute("PRAGMA wal_autocheckpoint = 0")  # See `_checkpoint`.
                connection.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}").fetchall()
        except (sqlite3.Error, StoreError):
            connection.close()
            raise
        return connection

    def _keep_private(self) -> None:
        """For a file that toolcrib did not make. No usual umask gives 660, so that sharing is meant."""
        for end in ("", "-wal", "-shm"):
            file = Path(os.path.realpath(self.name) + end)
            try:
                if (mode := file.stat().st_mode & 0o777) & 0o077 and mode != 0o660 and os.name == "posix":
                    file.chmod(mode & 0o700)
            except FileNotFoundError:
                continue
            except OSError as error:
                raise self.failure(
                    f"other users can read {file}, and that cannot be changed ({error.strerror}). "
                    "As its owner, give it the mode 600, or 660 to share it with a group"
                ) from error

    def set_lock_timeout(self, connection: _Connection, seconds: float) -> None:
        if connection.lock_ms != (milliseconds := round(seconds * 1000)):
            connection.execute(f"PRAGMA busy_timeout = {milliseconds}").fetchall()
            connection.lock_ms = milliseconds

    def send(self, connection: sqlite3.Connection, sql: str, parameters: Sequence[Any]) -> sqlite3.Cursor:
        try:
            return connection.execute(sql, parameters)
        except UnicodeEncodeError:
            return connection.execute(sql, storable(parameters))

    def is_usable(self, connection: sqlite3.Connection) -> bool:
        return not (self.shared and connection.in_transaction)

    def begin(self, session: Session, *, durable: bool) -> None:
        if session.connection.is_durable != durable:
            session.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            session.connection.is_durable = durable
        session.execute("BEGIN IMMEDIATE")

    def reopens(self) -> bool:
        return self.shared and Path(self.name).exists()

    def after_write(self, session: Session) -> None:
        if self.shared and (now := time.monotonic()) > self._looked_at + _LOOK_SECONDS:
            self._looked_at = now
            with suppress(*self.errors):  # The write has landed, and a later one will try again.
                if self._log.stat().st_size > _LOG_BYTES:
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
            for text in filterfalse(str.isascii, filter(_is_text, values)):
                text.encode()
        except UnicodeEncodeError:
            return storable(values)
        return values

    def insert_many(self, session: Session, table: str, columns: Mapping[str, Sequence[Any]]) -> int:
        parts = (
            slice(start, start + _STATEMENT_ROWS) for start in range(0, len(columns["id"]), _STATEMENT_ROWS)
        )
        return sum(
            self._insert(session, table, {name: each[part] for name, each in columns.items()})
            for part in parts
        )

    def _insert(self, session: Session, table: str, columns: Mapping[str, Sequence[Any]]) -> int:
        # One statement, not executemany: that gives up the GIL at every row, and beside a busy
        # thread waits 5 ms to get it back. It is padded to a power of two, so that few are cached.
        count = len(columns["id"])
        size = 1 << (count - 1).bit_length()
        # Binding costs as much as writing, so what is the same in every row is bound once.
        varied = {
            name: each
            for name, each in columns.items()
            if name in _SELDOM_SAME or each[0] != each[-1] or each.count(each[0]) < count
        }
        same = [each[0] for name, each in columns.items() if name not in varied]
        values: list[Any] = [*same, *[0] * (len(varied) * size), count]
        for position, column in enumerate(varied.values(), len(same)):
            values[position : len(same) + len(varied) * count : len(varied)] = column
        return self.send(
            session.connection, _insert_sql(table, tuple(columns), tuple(varied), size), values
        ).rowcount

    def as_table(
        self, table: str, names: tuple[str, ...], rows: Sequence[Row]
    ) -> Iterator[tuple[str, Sequence[Any]]]:
        start = 0
        while left := len(rows) - start:
            size = min(1 << left.bit_length() - 1, _STATEMENT_ROWS)  # A power of two, so that few are cached.
            yield _values_sql(len(names), size), [*chain.from_iterable(rows[start : start + size])]
            start += size

    def insert_numbered(self, session: Session, sql: str, values: Sequence[Any]) -> int:
        return self.send(session.connection, sql, values).lastrowid or 0

    def yield_to_writers(self) -> None:
        # Another process polls for the lock, and would never see it free.
        time.sleep(0.02 if self.shared else 0)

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

    def purge(self, *, waits: bool = False) -> bool:
        # Its own deadline: a call that has used up its time must not leave its secrets in the log.
        deadline = time.monotonic() + BUSY_SECONDS * waits
        while not (is_done := run_until(None, self._purge)) and time.monotonic() < deadline:
            self.yield_to_writers()
        return is_done

    def _purge(self) -> bool:
        with self.writing() as session:
            self.set_lock_timeout(session.connection, 0.1)  # A long reader must not hold up a call.
            # This kind locks writers out by itself, but goes ahead beside one that outlasts the timeout.
            # So it is the one checkpoint that is still open to the bug named in `_checkpoint`.
            return not session.query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]

    def bytes_to_wipe(self) -> int:
        with self.session() as session:
            return _pragma(session, "page_count") * _pragma(session, "page_size") if self.shared else 0

    def wipe(self, tables: Sequence[str]) -> bool:
        """A page that is split keeps copies of the rows that left it, which `secure_delete` never reaches.

        So the file is written anew; or those tables alone, where VACUUM would harm an application's own.
        """
        with self.writing() as session:
            if not (foreign := session.query(_NUMBERED_ANEW)):
                session.connection.executescript("VACUUM")
        for table in tables if foreign else ():
            with self.transaction() as session:
                session.execute(f"CREATE TEMP TABLE toolcrib_kept AS SELECT * FROM {table}")
                session.execute(f"DELETE FROM {table}")
                session.execute(f"INSERT INTO {table} SELECT * FROM toolcrib_kept")
                session.execute("DROP TABLE toolcrib_kept")
        self.yield_to_writers()
        return self.purge(waits=True)

    def failure(self, cause: object) -> Any:
        if getattr(cause, "sqlite_errorname", "") in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
            cause = f"it is corrupt or not a SQLite file ({cause}). Restore a backup, or name another file"
        return super().failure(cause)


@lru_cache(maxsize=256)
def _insert_sql(table: str, columns: tuple[str, ...], varied: tuple[str, ...], size: int) -> str:
    selected = ", ".join(f"column{varied.index(each) + 1}" if each in varied else "?" for each in columns)
    rows = ",".join([f"({','.join('?' * len(varied))})"] * size)
    return (
        f"INSERT OR IGNORE INTO {table} ({', '.join(columns)}) SELECT {selected} FROM (VALUES {rows}) LIMIT ?"
    )


@lru_cache(maxsize=256)
def _values_sql(width: int, size: int) -> str:
    return "VALUES " + ",".join([f"({','.join('?' * width)})"] * size)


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
