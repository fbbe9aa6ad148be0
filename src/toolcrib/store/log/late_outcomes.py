"""The record of a handler that ended after its caller had been told something else."""

from toolcrib.base import reasons
from toolcrib.base.calls import Status
from toolcrib.store.db.database import Session
from toolcrib.store.log.events import add_event
from toolcrib.store.log.records import CallRow, with_told

ENDED_EARLY = (Status.UNKNOWN, Status.TIMEOUT, Status.CANCELLED)


def late_record(session: Session, stored: CallRow | None, late: CallRow) -> CallRow:
    """It keeps what the caller got. Where an operator had found otherwise, it and the timeline say both."""
    if stored is None or not (stored.is_settled or stored.status in ENDED_EARLY):
        return late
    if not stored.is_settled:
        if late.status == stored.status:
            return late
        told_status = "" if late.status == Status.UNKNOWN else stored.status  # That one is yet to be settled.
        return with_told(late, stored)._replace(told_status=told_status)
    if late.status == Status.UNKNOWN:  # It adds nothing to what they found.
        return stored
    if late.status != stored.status:
        conflict = reasons.CONTRADICTS_SETTLEMENT(status=late.status, settled=stored.status)
        add_event(session, "settlement contradicted", tool=late.tool, call_id=late.id, detail=conflict)
        late = late._replace(detail=f"{late.detail}\n{conflict} {stored.text}".strip())
    return with_told(late, stored)
