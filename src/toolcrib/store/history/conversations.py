"""The log that `after` looks back on. Entries are appended as calls end, and ordered by their numbers.

A *subject* is one tool's calls with the same values, by one owner. A *thing* is what reads are about, for a
whole tenant; its entries belong to no conversation. From its start to its end, a call holds a *claim* on its
subjects, and on the things that it relies on.
"""

from collections.abc import Collection, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from toolcrib.base import clock
from toolcrib.base.folding import folded
from toolcrib.store.db.database import Reader, Session, among, digest
from toolcrib.store.history.pruning import oldest
from toolcrib.store.leases import IS_LOST

_EVERYTHING = "*"
"""A thing that every read is about."""
_PAGE = 2000
_UNWRITTEN_SECONDS = 1
"""A low-risk call's record follows its entry by less than this."""


class Kind(StrEnum):
    OK = "ok"
    """A read."""
    UNSURE = "unsure"
    """It may have changed things, and gave no result to go by."""
    FAILED = "failed"
    """It outdates what was read before, but does not count as having been made."""
    DECLINED = "declined"
    """A risky tool did nothing. That outdates only its own earlier result."""
    USED = "used"
    """A call that relied on the thing has ended."""


class Entry(NamedTuple):
    subject: str
    conversation: str
    call_id: str
    kind: str
    at: float
    began: int = 0
    """The number of the log's last entry when the call started."""
    arguments: str = ""
    """Like `result`, kept only if a condition can read it."""
    result: str = ""
    decimals: str = ""
    """JSON: the paths to what was a `Decimal` in those two."""
    touched_by: str = ""
    """JSON, for a read of release 0.2: the other tools that were then called with one of its values."""
    is_lasting: int = 0
    """That the call was made is kept past pruning, as a label is."""


class Claim(NamedTuple):
    call_id: str
    subject: str
    conversation: str
    kind: str
    """Of the entry that takes its place, if nothing more is heard of the call."""
    lease: str
    """Empty if its caller runs the call."""


class Search(NamedTuple):
    """Where a read is looked for, and what would outdate it."""

    subjects: Sequence[str]
    conversation: str
    """Empty for all of the owner's, from `since` on."""
    since: float
    thing: str
    own_calls: Sequence[str]
    """The call that asks, and those whose handlers made it. Their claims are its own."""


_COLUMNS = ", ".join(Entry._fields)


def thing(tenant: str | None, values: Mapping[str, object], tool: str = "") -> str:
    """The one that these arguments name, as those of `same` or of a lookup with that tool."""
    return digest(f"thing{tool}", tenant, folded(values))[:32]


def last_number(reader: Reader) -> int:
    return int(reader.query("SELECT coalesce(max(number), 0) FROM toolcrib_history")[0][0])


def append(session: Session, entries: Sequence[Entry]) -> None:
    session.insert_rows("toolcrib_history", Entry._fields, entries)


def claim(session: Session, claims: Sequence[Claim]) -> None:
    again = "ON CONFLICT (subject, call_id) DO UPDATE SET lease = excluded.lease"
    session.insert_rows("toolcrib_claims", Claim._fields, claims, again)


def release(session: Session, ids: Sequence[str], subjects: Sequence[str]) -> None:
    """Those calls' claims on any of these subjects or things."""
    if subjects:
        sql = f"DELETE FROM toolcrib_claims WHERE subject {among(subjects)} AND (call_id || '') {among(ids)}"
        session.execute(sql, *subjects, *ids)


def settle(session: Session, id: str) -> None:
    _end_claims(session, "call_id = ?", id)


def sweep(session: Session, own_lease: str) -> None:
    """End the claims of lost processes. A thing stays claimed while its call may yet run, or is unknown."""
    _end_claims(session, _LOST, own_lease, clock.now())


def has_lost_claims(reader: Reader, own_lease: str) -> bool:
    sql = f"SELECT 1 FROM toolcrib_claims WHERE {_LOST} LIMIT 1"
    return bool(reader.query(sql, own_lease, clock.now()))


