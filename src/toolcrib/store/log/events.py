"""Who did what to a call or a tool, and when. An event commits with the change that it tells of."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from toolcrib.base import clock, reasons
from toolcrib.base.messages import Reason
from toolcrib.store.db.database import Database, Reader, Row, Session, among
from toolcrib.store.log.records import MALFORMED, dump_reason, load_reason
from toolcrib.store.log.seals import event_entry
from toolcrib.store.principals import ACCOUNT_PREFIX

_NAMES = ("at", "call_id", "tool", "kind", "actor", "detail", "reason", "tenant")
_INSERT = f"INSERT INTO toolcrib_events ({', '.join(_NAMES)}, origin) VALUES (?, ?, ?, ?, ?, ?, ?, ?, '')"
_SELECT = "SELECT number, at, call_id, tool, kind, actor, detail, reason FROM toolcrib_events"
WORDLESS = ("factor checked", "finished late")
"""The kinds whose details are only our own codes."""
_DECISIONS = ("approved", "rejected", "edited", "approval lapsed", "expired", "cancelled", "settled")


@dataclass(frozen=True, slots=True)
class AuditEvent:
    """Something that was done to a call or a tool."""

    at: datetime
    call_id: str
    """Empty for an event about a tool."""
    tool: str
    kind: str
    """Such as `requested`, `approved`, `started` or `pruned`."""
    actor: str
    """A principal's id; empty for what toolcrib did by itself."""
    detail: str
    reason: Reason | None = None
    """What `detail` was made from, where toolcrib wrote it."""


class NewEvent(NamedTuple):
    kind: str
    actor: str
    detail: str | Reason


def add_event(
    session: Session,
    kind: str,
    *,
    tool: str = "",
    call_id: str = "",
    actor: str = "",
    detail: str | Reason = "",
    tenant: str | None = None,
) -> int:
    """Returns its number. `tenant` is for an event about no call, which that tenant may then read."""
    reason = dump_reason(detail) if isinstance(detail, Reason) else ""
    values = session.database.as_stored(
        (clock.now(), call_id, tool, kind, actor, str(detail), reason, tenant or "")
    )
    number = session.database.insert_numbered(session, _INSERT, values)
    session.added.append(
        event_entry(dict(zip(_NAMES, values, strict=True), number=number))
        if session.database.shared
        else f"e{number}/{call_id} "
    )
    return number


def decisions_on(database: Database, ids: Sequence[str]) -> dict[str, list[dict[str, str]]]:
    """For each of these calls, who decided what, when and why, as JSON data."""
    found = defaultdict(list)
    for id, kind, actor, at, detail in database.query(
        f"SELECT call_id, kind, actor, at, detail FROM toolcrib_events"
        f" WHERE call_id {among(ids)} AND kind IN {_DECISIONS} ORDER BY call_id, number",
        *ids,
    ):
        when = event_time(at).isoformat()
        found[id].append({"decision": kind, "by": actor, "at": when, "reason": detail})
    return found


def read_events(
    database: Database, *, call_id: str | None, tool: str | None, limit: int, tenant: str | None = None
) -> list[AuditEvent]:
    """With a `tenant`, only what is about its own, or was done by one of its password accounts."""
    wanted = {name: value for name, value in (("call_id", call_id), ("tool", tool)) if value is not None}
    where = " AND ".join(f"{name} = ?" for name in wanted) or "TRUE"
    values = [*wanted.values(), *([tenant] * 2 if tenant else ())]
    if tenant:
        accounts = f"SELECT '{ACCOUNT_PREFIX}' || name FROM toolcrib_accounts WHERE tenant = ?"
        accounts += " AND subject = ''"  # One that was joined may have reached all tenants under that id.
        where += f" AND (tenant = ? OR actor IN ({accounts}))"
    # A caller can repeat a call without end, which must not hide who approved it.
    repeats_last = "kind = 'asked again'," if call_id else ""
    rows = database.query(
        f"{_SELECT} WHERE {where} ORDER BY {repeats_last} number DESC LIMIT ?",
        *values,
        limit,
    )
    return list(map(_event, sorted(rows)))


def general_events(database: Database, limit: int, *, only: str = "", but: str = "") -> list[AuditEvent]:
    """Those about no call or tool, newest first: of `only` one kind, or of all `but` one."""
    where = "call_id = '' AND tool = '' AND ? IN ('', kind) AND kind <> ?"
    return list(
        map(_event, database.query(f"{_SELECT} WHERE {where} ORDER BY number DESC LIMIT ?", only, but, limit))
    )


def events_by_number(reader: Reader, numbers: Collection[int], tenant: str | None) -> dict[int, AuditEvent]:
    """With a `tenant`, those about no call must be its own, or about everyone."""
    sql = f"{_SELECT} WHERE number {among(numbers)} AND (call_id <> '' OR ? IN ('', tenant) OR reason = ?)"
    values = (*numbers, tenant or "", dump_reason(reasons.EVERYONE()))
    return {row[0]: _event(row) for row in reader.query(sql, *values)} if numbers else {}


def erase_details(session: Session, call_ids: Collection[str]) -> None:
    """Who did what and when stays. What they wrote goes."""
    where = f"call_id {among(call_ids)} AND detail <> '' AND kind NOT IN {WORDLESS}"
    for event in session.mappings(f"SELECT * FROM toolcrib_events WHERE {where}", *call_ids):
        session.execute(
            "UPDATE toolcrib_events SET detail = '', reason = '' WHERE number = ?", event["number"]
        )
        session.removed.append(event_entry(event))
        session.added.append(event_entry(event | {"detail": "", "reason": ""}))


def _event(row: Row) -> AuditEvent:
    """One that was changed by hand is shown as far as it can be read."""
    reason = None
    with suppress(*MALFORMED):
        reason = load_reason(row[7])
    call_id, tool, kind, actor, detail = map(str, row[2:7])
    return AuditEvent(event_time(row[1]), call_id, tool, kind, actor, detail, reason)


def event_time(seconds: float) -> datetime:
    with suppress(*MALFORMED):
        return datetime.fromtimestamp(seconds, UTC)
    return datetime.fromtimestamp(0, UTC)
