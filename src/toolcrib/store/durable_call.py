"""A call that must outlive its process: risky, in the background, or with a key.

    pending --approved--> ready --claimed--> running --> done

Every change of state is made here, in memory. `DurableCalls.editing` holds the lock and commits it.
"""

import base64
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

from toolcrib import reasons
from toolcrib.calls import Media, Principal, Result, Status, ended_early
from toolcrib.messages import Reason
from toolcrib.scope import Scope
from toolcrib.store.events import NewEvent
from toolcrib.store.principals import StoredPrincipal
from toolcrib.store.records import CallRow

LEASE_SECONDS = 12
"""A runner that has not been heard of for this long is taken for dead."""
_UNAPPROVED_SECONDS = 300
_MOST_ATTEMPTS = 3
"""An idempotent call that keeps killing its process is not run for ever."""
ENDED_EARLY = (Status.UNKNOWN, Status.TIMEOUT, Status.CANCELLED)


class State(StrEnum):
    PENDING = "pending"
    READY = "ready"
    RUNNING = "running"
    DONE = "done"


class Requirement(NamedTuple):
    """The approval that one call needs before it may run."""

    approvers: int
    roles: Sequence[str]
    """An approver has all of these."""
    self_approval: bool
    second_factor: bool
    expires_seconds: float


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
    def principal(self) -> Principal:
        return Principal(self.by, self.roles, {"key_id": self.key_id} if self.key_id else None)


@dataclass(slots=True, eq=False, repr=False)
class DurableCall:
    """A call with its approval, its lease and what it needs in order to run."""

    row: CallRow
    """The call's audit record, which commits with every change of state."""
    state: State
    caller: StoredPrincipal
    payload: str
    """The arguments as they were sent, secrets included."""
    resolved: str = ""
    """What defaults and validators made of them: see `execution/resolving.py`."""
    resolved_masked: str = ""
    fingerprint: str = ""
    requirement: Requirement | None = None
    decisions: list[StoredDecision] = field(default_factory=list)
    note: str = ""
    background: bool = False
    idempotent: bool = False
    has_secrets: bool = False
    deadline: float = 0
    runner: str = ""
    attempts: int = 0
    progress: str = ""
    media: str = ""
    run_id: str = ""
    events: list[NewEvent] = field(default_factory=list)
    """What has happened since the call was read."""

    @property
    def id(self) -> str:
        return self.row.id

    @property
    def is_overdue(self) -> bool:
        return self.state is not State.DONE and 0 < self.deadline < time.time()

    @property
    def is_waiting(self) -> bool:
        return self.state in (State.PENDING, State.READY)

    def scope(self) -> Scope:
        """Where the call was first made, which is where it stays."""
        return Scope(self.row.conversation_owner(), self.row.conversation, self.run_id)

    def result(self) -> Result:
        result = self.row.result()
        if self.state is State.RUNNING and self.progress:
            return replace(result, text=f"{result.text} Progress: {self.progress}")
        media = (Media(base64.b64decode(data), *rest) for data, *rest in json.loads(self.media or "[]"))
        return replace(result, media=tuple(media))

    def log(self, kind: str, actor: str = "", detail: str | Reason = "") -> None:
        self.events.append(NewEvent(kind, actor, detail))

    def ask(self, requirement: Requirement) -> None:
        """Wait for people to decide."""
        self.requirement = requirement
        self.deadline = time.time() + requirement.expires_seconds
        self._move(State.PENDING, Status.PENDING, reasons.NEEDS_APPROVAL(id=self.id))
        self.log("requested", self.row.principal, self.note)

    def make_ready(self) -> None:
        """Let any process that has the handler run it."""
        if self.background:
            self.deadline = 0
            self._move(State.READY, Status.RUNNING, reasons.QUEUED(id=self.id))
        else:
            seconds = self.requirement.expires_seconds if self.requirement else _UNAPPROVED_SECONDS
            self.deadline = time.time() + seconds
            self._move(State.READY, Status.PENDING, reasons.CLEARED(id=self.id))

    def claim(self, runner: str) -> None:
        self.runner, self.fingerprint = runner, ""
        self.attempts += 1
        self.deadline = time.time() + LEASE_SECONDS
        running = reasons.RUNNING_IN_BACKGROUND if self.background else reasons.RUNNING
        self._move(State.RUNNING, Status.RUNNING, running(id=self.id))
        self.log("started")

    def release(self, fingerprint: str, why: str | Reason) -> None:
        """Undo a claim whose handler never started."""
        self.runner, self.fingerprint = "", fingerprint if self.requirement else ""
        self.attempts -= 1
        self.make_ready()
        self.log("put back", detail=why)

    def undo_unconfirmed_claim(self, fingerprint: str, *, keep: bool) -> None:
        """Undo a claim whose runner never heard that it had won.

        The call can still run if it is to be kept, unless its lease has lapsed, which erased its arguments.
        """
        why = reasons.STORE_LOST_AT_START()
        if self.state is State.RUNNING and keep:
            self.release(fingerprint, why)
        elif self.state is State.RUNNING or self.row.status == Status.UNKNOWN:
            self.end(*ended_early(why, Status.TIMEOUT, safe=True))

    def finish(self, row: CallRow, media: tuple[Media, ...] = ()) -> None:
        """End with the runner's own record."""
        self.row = row._replace(detail="\n\n".join(filter(None, [self.note, row.detail])))
        if media:
            self.media = json.dumps([(base64.b64encode(m.data).decode(), m.mime_type, m.uri) for m in media])
        self._close()

    def end(self, status: Status, reason: Reason) -> None:
        self.row = self.row.with_outcome(status, reason)
        self._close()

    def interrupt(self, why: Reason, status: Status) -> None:
        """End a started call whose outcome is not known. Its runner may still report one."""
        self.end(*ended_early(why, status, safe=self.idempotent))

    def give_up(self) -> None:
        """End a started call that lost its runner and is not to run again."""
        self.interrupt(reasons.PROCESS_LOST(), Status.TIMEOUT)

    def end_restored(self, actor: str) -> None:
        """End a call that came back from a backup. Whatever its state was then, it may have run since."""
        self.log("restored", actor)
        self.end(*ended_early(reasons.RESTORED(), Status.UNKNOWN, safe=False))

    def lapse(self) -> None:
        """Act on a deadline that has passed."""
        if self.state is State.RUNNING:
            self.log("lost", detail=reasons.LEASE_LAPSED())
            if self.idempotent and self.attempts < _MOST_ATTEMPTS:
                self.make_ready()
            else:
                self.give_up()
            return
        self.log("expired")
        if self.attempts:
            self.give_up()
        elif self.requirement:
            self.end(Status.DENIED, reasons.EXPIRED())
        else:
            self.end(*ended_early(reasons.NEVER_TAKEN(), Status.TIMEOUT, safe=True))

    def _close(self) -> None:
        self.payload = self.resolved = self.fingerprint = ""
        self.state, self.deadline = State.DONE, 0

    def _move(self, state: State, status: Status, reason: Reason) -> None:
        self.state, self.row = state, self.row.with_outcome(status, reason)
