"""Low-risk records on their way to the store: buffered, and committed in batches."""

import json
import math
import threading
import time
from bisect import bisect
from collections import Counter
from concurrent.futures import Future
from contextlib import suppress
from itertools import accumulate
from operator import attrgetter

from toolcrib.base import clock
from toolcrib.base.deadlines import BUSY_SECONDS, run_until
from toolcrib.base.drivers import Driver
from toolcrib.base.errors import StoreError, log
from toolcrib.base.limits import MIB, Limits
from toolcrib.base.scope import Scope
from toolcrib.base.threads import ForkAware
from toolcrib.store import erasing
from toolcrib.store.db.database import Database, Session
from toolcrib.store.history import labels, transcripts
from toolcrib.store.log.call_rows import TakenError, add_rows, read_row, save_row
from toolcrib.store.log.events import add_event
from toolcrib.store.log.late_outcomes import late_record
from toolcrib.store.log.records import CallRow
from toolcrib.store.retention import prune_spending, trim

_BATCH = 1024
_BATCH_SECONDS = 0.025
_RETRY_SECONDS = 0.2
_GRACE_AT_EXIT_SECONDS = 5
_BACKLOG = 2048
"""With more than this waiting, callers pause for the writer, which many busy threads could starve."""
_BATCH_CHARACTERS = 2 * MIB
"""With more than this waiting, a call whose own record is large waits for the writer before it returns."""
_STALLED_SECONDS = 0.5
_HUNG_SECONDS = 1
_BUFFERED_CHARACTERS = 128 * MIB
_MOST_COUNTED_TOOLS = 1000
"""There is no end to the names that a model can invent."""
_LABELLED = attrgetter("principal", "tenant", "owner", "conversation", "labels")
_SMALL = 1000
"""Rows of fewer characters are bounded by their number alone."""


