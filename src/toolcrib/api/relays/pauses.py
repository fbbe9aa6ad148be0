"""Pausing a framework's run while a call waits, and taking the call on from there.

A framework resumes by making the call again. An idempotency key makes the two one call.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from itertools import count
from typing import Any, NamedTuple

from toolcrib.base import reasons
from toolcrib.base.calls import Principal, Result, Status
from toolcrib.base.drivers import Driver, Work
from toolcrib.base.errors import NotFoundError, ToolcribError, log
from toolcrib.base.questions import Answer, nobody_to_ask
from toolcrib.base.relay import Relay
from toolcrib.engine.backend import Backend
from toolcrib.engine.call.direct import CallRefused
from toolcrib.engine.stored.calls import Pause, pause_of

Json = dict[str, Any]


class Reply(NamedTuple):
    """A framework's answer to an approval of ours."""

    id: str
    approved: bool
    reason: str = ""


class FrameworkCall(Relay):
    """As it stands, it is a direct call under no framework."""

    attempt = 1
    """Above 1 if the framework is trying a failed node again."""
    key: str | None = None
    """For one that does not pause."""
    result: Result | None = None

    def count(self, what: str) -> int:
        """How many such calls the framework's tool has made before this one, since it last started."""
        return 0

    async def recall(self, what: tuple[object, ...], pauses: "Pauses") -> tuple[str, Reply | None]:
        """A key that the call has again when the run is resumed, and any answer that resumed it."""
        raise NotImplementedError

    async def pause(self, result: Result, request: Json | None, pauses: "Pauses") -> None:
        """Make `signal` ask about `request`. With None, the handler has set a signal of its own."""
        raise NotImplementedError

    async def answered(self, pauses: "Pauses") -> None:
        """The call that the reply was for waits no longer."""

    @asynccontextmanager
    async def at_work(self, driver: Driver) -> AsyncIterator[None]:
        yield

    def output(self, result: Result, content: Any) -> Any:
        """What the handler gave the framework, with `content` for the model. None if it gave only that."""
        return None

    def refuse(self, result: Result, cause: Exception | None) -> Any:
        """How a guarded function tells the model."""
        raise CallRefused(result) from cause


class Pauses:
    """Those of one caller. A framework's answer is a decision by `approver`, or else by that caller."""

    def __init__(
        self, backend: Backend, caller: Principal, approver: Principal | None, driver: Driver
    ) -> None:
        self.backend, self.caller, self.driver = backend, caller, driver
        self._decider = backend.calls.decider(caller, approver)

    async def see_through(
        self, relay: FrameworkCall, what: tuple[object, ...], call: Callable[[str | None], Work[Result]]
    ) -> Result:
        """Make the call with its key. Raises the framework's own signal if the run is to pause."""
        with nobody_to_ask():  # The frameworks pause for a yes or a no, and have no place for a question.
            result = await (self._resumable(relay, what, call) if relay.pauses else call(relay.key))
        while result.question:  # The handler runs in another process, or from the queue.
            answer = Answer("unasked", None, result.question.number)
            result = await self.backend.calls.answer(result.id, self.caller, answer, self.driver)
        relay.result = result
        if relay.signal:
            raise relay.signal
        return result

    async def _resumable(
        self, relay: FrameworkCall, what: tuple[object, ...], call: Callable[[str], Work[Result]]
    ) -> Result:
        key, reply = await relay.recall(what, self)
        problem = await self.decide(reply) if reply else ""
        result = await call(key)
        if reply and (pause_of(result) is Pause.OUTAGE or reasons.STORE_DOWN.matches(result.reason)):
            raise _unfinished(reply.id, result)
        is_held, is_open = reasons.NEEDS_APPROVAL.matches, pause_of(result) in (Pause.APPROVAL, Pause.RUNNING)
        # Another is running it, or it was approved for another version of the tool.
        if is_open and not (relay.signal or is_held(result.reason)):
            result = await self.outcome(result.id)
        if is_held(result.reason):
            request = await self.read(result.id) | {"id": result.id, "problem": problem}
            await relay.pause(result, request, self)
        elif result.status is Status.PENDING and relay.signal:
            await relay.pause(result, None, self)
        elif reply:
            await relay.answered(self)
        if result.status in (Status.OK, Status.ERROR) and not relay.has_started:
            relay.kept = await self.driver.call(self.backend.calls.kept, result.id)
        return result

    async def outcome(self, id: str) -> Result:
        """Run an earlier call if it is approved, or give what is on record. Never a second effect.

        Raises in an outage: the call may still run, and a run that went on would never learn of it.
        """
        result = await self.backend.calls.finish(id, self.caller, self.driver)
        if pause_of(result) is Pause.OUTAGE:
            raise _unfinished(id, result)
        return result

    async def read(self, id: str) -> Json:
        """The approval as JSON data. Empty if this caller has none with that id."""
        with suppress(NotFoundError):
            return await self.driver.call(self._decider.read, id)
        return {}

    async def decide(self, reply: Reply) -> str:
        """Why the decision did not count, or nothing."""
        decide = self._decider.approve if reply.approved else self._decider.reject
        try:
            await self.driver.call(decide, reply.id, reply.reason)
        except ToolcribError as error:
            log.warning("A framework's answer did not count: %s", error)
            return str(error)
        return ""


def _unfinished(id: str, result: Result) -> ToolcribError:
    return ToolcribError(f"Call {id} has no outcome yet, so resume this run again. {result.text}")


def next_number(anchor: object, what: str) -> int:
    """0 the first time, then 1. The count lasts as long as `anchor`, and so is kept on it."""
    return int(next(vars(anchor).setdefault(f"toolcrib {what}", count())))
