"""What an exception means to the model, and what is kept of it for operators."""

import sys
import traceback

from toolcrib.base import reasons
from toolcrib.base.calls import Result, Status, ended_early, outcome
from toolcrib.base.errors import (
    AtCapacityError,
    ConnectionLostError,
    FailedUpstreamError,
    NotConnectedError,
    NotReachedError,
    ToolError,
    UpstreamError,
    UpstreamUnavailableError,
    log,
)
from toolcrib.base.messages import Reason
from toolcrib.base.parts import RelayedError
from toolcrib.base.questions import UnansweredError
from toolcrib.engine.call.direct import CallRefused
from toolcrib.engine.call.state import CallState
from toolcrib.tools.arguments.refusals import InvalidArguments, explain_validation_error


class TimedOutError(Exception):
    """Ours, as opposed to a `TimeoutError` that the handler raised."""


def explain(call: CallState, error: BaseException) -> Result:
    """The outcome of user code that raised. Only a message meant for the model reaches it."""
    result = _explain(call, error)
    return call.masker.failure(result) if call.masker else result


def _explain(call: CallState, error: BaseException) -> Result:
    if isinstance(error, RelayedError):
        return Result(Status.ERROR, str(error), media=error.media, reason=error.reason, parts=error.parts)
    if isinstance(error, UnansweredError):
        return outcome(Status(error.status), error.reason)
    if isinstance(error, ToolError):
        why = reasons.FAILED_UPSTREAM() if isinstance(error, FailedUpstreamError) else reasons.TOOL_ERROR()
        return Result(Status(error.status), str(error), reason=why)
    if isinstance(error, CallRefused) and not reasons.TOOL_FAILED.matches(error.reason):
        # No fault of this tool's. Nor a `ToolError`: it may have done part of its work, and keeps its quota.
        status = Status.UNKNOWN if error.result.status is Status.UNKNOWN else Status.ERROR
        return outcome(status, reasons.INNER_CALL(name=call.tool.name, text=str(error)))
    if isinstance(error, NotConnectedError):
        return outcome(Status.DENIED, error.reason)
    if isinstance(error, InvalidArguments):
        return Result(Status.INVALID, str(error), reason=reasons.INVALID_ARGUMENTS())
    if isinstance(error, PermissionError):
        # The operating system's own errors name paths, which are not the model's business.
        text = error.strerror or str(error) or "Permission denied."
        return Result(Status.DENIED, text, reason=reasons.PERMISSION_ERROR())
    if (core := sys.modules.get("pydantic_core")) and isinstance(error, core.ValidationError):
        text = explain_validation_error(
            error, call.secrets, call.sent_arguments() if call.arguments_json else None
        )
        return Result(Status.INVALID, text, reason=reasons.INVALID_ARGUMENTS())
    if isinstance(error, AtCapacityError):
        return outcome(Status.UNAVAILABLE, reasons.UNAVAILABLE(name=call.tool.name, why=error.reason))
    note_fault(call, error)
    if isinstance(error, UpstreamError):
        status = Status.UNAVAILABLE if isinstance(error, UpstreamUnavailableError) else Status.ERROR
        return Result(status, str(error), reason=reasons.UPSTREAM_ERROR())
    if isinstance(error, NotReachedError):
        why = error.reason
        if not reasons.UPSTREAM_REFUSED_CREDENTIAL.matches(why):
            why = reasons.NOTHING_SENT(problem=str(error).rstrip("."))
        return outcome(Status.UNAVAILABLE, reasons.UNAVAILABLE(name=call.tool.name, why=why))
    if isinstance(error, ConnectionLostError):
        return cut_short(call, reasons.CONNECTION_LOST(problem=str(error).rstrip(".")), Status.TIMEOUT)
    return outcome(Status.ERROR, reasons.TOOL_FAILED(name=call.tool.name, id=call.id))


def note_fault(call: CallState, error: BaseException) -> None:
    call.faulted = True
    detail = call.scrub("".join(traceback.format_exception(error)))
    call.detail = (call.masker.text(detail) if call.masker else detail)[-20_000:]
    if call.secrets or call.masker:  # A log handler would print the exception's own message, unscrubbed.
        log.error("Call %s to %s failed\n%s", call.id, call.tool.name, call.detail)
    else:
        log.error("Call %s to %s failed", call.id, call.tool.name, exc_info=error)


def cut_short(call: CallState, why: Reason, status: Status) -> Result:
    return outcome(*ended_early(why, status, safe=not call.started or call.tool.spec.options.idempotent))


def out_of_service(call: CallState, why: Reason) -> Result:
    """A call that holds its lease goes back to the store, to run when the tool is in service again."""
    call.put_back = True
    unavailable = reasons.CANNOT_RUN_YET if call.runner else reasons.UNAVAILABLE
    return outcome(Status.UNAVAILABLE, unavailable(name=call.tool.name, why=why))


def store_unreachable(id: str) -> Result:
    """For a call that is already stored. It may have run, or run yet, so this must not invite a second."""
    return outcome(Status.UNAVAILABLE, reasons.STORE_UNREACHABLE(), id)
