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
from toolcrib.store.log import chains

NEW_STORE = Path(__file__).with_name("new_store.sql")
"""What the scripts make of an empty SQLite file, at a tenth of their cost."""
_SEALING = 18


def migrate(database: Database, audit_key: bytes) -> None:
    """Apply what is missing, under a lock. A failure leaves the store as it was."""
    scripts = _scripts()
    with database.session() as session:
        if _applied(database, session, set(scripts)) == set(scripts):
            return
    with database.transaction(unhurried=True) as session:
        session.lock("migrations")
        applied = _applied(database, session, set(scripts))
        if applied or database.dialect != "SQLITE":
            run_scripts(session, applied, audit_key)
        else:
            for statement in NEW_STORE.read_text(encoding="utf-8").splitlines()[1:]:
                session.execute(statement)
            chains.create(session, audit_key)


def run_scripts(session: Session, applied: set[int], audit_key: bytes) -> None:
    database, scripts = session.database, _scripts()
    session.execute(
        "CREATE TABLE IF NOT EXISTS toolcrib_migrations"
        " (number INTEGER PRIMARY KEY, applied_at DOUBLE PRECISION NOT NULL)"
    )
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
