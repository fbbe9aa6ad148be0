"""Part of migration 20: the reads and the spending of release 0.2, in today's tables."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, groupby
from typing import Any

from toolcrib.base.folding import folded
from toolcrib.base.parts import read
from toolcrib.store.db.database import Row, Session
from toolcrib.store.history import conversations
from toolcrib.store.log.records import parsed, seconds_of

_ENTRY = (
    "subject",
    "conversation",
    "call_id",
    "kind",
    "at",
    "began",
    "arguments",
    "result",
    "decimals",
    "touched_by",
)
_PAGE = 1000
_LONGEST_SAME = 4
"""Bounds the claims of a call with many arguments."""


def migrate(session: Session) -> None:
    _reads(session)
    _undecided(session)
    _spending(session)


def _reads(session: Session) -> None:
    """In the order in which they started. One that overlapped another, or never ended `ok`, is unsure."""
    rows = session.query(
        "SELECT e.subject, e.conversation, e.call_id, e.started_at, e.arguments, e.decimals, c.tenant,"
        " c.tool, c.status = 'ok' AND e.ended_at > 0 AND NOT EXISTS (SELECT 1 FROM toolcrib_earlier_calls o"
        " WHERE o.subject = e.subject AND o.conversation = e.conversation AND o.call_id <> e.call_id"
        " AND o.ended_at > e.started_at)"
        " FROM toolcrib_earlier_calls e JOIN toolcrib_calls c ON c.id = e.call_id ORDER BY e.started_at"
    )
    touched = _last_touched(session, min(row[2] for row in rows)) if rows else {}
    began = 0
    for subject, conversation, id, at, arguments, decimals, tenant, tool, is_ok in rows:
        contents = (arguments, _result(session, id), decimals) if is_ok else ("", "", "")
        later = (each for value in _values(arguments) for each in touched.get((tenant, *value), {}).items())
        others = sorted({other for other, when in later if other != tool and when > at})
        entry = (subject, conversation, id, "ok" if is_ok else "unsure", at, began, *contents)
        session.insert_rows("toolcrib_history", _ENTRY, [(*entry, json.dumps(others) if others else "")])
        [(began,)] = session.query("SELECT max(number) FROM toolcrib_history")


def _undecided(session: Session) -> None:
    """What a call relied on was not noted, so one with no outcome claims whatever a read could be about."""
    reads = session.query("SELECT arguments FROM toolcrib_earlier_calls")
    names = {name for (arguments,) in reads for name in _sent(arguments)}
    sql = "SELECT id, tenant, arguments FROM toolcrib_calls WHERE id > ? AND status IN ('running', 'unknown')"
    for id, tenant, arguments in _paged(session, f"{sql} ORDER BY id", "") if names else ():
        shared = [each for each in _sent(arguments).items() if each[0] in names]
        sames = (dict(same) for size in range(_LONGEST_SAME) for same in combinations(shared, size + 1))
        things = (conversations.thing(tenant or None, same) for same in sames)
        conversations.claim(session, [conversations.Claim(id, each, "", "used", "") for each in things])


def _last_touched(session: Session, first_id: str) -> dict[tuple[str, ...], dict[str, float]]:
    """By tenant, argument and value: when each tool last started a call with it."""
    touched: dict[tuple[str, ...], dict[str, float]] = defaultdict(dict)
    sql = (
        "SELECT c.id, c.tenant, c.tool, c.arguments, (SELECT max(at) FROM toolcrib_events e"
        " WHERE e.call_id = c.id AND e.kind = 'started') FROM toolcrib_calls c WHERE c.id > ?"
        " AND c.status IN ('ok', 'error', 'running', 'unknown', 'timeout') ORDER BY c.id"
    )
    for id, tenant, tool, arguments, started_at in _paged(session, sql, first_id):
        for value in _values(arguments):
            tools = touched[tenant, *value]
            tools[tool] = max(tools.get(tool, 0), started_at or seconds_of(id))
    return touched


def _values(arguments: str) -> list[tuple[str, str]]:
    return [(name, json.dumps(folded(each))) for name, each in _sent(arguments).items()]


def _sent(arguments: str) -> dict[str, Any]:
    return sent if isinstance(sent := parsed(arguments), dict) else {}


def _result(session: Session, id: str) -> str:
    [(text, whole, kind, parts)] = session.query(
        "SELECT c.text, c.whole, c.value_kind, t.media FROM toolcrib_calls c"
        " LEFT JOIN toolcrib_tickets t ON t.id = c.id WHERE c.id = ?",
        id,
    )
    if parts and parts.startswith("{") and not (reading := read(json.loads(parts))).media:
        return json.dumps(reading.value, ensure_ascii=False)
    whole = whole or text
    return str(whole.partition("\n")[2] if kind.startswith("noted") else whole if kind else "null")


def _spending(session: Session) -> None:
    """Its counters are hashes, which only a call with the same values can name: see `legacy_counters.py`."""
    sql = (
        "SELECT call_id, at, tool, (SELECT labels FROM toolcrib_counters c WHERE c.counter = s.counter"
        " AND c.tool = s.tool), counter, amount FROM toolcrib_spending s WHERE call_id IN (SELECT DISTINCT"
        f" call_id FROM toolcrib_spending WHERE call_id > ? ORDER BY call_id LIMIT {_PAGE}) ORDER BY call_id"
    )
    after = ""
    while rows := session.query(sql, after):
        spends = []
        for after, parts in groupby(rows, key=lambda row: row[0]):
            (_, at, tool, labels, *_), *_ = own = list(parts)
            details: list[Any] = [json.loads(labels or "[]"), [], [], {}, {}, dict(row[4:] for row in own)]
            spends.append((after, at / 1e6, tool, json.dumps(details)))
        session.insert_rows("toolcrib_spends", ("call_id", "at", "tool", "details"), spends)


def _paged(session: Session, sql: str, after: str) -> Iterator[Row]:
    while rows := session.query(f"{sql} LIMIT {_PAGE}", after):
        yield from rows
        after = rows[-1][0]
