"""Checking the log: its chains must be whole, and the entries left in them must be those of its rows."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from toolcrib.base import reasons
from toolcrib.base.errors import StoreError
from toolcrib.base.messages import Reason
from toolcrib.store.calls.ticket_rows import wrongly_signed
from toolcrib.store.db.database import Database, Session
from toolcrib.store.log import chains, segments
from toolcrib.store.log.call_rows import page_of_ids
from toolcrib.store.log.chains import Checkpoint, Head, Link
from toolcrib.store.log.events import AuditEvent, general_events
from toolcrib.store.log.records import COLUMNS, seconds_of
from toolcrib.store.log.seals import (
    CALLS,
    EVENTS,
    TICKETS,
    call_entries,
    event_entry,
    name_of,
    subject_of,
    ticket_entry,
)

Progress = Callable[[int, int], object]
"""Told how many rows have been read, and of how many."""

_PAGE = 250
_MILESTONES = ("migrated", "audit key set", "audit key changed", "restored", "pruned", "erased")


class Change(NamedTuple):
    at: float
    added: Sequence[str]
    removed: Sequence[str] = ()


def balance(streams: Iterable[Iterator[Change]]) -> dict[str, int]:
    """How many more times each entry was added than removed, where that is not 0.

    The streams are read side by side in order of time, so that most entries soon cancel out.
    """
    left: dict[str, int] = {}
    for change in heapq.merge(*streams, key=attrgetter("at")):
        for step, entries in ((1, change.added), (-1, change.removed)):
            for entry in entries:
                if count := left.pop(entry, 0) + step:
                    left[entry] = count
    return left


def change_of(link: Link) -> Change:
    from jiter import from_json

    try:
        added, removed = (list(map(str, from_json(each.encode()))) for each in (link.added, link.removed))
        return Change(float(link.at), added, removed)
    except (ValueError, TypeError, AttributeError):  # Its hash is wrong too, which is what gets reported.
        return Change(0, ())


def stored_entries(session: Session) -> Iterator[Change]:
    """The entries of all sealed rows, a page at a time, each with the time of its last row."""
    tickets, events = (
        _named(session, TICKETS, "id", ticket_entry),
        _named(session, EVENTS, "number", event_entry),
    )
    return heapq.merge(_calls(session), tickets, events, key=attrgetter("at"))


def _calls(session: Session) -> Iterator[Change]:
    ids = page_of_ids(session, "TRUE")
    while ids:
        rows = session.query(f"SELECT {COLUMNS} FROM {CALLS} WHERE id >= ? AND id <= ?", ids[0], ids[-1])
        yield Change(seconds_of(ids[-1]), call_entries(rows))
        ids = page_of_ids(session, "id > ?", ids[-1])


def _named(session: Session, table: str, key: str, entry_of: Callable[[Any], str]) -> Iterator[Change]:
    rows = session.mappings(f"SELECT * FROM {table} ORDER BY {key} LIMIT {_PAGE}")
    while rows:
        last = rows[-1]
        at = last["at"] if isinstance(last.get("at"), float) else seconds_of(last[key])
        yield Change(at, list(map(entry_of, rows)))
        rows = session.mappings(
            f"SELECT * FROM {table} WHERE {key} > ? ORDER BY {key} LIMIT {_PAGE}", last[key]
        )


def verify(database: Database, checkpoint: Checkpoint | None, progress: Progress | None) -> list[Reason]:
    """Reads one snapshot, and locks nobody out."""
    try:
        return _verify(database, checkpoint, progress, database.snapshot)
    except StoreError:
        if database.dialect != "SQLITE":
            raise
    return _verify(database, checkpoint, progress, partial(_lenient_snapshot, database))


@contextmanager
def _lenient_snapshot(database: Database) -> Iterator[Session]:
    """SQLite keeps text that is not UTF-8, and one such value must not hide every finding. This is slower."""

    def decoded(data: bytes) -> str | bytes:
        try:
            return data.decode()
        except UnicodeDecodeError:
            return data

    with database.snapshot() as session:
        session.connection.text_factory = decoded
        try:
            yield session
        finally:
            session.connection.text_factory = str


def _verify(
    database: Database,
    checkpoint: Checkpoint | None,
    progress: Progress | None,
    snapshot: Callable[[], AbstractContextManager[Session]],
) -> list[Reason]:
    problems: list[Reason] = []
    if checkpoint and checkpoint.log != database.signer.log:
        problems.append(reasons.LOG_REBUILT())
        checkpoint = None
    if not database.shared:
        return problems
    with snapshot() as session:
        found = [head for head in chains.heads(session) if _is_well_formed(head)]
        signed = {head.chain for head in found if head.is_signed_by(database.signer)}
        problems += [reasons.HEAD_CHANGED(chain=chain) for chain in chains.CHAINS if chain not in signed]
        ends = checkpoint.ends if checkpoint else {}
        streams = [
            map(change_of, checked_links(session, head, ends.get(head.chain), problems)) for head in found
        ]
        left = balance([*streams, _rows(session, progress)])
        problems += _strays(session)
        problems += _differences(left, wrongly_signed(session))
        if database.has_segments:
            problems += [reasons.RECORD_HIDDEN(id=id) for id in segments.misfiled(session)]
    return problems


def _is_well_formed(head: Head) -> bool:
    return all(type(each) is int for each in (head.chain, head.pruned, head.number))


def checked_links(
    session: Session, head: Head, end: tuple[int, str] | None, problems: list[Reason]
) -> Iterator[Link]:
    """A chain's links. `end` is where the checkpoint saw it end, which pruning may since have passed."""
    number, previous = head.pruned, head.base_hash
    has_end = end is None or end[0] < number or end == (number, previous)
    for link in chains.links(session, head):
        if link.number != number + 1 or link.hash != link.hash_after(previous):
            problems.append(reasons.SEAL_BROKEN(chain=head.chain, number=number + 1))
        if type(link.number) is int:
            number, previous = link.number, link.hash
        has_end = has_end or end == (number, previous)
        yield link
    if (number, previous) != (head.number, head.hash):
        problems.append(reasons.CHAIN_CUT(chain=head.chain))
    if not has_end:
        problems.append(reasons.CHECKPOINT_NOT_MET(chain=head.chain))


