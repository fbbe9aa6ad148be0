"""A durable call as its two rows, sealed and signed. Only a call that bears its signature is run."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields
from typing import Any, NamedTuple

from toolcrib.store.call_rows import insert_row, stored_form, update_row
from toolcrib.store.database import Database, Session
from toolcrib.store.durable_call import DurableCall, Requirement, State, StoredDecision
from toolcrib.store.events import add_event
from toolcrib.store.principals import StoredPrincipal
from toolcrib.store.records import COLUMN_NAMES, CallRow
from toolcrib.store.seals import TICKETS, call_entry, ticket_entry
from toolcrib.store.signing import Signer

_OWN = {
    each.name: "last_progress" if each.name == "progress" else each.name
    for each in fields(DurableCall)
    if each.name not in ("row", "events", "is_forged")
}
"""A call's fields, and their columns in `toolcrib_tickets`."""
_NAMES = ("id", *_OWN.values(), "queue_tool", "queue_version", "signature")
JOINED = "toolcrib_tickets t JOIN toolcrib_calls c ON c.id = t.id"
OPEN = "t.state <> 'done'"  # The partial index is used only if its condition is spelt out.
_SELECT = f"SELECT c.{', c.'.join(COLUMN_NAMES)}, t.{', t.'.join(_NAMES)} FROM {JOINED}"


class Stored(NamedTuple):
    """The rows as they are in the store."""

    row: CallRow
    ticket: Mapping[str, Any]

    def entries(self) -> tuple[str, str]:
        return call_entry(self.row), ticket_entry(self.ticket)

    def is_signed_by(self, signer: Signer, entries: tuple[str, str] | None = None) -> bool:
        return signer.has_signed(_signed_text(entries or self.entries()), self.ticket["signature"])

    def call(self, database: Database, entries: tuple[str, str] | None = None) -> DurableCall:
        if self.ticket["state"] == State.DONE or not database.shared:
            return _parsed(self)
        if self.is_signed_by(database.signer, entries):
            return _parsed(self)
        # Nothing in it is trusted, or even sure to parse.
        call = DurableCall(self.row, State.RUNNING, StoredPrincipal({"id": "anonymous", "roles": []}), "")
        with suppress(ValueError, TypeError):
            call = _parsed(self)
        call.is_forged = True
        return call


def select(session: Session, where: str, *parameters: Any) -> list[Stored]:
    split = len(COLUMN_NAMES)
    return [
        Stored(CallRow._make(row[:split]), dict(zip(_NAMES, row[split:], strict=True)))
        for row in session.query(f"{_SELECT} WHERE {where}", *parameters)
    ]


def read(session: Session, where: str, *parameters: Any) -> list[DurableCall]:
    return [each.call(session.database) for each in select(session, where, *parameters)]


def save(
    session: Session, call: DurableCall, found: Stored | None = None, old: tuple[str, str] | None = None
) -> bool:
    """Write a call with its events, and say whether anything changed. `old` are the entries of `found`."""
    database = session.database
    row, ticket = stored_form(database, call.row, found and found.row), _ticket(database, call)
    is_same_row = found is not None and found.row == row
    if found and is_same_row and not call.events and {**found.ticket, "signature": ""} == ticket:
        return False
    if database.shared and not call.is_forged:  # A forgery is ended, but its rows stay unsealed.
        new = old[0] if old and is_same_row else call_entry(row), ticket_entry(ticket)
        if call.state is not State.DONE:
            ticket["signature"] = database.signer.sign(_signed_text(new))
        session.added += new
        session.removed += old or ()
    if found:
        update_row(session, found.row, row)
        session.update(TICKETS, found.ticket, ticket)
    else:
        insert_row(session, row)
        session.insert(TICKETS, ticket)
    for kind, actor, detail in call.events:
        add_event(session, kind, tool=row.tool, call_id=call.id, actor=actor, detail=detail)
    call.events.clear()
    return True


def unfinished(session: Session, lock: str = "") -> Iterator[Stored]:
    after = ""
    while page := select(session, f"{OPEN} AND t.id > ? ORDER BY t.id LIMIT 100 {lock}", after):
        yield from page
        after = page[-1].row.id


def sign_unfinished(session: Session, old: Signer | None) -> None:
    """Sign those that `old` had signed; or with None, all."""
    for each in unfinished(session):
        if old is None or each.is_signed_by(old):
            signature = session.database.signer.sign(_signed_text(each.entries()))
            session.update(TICKETS, each.ticket, {"signature": signature})


def wrongly_signed(session: Session) -> list[str]:
    """The ids of unfinished calls that lack their signature, and of finished ones that have any."""
    ids = [each.row.id for each in unfinished(session) if not each.is_signed_by(session.database.signer)]
    sql = f"SELECT id FROM {TICKETS} WHERE state = 'done' AND signature <> ''"
    return ids + [id for (id,) in session.query(sql)]


def _signed_text(entries: tuple[str, str]) -> str:
    return f"unfinished {entries[0]} {entries[1]}"


def _ticket(database: Database, call: DurableCall) -> dict[str, Any]:
    ticket = {column: getattr(call, name) for name, column in _OWN.items()} | {
        "id": call.id,
        "state": call.state.value,
        "caller": json.dumps(call.caller.data),
        "requirement": json.dumps(call.requirement._asdict()) if call.requirement else "",
        "decisions": json.dumps([each._asdict() for each in call.decisions]) if call.decisions else "[]",
        # No queue has deps to bring, so a call that needs them is in no lane.
        "queue_tool": "" if call.needs_deps else call.row.tool,
        "queue_version": call.row.version,
        "signature": "",
    }
    values = [int(value) if type(value) is bool else value for value in ticket.values()]
    return dict(zip(ticket, database.as_stored(values), strict=True))


def _parsed(stored: Stored) -> DurableCall:
    own = {name: stored.ticket[column] for name, column in _OWN.items()}
    own["state"] = State(own["state"])
    own["caller"] = StoredPrincipal(json.loads(own["caller"]))
    own["requirement"] = Requirement(**json.loads(own["requirement"])) if own["requirement"] else None
    own["decisions"] = [StoredDecision(**each) for each in json.loads(own["decisions"])]
    return DurableCall(stored.row, **own)
