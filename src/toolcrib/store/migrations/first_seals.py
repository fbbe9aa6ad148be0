"""The second half of migration 18: start the chains, and seal what release 0.1 wrote."""

from toolcrib.store.calls.ticket_rows import sign_unfinished
from toolcrib.store.db.database import Session
from toolcrib.store.log import chains
from toolcrib.store.log.events import add_event
from toolcrib.store.log.seals import EVENTS
from toolcrib.store.verifying import stored_entries


def seal_existing(session: Session, key: bytes, *, is_new: bool) -> None:
    """Only a new store takes the key. Whoever can write to a store can make it look like an old one,
    and must not get its contents signed by that.
    """
    ((last,),) = session.query(f"SELECT coalesce(max(number), 0) FROM {EVENTS}")
    # The check keeps out the events of a process of release 0.1 that still runs.
    session.execute(
        f"ALTER TABLE {EVENTS} ADD COLUMN origin TEXT NOT NULL DEFAULT '0.1'"
        f" CONSTRAINT toolcrib_was_upgraded CHECK (origin = '' OR number <= {int(last)})"
    )
    chains.create(session, key if is_new else b"")
    if is_new:
        return
    head = chains.hold(session, chains.PRUNING + 1)
    # Each link is dated like its rows, so that pruning drops it with them.
    for page in stored_entries(session):
        head = chains.extend(session, head, page.at, page.added, ())
    chains.save_head(session, head)
    sign_unfinished(session, None)
    add_event(session, "migrated", tool="", detail="0.1")
