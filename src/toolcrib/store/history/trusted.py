"""What each conversation trusts: an index of single values, and the texts in which longer ones are sought.

Nothing else gives trust, so a row that is lost or pruned can only make the policy ask more.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from toolcrib.store.db.database import Database, Session, among
from toolcrib.store.history.pruning import oldest

USER = ""
"""The source of what the user has said."""
INDEXED, UNINDEXED = "t", "u"
"""What a text's name starts with, by whether its words are in the index. No value's name starts so."""
ASKED = "?"
"""What the name of a row for `remember` starts with, before its tool's."""

_TABLE = "toolcrib_trusted"
_PAGE = 2000
_MOST_MATCHES, _MOST_UNINDEXED = 50, 8
"""Of the texts that one check reads, latest first."""


class Row(NamedTuple):
    conversation: str
    """As a transcript's."""
    name: str
    source: str
    """`USER`, or a tool with the `trusted_fields` that it had. In a row for `remember`, a call's id."""
    at: float
    arguments: str = ""
    """Of the call whose result had the text, as JSON, with secrets masked."""
    text: str = ""


def add(database: Database, rows: Sequence[Row]) -> None:
    if rows:
        with database.transaction(durable=False) as session:
            # In one order, so that two transactions never wait for each other.
            session.insert_rows(_TABLE, Row._fields, sorted(rows), "ON CONFLICT DO NOTHING")


def is_written(database: Database, key: str, part: str) -> bool:
    """In any of a conversation's texts."""
    return bool(database.query(f"SELECT 1 FROM {_TABLE} {_having(database)} LIMIT 1", key, part))


def replace(database: Database, key: str, old: str, new: str) -> None:
    with database.transaction(durable=False) as session:
        session.execute(
            f"UPDATE {_TABLE} SET text = replace(text, ?, ?) {_having(database)}", old, new, key, old
        )


def _having(database: Database) -> str:
    return f"WHERE conversation = ? AND name > 't' AND {database.position_of}(text, ?) > 0"


def named(database: Database, key: str, names: Collection[str]) -> list[tuple[str, str]]:
    """Those that are in the index, each with its source."""
    sql = f"SELECT name, source FROM {_TABLE} WHERE conversation = ? AND name {among(names)}"
    return database.query(sql, key, *names)


def texts_with(database: Database, key: str, value: str) -> list[Row]:
    """Of those that are `INDEXED`."""
    test = f"{database.position_of}(text, ?) > 0"
    return _texts(database, f"name > 't' AND name < 'u' AND {test}", _MOST_MATCHES, key, value)


def unindexed(database: Database, key: str) -> list[Row]:
    return _texts(database, "name > 'u'", _MOST_UNINDEXED, key)


def messages(database: Database, key: str) -> list[Row]:
    return _texts(database, "name > 't' AND source = ''", 2**31, key)[::-1]


def has_messages(database: Database, key: str) -> bool:
    sql = f"SELECT 1 FROM {_TABLE} WHERE conversation = ? AND name > 't' AND source = '' LIMIT 1"
    return bool(database.query(sql, key))


def _texts(database: Database, where: str, most: int, *values: str) -> list[Row]:
    # With no `+ 0`, a planner may walk the whole table in that order.
    latest = (
        f"SELECT number FROM {_TABLE} WHERE conversation = ? AND {where} ORDER BY number + 0 DESC LIMIT ?"
    )
    sql = f"SELECT {', '.join(Row._fields)} FROM {_TABLE} WHERE number IN ({latest}) ORDER BY number + 0 DESC"
    return list(map(Row._make, database.query(sql, *values, most)))


def erase(session: Session, key: str, *, with_messages: bool) -> None:
    """No row says which call it came from, so all that results have given goes."""
    session.execute(
        f"DELETE FROM {_TABLE} WHERE conversation = ?" + " AND source <> ''" * (not with_messages), key
    )


def forget_approvals(session: Session) -> None:
    """After a restore, a rejection that ended one may be lost."""
    session.execute(f"DELETE FROM {_TABLE} WHERE substr(name, 1, 1) = ?", ASKED)


def prune(session: Session, before: float) -> bool:
    """Drop some of the oldest rows, and say whether there were any."""
    if old := oldest(session, _TABLE, before, _PAGE):
        session.execute(f"DELETE FROM {_TABLE} WHERE number <= ?", old[-1][0])
    return bool(old)


def trim(session: Session, keep: int) -> None:
    session.execute(f"DELETE FROM {_TABLE} WHERE number <= (SELECT max(number) FROM {_TABLE}) - ?", keep)