def _rows(session: Session, progress: Progress | None) -> Iterator[Change]:
    """Each row cancels the entry that a link added for it."""
    tables, done = (CALLS, TICKETS, EVENTS), 0
    total = sum(session.query(f"SELECT count(*) FROM {table}")[0][0] for table in tables) if progress else 0
    for page in stored_entries(session):
        yield Change(page.at, (), page.added)
        if progress:
            progress(done := done + len(page.added), total)


def _strays(session: Session) -> list[Reason]:
    """Links and heads that belong to no chain."""
    rows = session.query(
        "SELECT chain, number FROM toolcrib_seals s WHERE NOT EXISTS"
        " (SELECT 1 FROM toolcrib_chains c WHERE c.chain = s.chain AND c.pruned < s.number)"
        f" UNION ALL SELECT chain, number FROM toolcrib_chains WHERE chain NOT IN {tuple(chains.CHAINS)}"
        " LIMIT 100"
    )
    return [reasons.SEAL_BROKEN(chain=str(chain), number=str(number)) for chain, number in rows]


def _differences(left: dict[str, int], unsigned: Sequence[str]) -> Iterator[Reason]:
    signs: dict[str, set[bool]] = defaultdict(set)
    for entry, count in left.items():
        signs[name_of(entry)].add(count > 0)
    for id in unsigned:
        if f"c{id}" not in signs:
            signs.setdefault(f"t{id}", {True, False})
    for name, seen in sorted(signs.items()):
        one_sided = reasons.ROW_DELETED if True in seen else reasons.ROW_ADDED
        yield (reasons.ROW_CHANGED if len(seen) == 2 else one_sided)(what=subject_of(name))


def milestones(database: Database) -> list[AuditEvent]:
    """The latest of each change to the whole log, oldest first. A log is intact after these too."""
    found = (event for kind in _MILESTONES for event in general_events(database, 1, only=kind))
    return sorted(found, key=attrgetter("at"))
