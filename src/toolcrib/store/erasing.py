"""Taking one person's words out of the store.

Who called what, when and with which status stays, and so do spending and labels. Rows are sealed anew like
any that change, so the log still verifies. Whatever the policy could read of them becomes undecided.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from toolcrib.base import clock, reasons
from toolcrib.base.calls import Principal
from toolcrib.base.deadlines import run_until
from toolcrib.base.errors import ToolcribError, log
from toolcrib.base.limits import MIB
from toolcrib.store import leases, lessons, runs
from toolcrib.store.calls import ticket_rows
from toolcrib.store.calls.ticket import State
from toolcrib.store.db.database import Database, Reader, Session, among
from toolcrib.store.history import conversations, transcripts, trusted
from toolcrib.store.identity import connections
from toolcrib.store.log.call_rows import read_row, save_row
from toolcrib.store.log.events import add_event, erase_details
from toolcrib.store.log.records import CallRow, new_id, owner_text, seconds_of
from toolcrib.store.principals import described

_GRACE_SECONDS = 0.3
"""An erasure waits this long for what other processes are writing. So a quicker call need not look."""
_STEP = 100
_MOST_WIPED_BYTES = 256 * MIB
"""For a tenant. Wiping holds up every writer, and with more, other tenants' calls might be refused."""
_SELECT = "SELECT end_id, tenant, principal, actor FROM toolcrib_erasures"
_TABLES = "calls tickets events history transcripts trusted runs lessons connections"


class Erasure(NamedTuple):
    """The columns of `toolcrib_erasures`."""

    end_id: str
    tenant: str
    principal: str
    actor: str

    @property
    def person(self) -> Principal:
        return Principal(self.principal, tenant=self.tenant or None)

    def calls(self, reader: Reader, ids: Sequence[str] = ()) -> list[str]:
        """Of all, or of `ids`. With those that handlers made for them as other callers."""
        sql = "SELECT id FROM toolcrib_calls WHERE (principal = ? AND tenant = ? OR owner = ?)"
        sql += f" AND id {among(ids)}" if ids else ""
        owner = owner_text(self.person)
        return sorted(id for (id,) in reader.query(sql, self.principal, self.tenant, owner, *ids))


def erase(database: Database, person: Principal, by: Principal | None) -> int:
    """In small steps that let other writers in. Returns how many calls it changed."""
    _record(database, erasure := Erasure(new_id(), person.tenant or "", person.id, by.id if by else ""))
    time.sleep(_GRACE_SECONDS)
    count = _apply(database, erasure)
    if by and by.tenant and database.bytes_to_wipe() > _MOST_WIPED_BYTES:
        database.purge(waits=True)
        raise ToolcribError(reasons.ERASED_BUT_LARGE())
    _wipe(database)
    return count


def catch_up(database: Database, ids: Sequence[str]) -> None:
    """These calls have just been written. One that began before an erasure must not undo it."""
    if clock.now() - seconds_of(oldest := min(ids)) > _GRACE_SECONDS:
        try:
            with database.even_closed():
                run_until(None, _catch_up, database, ids, oldest)
        except ToolcribError as error:
            if not database.is_closed or database.reopens():
                log.error("%s If a caller was erased in the last moments, erase them again.", error)


def carry_over(old: Database, new: Database) -> None:
    """Those that came after the backup. They are noted last, so that any which is cut short is made again."""
    missing = [Erasure(*row) for row in sorted(set(old.query(_SELECT)) - set(new.query(_SELECT)))]
    for erasure in missing:
        _apply(new, erasure)
    if missing:
        _wipe(new)
    for erasure in missing:
        _record(new, erasure)


def _record(database: Database, erasure: Erasure) -> None:
    _, tenant, id, actor = erasure
    with database.transaction() as session:
        session.insert("toolcrib_erasures", erasure._asdict())
        add_event(session, "erased", actor=actor, detail=described(tenant, id), tenant=tenant)


def _catch_up(database: Database, ids: Sequence[str], oldest: str) -> None:
    for erasure in map(Erasure._make, database.query(f"{_SELECT} WHERE end_id > ?", oldest)):
        earlier = [id for id in ids if id < erasure.end_id]
        if own := erasure.calls(database, earlier):
            _erase_calls(database, own)
            # What was written a moment ago has not been copied from page to page.
            if not database.purge(waits=True):
                raise ToolcribError(reasons.ERASED_BUT_READ())


def _apply(database: Database, erasure: Erasure) -> int:
    person = erasure.person
    with database.snapshot() as session:  # These searches are long, so they hold no lock.
        ids, strays = erasure.calls(session), conversations.without_records(session)
        keys = transcripts.keys_of(session, person)
    count = _erase_calls(database, ids)
    for start in range(0, len(strays), _STEP):
        with database.transaction() as session:
            conversations.erase(session, strays[start : start + _STEP])
    for key in keys:
        with database.transaction(durable=False) as session:
            transcripts.erase(session, key)
            trusted.erase(session, key, with_messages=True)
    with database.transaction() as session:
        runs.erase(session, person)
        lessons.erase(session, person)
        connections.remove_all(session, person)
    return count


def _erase_calls(database: Database, ids: Sequence[str]) -> int:
    count = 0
    for step in (ids[start : start + _STEP] for start in range(0, len(ids), _STEP)):
        by_conversation: dict[str, list[str]] = defaultdict(list)
        with database.transaction() as session:
            session.lock(*step)
            for id in step:
                if row := _erase_call(session, id):
                    count += row != row.erased()
                    if row.conversation:
                        by_conversation[transcripts.key_of(row.scope())].append(id)
            erase_details(session, step)
            conversations.erase(session, step)
            for key, own in sorted(by_conversation.items()):
                transcripts.erase(session, key, own)
                trusted.erase(session, key, with_messages=False)
        database.yield_to_writers()
    return count


def _erase_call(session: Session, id: str) -> CallRow | None:
    """Gives its record as it was found."""
    database = session.database
    if found := ticket_rows.by_id(session, id, database.for_update):
        if (call := found.call(database)).state is State.ASKING:
            leases.add_late(session, id, call.runner)
        call.erase()
        ticket_rows.save(session, call, found)
        return found.row
    if (row := read_row(session, id, database.for_update)) and row != (erased := row.erased()):
        save_row(session, erased)
    return row


def _wipe(database: Database) -> None:
    if database.bytes_to_wipe():
        with leases.held_open(database):
            if not database.wipe([f"toolcrib_{name}" for name in _TABLES.split()]):
                raise ToolcribError(reasons.ERASED_BUT_READ())
