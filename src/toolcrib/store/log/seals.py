"""Sealed rows: each has an entry, which is its name and a digest of all its columns.

Whatever writes or deletes such a row tells its session which entries came and went, and `chains.py`
commits that with it. The entry that goes is taken from the row as it was found. So if that row had been
changed by hand, its first entry is never taken back, and no later write can make the change look honest.

A column added later must default to '', which digests leave out, so that older entries still hold.
"""

import json
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from itertools import compress, repeat
from operator import ne
from typing import Any

from toolcrib.base import reasons
from toolcrib.base.messages import Reason
from toolcrib.store.db.database import Row

CALLS, TICKETS, EVENTS = "toolcrib_calls", "toolcrib_tickets", "toolcrib_events"

_NUL = "\0"
_DURATION = 6
"""The one column of a call that is not text."""
_REALS = ("at", "deadline", f"{_DURATION:02}")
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
    try:
        text = _NUL.join((*row[:_DURATION], struct.pack(">d", row[_DURATION]).hex(), *row[_DURATION + 1 :]))
        if text.count(_NUL) < len(row):  # With a NUL inside a value, the text would have two readings.
            return f"c{row[0]} {hash_of(text.rstrip(_NUL).encode())}"
    except (TypeError, UnicodeEncodeError, struct.error):
        pass
    return f"c{row[0]} ~{_hash_of_named({f'{place:02}': value for place, value in enumerate(row)})}"


def call_entries(rows: Sequence[Row]) -> list[str]:
    return (plain_entries(list(zip(*rows, strict=True))) or list(map(call_entry, rows))) if rows else []


def plain_entries(columns: Sequence[Sequence[Any]]) -> list[str] | None:
    """`call_entry` for a batch given by column, at half the cost. None unless all its text is plain."""
    ids, parts = columns[0], list(columns)
    with suppress(TypeError, UnicodeEncodeError, struct.error):
        parts[_DURATION] = struct.pack(f">{len(ids)}d", *parts[_DURATION]).hex(" ", 8).split()
        while parts[-1].count("") == len(ids):
            parts.pop()
        if any(_NUL in "".join(part) for part in parts):
            return None
        texts = map(_NUL.join, zip(*parts, strict=True))
        data = list(map(str.encode, texts if all(parts[-1]) else map(str.rstrip, texts, repeat(_NUL))))
        if max(map(len, data)) > _PIECE:
            return [f"c{id} {hash_of(each)}" for id, each in zip(ids, data, strict=True)]
        return [f"c{id} {each.hexdigest()[:32]}" for id, each in zip(ids, map(sha256, data), strict=True)]
    return None


def subject_of(name: str) -> Reason:
    """What the entries of this name stand for."""
    if not name.startswith("e"):
        return (reasons.SEALED_REQUEST if name.startswith("t") else reasons.SEALED_CALL)(id=name[1:])
    number, _, id = name[1:].partition("/")
    return reasons.SEALED_CALL_EVENT(number=number, id=id) if id else reasons.SEALED_EVENT(number=number)


def unsealed_entry(call_id: str) -> str:
    """For a store in memory, where an entry only names its row to the feed."""
    return f"c{call_id} "


def name_of(entry: str) -> str:
    return entry.rpartition(" ")[0]


def _hash_of_named(columns: Mapping[str, Any]) -> str:
    """A whole number has one spelling, whether a database gives it back as 1 or as 1.0."""
    named = dict(compress(columns.items(), map(ne, columns.values(), repeat(""))))
    for name in named.keys() & _REALS:
        if type(value := named[name]) is float and value.is_integer():
            named[name] = int(value)
    return hash_of(_encode(named).encode())
