"""Every change to the log, in an order in which a reader misses none.

No clock or counter gives such an order, since transactions commit out of turn. The chains do: each grows
only under its head's lock, and each link names the rows that it wrote. So a cursor is a place in every chain.
"""

import heapq
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from toolcrib.base import reasons
from toolcrib.base.errors import ToolcribError
from toolcrib.store.db.database import Database, Session, among
from toolcrib.store.log import chains
from toolcrib.store.log.chains import PRUNING, Head
from toolcrib.store.log.events import AuditEvent, events_by_number
from toolcrib.store.log.records import CallRow, Record, first_id_at
from toolcrib.store.log.seals import hash_of, name_of
from toolcrib.store.log.searching import LISTED
from toolcrib.store.verifying import change_of

_STEP = 250
_MOST_READ = 50_000
"""Rows, in one snapshot. A small tenant's changes may lie far apart."""
_CURSOR = re.compile(r"[0-9a-f]{12}\.\d{1,18}(\.\d{1,18}(-\d{1,9})?){1,17}", re.ASCII)


@dataclass(frozen=True, slots=True)
class Change:
    """A record or an event that was written, as it stands now."""

    cursor: str
    """For reading on from here."""
    id: str
    """The same whenever this record or event comes again."""
    kind: str
    """`call` for a record, or else the kind of the event, such as `approved`."""
    call_id: str
    """Empty for an event that is about no call."""
    record: Record | None = None
    event: AuditEvent | None = None


class Changes(list[Change]):
    """A page of `audit.changes`: a list of `Change`, oldest first."""

    cursor = ""
    """For reading on, even if there were none."""
    has_more = False
    """Whether reading on at once may give more."""


class _Mark(NamedTuple):
    """A link, and how many of its rows are yet to be read."""

    number: int = 0
    left: int = 0
    hash: str = ""


class _Cursor(NamedTuple):
    log: str
    start: int
    """Where the pruning chain ended when the reader began. Up to there, it lists the old rows that stay."""
    marks: Mapping[int, _Mark]

    def __str__(self) -> str:
        """It starts with a digest of its links, which another log, or a restored one, does not have."""
        marks = [self.marks.get(chain, _Mark()) for chain in range(max(self.marks, default=PRUNING) + 1)]
        check = hash_of(" ".join([self.log, *(mark.hash for mark in marks[PRUNING + 1 :])]).encode())
        places = (f"{number}-{left}" if left else str(number) for number, left, _ in marks)
        return ".".join([check[:12], str(self.start), *places])


def read_changes(database: Database, after: str | None, limit: int, tenant: str | None) -> Changes:
    """Of what was written more than once, only the last comes."""
    found: dict[str, Change] = {}
    with database.snapshot() as session:
        heads = chains.heads(session)
        cursor = _parsed(session, heads, after) if after else _first(heads)
        was_pruned, rows = cursor.start != heads[PRUNING].number, _rows_after(session, heads, cursor)
        read = 0
        while (room := min(limit - len(found), _MOST_READ - read)) and (
            step := list(islice(rows, _STEP if tenant else min(room, _STEP)))
        ):
            changes, pruned = _look_up(session, [name for name, _ in step], tenant)
            for name, cursor in step[: _MOST_READ - read]:
                if name in pruned and was_pruned:
                    raise ToolcribError(reasons.CURSOR_PRUNED())
                read += 1
                if name in changes:
                    found.pop(name, None)
                    found[name] = replace(changes[name], cursor=str(cursor))
                    if len(found) == limit:
                        break
    page = Changes(found.values())
    page.cursor, page.has_more = str(cursor), not room
    if page:
        page[-1] = replace(page[-1], cursor=page.cursor)
    return page


def _first(heads: Sequence[Head]) -> _Cursor:
    marks = {head.chain: _Mark(head.pruned, 0, head.base_hash) for head in heads if head.pruned}
    return _Cursor(heads[PRUNING].log, heads[PRUNING].number, marks)


def _parsed(session: Session, heads: Sequence[Head], text: str) -> _Cursor:
    if not _CURSOR.fullmatch(text := str(text).strip()):
        raise ToolcribError(reasons.NOT_A_CURSOR())
    _, start, *places = text.split(".")
    marks = {}
    for head, place in zip(heads, places + ["0"] * len(heads), strict=False):
        mark = _Mark(*map(int, place.split("-")))  # type: ignore[arg-type]
        is_done = head.chain == PRUNING and mark == _Mark(int(start))
        if mark.number - bool(mark.left) < head.pruned and not is_done:
            raise ToolcribError(reasons.CURSOR_PRUNED())
        if mark.number:
            sql = "SELECT hash FROM toolcrib_seals WHERE chain = ? AND number = ?"
            [(digest,)] = session.query(sql, head.chain, mark.number) or [(head.base_hash,)]
            marks[head.chain] = mark._replace(hash=digest)
    if str(cursor := _Cursor(heads[PRUNING].log, int(start), marks)) != text:
        raise ToolcribError(reasons.OTHER_LOGS_CURSOR())
    return cursor


def _rows_after(session: Session, heads: Sequence[Head], cursor: _Cursor) -> Iterator[tuple[str, _Cursor]]:
    """Each one's name, with the cursor that has passed it. A link that wrote none gives one empty name."""

    def links(head: Head) -> Iterator[chains.Link]:
        number, left, _ = cursor.marks.get(head.chain, _Mark())
        after, last = number - bool(left), cursor.start if head.chain == PRUNING else head.number
        return chains.links(session, head._replace(pruned=after), last)

    marks = cursor.marks
    for link in heapq.merge(*map(links, heads), key=attrgetter("at")):
        names = [name_of(entry) for entry in change_of(link).added if entry.startswith(("c", "e"))] or [""]
        if (mark := marks.get(link.chain)) and mark.number == link.number:
            names = names[-mark.left :]
        for place, name in enumerate(names, 1):
            marks = {**marks, link.chain: _Mark(link.number, len(names) - place, link.hash)}
            yield name, cursor._replace(marks=marks)


def _look_up(
    session: Session, names: Sequence[str], tenant: str | None
) -> tuple[dict[str, Change], set[str]]:
    """By name, those that the reader may see; and the names of those whose calls are gone."""
    calls = {name: name[1:] if name.startswith("c") else name.partition("/")[2] for name in names}
    ids = list(set(calls.values()))
    tenants: dict[str, str] = dict(
        session.query(f"SELECT id, tenant FROM toolcrib_calls WHERE id {among(ids)}", *ids)
    )
    own = [name for name, id in calls.items() if not id or tenant in (None, tenants.get(id))]
    changes = {}
    if ids := [calls[name] for name in own if name.startswith("c")]:
        for row in session.query(f"SELECT {LISTED} FROM toolcrib_calls WHERE id {among(ids)}", *ids):
            changes[f"c{row[0]}"] = Change("", row[0], "call", row[0], record=CallRow._make(row).record())
    numbers = {int(name[1:].partition("/")[0]): name for name in own if name.startswith("e")}
    for number, event in events_by_number(session, numbers, tenant).items():
        id = f"{number}-{first_id_at(event.at)}"  # A restore gives numbers out again.
        changes[numbers[number]] = Change("", id, event.kind, event.call_id, event=event)
    return changes, {name for name, id in calls.items() if id and id not in tenants}
