"""What an exception means to the model, and what is kept of it for operators."""

import sys
import traceback

from toolcrib.arguments.refusals import InvalidArguments, explain_validation_error
from toolcrib.calls import Result, Status
from toolcrib.errors import ConnectionLostError, NotReachedError, ToolError, UpstreamError, log
from toolcrib.execution.state import CallState, unavailable
from toolcrib.store.durable_call import ended_early


def explain(call: CallState, error: BaseException) -> Result:
    """The outcome of user code that raised. Only a message meant for the model reaches it."""
    if isinstance(error, ToolError):
        return Result(Status(error.status), str(error))
    if isinstance(error, InvalidArguments):
        return Result(Status.INVALID, str(error))
    if isinstance(error, PermissionError):
        # The operating system's own errors name paths, which are not the model's business.
        return Result(Status.DENIED, error.strerror or str(error) or "Permission denied.")
    if (core := sys.modules.get("pydantic_core")) and isinstance(error, core.ValidationError):
        arguments = call.fresh_arguments() if call.arguments_json else None
        return Result(Status.INVALID, explain_validation_error(error, call.secrets, arguments))
    note_fault(call, error)
    if isinstance(error, UpstreamError):
        return Result(Status.ERROR, str(error))
    if isinstance(error, NotReachedError):
        return unavailable(
            call.tool.name, f"{str(error).rstrip('.')}; nothing was sent, so try again shortly"
        )
    if isinstance(error, ConnectionLostError):
        return cut_short(call, str(error).rstrip("."), Status.TIMEOUT)
    return Result(
        Status.ERROR, f"The tool {call.tool.name} failed. The cause is on record under the id {call.id}."
    )


def note_fault(call: CallState, error: BaseException) -> None:
    call.faulted = True
    call.detail = call.scrub("".join(traceback.format_exception(error)))[-20_000:]
    if call.secrets:  # A log handler would print the exception's own message, unscrubbed.
        log.error("Call %s to %s failed\n%s", call.id, call.tool.name, call.detail)
    else:
        log.error("Call %s to %s failed", call.id, call.tool.name, exc_info=error)


def cut_short(call: CallState, why: str, status: Status) -> Result:
    return Result(*ended_early(why, status, safe=not call.started or call.tool._options.idempotent))


def out_of_reach(id: str) -> Result:
    """For a call that is already stored. It may have run, or run yet, so this must not invite a second."""
    text = "The record store cannot be reached. Do not repeat the call: ask again by its id in a few seconds."
    return Result(Status.UNAVAILABLE, text, id=id)


def store_is_down() -> Result:
    return Result(
        Status.UNAVAILABLE,
        "The record store cannot be reached, so nothing was run. Try again in a few seconds.",
    )
