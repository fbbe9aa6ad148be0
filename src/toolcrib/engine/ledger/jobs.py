"""What the ledger can be asked to commit. A job names the locks that it needs before its first statement."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from toolcrib.base.calls import Result
from toolcrib.engine.call.execution import Execution, Permit
from toolcrib.policy.judgement import Judgement
from toolcrib.store.calls.ticket import Ticket
from toolcrib.store.calls.tickets import Sameness
from toolcrib.store.history.conversations import Entry
from toolcrib.store.history.transcripts import Line
from toolcrib.store.log.records import CallRow


class Answer(NamedTuple):
    """With neither a permit nor a ticket, the judgement says whether the call may run."""

    judgement: Judgement | None = None
    """With what the transaction has added to it."""
    permit: Permit | None = None
    ticket: Ticket | None = None
    """The call's own, or that of the call which it repeats."""


@dataclass(slots=True, eq=False, repr=False)
class Start:
    """Start a call that could not be resumed, and so gets no ticket."""

    execution: Execution
    judgement: Judgement
    row: CallRow | None
    """Its record, if that must be committed first."""
    answer: Answer | None = None

    @property
    def locks(self) -> list[str]:
        return _reading_locks(self.judgement)


@dataclass(slots=True, eq=False, repr=False)
class Open:
    """Store a new ticket, and start the call if nothing has to wait. A repeat gets the earlier call."""

    execution: Execution
    judgement: Judgement
    ticket: Ticket
    same: Sameness
    answer: Answer | None = None

    @property
    def locks(self) -> list[str]:
        return [self.ticket.id, *self.same.locks, *_reading_locks(self.judgement)]


@dataclass(slots=True, eq=False, repr=False)
class Claim:
    """Start a stored call that is ready. Only one taker gets a permit."""

    execution: Execution
    judgement: Judgement | None
    """None if its values could not be made again. It is then claimed only to be refused."""
    answer: Answer | None = None

    @property
    def locks(self) -> list[str]:
        return [self.execution.id, *(_reading_locks(self.judgement) if self.judgement else ())]


@dataclass(slots=True, eq=False, repr=False)
class Finish:
    """Commit how a call with a permit has ended."""

    execution: Execution
    permit: Permit
    row: CallRow
    result: Result
    entries: Sequence[Entry] = ()
    line: Line | None = None
    """In its conversation's transcript. None takes out the one that it had."""
    keeps_things: bool = False
    """It may yet take effect, so what it relied on stays undecided."""
    gives_back: bool = False
    put_back: bool = False
    is_late: bool = False
    """The call has been finished before, while its handler went on."""
    has_ticket: bool = False
    """Also set on finding that one was made for it, as by whoever cancelled it."""
    spends_again: bool = False
    """Set on finding that it was wrongly settled as having had no effect."""
    answer: Answer | None = None

    @property
    def locks(self) -> list[str]:
        return [self.row.id] if self.permit.runner and (self.has_ticket or self.is_late) else []

    @property
    def judgement(self) -> Judgement | None:
        return self.permit.judgement if self.spends_again else None


Job = Start | Open | Claim | Finish


def _reading_locks(judgement: Judgement) -> list[str]:
    """Of two calls that would outdate each other's reads, the second must see the claims of the first."""
    if not judgement.may_be_overtaken or not (trace := judgement.trace):
        return []
    searches = [read.search for _, read in judgement.reads]
    return [
        *trace.subjects,
        *trace.things,
        *([judgement.past.transcript.key] if judgement.past.transcript else ()),
        *(name for each in searches for name in (*each.subjects, each.thing) if name),
    ]
