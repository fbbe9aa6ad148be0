"""A ticket and its record as two rows, sealed and signed. Only a call that bears its signature is run."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields
from operator import attrgetter, itemgetter
from typing import Any

from toolcrib.base import clock, reasons
from toolcrib.base.calls import Status
from toolcrib.base.serialization import dump_json, load_json
from toolcrib.store.calls.ticket import Requirement, State, StoredDecision, Ticket
from toolcrib.store.db.database import Database, Session
from toolcrib.store.db.encryption import Cipher, is_encrypted
from toolcrib.store.db.signing import Signer
from toolcrib.store.leases import ALIVE_UNTIL
from toolcrib.store.log.call_rows import insert_row, stored_form, update_row
from toolcrib.store.log.events import add_event
from toolcrib.store.log.records import COLUMN_NAMES, COLUMNS, MALFORMED, CallRow, load_why
from toolcrib.store.log.seals import TICKETS, call_entry, ticket_entry, unsealed_entry
from toolcrib.store.principals import StoredPrincipal

_OWN = {
    each.name: "last_progress" if each.name == "progress" else each.name
    for each in fields(Ticket)
    if each.name not in ("row", "events", "is_forged", "is_lost")
}
"""A call's fields, and their columns in `toolcrib_tickets`."""
_NAMES = ("id", *_OWN.values(), "queue_tool", "queue_version", "signature")
_FLAGS = [each.name for each in fields(Ticket) if each.type is bool and each.name in _OWN]
_own_values, _own_columns = attrgetter(*_OWN), itemgetter(*_OWN.values())
JOINED = "toolcrib_tickets t JOIN toolcrib_calls c ON c.id = t.id"
OPEN = "t.state <> 'done'"  # The partial index is used only if its condition is spelt out.
_BOTH = f"c.{', c.'.join(COLUMN_NAMES)}, t.{', t.'.join(_NAMES)}"
_SELECT = f"SELECT {_BOTH}, {ALIVE_UNTIL.format('t.runner')} FROM {JOINED}"


_STORED_STATES = {each: each.name.lower() for each in State} | {
    State.CLEARED: "ready",
    State.QUEUED: "ready",
    State.ASKING: "running",
}
_ALWAYS_SECRET = ("answer", "kept")
_SECRET = ("payload", "resolved", *_ALWAYS_SECRET)
_REMEMBERED = 32
_SMALL = 250_000
"""Characters of arguments."""


class Stored:
    """The rows as they are in the store. `ticket` is empty for a call that has been running with none."""

    def __init__(self, row: CallRow, ticket: Mapping[str, Any], alive_until: float | None = None) -> None:
        self.row = row
        self.ticket = ticket
        self.alive_until = alive_until
        self.own: Ticket | None = None
        """Set if this process has signed it, so that it needs neither checking nor parsing."""
        self._entries: tuple[str, ...] | None = None

    @property
    def entries(self) -> tuple[str, ...]:
        if self._entries is None:
            self._entries = (call_entry(self.row), *([ticket_entry(self.ticket)] if self.ticket else ()))
        return self._entries

    def is_signed_by(self, signer: Signer) -> bool:
        return signer.has_signed(_signed_text(self.entries), self.ticket["signature"])

    def call(self, database: Database, own_lease: str = "-") -> Ticket:
        call = self._checked(database)
        # A permit has a deadline in place of a lease, and so has a call that release 0.2 started.
        is_leased = (
            call.deadline or (self.alive_until or 0) > clock.now() or call.runner.startswith(own_lease)
        )
        call.is_lost = call.has_runner and not is_leased
        return call

    def _checked(self, database: Database) -> Ticket:
        if self.own:
            return self.own.copy()
        if not self.ticket:
            with suppress(*MALFORMED):
                return Ticket.of_running(self.row)
            return self._forged(database.cipher)
        if self.ticket["state"] == "done":
            return self._as_far_as_readable(database.cipher, State.DONE)
        is_sound = not database.shared or self.is_signed_by(database.signer)
        return _parsed(self, database.cipher) if is_sound else self._forged(database.cipher)

    def _forged(self, cipher: Cipher) -> Ticket:
        """Nothing in it is trusted."""
        call = self._as_far_as_readable(cipher, State.RUNNING)
        call.is_forged = True
        return call

    def _as_far_as_readable(self, cipher: Cipher, state: State) -> Ticket:
        with suppress(*MALFORMED):
            return _parsed(self, cipher)
        nobody = StoredPrincipal({"id": "anonymous", "roles": []})
        return Ticket(self.row._replace(runner=""), state, nobody, "")


def state_of(stored: str, is_background: int, status: str) -> State:
    """Raises `KeyError` for what is no state."""
    if stored == "running":
        return State.ASKING if status == Status.PENDING else State.RUNNING
    return (State.QUEUED if is_background else State.CLEARED) if stored == "ready" else State[stored.upper()]


def select(session: Session, where: str, *parameters: Any) -> list[Stored]:
    split, signed, found = len(COLUMN_NAMES), session.database.signer.signed, []
    for row in session.query(f"{_SELECT} WHERE {where}", *parameters):
        stored = signed.get(row[0])
        if not stored or row[:-1] != (*stored.row, *stored.ticket.values()):
            stored = Stored(CallRow._make(row[:split]), dict(zip(_NAMES, row[split:-1], strict=True)))
        stored.alive_until = row[-1]
        found.append(stored)
    return found


