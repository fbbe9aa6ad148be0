"""From what the model sent to the handler's values."""

import json

from toolcrib.base import reasons
from toolcrib.base.calls import Result, Status, outcome
from toolcrib.engine.call.direct import DirectArguments
from toolcrib.engine.call.outcomes import explain
from toolcrib.engine.call.resolving import NotRestorableError, restore
from toolcrib.engine.call.state import CallState


def rebuild_values(call: CallState, resolved: str) -> Result | None:
    """Make the values again, as they were when they were `resolved`; or give the refusal.

    Empty text, as in a call that release 0.1 stored, holds them to nothing.
    """
    spec, sent = call.tool.spec, call.sent_arguments()
    assert spec.handler is not None
    try:
        call.values = spec.handler.build(sent) if spec.handler.build else sent
        if type(call.raw) is DirectArguments:
            call.values = call.raw.with_originals(spec.handler, sent, call.values)
        call.resolved = json.loads(resolved) if resolved else None
        if call.resolved is not None:
            call.values = restore(spec.handler, spec.definition.parameters, sent, call.values, call.resolved)
    except NotRestorableError as error:
        return outcome(Status.DENIED, reasons.VALUES_CHANGED(name=str(error)))
    except Exception as error:  # noqa: BLE001 - the user's validators may raise anything
        return explain(call, error)
    return None
