"""Setting the audit key of a store that is in use, or changing it."""

from contextlib import closing
from pathlib import Path

from toolcrib.base.errors import StoreError
from toolcrib.store import open_database
from toolcrib.store.calls import ticket_rows
from toolcrib.store.db.signing import Signer
from toolcrib.store.log import chains
from toolcrib.store.log.events import add_event


def change_key(location: str, old_key: bytes, key: bytes, actor: str) -> None:
    """Sign anew what the old key had signed, and nothing else. Other processes then fail to write."""
    if "://" not in location and not Path(location).expanduser().is_file():
        raise StoreError(f"There is no store at {location}. A new one takes the key when it is first opened.")
    with closing(open_database(location, old_key)) as database:
        chains.unlock(database, old_key)
        old = database.signer
        with database.transaction() as session:
            for _ in ticket_rows.unfinished(session, database.for_update):
                pass  # Calls are locked before chains, as in every other transaction.
            found = chains.heads(session, database.for_update)
            database.signer = Signer(old.log, key)
            for head in found:
                if head.is_signed_by(old):
                    chains.save_head(session, head)
            ticket_rows.sign_unfinished(session, old)
            add_event(session, "audit key changed" if old_key else "audit key set", actor=actor)