class Writer(ForkAware):
    def __init__(self, database: Database, limits: Limits) -> None:
        self._database = database
        self._limits = limits
        # In memory there is no thread: the caller who fills a batch writes it.
        most = min(_BACKLOG, limits.buffered_records) if database.shared else min(256, limits.memory_records)
        self._backlog = most - 1
        self.notes_gaps = database.shared
        """Not where no other policy can ever read the store."""
        super().__init__()

    def _reset(self) -> None:
        self._rows: list[CallRow] = []  # A row leaves only once it is committed.
        self._gaps: list[transcripts.Gap] = []
        self._turned_away: Counter[str] = Counter()
        self._characters = self._committed = 0
        self._lock = threading.Lock()
        self._flushing = threading.Lock()
        self._wrote: Future[None] = Future()
        self._hurry = threading.Event()
        self._hung_at = math.inf
        self.is_behind = False
        """New calls are to `pause` first."""
        self._active = False
        self._closed = False
        self.problem: StoreError | None = None
        self.full = False
        """The store is down and the buffer has no room: a call could not be put on record."""

    def add(self, row: CallRow) -> bool:
        """True if the caller is to `catch_up`."""
        self._rows.append(row)
        is_large = len(row.arguments) + len(row.text) + len(row.whole) + len(row.detail) > _SMALL
        if is_large or not self._active or len(self._rows) > self._backlog:
            self._attend(_size(row))
            return is_large and self._characters > _BATCH_CHARACTERS
        return False

    def add_gap(self, scope: Scope, tool: str) -> None:
        """Something happened in this conversation that its transcript does not keep."""
        if self.notes_gaps and self._gaps[-1:] != [gap := (transcripts.key_of(scope), tool)]:
            self._gaps.append(gap)
            if not self._active:
                self._attend(0)

    def commit_gap(self, scope: Scope, tool: str) -> None:
        """`add_gap`, at once if another process may be reading, unless the store keeps it waiting."""
        if self.notes_gaps and not self.problem:
            with suppress(StoreError):
                deadline = time.monotonic() + _STALLED_SECONDS
                if run_until(deadline, transcripts.are_read, self._database):
                    return run_until(deadline, self._save_gaps, [(transcripts.key_of(scope), tool)])
        return self.add_gap(scope, tool)

    def _save_gaps(self, gaps: list[transcripts.Gap]) -> None:
        with self._database.even_closed(), self._database.transaction(durable=False) as session:
            transcripts.note_gaps(session, gaps, clock.now())

    def _attend(self, size: int) -> None:
        """Everything that adding a small row to a running writer does not need."""
        with self._lock:
            self._characters += size
            waiting = len(self._rows)
            start, self._active = not self._active, True
            if self._is_at_limit:
                self.full = self.problem is not None
        if not self._database.shared:
            if waiting > self._backlog or self._characters > MIB:
                self._try_flush()
        elif start:
            self._start()
        elif (waiting > _BACKLOG or self._is_at_limit) and self.problem is None:
            self.is_behind = True
        if self._characters > _BATCH_CHARACTERS:
            self._hurry.set()

    async def catch_up(self, driver: Driver) -> None:
        """Hold the caller of a large record until the backlog is small, unless the store is down or hangs."""
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            wrote, now = self._wrote, time.monotonic()
            if self._characters <= _BATCH_CHARACTERS or self.problem or now > min(deadline, self._hung_at):
                return
            await driver.wait(wrote, min(self._hung_at - now, _HUNG_SECONDS))

    async def pause(self, driver: Driver) -> None:
        """Hold one caller, never its event loop: briefly, or with the buffer full until a write ends."""
        wrote = self._wrote
        if self.problem or not (len(self._rows) > _BACKLOG or self._is_at_limit):
            self.is_behind = False
        elif self._is_at_limit:
            await driver.wait(wrote, BUSY_SECONDS)
        elif time.monotonic() < self._hung_at - _HUNG_SECONDS + _STALLED_SECONDS:
            await driver.wait(wrote, _BATCH_SECONDS)
        elif not driver.blocking:  # The writer waits for the store, and gains nothing from the caller's time.
            await driver.sleep(0)

    def _wake_callers(self) -> None:
        wrote, self._wrote = self._wrote, Future()
        wrote.set_result(None)

    def turn_away(self, tool: str) -> None:
        """Count a call that found the buffer full. The counts go on record when the store is back."""
        with self._lock:
            has_room = tool in self._turned_away or len(self._turned_away) < _MOST_COUNTED_TOOLS
            self._turned_away[tool if has_room else "*"] += 1

    def count_committed(self, count: int) -> None:
        """What the ledger commits is not written here, but fills an in-memory store just the same."""
        if self._database.shared:
            return
        before, self._committed = self._committed, self._committed + count
        keep = self._limits.memory_records
        with suppress(StoreError):
            if before // (self._backlog + 1) != self._committed // (self._backlog + 1):
                trim(self._database, keep)
            if before // keep != self._committed // keep:
                prune_spending(self._database, clock.now())

    def waiting(self) -> list[CallRow]:
        return self._rows[:]

    def find(self, id: str) -> CallRow | None:
        """A call's latest waiting row."""
        return next((row for row in self._rows[::-1] if row.id == id), None)

    def flush(self, most: int | None = None) -> None:
        """Commit what is waiting now, or the oldest `most` of it. On failure it goes on waiting."""
        with self._flushing:
            if not (left := len(self._rows[:most])) and not self._turned_away and not self._gaps:
                return
            try:
                if self._turned_away:
                    self._write_counts()
                if gaps := self._gaps[:]:
                    self._save_gaps(gaps)
                    del self._gaps[: len(gaps)]
                while left:
                    left -= self._write(self._rows[: min(left, _BACKLOG)])
                if not self._database.shared:
                    trim(self._database, self._limits.memory_records)
            except StoreError as error:
                if self.problem is None:
                    log.error("%s Records are held in memory until it is back.", error)
                self.problem = error
                self.full = self._is_at_limit
                self._wake_callers()
                raise
            self.problem, self.full = None, False

    def close(self) -> None:
        try:
            self.flush()
        except StoreError as error:
            raise StoreError(
                f"{error} {len(self._rows)} records are not written yet: close again."
            ) from error
        self._closed = True

    @property
    def _is_at_limit(self) -> bool:
        return len(self._rows) >= self._limits.buffered_records or self._characters > _BUFFERED_CHARACTERS

    def _write(self, rows: list[CallRow]) -> int:
        if self._characters > _BATCH_CHARACTERS:  # Keeps one statement within what a database will take.
            rows = rows[: bisect(list(accumulate(map(_size, rows))), 2 * _BATCH_CHARACTERS) or 1]
        self._hung_at = time.monotonic() + _HUNG_SECONDS
        try:
            save_rows(self._database, rows)
        finally:
            self._hung_at = math.inf
        with self._lock:
            del self._rows[: len(rows)]
            if self._characters:
                self._characters = self._characters - sum(map(_size, rows)) if self._rows else 0
        self._wake_callers()
        return len(rows)

    def _write_counts(self) -> None:
        with self._lock:
            counts = self._turned_away.copy()
        with self._database.transaction(durable=False) as session:
            for tool, count in counts.items():
                add_event(session, "turned away", tool=tool, detail=str(count))
        with self._lock:
            self._turned_away -= counts

    def _try_flush(self) -> bool:
        try:
            self.flush(_BACKLOG)
        except StoreError:
            return False
        return True

    def _start(self) -> None:
        # Not a daemon: Python waits for it at exit, also where atexit never runs (multiprocessing).
        if threading.main_thread().is_alive():
            threading.Thread(target=self._serve, name="toolcrib-audit", daemon=False).start()
        else:
            self._serve()

    def _serve(self) -> None:
        idle_until = time.monotonic() + 1
        give_up = None
        while True:
            exiting = self._closed or not threading.main_thread().is_alive()
            self._hurry.clear()
            if not exiting and len(self._rows) < _BATCH and self._characters <= _BATCH_CHARACTERS:
                self._hurry.wait(_BATCH_SECONDS)
            with self._lock:
                lost = give_up is not None and time.monotonic() > give_up
                if exiting or time.monotonic() > idle_until:
                    # Before looking at the rows: `add` does the two the other way round.
                    self._active = False
                    if lost or not (self._rows or self._gaps):
                        break
                    self._active = True
            if self._rows or self._gaps:
                idle_until = time.monotonic() + 1
                if not self._try_flush():
                    if exiting:
                        give_up = give_up or time.monotonic() + _GRACE_AT_EXIT_SECONDS
                    time.sleep(_RETRY_SECONDS)
        if lost:
            for row in self.waiting():
                log.critical("The store was down at exit, so this is the only copy of: %r", row.record())


def save_rows(database: Database, rows: list[CallRow]) -> None:
    """In one commit. It works after `close` too: a call that was running must still go on record."""
    try:
        with database.even_closed(), database.transaction(durable=False) as session:
            add_rows(session, rows)
            _take_labels(session, rows)
    except TakenError:  # A late outcome, or a batch whose commit landed unconfirmed.
        with database.even_closed(), database.transaction(durable=False) as session:
            for row in rows:
                save_row(session, late_record(session, read_row(session, row.id), row))
            _take_labels(session, rows)
    erasing.catch_up(database, [row.id for row in rows])


def _take_labels(session: Session, rows: list[CallRow]) -> None:
    """Those that no entry names yet. One may, by the time that the conversation goes on."""
    distinct = {_LABELLED(row): row for row in filter(attrgetter("labels"), reversed(rows))}
    taken = [
        (row.scope(), json.loads(row.labels), labels.Bringer(row.id, row.tool)) for row in distinct.values()
    ]
    labels.take(session, taken, clock.now())


def _size(row: CallRow) -> int:
    size = len(row.arguments) + len(row.text) + len(row.whole) + len(row.detail)
    return size if size > _SMALL else 0
