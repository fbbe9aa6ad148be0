"""Calls by id, as every backend offers them, and why one has no outcome yet."""

from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import Any, Protocol

from toolcrib.approvals.decisions import ApprovalBackend
from toolcrib.base import reasons
from toolcrib.base.calls import Principal, Progress, Result, Status
from toolcrib.base.drivers import Driver
from toolcrib.base.questions import Answer
from toolcrib.base.scope import Scope
from toolcrib.store.log.records import Record


class Pause(Enum):
    APPROVAL = auto()
    """It waits for people, or for someone to resume it."""
    QUESTION = auto()
    """Its handler waits for the user's answer."""
    RUNNING = auto()
    """Somebody else is running it."""
    BACKGROUND = auto()
    OUTAGE = auto()
    """Something cannot be reached, or the caller is suspended. The call may have run, or run yet."""


_OUTAGES = (
    reasons.STORE_UNREACHABLE,
    reasons.SERVER_UNREACHABLE,
    reasons.RESUME_UNANSWERED,
    reasons.REQUEST_REFUSED,
    reasons.CANNOT_RUN_YET,
    reasons.WAITS_SUSPENDED,
)


def pause_of(result: Result) -> Pause | None:
    """None if this is the call's outcome."""
    if result.status is Status.PENDING and not reasons.WAITS_SUSPENDED.matches(result.reason):
        return Pause.QUESTION if result.question else Pause.APPROVAL
    if result.status is Status.RUNNING:
        is_queued = any(
            each.matches(result.reason) for each in (reasons.QUEUED, reasons.RUNNING_IN_BACKGROUND)
        )
        return Pause.BACKGROUND if is_queued else Pause.RUNNING
    return Pause.OUTAGE if any(each.matches(result.reason) for each in _OUTAGES) else None


def ends_waiting(result: Result) -> bool:
    """Whether it is the outcome, or only the caller can take the call further."""
    is_for_caller = result.question or reasons.AUTHORIZE_AGAIN.matches(result.reason)
    return bool(is_for_caller) or result.status not in (Status.PENDING, Status.RUNNING)


class Decider(Protocol):
    """Answers one caller's pauses. Every method blocks, and raises `NotFoundError` for another's call."""

    def read(self, id: str) -> dict[str, Any]:
        """The approval as JSON data."""

    def approve(self, id: str, reason: str) -> None:
        """Raises a `ToolcribError` if that is not allowed."""

    def reject(self, id: str, reason: str) -> None:
        """End a call that has not started, so that nobody can approve and run it behind the model's back."""


class Calls(ABC):
    """`principal` limits a method to that caller's calls. Another's looks like one that does not exist."""

    @abstractmethod
    def result(self, id: str, principal: Principal | None) -> Result: ...

    @abstractmethod
    def cancel(self, id: str, principal: Principal | None) -> Result: ...

    @abstractmethod
    async def resume(
        self, id: str, principal: Principal | None, driver: Driver, on_progress: Progress | None = None
    ) -> Result:
        """Run an approved call, once however many ask; otherwise give its status."""

    @abstractmethod
    async def wait(
        self,
        id: str,
        principal: Principal | None,
        driver: Driver,
        seconds: float | None,
        on_progress: Progress | None = None,
    ) -> Result:
        """`resume` once the call is decided, and wait for its end or for a question."""

    @abstractmethod
    async def reply(self, id: str, principal: Principal | None, answer: Answer, driver: Driver) -> Result:
        """Hand an answer to the call's handler, and give the call's status. A repeat changes nothing."""

    @abstractmethod
    async def report(
        self, id: str, principal: Principal | None, value: object, error: str | None, driver: Driver
    ) -> Result:
        """End an authorized call as its caller says, and give its outcome. A repeat changes nothing."""

    @abstractmethod
    def records(self, scope: Scope) -> list[Record]:
        """A conversation's calls, oldest first."""

    @abstractmethod
    def unreported(self, scope: Scope, reference: str) -> list[str]:
        """The ids of the owner's permits in a conversation with that reference. Of equal ones, the latest."""

    @abstractmethod
    def current(self, caller: Principal) -> Principal | None:
        """A stored caller with today's roles, or None if they no longer have access."""

    @abstractmethod
    def approval_backend(self) -> ApprovalBackend: ...

    @abstractmethod
    def decider(self, caller: Principal, approver: Principal | None) -> Decider: ...

    async def answer(
        self,
        id: str,
        principal: Principal | None,
        answer: Answer,
        driver: Driver,
        seconds: float | None = None,
    ) -> Result:
        """`reply`, and wait for the call's end or its next question."""
        result = await self.reply(id, principal, answer, driver)
        if pause_of(result) is Pause.RUNNING and not (driver.blocking and self.needs_this_thread(id)):
            return await self.wait(id, principal, driver, seconds)
        return result

    def kept(self, id: str) -> str:
        """See `Relay.kept`. A handler on a server has no framework to leave one for."""
        return ""

    def needs_this_thread(self, id: str) -> bool:
        """Whether the call's handler runs on this thread's event loop."""
        return False

    async def finish(
        self,
        id: str,
        principal: Principal | None,
        driver: Driver,
        seconds: float | None = None,
        on_progress: Progress | None = None,
    ) -> Result:
        """`resume`, and if somebody else was quicker to start the call, wait for them."""
        result = await self.resume(id, principal, driver, on_progress)
        if pause_of(result) is Pause.RUNNING:
            return await self.wait(id, principal, driver, seconds, on_progress)
        return result
