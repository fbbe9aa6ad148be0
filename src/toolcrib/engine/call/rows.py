"""A call as the store keeps it, without its secrets."""

import json
import time

from toolcrib.base import reasons
from toolcrib.base.calls import Result, RiskLevel, Status
from toolcrib.base.limits import Limits
from toolcrib.base.messages import Reason
from toolcrib.base.parts import rewritten
from toolcrib.engine.call.results import cut
from toolcrib.engine.call.state import CallState
from toolcrib.store.log.records import CallRow, dump_owner, dump_reason, dump_repairs, dump_verdicts
from toolcrib.tools.arguments.secrets import for_the_record

_OK = Status.OK
_NOTE_CHARS = 2000
_new = tuple.__new__  # A NamedTuple's own constructor would add a fiftieth to the cost of a call.
_TEXT_OF = {member: member.value for member in (*Status, *RiskLevel)}
"""SQLite's driver is slow to bind an enum, and `.value` is slow too."""


def row_of(call: CallState, result: Result, limits: Limits) -> CallRow:
    """Also cuts a long result's text, since the row keeps the rest, and scrubs its parts."""
    tool, text, whole = call.tool, result.text, ""
    options, scope = tool.spec.options, call.scope
    kind = "" if result.status is not _OK else "json" if text is call.json_text else "text"
    if call.noted and kind and text is call.noted[0]:
        kind = call.noted[1]
    if call.revision and call.started:
        text = result.text = _edit_note(call) + (" " if kind.startswith("noted") else "\n") + text
        kind = kind and f"noted {kind.removeprefix('noted ')}"
    if not text.isascii():
        text = result.text = text.encode(errors="replace").decode()  # No API takes a lone surrogate.
    arguments = call.arguments_json or for_the_record(call.raw, call.secrets, limits)
    has_leak = False
    if call.secrets and call.arguments_json:
        arguments = json.dumps(call.secrets.mask(call.sent_arguments()), ensure_ascii=False)
        text = call.scrub(text)
        if result.parts:
            result.parts = rewritten(result.parts, call.secrets.scrubber(call.sent_arguments()))
        # Wording: only whether it changed.
        has_leak = text != result.text
    size = options.max_result_chars or limits.result_chars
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
    values = (
        call.id,
        tool.name,
        tool.version,
        _TEXT_OF[options.risk],
        call.principal.id,
        _TEXT_OF[result.status],
        (time.perf_counter() - call.began) * 1000,
        arguments,
        dump_repairs(call.repairs) if call.repairs else "",
        text,
        whole,
        kind,
        call.detail and _clipped(call.detail, limits.kept_chars),
        dump_reason(reason) if reason else "",
        call.principal.tenant or "",
        scope.id if scope else "",
        dump_owner(scope.owner, call.principal) if scope else "",
        dump_verdicts(call.verdicts) if call.verdicts else "",
        json.dumps(sorted(call.labels), ensure_ascii=False) if call.labels else "",
        "",
    )
    return _new(CallRow, values)


def _clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}\n{reasons.PART_KEPT(kept=most, length=len(text))}"


def _edit_note(call: CallState) -> str:
    """One line that tells the model what approvers changed."""
    changes: dict[str, object] = {}
    for repair in filter(reasons.EDITED.matches, call.repairs):
        changes |= dict.fromkeys(json.loads(repair.values["before"])) | json.loads(repair.values["after"])
    after = json.dumps(changes, ensure_ascii=False)
    return str(reasons.RAN_EDITED(after=after if len(after) <= _NOTE_CHARS else f"{after[:_NOTE_CHARS]}…"))
