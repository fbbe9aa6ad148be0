"""Setting the audit key of a store that is in use, or changing it."""

from dataclasses import replace

from toolcrib.store import chains
from toolcrib.store.database import Database
from toolcrib.store.durable_calls import lock_unfinished, sign_unfinished
from toolcrib.store.events import add_event


def change_key(database: Database, key: bytes, actor: str) -> None:
    """Sign anew what the present key had signed, and nothing else. Other processes then fail to write."""
    old = database.signer
    try:
        with database.transaction() as session:
            lock_unfinished(session)  # Before the chains, as in every other transaction.
            found = chains.heads(session, database.for_update)
            database.signer = replace(old, key=key)
            for head in found:
                if head.is_signed_by(old):
                    chains.save_head(session, head)
            sign_unfinished(session, old)
            add_event(session, "audit key changed" if old.key else "audit key set", tool="", actor=actor)
    except BaseException:
        database.signer = old
        raise
