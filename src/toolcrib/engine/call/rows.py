"""A call as the store keeps it, without its secrets."""

import json
import time

from toolcrib.base import reasons
from toolcrib.base.calls import Status
from toolcrib.base.messages import Reason
from toolcrib.base.parts import rewritten
from toolcrib.engine.call.execution import Execution
from toolcrib.engine.call.prepared import Prepared
from toolcrib.engine.call.request import Request
from toolcrib.engine.call.results import Outcome, cut
from toolcrib.store.log.records import (
    CallRow,
    dump_labels,
    dump_owner,
    dump_reason,
    dump_repairs,
    dump_verdicts,
    with_why,
)
from toolcrib.tools.arguments.secrets import for_the_record

_OK = Status.OK
_NOTE_CHARS = 2000
_new = tuple.__new__  # A NamedTuple's own constructor would add a fiftieth to the cost of a call.
_TEXT_OF = {member: member.value for member in Status}
"""SQLite's driver is slow to bind an enum, and `.value` is slow too."""


def row_of(
    call: Request, prepared: Prepared | None, outcome: Outcome, execution: Execution | None, runner: str = ""
) -> CallRow:
    """Also gives the result its id, cuts its text if that is long, and scrubs its parts."""
    plan, scope, result = call.plan, call.scope, outcome.result
    tool, limits, secrets, size = plan.tool, plan.limits, plan.secrets, plan.page_chars
    text, whole, kind = result.text, "", outcome.kind if result.status is _OK else ""
    repairs = prepared.repairs if prepared else ()
    result.id, result.repairs = call.id, tuple(map(str, repairs)) if repairs else ()
    if repairs and prepared and prepared.revision and execution and execution.started:
        text = result.text = _edit_note(repairs) + (" " if kind.startswith("noted") else "\n") + text
        kind = kind and f"noted {kind.removeprefix('noted ')}"
    if not text.isascii():
        text = result.text = text.encode(errors="replace").decode()  # No API takes a lone surrogate.
    arguments = prepared.text if prepared else for_the_record(call.raw, secrets, limits)
    has_leak = False
    if secrets and prepared:
        arguments = json.dumps(prepared.masked_sent(), ensure_ascii=False)
        text = prepared.scrub(text)
        if result.parts:
            result.parts = rewritten(result.parts, secrets.scrubber(prepared.sent))
        # Wording: only whether it changed.
        has_leak = text != result.text
    if len(result.text) > size or len(text) > limits.kept_chars:
        tool.shared.has_cut_results = True
        # Later pages come from the scrubbed copy, so the first does too, or the offsets would not meet.
        whole = text
        if len(text) > limits.kept_chars:
            note = f"\n{reasons.PART_KEPT(kept=limits.kept_chars, length=len(text))}"
            whole, kind = text[: limits.kept_chars] + note, ""  # Part of a text does not give the value back.
            text = result.text = cut(call.id, whole, 0, size) + (note if size < len(whole) else "")
        else:
            text = result.text = cut(call.id, whole, 0, size)
        # Without its values, which are as long as the text was.
        result.reason = Reason((result.reason or reasons.TRUNCATED).code, {"truncated": True})
    reason = Reason(result.reason.code) if has_leak and result.reason and not whole else result.reason
    policy = labels = context = explanation = ""
    detail = outcome.detail and _clipped(outcome.detail, limits.kept_chars)
    seconds = time.perf_counter() - call.began
    if execution:
        seconds -= execution.idle_seconds
        labels = dump_labels(execution.labels) if execution.labels else ""
        if judgement := execution.judgement:
            policy, context = dump_verdicts(judgement.verdicts), execution.context_text
            explanation, detail = judgement.explanation, judgement.with_causes(detail)
            context = with_why(context, judgement.why) if judgement.why else context
    values = (
        call.id,
        tool.name,
        tool.version,
        plan.risk,
        call.principal.id,
        _TEXT_OF[result.status],
        seconds * 1000,
        arguments,
        dump_repairs(repairs) if repairs else "",
        text,
        whole,
        kind,
        detail,
        dump_reason(reason) if reason else "",
        call.principal.tenant or "",
        scope.id if scope else "",
        dump_owner(scope.owner, call.principal) if scope else "",
        policy,
        labels,
        "",
        runner,
        context,
        plan.policy_version,
        explanation,
        call.lookup.call_id if call.lookup else "",
        "",
    )
    row: CallRow = _new(CallRow, values)
    return call.lookup.recorded(row) if call.lookup else row


def _clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}\n{reasons.PART_KEPT(kept=most, length=len(text))}"


def _edit_note(repairs: tuple[Reason, ...]) -> str:
    """One line that tells the model what approvers changed."""
    changes: dict[str, object] = {}
    for repair in filter(reasons.EDITED.matches, repairs):
        changes |= dict.fromkeys(json.loads(repair.values["before"])) | json.loads(repair.values["after"])
    after = json.dumps(changes, ensure_ascii=False)
    return str(reasons.RAN_EDITED(after=after if len(after) <= _NOTE_CHARS else f"{after[:_NOTE_CHARS]}…"))
