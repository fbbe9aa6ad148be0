"""The life of a call that must outlive its process: risky, in the background, or with a key.

    pending --approved--> ready --claimed--> running --> done

Every change of state is made here, in memory. `DurableCalls.editing` holds the lock and commits it.
"""

import base64
import json
import time
from dataclasses import dataclass, field, replace
from typing import Any

from toolcrib.calls import Media, Principal, Result, Status
from toolcrib.store.records import CallRow

LEASE_SECONDS = 12
"""A runner that has not been heard of for this long is taken for dead."""
_UNAPPROVED_SECONDS = 300
_MOST_ATTEMPTS = 3
"""An idempotent call that keeps killing its process is not run for ever."""
ENDED_EARLY = (Status.UNKNOWN, Status.TIMEOUT, Status.CANCELLED)


@dataclass(slots=True)
class DurableCall:
    row: CallRow
    """The call's audit record, which commits with every change of state."""
    state: str
    caller: Principal
    payload: str
    fingerprint: str = ""
    requirement: dict[str, Any] | None = None
    decisions: list[dict[str, Any]] = field(default_factory=list)
    note: str = ""
    background: bool = False
    idempotent: bool = False
    has_secrets: bool = False
    deadline: float = 0
    runner: str = ""
    attempts: int = 0
    progress: str = ""
    media: str = ""
    events: list[tuple[str, str, str]] = field(default_factory=list)
    """Kind, actor and detail of what has happened since the ticket was read."""

    @property
    def id(self) -> str:
        return self.row.id

    @property
    def is_overdue(self) -> bool:
        return self.state != "done" and 0 < self.deadline < time.time()

    def result(self) -> Result:
        result = self.row.result()
        if self.state == "running" and self.progress:
            return replace(result, text=f"{result.text} Progress: {self.progress}")
        media = (Media(base64.b64decode(data), *rest) for data, *rest in json.loads(self.media or "[]"))
        return replace(result, media=tuple(media))

    def log(self, kind: str, actor: str = "", detail: str = "") -> None:
        self.events.append((kind, actor, detail))

    def ask(self, requirement: dict[str, Any]) -> None:
        """Wait for people to decide."""
        self.requirement = requirement
        self.deadline = time.time() + requirement["expires_seconds"]
        self._move(
            "pending",
            Status.PENDING,
            f"This call needs a person's approval and has not run. Its id is {self.id}. "
            "Tell the user that it is waiting for approval.",
        )
        self.log("requested", self.caller.id, self.note)

    def make_ready(self) -> None:
        """Let any process that has the handler run it."""
        if self.background:
            self.deadline = 0
            self._move("ready", Status.RUNNING, f"This call is queued in the background. {self._hint}")
        else:
            seconds = self.requirement["expires_seconds"] if self.requirement else _UNAPPROVED_SECONDS
            self.deadline = time.time() + seconds
            self._move(
                "ready", Status.PENDING, f"This call is cleared to run and has not run yet. {self._hint}"
            )

    def claim(self, runner: str) -> None:
        self.runner, self.fingerprint = runner, ""
        self.attempts += 1
        self.deadline = time.time() + LEASE_SECONDS
        self._move("running", Status.RUNNING, f"This call is running. {self._hint}")
        self.log("started")

    def release(self, fingerprint: str, why: str) -> None:
        """Undo a claim whose handler never started."""
        self.runner, self.fingerprint = "", fingerprint
        self.attempts -= 1
        self.make_ready()
        self.log("put back", detail=why)

    def disclaim(self, fingerprint: str, *, keep: bool) -> None:
        """Undo a claim whose runner never heard that it had won.

        The call can still run if it is to be kept, unless its lease has lapsed, which erased its arguments.
        """
        why = "The record store was lost as this call was being started"
        if self.state == "running" and keep:
            self.release(fingerprint, f"{why}.")
        elif self.state == "running" or self.row.status == Status.UNKNOWN:
            self.end(*ended_early(f"{why}, and it did not run", Status.TIMEOUT, safe=True))

    def finish(self, row: CallRow, media: tuple[Media, ...] = ()) -> None:
        self.row = row._replace(detail="\n\n".join(filter(None, [self.note, row.detail])))
        if media:
            self.media = json.dumps([(base64.b64encode(m.data).decode(), m.mime_type, m.uri) for m in media])
        self.end(Status(row.status), row.text)

    def end(self, status: Status, text: str) -> None:
        self.payload = self.fingerprint = ""
        self.deadline = 0
        self._move("done", status, text)

    def interrupt(self, why: str, status: Status) -> None:
        """End a started call whose outcome is not known. Its runner may still report one."""
        self.end(*ended_early(why, status, safe=self.idempotent))

    def give_up(self) -> None:
        """End a started call that lost its runner and is not to run again."""
        self.interrupt("The process that was running this call was lost", Status.TIMEOUT)

    def lapse(self) -> None:
        """Act on a deadline that has passed."""
        if self.state == "running":
            self.log("lost", detail="Its process stopped, or lost the store.")
            if self.idempotent and self.attempts < _MOST_ATTEMPTS:
                self.make_ready()
            else:
                self.give_up()
            return
        self.log("expired")
        if self.attempts:
            self.give_up()
        elif self.requirement:
            self.end(Status.DENIED, "The approval expired, so the call did not run.")
        else:
            self.end(Status.TIMEOUT, "Nothing ran this call in time. It is safe to repeat.")

    @property
    def _hint(self) -> str:
        return f"Ask for its result with get_call_result, by the id {self.id}."

    def _move(self, state: str, status: Status, text: str) -> None:
        self.state = state
        self.row = self.row._replace(status=status.value, text=text)


def ended_early(why: str, status: Status, *, safe: bool) -> tuple[Status, str]:
    """The honest outcome of a call that was cut short: `status` if it is safe to repeat, else unknown."""
    if safe:
        return status, f"{why}. It is safe to repeat."
    return Status.UNKNOWN, f"{why}. It may have had its effect: check before you repeat it."
