"""Sealed rows: each has an entry, which is its name and a digest of all its columns.

Whatever writes or deletes such a row tells its session which entries came and went, and `chains.py`
commits that with it. The entry that goes is taken from the row as it was found. So if that row had been
changed by hand, the books never balance again, and no later write can make the change look honest.

A column added later must default to '', which digests leave out, so that older entries still hold.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from typing import Any

from toolcrib.store.database import Row, Session

CALLS, TICKETS, EVENTS = "toolcrib_calls", "toolcrib_tickets", "toolcrib_events"
_NAMES = {"c": "call", "t": "the request and decisions of call", "e": "event"}
_PIECE = 2047
"""hashlib gives up the GIL for more than this, and beside a busy thread waits 5 ms to get it back."""
_encode = json.JSONEncoder(sort_keys=True, default=repr).encode


def hash_of(data: bytes) -> str:
    if not _PIECE < len(data) < 2048 * _PIECE:
        return sha256(data).hexdigest()[:32]
    digest, view = sha256(), memoryview(data)
    for start in range(0, len(data), _PIECE):
        digest.update(view[start : start + _PIECE])
    return digest.hexdigest()[:32]


def text_of(columns: Mapping[str, Any]) -> str:
    """One spelling for named values, however a database gives their numbers back."""
    return _encode(
        {name: float(value) if type(value) is int else value for name, value in columns.items() if value != ""}
    )


def entry_of(table: str, row: Mapping[str, Any]) -> str:
    """For a ticket or an event."""
    name = f"t{row['id']}" if table == TICKETS else f"e{row['number']}/{row['call_id']}"
    return f"{name} {hash_of(text_of(row).encode())}"


def call_entries(rows: Iterable[Row]) -> list[str]:
    """For rows in the order of `CallRow`. This is on the path of every call, so it goes by position."""
    entries = []
    for row in rows:
        values = list(row)
        try:
            values[6] = values[6].hex()  # The duration is the one column that is not text.
            data = "\0".join(values).encode()
        except (AttributeError, TypeError):
            data = b""
        if data.count(0) != len(values) - 1 or type(row[6]) is not float:
            # No UTF-8 starts so. With a NUL inside a value, joined text would have two readings.
            data = b"\xff" + text_of({f"{place:02}": value for place, value in enumerate(row)}).encode()
        entries.append(f"c{row[0]} {hash_of(data.rstrip(_NUL))}")
    return entries


_NUL = b"\0"


def subject_of(entry: str) -> str:
    """What an entry stands for, in words."""
    name = entry.rpartition(" ")[0]
    if name.startswith("e"):
        number, _, call_id = name[1:].partition("/")
        return f"event {number} of call {call_id}" if call_id else f"event {number}"
    return f"{_NAMES.get(name[:1], 'row')} {name[1:]}"


def call_of(entry: str) -> str:
    """The id of the call that an entry is about, if any."""
    return entry.rpartition(" ")[0][1:].rpartition("/")[2]


def update(session: Session, table: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """Write only the columns that differ, which leaves most indexes alone. Returns whether any did."""
    changes = {name: value for name, value in new.items() if old[name] != value}
    if changes:
        assignments = ", ".join(f"{name} = ?" for name in changes)
        session.execute(f"UPDATE {table} SET {assignments} WHERE id = ?", *changes.values(), new["id"])
    return bool(changes)


def insert_sql(table: str, columns: Sequence[str]) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({','.join('?' * len(columns))})"


def save_ticket(session: Session, ticket: Mapping[str, Any]) -> None:
    """`ticket` has every column, with values as the database will give them back."""
    found = session.mappings(f"SELECT * FROM {TICKETS} WHERE id = ? {session.database.for_update}", ticket["id"])
    if not found:
        session.execute(insert_sql(TICKETS, list(ticket)), *ticket.values())
        session.added.append(entry_of(TICKETS, ticket))
    elif update(session, TICKETS, found[0], ticket):
        session.removed.append(entry_of(TICKETS, found[0]))
        session.added.append(entry_of(TICKETS, found[0] | dict(ticket)))
