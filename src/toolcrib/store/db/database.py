"""Connections and transactions. A dialect supplies only what differs."""

import json
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from hashlib import sha256
from itertools import compress
from operator import ne
from queue import Empty, SimpleQueue
from typing import Any, ClassVar, Protocol, Self

from toolcrib.base.checks import expect
from toolcrib.base.deadlines import BUSY_SECONDS, store_deadline
from toolcrib.base.errors import StoreError, UnconfirmedError
from toolcrib.base.threads import at_fork
from toolcrib.store.db.encryption import Cipher
from toolcrib.store.db.signing import Signer

Row = tuple[Any, ...]

_encode = json.JSONEncoder(sort_keys=True, default=repr).encode
_LOCK = "SELECT name, {}(hashtextextended('toolcrib ' || name, 0)) FROM unnest(?::text[]) name"
"""Names are given sorted, so that two transactions never wait for each other."""
_SLACK_SECONDS = 0.1
"""A connection's timeout is shortened only by more than this, which saves a statement."""


class Reader(Protocol):
    """A database, or one of its sessions."""

    def query(self, sql: str, *parameters: Any) -> list[Row]: ...


_is_finishing = ContextVar("is_finishing", default=False)


class Session:
    """One connection, for the length of a `with` block. Statements take `?` parameters on both databases."""

    connection: Any = None

    def __init__(self, database: "Database", *, writes: bool = False) -> None:
        self.database = database
        self.added: list[str] = []
        """The entries of sealed rows that this transaction wrote, and those that it replaced or deleted."""
        self.removed: list[str] = []
        self.after_commit: list[Callable[[], object]] = []
        self._writes = writes
        self._places: list[Places] = []
        self._seconds = BUSY_SECONDS

    def __enter__(self) -> Self:
        """Its waits for other writers, for a connection and for a lock end by one deadline."""
        database, deadline = self.database, store_deadline()
        try:
            self.connection = database.take(self._places, deadline, self._writes)
            if (left := deadline - time.monotonic()) < BUSY_SECONDS - _SLACK_SECONDS:
                self._seconds = max(left, 0.001)
            database.set_lock_timeout(self.connection, self._seconds)
            self._begin()
        except BaseException as error:
            self._leave(error)
            raise
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._leave(error)

    def _begin(self) -> None:
        pass

    def _leave(self, error: BaseException | None) -> None:
        database = self.database
        try:
            if self._writes and not error and self._seconds > _SLACK_SECONDS:  # It may take a while.
                database.after_write(self)
        finally:
            database.put_back(self.connection, self._places)
        if error and isinstance(error, database.errors):
            raise database.failure(error) from error

    def query(self, sql: str, *parameters: Any) -> list[Row]:
        return self.database.send(self.connection, sql, parameters).fetchall()  # type: ignore[no-any-return]

    def mappings(self, sql: str, *parameters: Any) -> list[dict[str, Any]]:
        cursor = self.database.send(self.connection, sql, parameters)
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def execute(self, sql: str, *parameters: Any) -> int:
        """The number of rows changed."""
        return self.database.send(self.connection, sql, parameters).rowcount  # type: ignore[no-any-return]

    def insert(self, table: str, row: Mapping[str, Any]) -> None:
        marks = ",".join("?" * len(row))
        self.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", *row.values())

    def update(self, table: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
        """Write only the columns that differ, which leaves most indexes alone."""
        if changes := dict(compress(new.items(), map(ne, map(old.get, new), new.values()))):
            sql = f"UPDATE {table} SET {' = ?, '.join(changes)} = ? WHERE id = ?"
            self.execute(sql, *changes.values(), old["id"])

    def insert_rows(
        self, table: str, names: tuple[str, ...], rows: Sequence[Row], conflict: str = ""
    ) -> None:
        for source, values in self.database.as_table(table, names, rows) if rows else ():
            self.database.send(self.connection, _insert_sql(table, names, source, conflict), values)

    def update_rows(self, table: str, names: tuple[str, ...], rows: Sequence[Row], where: str) -> set[str]:
        """Each row starts with its id. Returns the ids of those that met the condition."""
        if len(rows) == 1:  # At a third of the cost.
            [(id, *values)], sql = rows, f"UPDATE {table} SET {' = ?, '.join(names[1:])} = ? WHERE id = ?"
            return {id} if self.execute(f"{sql} AND {where}", *values, id) else set()
        changes = ", ".join(f"{name} = new.column{place}" for place, name in enumerate(names[1:], 2))
        sql = f"UPDATE {table} SET {changes} FROM ({{}}) AS new WHERE {table}.id = new.column1 AND {where}"
        sql += f" RETURNING {table}.id"
        parts = self.database.as_table(table, names, rows)
        return {id for source, values in parts for (id,) in self.query(sql.format(source), *values)}

    def lock(self, *names: str) -> None:
        """Until this transaction ends, keep out every other one that asks for any of these names."""
        if names and self.database.has_locks:
            self.execute(_LOCK.format("pg_advisory_xact_lock"), sorted(set(names)))

    def lock_shared(self, *names: str) -> None:
        if names and self.database.has_locks:
            self.execute(_LOCK.format("pg_advisory_xact_lock_shared"), list(names))

    def try_lock(self, *names: str) -> set[str]:
        """Like `lock`, without waiting. Returns the names that others hold."""
        if not (names and self.database.has_locks):
            return set()
        rows = self.query(_LOCK.format("pg_try_advisory_xact_lock"), list(set(names)))
        return {name for name, is_taken in rows if not is_taken}


class Transaction(Session):
    """Commits on success. Every commit survives a killed process; a durable one, a power cut too."""

    def __init__(self, database: "Database", durable: bool, unhurried: bool) -> None:
        Session.__init__(self, database, writes=True)
        self._durable, self._unhurried = durable, unhurried

    def _begin(self) -> None:
        if self._unhurried:
            self.database.take_time(self.connection)
        self.database.begin(self, durable=self._durable)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        database, is_committing = self.database, False
        if error:
            return self._undo(error)
        try:
            if database.seal and (self.added or self.removed):
                database.seal(self)
            is_committing = True
            database.send(self.connection, "COMMIT", ())
        except BaseException as failure:
            is_lost = is_committing and isinstance(failure, database.errors)
            self._undo(failure, is_lost=is_lost)
            raise
        self._leave(None)
        for action in self.after_commit:
            action()
        return None

    def _undo(self, error: BaseException, *, is_lost: bool = False) -> None:
        database = self.database
        try:
            with suppress(*database.errors):
                self.execute("ROLLBACK")
            if is_lost and not database.is_usable(self.connection):
                error = UnconfirmedError(str(database.failure(error)))
                raise error
        finally:
            self._leave(error)


class Database(ABC):
    """A small pool. It connects on demand, so an outage fails at once and its end is seen at once."""

    errors: ClassVar[tuple[type[Exception], ...]]
    has_locks: ClassVar[bool]
    """Otherwise a write transaction has the whole store to itself."""
    has_table_sql: ClassVar[str]
    dialect: ClassVar[str]
    """Marks the statements of a migration that are for this database alone."""
    has_segments: ClassVar[bool]
    for_update: ClassVar[str]
    skip_locked: ClassVar[str]
    size_of: ClassVar[str]
    """The quickest function that gives about the size of a text."""
    position_of: ClassVar[str]
    """The function that finds one text in another."""
    snapshot_sql: ClassVar[str]
    types: ClassVar[Mapping[str, str]]
    """What names in braces stand for in migrations. Only `serial` never gives a number out again."""

    def __init__(self, name: str, *, shared: bool, connections: int, writers: int) -> None:
        self.name = name
        """For messages. Holds no password."""
        self.shared = shared
        """Whether other processes can see this store."""
        self.signer = Signer()
        self.cipher = Cipher()
        self.seal: Callable[[Session], None] | None = None
        """The last step of a transaction that changed sealed rows."""
        self._size = connections
        self._free = _places(connections)
        # Writers queue before they take a connection, so that a held lock leaves some for readers.
        self._most_writers = writers
        self._writers = _places(writers)
        self._idle: list[Any] = []
        self._closed = False
        self._paused = 0
        _open.add(self)

    @abstractmethod
    def connect(self, seconds: float) -> Any:
        """A new connection, within that time."""

    @abstractmethod
    def set_lock_timeout(self, connection: Any, seconds: float) -> None: ...

    @abstractmethod
    def send(self, connection: Any, sql: str, parameters: Sequence[Any]) -> Any: ...

    @abstractmethod
    def begin(self, session: Session, *, durable: bool) -> None:
        """Open a write transaction."""

    @abstractmethod
    def insert_many(self, session: Session, table: str, columns: Mapping[str, Sequence[Any]]) -> int:
        """Rows given by column, `as_stored`. Leaves out those whose key is taken, and counts the rest."""

    @abstractmethod
    def as_table(
        self, table: str, names: tuple[str, ...], rows: Sequence[Row]
    ) -> Iterator[tuple[str, Sequence[Any]]]:
        """Queries and parameters that give these rows in the table's types, as `column1` and so on."""

    @abstractmethod
    def insert_numbered(self, session: Session, sql: str, values: Sequence[Any]) -> int:
        """Insert one row, and return the `number` that it was given."""

    @abstractmethod
    def shrink(self, deleted: int) -> None:
        """Give disk space back, after this many calls were deleted."""

    @abstractmethod
    def as_stored(self, values: Sequence[Any]) -> Sequence[Any]:
        """Parameters as they will be read back, which is the form to seal."""

    def is_usable(self, connection: Any) -> bool:
        return True

    def indexed_by(self, index: str) -> str:
        """Words that make a planner without statistics use this index."""
        return ""

    def purge(self, *, waits: bool = False) -> bool:
        """Remove the copies that the database itself keeps of what was just erased, if it offers a way.

        False if a reader is in the way. One that `waits` gives readers some seconds to finish.
        """
        return True

    def bytes_to_wipe(self) -> int:
        """How much `wipe` would write anew."""
        return 0

    def wipe(self, tables: Sequence[str]) -> bool:
        """`purge`, with every scrap of what these tables once held. False if a reader is in the way."""
        return True

    def take_time(self, connection: Any) -> None:  # noqa: B027 - most databases never hurry
        """For a session whose statements, or the pauses between them, grow with the size of the log."""

    def reopens(self) -> bool:
        """Whether a record can still be written after `close`."""
        return True

    def after_write(self, session: Session) -> None:  # noqa: B027 - most databases look after themselves
        """Upkeep, while this process's other writers are still held back."""

    def yield_to_writers(self) -> None:  # noqa: B027 - most databases queue their writers fairly
        """Between the transactions of a long job."""

    @property
    def is_closed(self) -> bool:
        return self._closed

    def query(self, sql: str, *parameters: Any) -> list[Row]:
        with self.session() as session:
            return session.query(sql, *parameters)

    @contextmanager
    def snapshot(self) -> Iterator[Session]:
        """A session that reads the store as of one moment."""
        with self.session() as session:
            self.take_time(session.connection)
            session.execute(self.snapshot_sql)
            try:
                yield session
            finally:
                with suppress(*self.errors):
                    session.execute("ROLLBACK")

    def transaction(self, *, durable: bool = True, unhurried: bool = False) -> Transaction:
        return Transaction(self, durable, unhurried)

    @contextmanager
    def even_closed(self) -> Iterator[None]:
        """For what must be finished after `close`, such as the record of a call that was running."""
        token = _is_finishing.set(True)
        try:
            yield
        finally:
            _is_finishing.reset(token)

    def writing(self) -> Session:
        """A session for statements that write."""
        return Session(self, writes=True)

    def session(self) -> Session:
        return Session(self)

    def take(self, held: "list[Places]", deadline: float, writes: bool) -> Any:
        """A connection. Even if this raises, `put_back` the places that it has added to `held`."""
        if self._closed and not (_is_finishing.get() and self.reopens()):
            raise StoreError(f"The store {self.name} is closed.")
        try:
            for places in (self._writers, self._free) if writes else (self._free,):
                if (left := deadline - time.monotonic()) <= 0 or not places.acquire(True, left):
                    raise self.too_busy()
                held.append(places)
            while not self.is_usable(connection := self._idle.pop()):
                connection.close()
        except IndexError:
            return self.connect(deadline - time.monotonic())
        return connection

    def put_back(self, connection: Any, held: "list[Places]") -> None:
        if connection is not None:
            self._idle.append(connection)
        if self._closed:
            self._disconnect()
        while held:
            held.pop().release()

    def too_busy(self) -> StoreError:
        return self.failure("it is locked, or too busy to answer in time")

    def failure(self, cause: object) -> StoreError:
        return StoreError(f"The store {self.name} cannot be used: {' '.join(str(cause).split())}.")

    def close(self) -> None:
        self._closed = True
        self._disconnect()

    def _disconnect(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _before_fork(self) -> None:
        # A connection carried across a fork can corrupt a SQLite file, or garble a PostgreSQL session.
        while self._paused < self._size and self._free.acquire(True, BUSY_SECONDS):
            self._paused += 1
        if self.shared:
            self._disconnect()

    def _after_fork_in_parent(self) -> None:
        paused, self._paused = self._paused, 0
        for _ in range(paused):
            self._free.release()

    def _after_fork_in_child(self) -> None:
        self._paused = 0
        self._free = _places(self._size)
        self._writers = _places(self._most_writers)


@lru_cache(maxsize=256)
def _insert_sql(table: str, names: tuple[str, ...], source: str, conflict: str) -> str:
    return f"INSERT INTO {table} ({', '.join(names)}) {source} {conflict}"


class Places(Protocol):
    def acquire(self, blocking: bool, timeout: float, /) -> bool: ...
    def release(self) -> None: ...


class _Several:
    """As a semaphore, at a fifth of the cost."""

    def __init__(self, count: int) -> None:
        self._free: SimpleQueue[bool] = SimpleQueue()
        for _ in range(count):
            self.release()

    def acquire(self, blocking: bool, timeout: float, /) -> bool:
        try:
            return self._free.get(blocking, timeout)
        except Empty:
            return False

    def release(self) -> None:
        self._free.put(True)


def _places(count: int) -> Places:
    """A lock's waiter takes it without the GIL. A queue's would keep losing it to the thread that runs."""
    return threading.Lock() if count == 1 else _Several(count)


def among(values: Sized) -> str:
    return f"IN ({','.join('?' * len(values))})"


def row_limit(limit: int) -> int:
    """A user's `limit`, as both databases read it alike."""
    expect(type(limit) is int and limit >= 0, "limit", "a whole number, 0 or more", limit)
    return min(limit, 2**31)


def digest(*parts: object) -> str:
    """A short name to store for some JSON data."""
    return sha256(_encode(parts).encode()).hexdigest()


def storable(parameters: Sequence[Any]) -> list[Any]:
    """Replace what a database refuses in text (NUL, lone surrogates), so that no record is lost to it."""
    return [
        value.replace("\0", "\u2400").encode(errors="replace").decode()
        if isinstance(value, str) and ("\0" in value or not value.isascii())
        else value
        for value in parameters
    ]


_open: weakref.WeakSet[Database] = weakref.WeakSet()
at_fork(
    _open,
    before="_before_fork",
    after_in_parent="_after_fork_in_parent",
    after_in_child="_after_fork_in_child",
)
