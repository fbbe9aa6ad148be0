"""A call that can be resumed: it waits for people, runs in the background or elsewhere, or may be repeated.

    pending --approved--> cleared or queued --claimed--> running (or asking) --> done

Every change of state is made here, in memory. `Tickets.editing` holds the lock and commits it.
"""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from enum import Enum, auto
from operator import attrgetter
from typing import Any, NamedTuple

from toolcrib.base import clock, reasons
from toolcrib.base.calls import Media, Principal, Result, Status, ended_early
from toolcrib.base.limits import MIB
from toolcrib.base.messages import Reason
from toolcrib.base.parts import read
from toolcrib.base.questions import Answer, Question, question_data, question_from
from toolcrib.base.scope import Scope
from toolcrib.base.serialization import load_json
from toolcrib.store.db.encryption import is_encrypted
from toolcrib.store.log.events import WORDLESS, NewEvent
from toolcrib.store.log.records import (
    CallRow,
    Verdict,
    dump_labels,
    dump_repairs,
    dump_verdicts,
    load_reason,
    load_repairs,
    parsed,
)
from toolcrib.store.principals import StoredPrincipal

_UNAPPROVED_SECONDS = 300
PAUSED_SECONDS = 7 * 86400
"""How long a framework's run may stay paused, if no approval sets a time."""
_MOST_ATTEMPTS = 3
"""An idempotent call that keeps killing its process is not run for ever."""
_MOST_MEDIA_BYTES = 128 * MIB
"""An outcome that no database takes would keep all later ones waiting behind it."""


class State(Enum):
    PENDING = auto()
    """It waits for people to decide."""
    CLEARED = auto()
    """It waits for someone to resume it."""
    QUEUED = auto()
    """It waits for a background worker."""
    RUNNING = auto()
    ASKING = auto()
    """Its handler waits for the user's answer."""
    DONE = auto()


class Requirement(NamedTuple):
    """The approval that one call needs before it may run."""

    approvers: int
    roles: Sequence[str]
    """An approver has all of these."""
    self_approval: bool
    second_factor: bool
    expires_seconds: float

    def covers(self, other: "Requirement") -> bool:
        """Whether approvals that meet this one would meet the other."""
        return (
            self.approvers >= other.approvers
            and set(self.roles) >= set(other.roles)
            and self.self_approval <= other.self_approval
            and self.second_factor >= other.second_factor
        )


class StoredDecision(NamedTuple):
    by: str
    roles: Sequence[str]
    approved: bool
    reason: str
    at: float
    second_factor: str
    key_id: str | None = None
    """Which API key decided, since a later key can have the same name."""

    @property
    def id(self) -> str:
        return self.by

    @property
    def principal(self) -> Principal:
        return Principal(self.by, self.roles, {"key_id": self.key_id} if self.key_id else None)


class Edit(NamedTuple):
    """What an approver's changes make of a call, once they are validated and judged."""

    payload: str
    arguments: str
    """The payload with secrets masked."""
    resolved: str
    resolved_masked: str
    context: str
    fingerprint: str
    first_fingerprint: str
    note: str
    requirement: Requirement | None
    verdicts: tuple[Verdict, ...]
    policy_version: str
    explanation: str
    change: Reason
    """The changed arguments in both forms, masked."""


