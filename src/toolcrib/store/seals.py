"""Sealed rows: each has an entry, which is its name and a digest of all its columns.

Whatever writes or deletes such a row tells its session which entries came and went, and `chains.py`
commits that with it. The entry that goes is taken from the row as it was found. So if that row had been
changed by hand, its first entry is never taken back, and no later write can make the change look honest.

A column added later must default to '', which digests leave out, so that older entries still hold.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any

from toolcrib import reasons
from toolcrib.messages import Reason
from toolcrib.store.database import Row

CALLS, TICKETS, EVENTS = "toolcrib_calls", "toolcrib_tickets", "toolcrib_events"

_DURATION = 6
"""The one column of a call that is not text."""
_PIECE = 2047
"""hashlib gives up the GIL for more than this, and beside a busy thread waits 5 ms to get it back."""
_encode = json.JSONEncoder(sort_keys=True, check_circular=False, default=repr).encode


def hash_of(data: bytes) -> str:
    if not _PIECE < len(data) < 1024 * _PIECE:
        return sha256(data).hexdigest()[:32]
    digest, view = sha256(), memoryview(data)
    for start in range(0, len(data), _PIECE):
        digest.update(view[start : start + _PIECE])
    return digest.hexdigest()[:32]


def ticket_entry(ticket: Mapping[str, Any]) -> str:
    """Without its signature, which is made from this, and changes with the key."""
    return f"t{ticket['id']} {_hash_of_named({**ticket, 'signature': ''})}"


def event_entry(event: Mapping[str, Any]) -> str:
    return f"e{event['number']}/{event['call_id']} {_hash_of_named(event)}"


def call_entry(row: Row) -> str:
    """For a row in the order of `CallRow`, whatever it holds."""
    if entries := plain_entries([[value] for value in row]):
        return entries[0]
    named = {f"{place:02}": value for place, value in enumerate(row)}
    return f"c{row[0]} ~{_hash_of_named(named)}"


def call_entries(rows: Sequence[Row]) -> list[str]:
    return plain_entries(list(zip(*rows, strict=True))) or list(map(call_entry, rows))


def plain_entries(columns: Sequence[Sequence[Any]]) -> list[str] | None:
    """The entries of calls, given by column, at the least cost. None unless all their text is plain.

    With a NUL inside a value, the joined text would have two readings.
    """
    with suppress(TypeError, UnicodeEncodeError, IndexError):
        parts = [*columns[:_DURATION], list(map(float.hex, columns[_DURATION])), *columns[_DURATION + 1 :]]
        while parts[-1].count("") == len(columns[0]):
            parts.pop()
        if any("\0" in "".join(part) for part in parts):
            return None
        texts = map(str.encode, map("\0".join, zip(*parts, strict=True)))
        return [f"c{id} {hash_of(data.rstrip(_NUL))}" for id, data in zip(columns[0], texts, strict=True)]
    return None


_NUL = b"\0"


def subject_of(name: str) -> Reason:
    """What the entries of this name stand for."""
    if not name.startswith("e"):
        return (reasons.SEALED_REQUEST if name.startswith("t") else reasons.SEALED_CALL)(id=name[1:])
    number, _, id = name[1:].partition("/")
    return reasons.SEALED_CALL_EVENT(number=number, id=id) if id else reasons.SEALED_EVENT(number=number)


def name_of(entry: str) -> str:
    return entry.rpartition(" ")[0]


def _hash_of_named(columns: Mapping[str, Any]) -> str:
    """A whole number has one spelling, whether a database gives it back as 1 or as 1.0."""
    named = {
        name: int(value) if type(value) is float and value.is_integer() else value
        for name, value in columns.items()
        if value != ""
    }
    return hash_of(_encode(named).encode())
