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
    NoTokenError,
    NotReachedError,
    StoreError,
    ToolError,
    UpstreamError,
    UpstreamUnavailableError,
    log,
)
from toolcrib.base.messages import Reason
from toolcrib.base.parts import RelayedError, is_unfinished
from toolcrib.base.questions import UnansweredError
from toolcrib.base.relay import Signal, is_tool_error
from toolcrib.engine.call.direct import CallRefused
from toolcrib.engine.call.prepared import Prepared
from toolcrib.engine.call.request import Request
from toolcrib.engine.call.resolving import NotRestorableError
from toolcrib.engine.call.results import Outcome, because
from toolcrib.tools.arguments.refusals import InvalidArguments, explain_validation_error


class TimedOutError(Exception):
    """Ours, as opposed to a `TimeoutError` that the handler raised."""


def explain(call: Request, prepared: Prepared | None, error: BaseException, *, started: bool) -> Outcome:
    """The outcome of user code that raised. Only a message meant for the model reaches it."""
    masker = call.plan.masker
    if refusal := _refusal(call, prepared, error):
        return Outcome(masker.failure(refusal) if masker else refusal)
    detail = "".join(traceback.format_exception(error))
    detail = prepared.scrub(detail) if prepared else detail
    for scrub in (scrubs := call.lookup.scrubs if call.lookup else ()):
        detail = scrub(detail)
    detail = (masker.text(detail) if masker else detail)[-20_000:]
    # A log handler would print the exception's message, unscrubbed.
    if call.plan.secrets or masker or scrubs:
        log.error("Call %s to %s failed\n%s", call.id, call.name, detail)
    else:
        log.error("Call %s to %s failed", call.id, call.name, exc_info=error)
    fault = _fault(call, error, started=started)
    return Outcome(masker.failure(fault) if masker else fault, detail=detail, is_fault=True)


def _refusal(call: Request, prepared: Prepared | None, error: BaseException) -> Result | None:
    if isinstance(error, NotRestorableError):
        return outcome(Status.DENIED, reasons.VALUES_CHANGED(name=str(error)))
    if isinstance(error, RelayedError):
        is_in_doubt = is_unfinished(error.parts) and not call.plan.options.read_only
        status = Status.UNKNOWN if is_in_doubt else Status.ERROR
        return Result(status, str(error), media=error.media, reason=error.reason, parts=error.parts)
    if isinstance(error, UnansweredError):
        return outcome(Status(error.status), error.reason)
    if isinstance(error, ToolError):
        why = reasons.FAILED_UPSTREAM() if isinstance(error, FailedUpstreamError) else reasons.TOOL_ERROR()
        return Result(Status(error.status), str(error), reason=why)
    if isinstance(error, CallRefused) and not reasons.TOOL_FAILED.matches(error.reason):
        # No fault of this tool's. Nor a `ToolError`: it may have done part of its work, and keeps its quota.
        status = Status.UNKNOWN if error.result.status is Status.UNKNOWN else Status.ERROR
        return outcome(status, reasons.INNER_CALL(name=call.name, text=str(error)))
    if call.relay and is_tool_error(error):
        return Result(Status.ERROR, str(error), reason=reasons.TOOL_ERROR())
    if isinstance(error, NotConnectedError):
        return outcome(Status.DENIED, error.reason)
    if isinstance(error, InvalidArguments):
        return Result(Status.INVALID, str(error), reason=reasons.INVALID_ARGUMENTS())
    if isinstance(error, PermissionError):
        # The operating system's own errors name paths, which are not the model's business.
        text = error.strerror or str(error) or "Permission denied."
        return Result(Status.DENIED, text, reason=reasons.PERMISSION_ERROR())
    if (core := sys.modules.get("pydantic_core")) and isinstance(error, core.ValidationError):
        text = explain_validation_error(error, call.plan.secrets, prepared.sent if prepared else None)
        return Result(Status.INVALID, text, reason=reasons.INVALID_ARGUMENTS())
    if isinstance(error, AtCapacityError | NoTokenError):
        return outcome(Status.UNAVAILABLE, reasons.UNAVAILABLE(name=call.name, why=error.reason))
    return None


def _fault(call: Request, error: BaseException, *, started: bool) -> Result:
    if isinstance(error, UpstreamError):
        status = Status.UNAVAILABLE if isinstance(error, UpstreamUnavailableError) else Status.ERROR
        return Result(status, str(error), reason=reasons.UPSTREAM_ERROR())
    if isinstance(error, NotReachedError):
        why = error.reason
        if not reasons.UPSTREAM_REFUSED_CREDENTIAL.matches(why):
            why = reasons.NOTHING_SENT(problem=str(error).rstrip("."))
        return outcome(Status.UNAVAILABLE, reasons.UNAVAILABLE(name=call.name, why=why))
    if isinstance(error, ConnectionLostError):
        why = reasons.CONNECTION_LOST(problem=str(error).rstrip("."))
        return cut_short(call, why, Status.TIMEOUT, started=started).result
    return outcome(Status.ERROR, reasons.TOOL_FAILED(name=call.name, id=call.id))


def cut_short(call: Request, why: Reason, status: Status, *, started: bool) -> Outcome:
    return because(*ended_early(why, status, safe=not started or call.plan.options.idempotent))


def signalled(signal: Signal, *, is_kept: bool) -> Outcome:
    """With no ticket, a paused call ends here, and the framework makes a new one."""
    if signal is Signal.HANDOFF:
        return Outcome(Result(Status.OK), signal=signal)
    if signal is Signal.DEFERRAL:
        return Outcome(outcome(Status.UNKNOWN, reasons.MAY_HAVE_RUN(why=reasons.DEFERRED())), signal=signal)
    return Outcome(outcome(Status.PENDING if is_kept else Status.CANCELLED, reasons.PAUSED()), signal=signal)


def out_of_service(call: Request, why: Reason, *, is_kept: bool) -> Outcome:
    """A call that has a ticket goes back to the store, to run when the tool is in service again."""
    unavailable = reasons.CANNOT_RUN_YET if is_kept else reasons.UNAVAILABLE
    return Outcome(outcome(Status.UNAVAILABLE, unavailable(name=call.name, why=why)), put_back=True)


def store_down(call: Request, error: StoreError) -> Outcome:
    log.error("%s Call %s to %s was not started.", error, call.id, call.name)
    return Outcome(outcome(Status.UNAVAILABLE, reasons.STORE_DOWN()), detail=str(error), put_back=True)


def store_unreachable(id: str) -> Result:
    """For a call that is already stored. It may have run, or run yet, so this must not invite a second."""
    return outcome(Status.UNAVAILABLE, reasons.STORE_UNREACHABLE(), id)
