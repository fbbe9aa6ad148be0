"""Calls to try a policy on, and reading them from the audit log."""

import json
import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from heapq import heappop, heappush
from typing import Any, NamedTuple

from toolcrib.base import reasons
from toolcrib.base.calls import Principal, Status, identity
from toolcrib.base.decimals import Path, with_decimals
from toolcrib.base.scope import Scope
from toolcrib.policy.transcript import message
from toolcrib.store.db.database import Database
from toolcrib.store.history import transcripts, trusted
from toolcrib.store.history.transcripts import EVERYTHING, MESSAGES, Line
from toolcrib.store.log.call_rows import read_rows
from toolcrib.store.log.records import (
    COLUMNS,
    ERASED,
    CallRow,
    load_reason,
    load_verdicts,
    seconds_of,
    time_of,
)
from toolcrib.store.log.searching import Search
from toolcrib.store.principals import StoredPrincipal

ALLOWED, HELD = "allowed", "held"
STARTED = (Status.OK, Status.ERROR, Status.UNKNOWN, Status.TIMEOUT, Status.RUNNING)
REFUSED = (Status.DENIED, Status.RATE_LIMITED)

_BEFORE_THE_POLICY = (
    reasons.NO_PERMISSION,
    reasons.RATE_LIMITED,
    reasons.NOT_CONNECTED,
    reasons.KEY_REUSED,
    reasons.INVALID_ARGUMENTS,
)
_BY_TIMING = (reasons.THING_UNKNOWN, reasons.THING_UNDECIDED)
_FRACTION = re.compile(r"-?\d+\.\d+")


class PastLookup(NamedTuple):
    tool: str
    arguments: object
    result: Any
    status: str
    """Empty if its result was too long to keep."""


class PastCall(NamedTuple):
    id: str
    at: datetime
    tool: str
    arguments: object
    caller: Principal
    scope: Scope
    status: Status
    result: Any = None
    decimals: Sequence[Path] = ()
    lookups: Sequence[PastLookup] = ()
    was: Sequence[str] = (ALLOWED,)
    """What the policy did, in order: `ALLOWED`, `HELD` or one of `REFUSED`. Empty if that is not known."""
    refused_by: Collection[str] = ()
    expect: Status | None = None
    messages: Sequence[Line] = ()
    """What the user has said since the conversation's last call."""
    gaps: Collection[str] = ()
    """In the conversation before this call."""
    had_no_effect: bool = True
    """If it failed: whether that is known to have changed nothing."""
    is_caller_whole: bool = False
    """Whether their roles and attributes are known."""
    is_result_whole: bool = True
    is_refused_early: bool = False
    """For something that comes before the policy, such as a role."""
    starts_later: bool = False
    """It was held. It comes again when it starts, as one that `is_resumed`."""
    is_resumed: bool = False
    is_test: bool = False
    """It says all that there is to know, so a lookup that it lacks has failed."""


def recorded_calls(
    database: Database, first_id: str, tenant: str | None, *, has_transcripts: bool
) -> Iterator[PastCall]:
    """Oldest first. A record has its caller's roles and attributes only if it was stored before it ran."""
    unread: dict[str, deque[Line]] = {}
    for call in _in_order(database, first_id, tenant):
        yield (
            _with_transcript(database, call, unread, first_id) if has_transcripts and call.scope.id else call
        )


def _in_order(database: Database, after: str, tenant: str | None) -> Iterator[PastCall]:
    ticket = "(SELECT {} FROM toolcrib_tickets t WHERE t.id = c.id)"
    started = "(SELECT min(at) FROM toolcrib_events e WHERE e.call_id = c.id AND e.kind = 'started')"
    sql = (
        f"SELECT {ticket.format('caller')}, {ticket.format('requirement')}, {started}, {COLUMNS}"
        " FROM toolcrib_calls c WHERE id > ? AND ? IN ('', tenant) AND lookup_for = ''"
        f" AND value_kind <> '{ERASED}' ORDER BY id LIMIT 1000"
    )
    waiting: list[tuple[float, str, PastCall]] = []
    while rows := database.query(sql, after, tenant or ""):
        for caller, requirement, started_at, *columns in rows:
            row = CallRow(*columns)
            while waiting and waiting[0][0] <= seconds_of(row.id):
                yield heappop(waiting)[-1]
            stored = json.loads(caller) if caller else json.loads(row.context or "{}").get("caller")
            call = _recorded(row, StoredPrincipal(stored) if stored else None, was_held=bool(requirement))
            call = call._replace(
                lookups=list(map(_looked_up, lookups_of(database, row))), decimals=_decimals(database, call)
            )
            if requirement and started_at:
                resumed = call._replace(at=datetime.fromtimestamp(started_at, UTC), is_resumed=True)
                heappush(waiting, (started_at, row.id, resumed))
                call = call._replace(starts_later=True)
            yield call
        after = row.id
    yield from (call for _, _, call in sorted(waiting))