_LOST = (
    f"{IS_LOST.format('lease')} AND NOT EXISTS (SELECT 1 FROM toolcrib_calls c WHERE c.id = call_id"
    " AND (kind = 'used' AND c.status IN ('unknown', 'running', 'pending')"
    " OR lease = '' AND c.status = 'running'))"
)


def _end_claims(session: Session, where: str, *values: object) -> None:
    sql = f"DELETE FROM toolcrib_claims WHERE {where} RETURNING subject, conversation, call_id, kind"
    append(session, [Entry(*row, clock.now()) for row in session.query(sql, *values)])  # type: ignore[call-arg]


def latest(reader: Reader, search: Search) -> Entry | None:
    """The last call that was made, whether or not it gave a result."""
    sql = (
        f"SELECT number, {_COLUMNS} FROM toolcrib_history WHERE subject = ? AND kind IN ('ok', 'unsure')"
        f" AND {'conversation = ?' if search.conversation else 'at > ?'}"
        " AND call_id <> ? ORDER BY number DESC LIMIT 1"
    )
    place = search.conversation or search.since
    rows = [row for each in search.subjects for row in reader.query(sql, each, place, search.own_calls[0])]
    return Entry._make(max(rows)[1:]) if rows else None


def is_outdated(reader: Reader, search: Search, read: Entry) -> bool:
    """In one statement, so that a call which ends meanwhile is seen either by its claim or by its entry."""
    subjects, own = search.subjects, search.own_calls
    here, conversation = _within(search)
    later = "SELECT 1 FROM toolcrib_history WHERE number > ? AND call_id NOT IN (?, ?) AND subject"
    since = (read.began, read.call_id, own[0])
    return bool(
        reader.query(
            f"{later} {among(subjects)} {here} AND (kind <> 'declined' OR subject = ?)"
            f" UNION ALL {later} IN (?, ?)"
            f" UNION ALL SELECT 1 FROM toolcrib_claims WHERE call_id NOT {among(own)}"
            f" AND (subject = ? OR subject {among(subjects)} {here}) LIMIT 1",
            *(*since, *subjects, *conversation, read.subject),
            *(*since, search.thing, _EVERYTHING),
            *(*own, search.thing, *subjects, *conversation),
        )
    )


def is_undecided(reader: Reader, search: Search) -> bool:
    sql = f"SELECT 1 FROM toolcrib_claims WHERE subject = ? AND call_id NOT {among(search.own_calls)}"
    return bool(search.thing and reader.query(sql, search.thing, *search.own_calls))


def users_of(reader: Reader, things: Sequence[str], began: int, own: Sequence[str]) -> list[tuple[str, str]]:
    """Each thing with the status of a call that holds it, or "" for one that has used it since `began`."""
    status = "coalesce((SELECT status FROM toolcrib_calls c WHERE c.id = call_id), 'running')"
    return reader.query(
        f"SELECT subject, {status} FROM toolcrib_claims WHERE subject {among(things)}"
        f" AND call_id NOT {among(own)} UNION ALL SELECT subject, '' FROM toolcrib_history"
        f" WHERE subject {among(things)} AND number > ?",
        *(*things, *own, *things, began),
    )


def was_made(reader: Reader, search: Search) -> bool:
    """Whether there is a call, ended or running, or the trace of one that was pruned."""
    where = "conversation = ?" if search.conversation else "at > ?"
    sql = f"SELECT 1 FROM toolcrib_labels WHERE subject {among(search.subjects)} AND {where} LIMIT 1"
    is_pruned = reader.query(sql, *search.subjects, search.conversation or search.since)
    # In this order, so that a call which ends meanwhile is seen either by its claim or by its entry.
    return bool(is_pruned or _is_being_read(reader, search) or latest(reader, search))


def _is_being_read(reader: Reader, search: Search) -> bool:
    here, conversation = _within(search)
    sql = f"SELECT 1 FROM toolcrib_claims WHERE subject {among(search.subjects)} {here} AND call_id <> ?"
    return bool(reader.query(sql, *search.subjects, *conversation, search.own_calls[0]))


def _within(search: Search) -> tuple[str, Collection[str]]:
    return ("AND conversation = ?", [search.conversation]) if search.conversation else ("", [])


