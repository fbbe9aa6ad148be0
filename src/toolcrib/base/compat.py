"""Reading release 0.1, which had no reason codes. Nothing else in toolcrib looks at a message's wording."""

from toolcrib.base import reasons
from toolcrib.base.calls import Result, Status
from toolcrib.base.messages import Reason

_STORE_DOWN = "The record store cannot be reached, so nothing was run."
_STORE_UNREACHABLE = "The record store cannot be reached. Do not repeat the call"


def reason_of(result: Result, *, by_id: bool) -> Reason | None:
    """For a result from a 0.1 server or paused run: its reason, if it is one that we act on."""
    text = result.text
    if f'get_call_result with {{"id": "{result.id}"' in text[-200:]:
        return reasons.TRUNCATED(truncated=True)
    if result.status is Status.RUNNING and text.startswith("This call is queued in the background"):
        return reasons.QUEUED(id=result.id)
    if result.status is not Status.UNAVAILABLE:
        return None
    if text.startswith(_STORE_DOWN):
        return reasons.STORE_DOWN()
    if text.startswith(_STORE_UNREACHABLE):
        return reasons.STORE_UNREACHABLE()
    return reasons.CANNOT_RUN_YET() if by_id and "nothing was sent" not in text else None


def means_not_found(detail: object) -> bool:
    """Whether a 404 without a reason is a 0.1 server's own, as opposed to a wrong address."""
    return str(detail).startswith("There is no")