@dataclass(slots=True, eq=False, repr=False)
class Ticket:
    """A call with its approval, its lease and what it needs in order to run."""

    row: CallRow
    """The call's audit record, which commits with every change of state."""
    state: State
    caller: StoredPrincipal
    payload: str
    """The arguments as they were sent, secrets included."""
    resolved: str = ""
    """What defaults and validators made of them: see `resolving.py`."""
    resolved_masked: str = ""
    fingerprint: str = ""
    requirement: Requirement | None = None
    decisions: list[StoredDecision] = field(default_factory=list)
    note: str = ""
    background: bool = False
    idempotent: bool = False
    has_secrets: bool = False
    deadline: float = 0
    """When it stops waiting. 0 for never."""
    runner: str = ""
    attempts: int = 0
    progress: str = ""
    media: str = ""
    """JSON: a list of the result's media, or its parts, which include them."""
    run_id: str = ""
    needs_deps: bool = False
    """It was made with deps, so only someone who brings deps may run it."""
    editable: str = ""
    revision: int = 0
    first_fingerprint: str = ""
    question: str = ""
    """JSON: the handler's latest, whether or not it is still open."""
    answer: str = ""
    framework: str = ""
    """Whose run pauses while it waits. No queue runs it, since its handler may need that run."""
    kept: str = ""
    """See `Relay.kept`."""
    permit: str = ""
    """JSON, if its caller runs it: what the report will need. No process of ours takes it."""
    events: list[NewEvent] = field(default_factory=list)
    """What has happened since the call was read."""
    is_forged: bool = False
    """It is unfinished, and its rows are not as toolcrib left them."""
    is_lost: bool = False
    """It is running, and its runner's lease has lapsed."""

    @classmethod
    def of_running(cls, row: CallRow) -> "Ticket":
        """For a call that started with no ticket. It has no arguments, so it is never started again."""
        context = json.loads(row.context)
        call = cls(row._replace(runner=""), State.RUNNING, StoredPrincipal(context["caller"]), "")
        call.runner, call.attempts, call.idempotent = row.runner, 1, context.get("idempotent", False)
        return call

    @property
    def id(self) -> str:
        return self.row.id

    @property
    def is_overdue(self) -> bool:
        """Whether to `lapse` it before anything else is done with it."""
        if self.state is State.DONE:
            return False
        return self.is_forged or self.is_lost or 0 < self.deadline < clock.now() or self._is_unanswered

    @property
    def is_locked(self) -> bool:
        """Its arguments are encrypted under a key that this process lacks."""
        return is_encrypted(self.payload)

    @property
    def open_question(self) -> Question | None:
        return question_from(json.loads(self.question)) if self.state is State.ASKING else None

    @property
    def _is_unanswered(self) -> bool:
        return (question := self.open_question) is not None and question.expires_at.timestamp() < clock.now()

    @property
    def is_waiting(self) -> bool:
        return self.state is State.PENDING or self.is_ready

    @property
    def is_ready(self) -> bool:
        return self.state in (State.CLEARED, State.QUEUED)

    @property
    def is_paused(self) -> bool:
        return bool(self.framework) and reasons.PAUSED.matches(load_reason(self.row.reason))

    @property
    def awaits_report(self) -> bool:
        is_open = self.has_runner or self.row.status == Status.UNKNOWN or self.row.is_settled
        return bool(self.permit and self.runner) and is_open

    @property
    def has_runner(self) -> bool:
        return self.state in (State.RUNNING, State.ASKING)

    def scope(self, here: Scope | None = None) -> Scope:
        """Where the call was first made, which is where it stays, with any deps that `here` brings."""
        relay = here.relay if here else None
        own = Scope(self.row.conversation_owner(), self.row.conversation, self.run_id, relay=relay)
        if here is None or self.background or (here.deps is None and here.parallel is None):
            return own
        return own.resumed_from(here, self.caller.principal())

    @property
    def editable_names(self) -> tuple[str, ...]:
        return tuple(load_json(self.editable or "[]"))

    def shown_arguments(self) -> dict[str, Any]:
        """What will run, with secrets masked."""
        return dict(parsed(self.row.arguments) | load_json(self.resolved_masked or "{}"))

    def result(self) -> Result:
        result = self.row.result()
        if question := self.open_question:
            return replace(result, question=question)
        if self.state is State.RUNNING and self.progress:
            return replace(result, text=f"{result.text} Progress: {self.progress}")
        if not self.media:
            return result
        kept = json.loads(self.media)
        if isinstance(kept, dict):
            reading = read(kept)
            value = reading.value if result.status is Status.OK else None
            return replace(result, value=value, media=reading.media, parts=kept)
        media = (Media(base64.b64decode(data), *rest) for data, *rest in kept)
        return replace(result, media=tuple(media))

    def copy(self) -> "Ticket":
        call = Ticket(*_VALUES(self))
        call.decisions, call.events = self.decisions[:], self.events[:]
        return call

    def log(self, kind: str, actor: str = "", detail: str | Reason = "") -> None:
        self.events.append(NewEvent(kind, actor, detail))

    def ask(self, requirement: Requirement) -> None:
        """Wait for people to decide."""
        self.requirement = requirement
        self.deadline = clock.now() + requirement.expires_seconds
        self._move(State.PENDING, Status.PENDING, reasons.NEEDS_APPROVAL(id=self.id))
        self.log("requested", self.row.principal, self.note)

    def revise(self, edit: Edit, by: str) -> None:
        """Take an approver's changes. Approvals of the earlier form lapse."""
        assert self.requirement is not None, "Only a call that waits for approval is edited."
        self.payload, self.resolved, self.resolved_masked = edit.payload, edit.resolved, edit.resolved_masked
        self.fingerprint, self.first_fingerprint = edit.fingerprint, edit.first_fingerprint
        self.note, self.revision = edit.note, self.revision + 1
        # Where the policy would ask nobody about the new form, the editor's own approval is enough.
        self.requirement = edit.requirement or self.requirement._replace(approvers=1)
        self.deadline = min(self.deadline, clock.now() + self.requirement.expires_seconds)
        self.row = self.row._replace(
            arguments=edit.arguments,
            context=edit.context,
            repairs=dump_repairs((*load_repairs(self.row.repairs), edit.change)),
            detail=edit.note,
            policy=dump_verdicts(edit.verdicts),
            policy_version=edit.policy_version,
            explanation=edit.explanation,
        )
        self.log("edited", by, edit.change)
        for decision in self.decisions:
            self.log("approval lapsed", decision.by, edit.change)
        self.decisions.clear()

    def make_ready(self) -> None:
        """Let any process that has the handler run it."""
        if self.background:
            self.deadline = 0
            self._move(State.QUEUED, Status.RUNNING, reasons.QUEUED(id=self.id))
        else:
            seconds = self.requirement.expires_seconds if self.requirement else _UNAPPROVED_SECONDS
            self.deadline = clock.now() + seconds
            why = reasons.AUTHORIZE_AGAIN() if self.permit else reasons.CLEARED(id=self.id)
            self._move(State.CLEARED, Status.PENDING, why)

    def claim(self, runner: str) -> None:
        self.runner, self.fingerprint = runner, ""
        self.attempts += 1
        self.deadline = 0
        self._run()
        self.log("started")

    def hand_over(self, permit: str, seconds: float, labels: frozenset[str], why: Reason) -> None:
        """Its caller runs it. No lease tells whether they are alive, so it has a deadline."""
        self.permit, self.runner, self.deadline = permit, "its caller", clock.now() + seconds
        self.row = self.row.with_outcome(Status.RUNNING, why)._replace(labels=dump_labels(labels))

    def put_question(self, question: Question) -> None:
        """From now on the handler is never started again, since it would ask again."""
        number = json.loads(self.question)["number"] + 1 if self.question else 1
        self.question, self.answer = json.dumps(question_data(replace(question, number=number))), ""
        self.idempotent = False
        self._move(State.ASKING, Status.PENDING, reasons.ASKING(id=self.id))
        self.log("question asked", detail=question.message)

    def take_answer(self, answer: Answer, by: str, shown: str) -> None:
        """`shown` is its data with secrets masked."""
        self.answer = json.dumps(answer)
        self._run()
        self.log("question answered" if answer.action == "accept" else "question unanswered", by, shown)

    def withdraw_question(self) -> None:
        self._run()
        self.log("question unanswered")

    def release(self, fingerprint: str, why: str | Reason) -> None:
        """Undo a claim whose handler never started."""
        self.runner, self.fingerprint = "", fingerprint if self.requirement else ""
        self.attempts -= 1
        self.make_ready()
        self.log("put back", detail=why)

    def pause(self, framework: str, kept: str) -> None:
        """Its handler has paused a framework's run. It keeps its approval, and is judged again to go on."""
        self.framework, self.kept, self.runner, self.attempts = framework, kept, "", self.attempts - 1
        self.deadline = clock.now() + (
            self.requirement.expires_seconds if self.requirement else PAUSED_SECONDS
        )
        self._move(State.CLEARED, Status.PENDING, reasons.PAUSED())
        self.log("paused")

    def finish(self, row: CallRow, result: Result | None = None) -> None:
        """End with the runner's own record."""
        detail = "\n\n".join(filter(None, [self.note, row.detail]))
        self.row = row._replace(detail=detail, context=self.row.context)
        if result and result.parts:
            self.media = json.dumps(result.parts)
        elif media := result and result.media:
            self.media = json.dumps([(base64.b64encode(m.data).decode(), m.mime_type, m.uri) for m in media])
        if len(self.media) > _MOST_MEDIA_BYTES:
            self.media = ""
            self.row = self.row._replace(text=f"{row.text}\n{reasons.MEDIA_NOT_KEPT()}", kind="")
        self._close()

    def end(self, status: Status, reason: Reason) -> None:
        self.row = self.row.with_outcome(status, reason)
        self._close()

    def interrupt(self, why: Reason, status: Status) -> None:
        """End a started call whose outcome is not known. Its runner may still report one."""
        self.end(*ended_early(why, status, safe=self.idempotent))

    def cancel(self, actor: str) -> None:
        self.log("cancelled", actor)
        if self.attempts:
            self.interrupt(reasons.CANCELLED_AFTER_START(), Status.CANCELLED)
        else:
            why = reasons.NOT_RESUMED if self.is_paused else reasons.CANCELLED_BEFORE_START
            self.end(Status.CANCELLED, why())

    def erase(self) -> None:
        """One that waits is cancelled. One that runs goes on, and is never started again."""
        if self.state not in (State.RUNNING, State.DONE):
            self.cancel("")
        caller = self.caller.principal()
        self.caller = StoredPrincipal.of(
            Principal(caller.id, caller.roles, tenant=caller.tenant), strict=True
        )
        self.row, self.decisions = self.row.erased(), [each._replace(reason="") for each in self.decisions]
        self.resolved_masked = self.note = self.progress = self.media = ""
        self.events = [each if each.kind in WORDLESS else each._replace(detail="") for each in self.events]
        self._drop_arguments()

    def give_up(self) -> None:
        """End a started call that lost its runner and is not to run again."""
        self.interrupt(reasons.PROCESS_LOST(), Status.TIMEOUT)

    def end_restored(self, actor: str) -> None:
        """End a call that came back from a backup. Whatever its state was then, it may have run since."""
        self.log("restored", actor)
        self.end(*ended_early(reasons.RESTORED(), Status.UNKNOWN, safe=False))

    def lapse(self) -> None:
        """Act on a deadline that has passed, or on a forgery."""
        if self.is_forged:
            self.log("forgery found", detail=reasons.FORGED())
            if self.has_runner or self.attempts:
                self.end(*ended_early(reasons.CHANGED_WHILE_RUNNING(), Status.UNKNOWN, safe=False))
            else:
                self.end(Status.DENIED, reasons.FORGED())
            return
        if self._is_unanswered:
            self.log("expired")
            self.interrupt(reasons.QUESTION_EXPIRED(), Status.UNKNOWN)
            return
        if self.has_runner and self.permit:
            self.log("expired")
            self.interrupt(reasons.NOT_REPORTED(), Status.UNKNOWN)
            return
        if self.has_runner:
            self.log("lost", detail=reasons.LEASE_LAPSED())
            self.is_lost = False
            if self.idempotent and self.payload and self.attempts < _MOST_ATTEMPTS:
                self.make_ready()
            else:
                self.give_up()
            return
        self.log("expired")
        if self.attempts:
            self.give_up()
        elif self.is_paused:
            self.end(Status.CANCELLED, reasons.NOT_RESUMED())
        elif self.requirement:
            self.end(Status.DENIED, reasons.EXPIRED())
        else:
            self.end(*ended_early(reasons.NEVER_TAKEN(), Status.TIMEOUT, safe=True))

    def _run(self) -> None:
        running = reasons.RUNNING_IN_BACKGROUND if self.background else reasons.RUNNING
        self._move(State.RUNNING, Status.RUNNING, running(id=self.id))

    def _close(self) -> None:
        self._drop_arguments()
        self.state, self.deadline = State.DONE, 0

    def _drop_arguments(self) -> None:
        self.question = self.answer = self.kept = ""
        self.payload = self.resolved = self.fingerprint = self.first_fingerprint = ""

    def _move(self, state: State, status: Status, reason: Reason) -> None:
        self.state, self.row = state, self.row.with_outcome(status, reason)


_VALUES = attrgetter(*(each.name for each in fields(Ticket)))
