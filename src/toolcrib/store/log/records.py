"""One row of the audit log, as stored and as shown."""

import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import jiter

from toolcrib.base import clock, reasons
from toolcrib.base.calls import Principal, Result, Status, identity
from toolcrib.base.errors import ToolcribError
from toolcrib.base.messages import Reason, reason_data, reason_from
from toolcrib.base.scope import Scope
from toolcrib.base.serialization import dump_json, load_json
from toolcrib.base.shapes import from_data, to_data

_random: list[str] = []
"""Drawn in bulk, since a system call for each id would cost a tenth of a whole call."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.clear)


def new_id() -> str:
    """Microseconds and 48 random bits, in hex: ids sort by time and cannot be guessed."""
    try:
        return int((time.time() + clock.offset) * 1e6).to_bytes(7).hex() + _random.pop()
    except IndexError:
        _random.extend(os.urandom(6 * 256).hex(" ", 6).split())
        return new_id()


def first_id_at(moment: datetime) -> str:
    """Sorts before every id made from `moment` on. A naive moment is local time."""
    if not 1970 < moment.year < 4000:  # Beyond what an id, or the system's calendar, can hold.
        return "0" if moment.year <= 1970 else "f" * 14
    return f"{round(moment.timestamp() * 1e6):014x}"


def time_of(id: str) -> datetime:
    return datetime.fromtimestamp(int(id[:14], 16) / 1e6, UTC)


def seconds_of(id: str) -> float:
    """Since 1970; or 0 for what is no id."""
    try:
        return int(id[:14].ljust(14, "0"), 16) / 1e6
    except (ValueError, TypeError):
        return 0


@dataclass(frozen=True, slots=True)
class Verdict:
    """What one entry of the policy did to a call, or would have done if it were enforced."""

    entry: str
    """Its name, or its place, such as `require[1]`."""
    effect: Literal["denied", "rate_limited", "held", "waived", "remembered"]
    enforced: bool
    """False if the entry only recorded what it would have done."""


@dataclass(frozen=True, slots=True)
class Told:
    """What a caller was told, before a late outcome or a settlement took its place."""

    status: Status
    text: str
    reason: Reason | None = None


ERASED = "erased"
"""The `kind` of a row that has lost its arguments and its result."""


class CallRow(NamedTuple):
    """The columns of `toolcrib_calls`."""

    id: str
    tool: str
    version: str
    risk: str
    principal: str
    status: str
    duration_ms: float
    arguments: str
    repairs: str
    text: str
    whole: str
    kind: str
    detail: str
    reason: str = ""
    tenant: str = ""
    conversation: str = ""
    owner: str = ""
    policy: str = ""
    labels: str = ""
    origin: str = ""
    """The release that wrote it, if that was before records were sealed."""
    runner: str = ""
    """The lease of its process, while it runs with no ticket."""
    context: str = ""
    """JSON, for a call that was committed before it ran: its `caller`, whether it is `idempotent`, and what
    defaults and validators `resolved`, with secrets masked. A lookup's has the paths to its `decimals`.
    Any call's may have `why`, which unlike `explanation` stays as its approvers saw it, and what
    its caller was `told`."""
    policy_version: str = ""
    explanation: str = ""
    lookup_for: str = ""
    told_status: str = ""
    """What its caller got, if a late outcome has since replaced that."""

    def is_from(self, caller: Principal) -> bool:
        return caller.id == self.principal and (caller.tenant or "") == self.tenant

    def conversation_owner(self) -> Principal:
        return load_owner(self.owner, self.principal, self.tenant)

    def scope(self) -> Scope:
        return Scope(self.conversation_owner(), self.conversation)

    def caller(self) -> Principal:
        """Without roles or attributes."""
        return Principal(self.principal, tenant=self.tenant or None)

    def callers(self) -> tuple[Principal, Principal]:
        """Who made it, and for whom."""
        return load_callers(self.owner, self.principal, self.tenant)

    @property
    def is_settled(self) -> bool:
        reason = load_reason(self.reason)
        return reasons.SETTLED_OK.matches(reason) or reasons.SETTLED_ERROR.matches(reason)

    @property
    def why(self) -> tuple[Reason, ...]:
        return load_why(self.context)

    @property
    def is_erased(self) -> bool:
        return self.kind == ERASED

    @property
    def status_told(self) -> str:
        return self.told_status or self.status

    def with_outcome(self, status: Status, reason: Reason) -> "CallRow":
        return self._replace(status=str(status), text=str(reason), reason=dump_reason(reason))

    def erased(self) -> "CallRow":
        """Reasons keep their codes. A name that is no tool's is the model's own text."""
        reason, context = reason_from(parsed(self.reason)), ""
        if told := self.record().told:
            kept = Told(told.status, _erased_text(told.status), told.reason and Reason(told.reason.code))
            context = dump_json({"told": to_data(kept)})
        return self._replace(
            tool=self.tool if self.version else f"[{ERASED}]",
            arguments="{}",
            repairs="",
            text=_erased_text(self.status),
            whole="",
            kind=ERASED,
            detail="",
            reason=dump_reason(reason and Reason(reason.code)),
            context=context,
            explanation="",
        )

    def effective_arguments(self) -> dict[str, Any] | None:
        """As the handler got them, as far as that was kept, with secrets masked."""
        sent = None if self.is_erased else parsed(self.arguments)
        return sent | json.loads(self.context or "{}").get("resolved", {}) if isinstance(sent, dict) else None

    @property
    def value_text(self) -> str:
        """Without a first line that is only for the model."""
        whole = self.whole or self.text
        return whole.partition("\n")[2] if self.kind.startswith("noted") else whole

    def result(self) -> Result:
        whole, kind = self.value_text, self.kind.removeprefix("noted ")
        value = parsed(whole) if kind == "json" else whole if kind == "text" else None
        repairs = tuple(map(str, load_repairs(self.repairs)))
        return Result(
            Status(self.status), self.text, value, self.id, repairs, reason=load_reason(self.reason)
        )

    def record(self) -> "Record":
        """One row that was changed by hand must not hide the others."""
        with suppress(*MALFORMED):
            if _STORED_TYPES.issuperset(map(type, self)) and self.callers():
                return self._record()
        return Record(
            id=str(self.id),
            created_at=datetime.fromtimestamp(seconds_of(self.id), UTC),
            tool=str(self.tool),
            version="",
            risk=str(self.risk),
            principal=str(self.principal),
            status=Status.UNKNOWN,
            duration_ms=0,
            arguments=parsed(str(self.arguments)),
            repairs=(),
            text=str(reason := reasons.UNREADABLE(status=str(self.status)[:100])),
            detail="",
            reason=reason,
            tenant=str(self.tenant) or None,
        )

    def _record(self) -> "Record":
        return Record(
            id=self.id,
            created_at=time_of(self.id),
            tool=self.tool,
            version=self.version,
            risk=self.risk,
            principal=self.principal,
            status=Status(self.status),
            duration_ms=float(self.duration_ms),
            arguments=parsed(self.arguments),
            repairs=tuple(map(str, load_repairs(self.repairs))),
            text=self.text,
            detail=self.detail,
            reason=load_reason(self.reason),
            conversation=self.conversation or None,
            tenant=self.tenant or None,
            policy=load_verdicts(self.policy),
            migrated=bool(self.origin),
            policy_version=self.policy_version or None,
            lookup_for=self.lookup_for or None,
            why=self.why,
            told=_load_told(self.context),
            erased=self.is_erased,
        )


COLUMN_NAMES = tuple("value_kind" if name == "kind" else name for name in CallRow._fields)
COLUMNS = ", ".join(COLUMN_NAMES)
_STORED_TYPES = frozenset((str, float, int))
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, OSError, ToolcribError)
"""What reading may raise, if a row was changed by hand."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """A call in the audit log. Secrets are masked throughout."""

    id: str
    created_at: datetime
    tool: str
    version: str
    risk: str
    principal: str
    """The caller's id."""
    status: Status
    duration_ms: float
    arguments: Any = field(hash=False)
    """The validated arguments; for a refused call, what came, as text if it was not JSON."""
    repairs: tuple[str, ...]
    """What was changed in the arguments: each repair, and any edit by an approver."""
    text: str
    """What the model read, unless it was `told` something else."""
    detail: str
    """What only operators read, such as a traceback."""
    reason: Reason | None = None
    """As on the call's `Result`."""
    conversation: str | None = None
    tenant: str | None = None
    policy: tuple[Verdict, ...] = ()
    """The entries that refused or held the call, or would have."""
    migrated: bool = False
    """Release 0.1 wrote it, and it was sealed only when the store was upgraded."""
    policy_version: str | None = None
    """A digest of the policy that judged the call. None before release 0.3."""
    lookup_for: str | None = None
    """If the policy made this call itself: the id of the call that it was judging."""
    why: tuple[Reason, ...] = ()
    """What held it, which values were not trusted, and any approval that it rested on."""
    told: Told | None = None
    """What its caller got, if the call has since ended otherwise or been settled."""
    erased: bool = False
    """Its arguments and its result have been removed."""


