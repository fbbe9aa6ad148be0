"""Whether a tool is in service, and why not."""

from toolcrib.api.host import FAILED, CallFilter, NameMatch, Reach, Record
from toolcrib.base import reasons
from toolcrib.base.calls import Status
from toolcrib.tools.definitions.tool import ToolVersion

_MOST_FAULTS = 10
_MOST_READ = 200


def state_of(tool: ToolVersion) -> str:
    condition = tool.state
    if not tool.shared.enabled:
        return "disabled"
    if condition.held:
        return "held"
    if condition.unhealthy is not None:
        # A health check's verdict is in our words, and a source's problem in its own.
        return "source_down" if reasons.RELAYED.matches(condition.unhealthy) else "unhealthy"
    if condition.open_until:
        return "breaker"
    return "unbound" if tool.spec.handler is None else "serving"


def breaker_faults(reach: Reach, tool: ToolVersion) -> list[Record]:
    """The latest calls that counted against its breaker. A handler's own `ToolError` does not."""
    own = CallFilter(tool=NameMatch(tool.name))
    failed = reach.records(own._replace(statuses=FAILED), _MOST_READ)
    # These have a traceback, unlike the calls that the open breaker has since turned away.
    unreached = reach.records(own._replace(statuses=(Status.UNAVAILABLE,), has_detail=True), _MOST_FAULTS)
    faults = [
        record
        for record in failed + unreached
        if record.version == tool.version
        and not any(
            each.matches((record.told or record).reason)
            for each in (reasons.TOOL_ERROR, reasons.FAILED_UPSTREAM)
        )
    ]
    faults.sort(key=lambda record: record.id, reverse=True)
    return faults[: min(tool.state.failures, _MOST_FAULTS)]
