"""Part of migration 21: no conversation so far has a transcript."""

from toolcrib.base import clock
from toolcrib.base.scope import Scope
from toolcrib.store.db.database import Session
from toolcrib.store.history import transcripts
from toolcrib.store.log.records import load_owner

_CALLS = (
    "SELECT id, conversation, owner, principal, tenant, tool, status FROM toolcrib_calls"
    " WHERE id > ? AND conversation <> '' AND tool <> 'get_call_result' ORDER BY id LIMIT 5000"
)


def migrate(session: Session) -> None:
    after = ""
    while rows := session.query(_CALLS, after):
        gaps, after = set(), rows[-1][0]
        for conversation, owner, caller, tenant, tool, status in {row[1:] for row in rows}:
            key = transcripts.key_of(Scope(load_owner(owner, caller, tenant), conversation))
            gaps |= {(key, transcripts.MESSAGES), *[(key, tool)] * (status in ("ok", "running", "unknown"))}
        transcripts.note_gaps(session, gaps, clock.now())
