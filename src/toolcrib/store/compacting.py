"""After pruning, dropping the links that were about the pruned calls.

What those links say of rows that stay is carried into new links, and so is any entry that shows a change
by hand. A chain that is broken is left as it is.
"""

import math
from collections.abc import Iterator

from toolcrib.base.messages import Reason
from toolcrib.store.db.database import Database, Session
from toolcrib.store.log import chains
from toolcrib.store.log.chains import PRUNING, Head, Link
from toolcrib.store.verifying import Change, balance, change_of, checked_links

_ENTRIES = 1000
"""In one new link."""


def compact(database: Database, before: float) -> None:
    """Reads without a lock. If another process has pruned meanwhile, the work is left to the next time."""
    with database.snapshot() as session:
        heads = [head for head in chains.heads(session) if head.is_signed_by(database.signer)]
        cuts = {head: link for head in heads if (link := _last_to_drop(session, head, before))}
        if not any(head.chain == PRUNING for head in cuts):
            return
        left = balance(_changes(session, head, last) for head, last in cuts.items())
    added = [entry for entry, count in left.items() for _ in range(count)]
    removed = [entry for entry, count in left.items() for _ in range(-count)]
    with database.transaction(durable=False) as session:
        held = [chains.hold(session, head.chain) for head in cuts]
        if not all(_is_as_read(session, now, *cut) for now, cut in zip(held, cuts.items(), strict=True)):
            return
        for head, last in zip(held, cuts.values(), strict=True):
            session.execute("DELETE FROM toolcrib_seals WHERE chain = ? AND number <= ?", *last[:2])
            new = head._replace(pruned=last.number, base_hash=last.hash)
            for start in range(0, max(len(added), len(removed)) if head.chain == PRUNING else 0, _ENTRIES):
                part = slice(start, start + _ENTRIES)
                new = chains.extend(session, new, 0, added[part], removed[part])
            chains.save_head(session, new)


def _last_to_drop(session: Session, head: Head, before: float) -> Link | None:
    """Only the head is signed, so the whole chain is checked before any of it is believed."""
    problems: list[Reason] = []
    last, limit = None, math.inf if head.chain == PRUNING else before
    for link in checked_links(session, head, None, problems):
        if problems:
            return None
        if link.at < limit:
            last = link
        else:
            limit = -math.inf
    return None if problems else last


def _changes(session: Session, head: Head, last: Link) -> Iterator[Change]:
    for link in chains.links(session, head):
        if link.number > last.number:
            return
        yield change_of(link)


def _is_as_read(session: Session, now: Head, then: Head, last: Link) -> bool:
    kept = session.query("SELECT hash FROM toolcrib_seals WHERE chain = ? AND number = ?", *last[:2])
    return now[:4] == then[:4] and now.number >= last.number and kept == [(last.hash,)]