def join(session: Session, id: str, conversation: str) -> None:
    """This call answered another conversation. It outdates what was read there, but is no read itself."""
    rows = session.query(
        "SELECT subject, conversation FROM toolcrib_history WHERE call_id = ? AND kind IN ('ok', 'unsure')"
        " UNION SELECT subject, conversation FROM toolcrib_claims WHERE call_id = ? AND kind <> 'used'",
        *(id, id),
    )
    new = {subject for subject, _ in rows if (subject, conversation) not in rows}
    append(session, [Entry(each, conversation, id, Kind.UNSURE.value, clock.now()) for each in new])


def undecided_calls(reader: Reader) -> list[str]:
    return [id for (id,) in reader.query("SELECT DISTINCT call_id FROM toolcrib_claims WHERE kind = 'used'")]


def outdate_all(session: Session) -> None:
    """After a restore, anything may have changed since it was read.

    A read that is under way `began` at a number of the replaced log, which may be lost. So the numbers go on
    from the time in microseconds, which no log has reached.
    """
    append(session, [Entry(_EVERYTHING, "", "", Kind.USED.value, clock.now())])
    number = str(max(last_number(session), int(clock.now() * 1e6)))
    if session.database.dialect == "POSTGRES":
        session.query(f"SELECT setval(pg_get_serial_sequence('toolcrib_history', 'number'), {number})")
        number = "DEFAULT"
    own = "SELECT max(number) FROM toolcrib_history WHERE subject = ?"
    session.execute(f"UPDATE toolcrib_history SET number = {number} WHERE number = ({own})", _EVERYTHING)


def carry_over(old: Reader, new: Session) -> None:
    """Which calls were made, and which things are undecided. Their results stay behind."""
    made = old.query(
        "SELECT subject, conversation, max(call_id), 'unsure', max(at), max(is_lasting) FROM toolcrib_history"
        " WHERE kind IN ('ok', 'unsure') GROUP BY subject, conversation"
    )
    append(new, [Entry(*row[:-1])._replace(is_lasting=row[-1]) for row in made])
    claim(new, list(map(Claim._make, old.query(f"SELECT {', '.join(Claim._fields)} FROM toolcrib_claims"))))
    outdate_all(new)


def without_records(reader: Reader) -> list[str]:
    """Calls whose results have outlived their records, so that nobody can tell whose they are."""
    rows = reader.query(
        "SELECT DISTINCT call_id FROM toolcrib_history h WHERE arguments <> '' AND at < ?"
        " AND NOT EXISTS (SELECT 1 FROM toolcrib_calls c WHERE c.id = h.call_id)",
        clock.now() - _UNWRITTEN_SECONDS,
    )
    return [id for (id,) in rows]


def erase(session: Session, call_ids: Sequence[str]) -> None:
    """They were made, but are no reads to go by."""
    session.execute(
        "UPDATE toolcrib_history SET kind = 'unsure', arguments = '', result = '', decimals = ''"
        f" WHERE call_id {among(call_ids)} AND kind = 'ok'",
        *call_ids,
    )


def prune(session: Session, before: float) -> bool:
    """Drop some of the oldest entries, and say whether there were any.

    The last of them stays, emptied, and outdates every read that the others may have.
    """
    old = oldest(session, "toolcrib_history", before, _PAGE, "subject")
    if not old or (len(old) == 1 and old[0][2] == _EVERYTHING):
        return False
    session.execute(
        "INSERT INTO toolcrib_labels (subject, conversation, at)"
        " SELECT subject, conversation, max(at) FROM toolcrib_history"
        " WHERE number <= ? AND is_lasting = 1 AND kind IN ('ok', 'unsure') GROUP BY 1, 2"
        " ON CONFLICT (subject, conversation) DO UPDATE SET at = excluded.at",
        old[-1][0],
    )
    session.execute("DELETE FROM toolcrib_history WHERE number < ?", old[-1][0])
    session.execute(
        "UPDATE toolcrib_history SET subject = ?, conversation = '', call_id = '', kind = 'used',"
        " arguments = '', result = '', decimals = '' WHERE number = ?",
        *(_EVERYTHING, old[-1][0]),
    )
    return True
