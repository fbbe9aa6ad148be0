"""The text of each policy that has been in force, by its version."""

from toolcrib.store.db.database import Database, Reader, Row, Session

_COLUMNS = ("version", "text", "reads_transcripts")


def keep(database: Database, version: str, text: str, *, reads_transcripts: bool) -> None:
    if not database.query("SELECT 1 FROM toolcrib_policies WHERE version = ?", version):
        with database.transaction(durable=False) as session:
            _add(session, [(version, text, int(reads_transcripts))])


def texts(reader: Reader, version: str = "") -> dict[str, str]:
    """Of that version, or of all."""
    return dict(reader.query("SELECT version, text FROM toolcrib_policies WHERE ? IN ('', version)", version))


def carry_over(old: Reader, new: Session) -> None:
    _add(new, old.query(f"SELECT {', '.join(_COLUMNS)} FROM toolcrib_policies"))


def _add(session: Session, rows: list[Row]) -> None:
    session.insert_rows("toolcrib_policies", _COLUMNS, rows, "ON CONFLICT DO NOTHING")
