"""The first phase: from what the model sent to the handler's values."""

from toolcrib.base.in_call import IN_CALL
from toolcrib.base.messages import Reason
from toolcrib.base.serialization import load_json
from toolcrib.engine.call.direct import DirectArguments
from toolcrib.engine.call.plan import Plan
from toolcrib.engine.call.prepared import Prepared
from toolcrib.engine.call.request import Request
from toolcrib.engine.call.resolving import restore


def check(call: Request) -> Prepared:
    """Against the schema. Raises `InvalidArguments`."""
    values, text, repairs = call.plan.checker.check(call.raw)
    return Prepared(call.plan, values, text, repairs)


def build(call: Request, checked: Prepared, resolved: str = "") -> Prepared:
    """With the handler's types, as they were when they were `resolved`. Its validators may raise anything."""
    handler = call.plan.handler
    assert handler is not None, "Admission refuses a tool that has no handler."
    if not handler.build and not resolved and type(call.raw) is not DirectArguments:
        return checked
    sent = checked.values
    token = IN_CALL.set(True)  # A plain call has no `Flow` to do this.
    try:
        values = handler.build(sent) if handler.build else sent
    finally:
        IN_CALL.reset(token)
    if type(call.raw) is DirectArguments:
        values = call.raw.with_originals(handler, sent, values)
    prepared = Prepared(call.plan, values, checked.text, checked.repairs, checked.revision)
    if not resolved or (resolved == "{}" and prepared.is_as_sent):
        return prepared
    values = restore(
        handler, call.plan.spec.definition.parameters, prepared.sent, values, changes := load_json(resolved)
    )
    return Prepared(call.plan, values, checked.text, checked.repairs, checked.revision, changes)


def as_stored(plan: Plan, text: str, repairs: tuple[Reason, ...] = (), revision: int = 0) -> Prepared:
    """Arguments that were checked before, ready to `build` again."""
    return Prepared(plan, load_json(text), text, repairs, revision)
