"""A call as the store keeps it, without its secrets."""

import json
import time

from toolcrib.arguments.secrets import for_the_record
from toolcrib.calls import Result, Status
from toolcrib.execution.results import cut
from toolcrib.execution.state import CallState
from toolcrib.limits import Limits
from toolcrib.store.database import Row

_OK = Status.OK


def row_of(call: CallState, result: Result, limits: Limits) -> Row:
    """The fields of a `CallRow`. Also cuts a long result's text, since the row keeps the rest."""
    tool, text, whole = call.tool, result.text, ""
    kind = "" if result.status is not _OK else "json" if text is call.json_text else "text"
    if not text.isascii():
        text = result.text = text.encode(errors="replace").decode()  # No API takes a lone surrogate.
    arguments = call.arguments_json or for_the_record(call.raw, call.secrets, limits)
    if call.secrets and call.arguments_json:
        arguments = json.dumps(call.secrets.mask(call.fresh_arguments()), ensure_ascii=False)
        text = call.scrub(text)
    size = tool._options.max_result_chars or limits.result_chars
    if len(result.text) > size:
        tool._shared.has_cut_results = True
        # Later pages come from the scrubbed copy, so the first does too, or the offsets would not meet.
        whole = text
        text = result.text = cut(call.id, whole, 0, size)
    # Exact strings throughout: SQLite's driver is slow to bind an enum.
    return (
        call.id,
        tool._definition.name,
        tool._version,
        tool._options.risk._value_,
        call.principal.id,
        result.status._value_,
        (time.perf_counter() - call.began) * 1000,
        arguments,
        json.dumps(call.repairs, ensure_ascii=False) if call.repairs else "",
        text,
        whole,
        kind,
        call.detail,
    )
