"""Numbered migrations: `NNNN_subject.sql`, never changed once released.

One text serves both databases; names in braces stand for the types that differ. A statement that
starts with `SQLITE:` or `POSTGRES:` is for that database alone. What SQL cannot do is in a module beside it,
which a line `PYTHON: name;` runs: its function `migrate` takes the session.
"""

import re
from importlib import import_module
from pathlib import Path

from toolcrib.base import clock
from toolcrib.base.errors import StoreError
from toolcrib.store.db.database import Database, Session

_SEALING = 18


def migrate(database: Database, audit_key: bytes) -> None:
    """Apply what is missing, under a lock. A failure leaves the store as it was."""
    scripts = _scripts()
    with database.session() as session:
        if _applied(database, session, set(scripts)) == set(scripts):
            return
    with database.transaction(unhurried=True) as session:
        session.lock("migrations")
        session.execute(
            "CREATE TABLE IF NOT EXISTS toolcrib_migrations"
            " (number INTEGER PRIMARY KEY, applied_at DOUBLE PRECISION NOT NULL)"
        )
        applied = _applied(database, session, set(scripts))
        for number in sorted(scripts.keys() - applied):
            script = re.sub(r"--.*", "", scripts[number].read_text(encoding="utf-8"))
            for statement in filter(str.strip, script.format_map(database.types).split(";")):
                only, _, rest = statement.strip().partition(": ")
                if only == database.dialect:
                    session.execute(rest)
                elif only == "PYTHON":
                    import_module(f"{__name__}.{rest}").migrate(session)
                elif only not in ("SQLITE", "POSTGRES"):
                    session.execute(statement)
            session.execute("INSERT INTO toolcrib_migrations VALUES (?, ?)", number, clock.now())
        if _SEALING not in applied:  # After all the scripts, since it is today's code that reads the rows.
            from toolcrib.store.migrations.first_seals import seal_existing

            seal_existing(session, audit_key, is_new=not applied)


def require_current(database: Database) -> None:
    known = set(_scripts())
    with database.session() as session:
        if _applied(database, session, known) != known:
            raise StoreError(
                f"The store {database.name} is of an earlier format, and this command changes nothing. "
                "To upgrade it, run any other command on it first, such as `toolcrib audit`."
            )


def _scripts() -> dict[int, Path]:
    return {int(path.name[:4]): path for path in Path(__file__).parent.glob("[0-9]*.sql")}


def _applied(database: Database, session: Session, known: set[int]) -> set[int]:
    if not session.query(database.has_table_sql, "toolcrib_migrations"):
        return set()
    applied = {number for (number,) in session.query("SELECT number FROM toolcrib_migrations")}
    if applied - known:
        raise StoreError(
            f"The store {database.name} was written by a newer toolcrib (format {max(applied)}; this release "
            f"reads up to {max(known)}). It was left unchanged: upgrade toolcrib to open it."
        )
    return applied
