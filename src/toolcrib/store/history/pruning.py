"""What the logs of conversations share in being pruned."""

from itertools import takewhile

from toolcrib.store.db.database import Row, Session


def oldest(session: Session, table: str, before: float, most: int, *columns: str) -> list[Row]:
    """`number`, `at` and those columns, up to the first row that is not older. No clock reorders a log."""
    sql = f"SELECT {', '.join(('number', 'at', *columns))} FROM {table} ORDER BY number LIMIT {most}"
    return list(takewhile(lambda row: row[1] < before, session.query(sql)))