def as_signed(session: Session, id: str, lock: str) -> Stored | None:
    """As this process has signed it, if nobody has signed it since. A change by hand is left for `verify`."""
    own = session.database.signer.signed.get(id)
    sql = f"SELECT signature FROM {TICKETS} WHERE id = ? {lock}"
    return own if own and session.query(sql, id) == [(own.ticket["signature"],)] else None


def by_id(session: Session, id: str, lock: str = "") -> Stored | None:
    """Also of a call that runs with no ticket. It gets one when it is saved."""
    for found in select(session, f"t.id = ? {lock}", id):
        return found
    sql = (
        f"SELECT {COLUMNS}, {ALIVE_UNTIL.format('runner')} FROM toolcrib_calls WHERE id = ? AND runner <> ''"
    )
    return next(
        (Stored(CallRow._make(row[:-1]), {}, row[-1]) for row in session.query(f"{sql} {lock}", id)), None
    )


def read(session: Session, where: str, *parameters: Any) -> list[Ticket]:
    return [each.call(session.database) for each in select(session, where, *parameters)]


def save(session: Session, call: Ticket, found: Stored | None = None, *, encrypt_anew: bool = False) -> bool:
    """Write a call with its events, in place of `found`, and say whether anything changed."""
    database = session.database
    if found and found.row.is_erased:  # It was running then.
        call.erase()
    row, ticket = stored_form(database, call.row, found.row if found else None), _ticket(database, call)
    if database.cipher:
        _encrypt(database.cipher, ticket, {} if encrypt_anew or not found else found.ticket)
    if found and not call.events and found.row == row and {**found.ticket, "signature": ""} == ticket:
        return False
    if not database.shared:
        session.added.append(unsealed_entry(call.id))
    elif not call.is_forged:  # A forgery is ended, but its rows stay unsealed.
        new, signed = Stored(row, ticket), database.signer.signed
        session.added += new.entries
        session.removed += found.entries if found else ()
        signed.pop(call.id, None)
        if call.state is not State.DONE or _may_be_rested_on(row.context):
            ticket["signature"] = database.signer.sign(_signed_text(new.entries))
        if call.state is not State.DONE:
            if len(signed) >= _REMEMBERED:
                signed.clear()
            if len(call.payload) < _SMALL and not call.has_secrets and not call.answer:
                new.own, signed[call.id] = call.copy(), new
                new.own.row, new.own.events = row, []
    if found:
        update_row(session, found.row, row)
    else:
        insert_row(session, row)
    if found and found.ticket:
        session.update(TICKETS, found.ticket, ticket)
    else:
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
            signature = session.database.signer.sign(_signed_text(each.entries))
            session.update(TICKETS, each.ticket, {"signature": signature})


def wrongly_signed(session: Session) -> list[str]:
    """The ids of unfinished calls that lack their signature, and of finished ones that should have none."""
    ids = [each.row.id for each in unfinished(session) if not each.is_signed_by(session.database.signer)]
    sql = f"SELECT t.id, c.context FROM {JOINED} WHERE t.state = 'done' AND t.signature <> ''"
    return ids + [id for id, context in session.query(sql) if not _may_be_rested_on(context)]


def _may_be_rested_on(context: str) -> bool:
    """Such a call stays signed once it has finished, or a forged approval could answer later calls."""
    return any(map(reasons.WILL_REMEMBER.matches, load_why(context)))


def _signed_text(entries: tuple[str, ...]) -> str:
    return f"unfinished {entries[0]} {entries[1]}"


def _ticket(database: Database, call: Ticket) -> dict[str, Any]:
    ticket = dict(
        zip(_NAMES, (call.id, *_own_values(call), call.row.tool, call.row.version, ""), strict=True)
    )
    ticket["state"] = _STORED_STATES[call.state]
    ticket["caller"] = dump_json(call.caller.data)
    ticket["requirement"] = dump_json(call.requirement._asdict()) if call.requirement else ""
    ticket["decisions"] = dump_json([each._asdict() for each in call.decisions]) if call.decisions else "[]"
    for name in _FLAGS:
        ticket[name] = int(ticket[name])
    if call.needs_deps or call.framework or call.permit:  # Only its caller can go on, so it is in no lane.
        ticket["queue_tool"] = ""
    stored = database.as_stored(values := list(ticket.values()))
    return ticket if stored is values else dict(zip(ticket, stored, strict=True))


def _encrypt(cipher: Cipher, ticket: dict[str, Any], before: Mapping[str, Any]) -> None:
    """An answer may hold a secret whatever the tool takes. What has not changed keeps its encrypted form."""
    for name in _SECRET if ticket["has_secrets"] else _ALWAYS_SECRET:
        is_same = is_encrypted(old := before.get(name, "")) and cipher.reveal(old) == ticket[name]
        ticket[name] = old if is_same else cipher.hide(ticket[name])


def _parsed(stored: Stored, cipher: Cipher) -> Ticket:
    own = dict(zip(_OWN, _own_columns(stored.ticket), strict=True))
    if cipher:
        own |= {name: cipher.reveal(str(own[name])) for name in _SECRET}
    own["state"] = state_of(own["state"], own["background"], stored.row.status)
    own["caller"] = StoredPrincipal(load_json(own["caller"]))
    own["requirement"] = Requirement(**load_json(own["requirement"])) if own["requirement"] else None
    decisions = () if own["decisions"] == "[]" else load_json(own["decisions"])
    own["decisions"] = [StoredDecision(**each) for each in decisions]
    return Ticket(stored.row, **own)