def _decimals(database: Database, call: PastCall) -> list[Path]:
    """As the policy of that time kept them, or else by their looks."""
    if call.result is None or isinstance(call.result, str):
        return []
    kept = database.query(
        "SELECT decimals FROM toolcrib_history WHERE call_id = ? AND arguments <> '' UNION ALL"
        " SELECT decimals FROM toolcrib_transcripts WHERE conversation = ? AND tool = ? AND call_id = ?",
        *(call.id, transcripts.key_of(call.scope), call.tool, call.id),
    )
    if not kept:
        return list(_fractions(call.result))
    return [path[1:] for path in json.loads(kept[0][0] or "[]") if path[0] == "result"]


def lookups_of(database: Database, row: CallRow) -> list[CallRow]:
    """Those by which it was last judged, as far as they are on record."""
    ids = json.loads(row.explanation or "{}").get("lookups", ())
    return sorted(read_rows(database, ids).values())


def _recorded(row: CallRow, stored: StoredPrincipal | None, *, was_held: bool) -> PastCall:
    reason, value = load_reason(row.reason), row.result().value
    enforced = [each for each in load_verdicts(row.policy) if each.enforced]
    refusals = [each for each in enforced if each.effect in REFUSED]
    # Its caller's own user may have been asked, who leaves an approval only by agreeing.
    was_held |= any(each.effect == HELD for each in enforced)
    was = [HELD] * was_held + [row.status] * bool(refusals) or [ALLOWED] * (row.status in STARTED)
    return PastCall(
        row.id,
        time_of(row.id),
        row.tool,
        row.arguments,
        stored.principal() if stored else row.caller(),
        row.scope(),
        Status(row.status),
        value,
        was=() if any(each.matches(reason) for each in _BY_TIMING) else was,
        refused_by={each.entry for each in refusals},
        had_no_effect=reason is None or reasons.TOOL_ERROR.matches(reason) or row.is_settled,
        is_caller_whole=bool(stored and stored.is_complete),
        is_result_whole=bool(row.kind) and not row.is_settled,
        is_refused_early=any(each.matches(reason) for each in _BEFORE_THE_POLICY),
    )


def _looked_up(row: CallRow) -> PastLookup:
    value = with_decimals(row.result().value, json.loads(row.context or "{}").get("decimals", ()))
    return PastLookup(
        row.tool, row.arguments, value, row.status if row.kind or row.status != Status.OK else ""
    )


def _with_transcript(
    database: Database, call: PastCall, unread: dict[str, deque[Line]], first_id: str
) -> PastCall:
    """Calls come from their records. Those that were pruned, or lie before `first_id`, leave gaps."""
    key, now, gaps = transcripts.key_of(call.scope), call.at.timestamp(), set()
    if key not in unread:
        unread[key] = deque(
            transcripts.lines_of(database, key, [MESSAGES])
            or (
                message(call.scope, each.text)._replace(at=each.at)
                for each in trusted.messages(database, key)
            )
        )
        noted = transcripts.gaps_in(database, key)
        gaps = {tool for tool, at in noted.items() if at < now or tool in (MESSAGES, EVERYTHING)}
        if seconds_of(first_id):
            before = Search({"conversation": [call.scope.id], "lookup_for": [""]}, high=first_id).newest(
                database, 2**31
            )
            owner = identity(call.scope.owner)
            gaps |= {
                e.tool for e in before if e.status in STARTED and identity(e.conversation_owner()) == owner
            }
    messages = []
    while unread[key] and unread[key][0].at <= now:
        messages.append(unread[key].popleft())
    return call._replace(messages=messages, gaps=gaps)


def _fractions(data: Any, path: Path = ()) -> Iterator[Path]:
    """A record does not say what was a Decimal, so text such as "80.00" is taken for one."""
    if isinstance(data, str) and _FRACTION.fullmatch(data):
        yield path
    elif isinstance(data, dict | list):
        for key, each in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _fractions(each, (*path, key))
