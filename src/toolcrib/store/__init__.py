"""What a registry keeps, on SQLite or PostgreSQL: one file a subject, and the same SQL for both."""

from os import PathLike, fspath
from pathlib import Path

from toolcrib.base.errors import StoreError, needs_extra
from toolcrib.base.own_files import protect
from toolcrib.store.db.database import Database
from toolcrib.store.migrations import migrate, require_current


def open_database(
    location: str | PathLike[str] | None, audit_key: bytes = b"", *, to_read: bool = False
) -> Database:
    """Open a store and bring it up to date, or with `to_read` refuse one that is not. None is in memory.

    A new store takes `audit_key`. To write to the log of any other, `chains.unlock` it first.
    """
    database: Database
    text = ":memory:" if location is None else fspath(location)
    if text.startswith(("postgresql://", "postgres://")):
        with needs_extra("postgres"):
            from toolcrib.store.db.postgres import Postgres
        database = Postgres(text)
    elif "://" in text or not text:
        kind = f"a {text.partition('://')[0]}:// URL" if text else "empty text"
        raise StoreError(f"A store is the path of a SQLite file or a postgresql:// URL, not {kind}.")
    else:
        from toolcrib.store.db.sqlite import SQLite

        database = SQLite(text)
        if text != ":memory:":
            protect(database.name, with_companions=True)
        if to_read and not Path(database.name).exists():
            raise StoreError(f"There is no store at {database.name}.")
    try:
        if to_read:
            require_current(database)
        else:
            migrate(database, audit_key)
    except BaseException:
        database.close()
        raise
    return database
