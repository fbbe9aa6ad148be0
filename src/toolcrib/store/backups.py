"""Copying a SQLite store while it is in use, and bringing any store back from an earlier time."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from toolcrib.base import clock, reasons
from toolcrib.base.errors import StoreError
from toolcrib.base.limits import Limits
from toolcrib.store import erasing, open_database
from toolcrib.store.db.database import Session
from toolcrib.store.db.signing import is_keyed
from toolcrib.store.history import conversations, transcripts, trusted
from toolcrib.store.log import chains
from toolcrib.store.log.events import add_event
from toolcrib.store.restoring import carry_over
from toolcrib.store.store import Store
from toolcrib.store.verifying import verify

_OURS = "tbl_name GLOB 'toolcrib_*' AND sql IS NOT NULL"


class Restored(NamedTuple):
    unknown: list[str]
    """The ids of the calls that were unfinished."""
    replaced: Path | None
    """Where the store that was there has been saved."""


def back_up(store: str, file: Path) -> None:
    """Copy the whole file as of one moment, with no writer held up. `file` appears only once it is whole."""
    if file.exists():
        raise StoreError(f"{file} exists already. Name a new file, so that no backup is overwritten.")
    with _copy_of(_path(store), file.parent) as copy:
        copy.rename(file)


def restore(store: str, file: Path, actor: str, audit_key: bytes) -> Restored:
    """Replace toolcrib's tables, and no others, with a backup's, in one transaction."""
    path = _path(store)
    if path.exists() and file.exists() and path.samefile(file):
        raise StoreError(f"{file} is the store itself. Name a backup of it.")
    is_there = path.is_file() and path.stat().st_size > 0
    with _copy_of(file, path.parent) as copy:
        # In the copy, so that no process that is serving ever sees a call that it could run again.
        try:
            unknown = mark_restored(str(copy), actor, audit_key)
        except StoreError as error:
            raise _about_backup(error, file, copy) from error
        with closing(open_database(path, audit_key)) as database, database.transaction() as session:
            if not audit_key and any(is_keyed(head.signature) for head in chains.heads(session)):
                raise StoreError(reasons.AUDIT_KEY_NEEDED(store=str(path)))  # Or it would lose its key.
            saved = (
                path.with_name(f"{path.name}-replaced-{clock.moment():%Y%m%dT%H%M%S.%f}")
                if is_there
                else None
            )
            if saved:  # Under the write lock, so that nothing is spent in between.
                back_up(str(path), saved)
                take_over(str(copy), str(saved), actor, audit_key)
            with closing(sqlite3.connect(copy)) as backup:
                _replace_tables(session, backup)
            return Restored(unknown, saved)


def mark_restored(location: str, actor: str, audit_key: bytes) -> list[str]:
    """End every unfinished call as `unknown`, and return their ids. If it is cut short, run it again."""
    if "://" not in location and not Path(location).is_file():
        raise StoreError(f"There is no store at {location}.")
    # Not a registry, which would expire or run those calls meanwhile.
    store = Store(location, Limits(), audit_key)
    with closing(store.database):
        ids = store.calls.end_restored(actor)
        with store.database.transaction() as session:
            conversations.outdate_all(session)
            transcripts.doubt_all(session)
            trusted.forget_approvals(session)
            detail = reasons.RESTORED_WITH_CALLS(count=len(ids))
            add_event(session, "restored", tool="", actor=actor, detail=detail)
    return ids


def take_over(location: str, replaced: str, actor: str, audit_key: bytes) -> None:
    """Give a restored store what the replaced one has spent, revoked and erased. It can be repeated."""
    with closing(open_database(replaced, to_read=True)) as old, closing(open_database(location)) as new:
        chains.unlock(new, audit_key)
        try:
            chains.unlock(old, audit_key)
            is_intact = not verify(old, None, None)
        except StoreError:
            is_intact = False
        faults: tuple[type[Exception], ...] = (ValueError, TypeError, ArithmeticError, *old.errors)
        with old.snapshot() as reading, new.transaction(unhurried=True) as writing:
            try:
                carry_over(reading, writing, actor, is_intact=is_intact)
            except faults as error:
                raise StoreError(
                    f"The replaced store cannot be read whole ({type(error).__name__}), so nothing "
                    "can be carried over. To restore without that, move the store away first."
                ) from error
        erasing.carry_over(old, new)


def _about_backup(error: StoreError, file: Path, copy: Path) -> StoreError:
    """The error names the working copy, and its advice is for a store in use."""
    if reasons.WRONG_AUDIT_KEY.matches(error.reason) or reasons.AUDIT_KEY_NOT_SET.matches(error.reason):
        return StoreError(
            f"{file} is not sealed with this audit_key, so nothing was restored. If it was made before the "
            "key was set or changed, run `toolcrib audit set-key --store FILE` on a copy, and restore that."
        )
    return StoreError(str(error).replace(str(copy.absolute()), str(file)))


def _path(store: str) -> Path:
    if "://" in store:
        raise StoreError(
            "Only a SQLite store can be copied this way. For PostgreSQL, use pg_dump and pg_restore, "
            "and then run `toolcrib store restored`."
        )
    if store in ("", ":memory:"):
        raise StoreError("This store is in memory, so it has no file to back up or restore.")
    return Path(store).expanduser()


@contextmanager
def _copy_of(source: Path, folder: Path) -> Iterator[Path]:
    """A checked copy of a store, as one private file that is removed afterwards."""
    if not source.is_file():
        raise StoreError(f"There is no file {source}.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".toolcrib-", dir=folder) as temporary:
            copy = Path(temporary, source.name)
            copy.touch(0o600)
            with (
                closing(sqlite3.connect(f"{source.absolute().as_uri()}?mode=ro", uri=True)) as original,
                closing(sqlite3.connect(copy)) as target,
            ):
                if not original.execute(
                    "SELECT 1 FROM sqlite_master WHERE name = 'toolcrib_migrations'"
                ).fetchall():
                    raise StoreError(f"{source} is not a toolcrib store.")
                original.backup(target)
                target.execute("PRAGMA journal_mode = DELETE").fetchall()
                if (finding := target.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                    raise StoreError(f"{source} is corrupt: {' '.join(finding.split())}.")
            yield copy
    except (sqlite3.Error, OSError) as error:
        raise StoreError(f"Cannot copy {source} to {folder}: {error}.") from error


def _replace_tables(session: Session, backup: sqlite3.Connection) -> None:
    listing = f"SELECT type, name, sql FROM sqlite_master WHERE {_OURS} ORDER BY type <> 'table'"
    for kind, name, _ in session.query(listing):
        if kind in ("table", "view"):  # Indexes and triggers go with them.
            session.execute(f"DROP {kind} {_quoted(name)}")
    for kind, name, sql in backup.execute(listing).fetchall():
        session.execute(sql)
        if kind == "table":
            rows = backup.execute(f"SELECT * FROM {_quoted(name)}")
            marks = ",".join("?" * len(rows.description))
            session.connection.executemany(f"INSERT INTO {_quoted(name)} VALUES ({marks})", rows)
    # The counters too, or the numbers of pruned rows would be given out again.
    for name, last in backup.execute("SELECT name, seq FROM sqlite_sequence WHERE name GLOB 'toolcrib_*'"):
        session.execute("DELETE FROM sqlite_sequence WHERE name = ?", name)
        session.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", name, last)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