def with_told(new: CallRow, old: CallRow) -> CallRow:
    """`new`, keeping what the caller of `old` was told first."""
    told = _load_told(old.context) or Told(Status(old.status), old.text, load_reason(old.reason))
    context = dump_json(json.loads(new.context or "{}") | {"told": to_data(told)})
    return new._replace(context=context, told_status=old.told_status)


def _load_told(context: str) -> Told | None:
    told = json.loads(context).get("told") if '"told":' in context else None
    return from_data(Told, told) if told else None


def with_why(context: str, why: Sequence[Reason]) -> str:
    return dump_json(json.loads(context or "{}") | {"why": list(map(reason_data, why))})


def load_why(context: str) -> tuple[Reason, ...]:
    data = parsed(context) if '"why":' in context else None
    return tuple(filter(None, map(reason_from, data.get("why", ())))) if isinstance(data, dict) else ()


def dump_owner(owner: Principal, caller: Principal) -> str:
    """Empty where the conversation is the caller's own, as it nearly always is."""
    return "" if identity(owner) == identity(caller) else owner_text(owner)


def _erased_text(status: str) -> str:
    """Some frameworks give a model the text alone, which must not pass for that of a call that ran."""
    more = reasons.ERASED_UNKNOWN() if status == Status.UNKNOWN else f"(status: {status})"
    return str(reasons.ERASED()) if status == Status.OK else f"{reasons.ERASED()} {more}"


