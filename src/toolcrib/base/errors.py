"""Exceptions, and the log that takes their details."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from toolcrib.base import reasons
from toolcrib.base.messages import Reason

log = logging.getLogger("toolcrib")
log.addHandler(logging.NullHandler())


class ToolcribError(Exception):
    """The root of everything that toolcrib raises. The outcome of a call is returned, never raised."""

    reason = reasons.ERROR()
    """Why, as a stable code with its values."""

    def __init__(self, *args: object) -> None:
        if args and isinstance(args[0], Reason):
            self.reason, args = args[0], (str(args[0]),)
        super().__init__(*args)


class DefinitionError(ToolcribError):
    """A definition, its options or its handler cannot be used. Names the tool and the place."""

    reason = reasons.BAD_DEFINITION()


class ApprovalError(ToolcribError):
    """A decision is not allowed: the wrong person, or a call that is no longer pending."""

    reason = reasons.DECISION_REFUSED()


class StoreError(ToolcribError):
    """The store cannot be opened, read or written."""

    reason = reasons.STORE_ERROR()


class UnconfirmedError(StoreError):
    """The connection was lost during a commit, which may have landed."""


class NotFoundError(ToolcribError, LookupError):
    """No such tool, version, scene, call or run."""

    reason = reasons.NOT_FOUND()


class ToolError(ToolcribError):
    """Raised by a handler or a middleware to tell the model what went wrong.

    The message reaches the model as written. It is never retried, and never counts against the breaker.
    From a handler it also says that nothing was done, so on a call's only try its quota is given back.

    Args:
        message: What the model reads.
        status: The call's status. Any but these three raises `ToolcribError`.
    """

    reason = reasons.TOOL_ERROR()

    def __init__(self, message: str, *, status: Literal["error", "invalid", "denied"] = "error") -> None:
        if status not in ("error", "invalid", "denied"):
            raise ToolcribError(f"A ToolError's status is 'error', 'invalid' or 'denied', not {status!r}.")
        super().__init__(message)
        self.status = status


class FailedUpstreamError(ToolError):
    """From a handler that calls another system: the call failed there, perhaps after having its effect."""

    reason = reasons.FAILED_UPSTREAM()


class NotReachedError(ToolcribError):
    """From a handler that calls another system: nothing was sent, so the call is `unavailable`."""


class NotConnectedError(ToolcribError):
    """From a handler that acts as its caller: they must sign in to the other system first. Nothing ran."""


class ConnectionLostError(ToolcribError):
    """From a handler that calls another system: the request left and no answer came, so it is `unknown`."""


class AtCapacityError(NotReachedError):
    """Nothing was sent for want of room. That is no fault, so it does not count against the breaker."""


class NoTokenError(NotReachedError):
    """Nothing was sent for want of an access token. Others' may be good, so the breaker does not count it."""


class UpstreamError(ToolcribError):
    """From a handler that calls another system: it answered that it failed. A fault that the model reads."""


class UpstreamUnavailableError(UpstreamError):
    """The other system asks to be tried later. The request did reach it, so its quota stays spent."""


@contextmanager
def needs_extra(extra: str, kind: type[ToolcribError] = ToolcribError) -> Iterator[None]:
    """Turn a failed import inside the block into the command that installs what is missing.

    In a handler, give `ToolError` as `kind`: the words of any other exception reach only the record.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        raise kind(
            f"This needs the {extra!r} extra ({error.name} is missing). "
            f"Install it with: pip install 'toolcrib[{extra}]'"
        ) from error
