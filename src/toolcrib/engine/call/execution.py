"""A handler at work, as its caller, its questions and other threads see it."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple

from toolcrib.base.calls import Context, Principal, Result
from toolcrib.base.errors import ToolcribError
from toolcrib.base.questions import Answer, Asker, Form
from toolcrib.base.relay import Relay, Signal
from toolcrib.base.scope import Scope
from toolcrib.engine.call.prepared import Prepared
from toolcrib.engine.call.request import Request
from toolcrib.engine.call.results import Outcome
from toolcrib.policy.judgement import Judgement
from toolcrib.store.calls.ticket import Ticket
from toolcrib.store.log.records import CallRow


class Permit(NamedTuple):
    """What the start of a call has left in the store, and its finish must deal with."""

    judgement: Judgement | None
    began: int = 0
    """The number of the last entry in the conversations' log."""
    runner: str = ""
    """Empty if the call is only remembered. Its record is then written as a plain call's is."""
    row: CallRow | None = None
    """Its record, if that was committed with no ticket."""
    attempt: int = 1
    is_unconfirmed: bool = False
    """Its caller is to run it only once its own user has agreed."""


@dataclass(slots=True, eq=False, repr=False)
class Execution:
    call: Request
    prepared: Prepared
    judgement: Judgement | None = None
    permit: Permit | None = None
    context_text: str = ""
    """For its record's `context`, if it is started in the store."""
    started: bool = False
    was_retried: bool = False
    has_paused_before: bool = False
    """Its handler has paused a framework's run, which now runs it again."""
    cancelled: bool = False
    is_over: bool = False
    """Its record has been made."""
    outcome: Outcome | None = None
    """What the handler gave, before any middleware."""
    late: Future[Any] | None = None
    """A handler that went on after the caller stopped waiting."""
    labels: frozenset[str] = frozenset()
    """Those that its result carries: its tool's, and what its handler's own calls took."""
    progress: str = ""
    context: Context | None = None
    interrupt: Callable[[], object] | None = None
    asker: Asker | None = None
    """Set while an async handler is at work."""
    question: Result | None = None
    """The call's status while its handler waits for an answer."""
    paused: Result | None = None
    """What its caller was told at the first question. The outcome is recorded after that caller has left."""
    idle_seconds: float = 0.0
    """Spent waiting for answers. The user's time is not the tool's."""
    given_up: Ticket | None = None
    """Its ticket, once the registry has closed without waiting for it."""

    @property
    def id(self) -> str:
        return self.call.id

    @property
    def principal(self) -> Principal:
        return self.call.principal

    @property
    def scope(self) -> Scope | None:
        return self.call.scope

    @property
    def relay(self) -> Relay | None:
        return self.call.relay

    @property
    def signal(self) -> Signal | None:
        return self.outcome.signal if self.outcome else None

    @property
    def runner(self) -> str:
        return self.permit.runner if self.permit else ""

    @property
    def needs_approval(self) -> bool:
        return bool(self.judgement and self.judgement.requirement)

    @property
    def is_kept(self) -> bool:
        """Whether it has a ticket, to which it can go back if it does not start."""
        return bool(self.permit and self.permit.runner and not self.permit.row)

    @property
    def is_running(self) -> bool:
        return not self.late.done() if self.late else self.outcome is None and not self.is_over

    def carry(self, labels: frozenset[str]) -> None:
        """Its result will carry these labels, and so will those of the calls whose handlers made it."""
        self.labels |= labels
        if self.scope and self.scope.within:
            self.scope.within.carry(labels)

    def report(self, done: float, total: float | None, message: str | None) -> None:
        if message and (masker := self.call.plan.masker):
            message = masker.text(str(message))
        amount = f"{done}" if total is None else f"{done} of {total}"
        self.progress = self.prepared.scrub(f"{amount}, {message}" if message else amount)[:500]
        if self.call.on_progress:
            self.call.on_progress(done, total, message)

    async def ask(self, form: Form) -> Answer:
        if self.asker is None:
            raise ToolcribError("Only an async handler can ask a question, and only while its call runs.")
        return await self.asker(form)

    def cancel(self) -> None:
        """Ask the handler to stop. Safe from any thread."""
        self.cancelled = True
        if self.context:
            self.context.cancelled = True
        if self.interrupt:
            self.interrupt()