def owner_text(owner: Principal) -> str:
    return json.dumps([owner.tenant, owner.id])


@lru_cache(maxsize=256)
def load_owner(column: str, caller: str, tenant: str) -> Principal:
    within, id = json.loads(column) if column else (tenant or None, caller)
    return Principal(id, tenant=within)


def load_callers(owner: str, caller: str, tenant: str) -> tuple[Principal, Principal]:
    return load_owner("", caller, tenant), load_owner(owner, caller, tenant)


def dump_verdicts(verdicts: tuple[Verdict, ...]) -> str:
    data = [{"entry": each.entry, "effect": each.effect, "enforced": each.enforced} for each in verdicts]
    return json.dumps(data, ensure_ascii=False) if data else ""


def load_verdicts(column: str) -> tuple[Verdict, ...]:
    return tuple(Verdict(**each) for each in json.loads(column)) if column else ()


@lru_cache(maxsize=1024)
def dump_labels(labels: frozenset[str]) -> str:
    return json.dumps(sorted(labels), ensure_ascii=False) if labels else ""


def dump_repairs(repairs: tuple[Reason, ...]) -> str:
    return json.dumps(list(map(reason_data, repairs)), ensure_ascii=False)


def load_repairs(column: str) -> tuple[Reason, ...]:
    """A row that release 0.1 wrote has English text in place of each reason."""
    if not column:
        return ()
    return tuple(reason_from(each) or reasons.RELAYED(text=each) for each in json.loads(column))


def dump_reason(reason: Reason | None) -> str:
    return dump_json(reason_data(reason)) if reason else ""


def load_reason(text: str) -> Reason | None:
    return reason_from(load_json(text)) if text else None


def parsed(text: str) -> Any:
    """JSON data if the text is that, or else the text."""
    try:
        data = jiter.from_json(text.encode(errors="replace"), allow_inf_nan=False, catch_duplicate_keys=True)
        jiter.to_json(data, allow_inf_nan=False)  # It reads 1e999 as infinity, which is not JSON data.
    except ValueError:
        return text
    return data
