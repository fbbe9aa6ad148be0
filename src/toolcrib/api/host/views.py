"""One call, as one person sees it. No front end knows how a call is stored, or which states it has."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from toolcrib.approvals.access import Via, objection, reaches
from toolcrib.approvals.approval import Approval, approval_of
from toolcrib.base import reasons
from toolcrib.base.calls import Principal
from toolcrib.base.messages import Reason
from toolcrib.engine.runtime import Runtime
from toolcrib.engine.stored.editing import Forecast, differing
from toolcrib.policy.quota_usage import Balance
from toolcrib.store.calls.ticket import State, Ticket
from toolcrib.store.log.counts import CallFilter
from toolcrib.store.log.records import MALFORMED, CallRow, Record, Verdict, load_repairs, load_why, parsed
from toolcrib.tools.arguments.checking import Checker
from toolcrib.tools.arguments.refusals import InvalidArguments
from toolcrib.tools.arguments.secrets import find_secrets
from toolcrib.tools.definitions.tool import ToolVersion


class Preview(NamedTuple):
    """The call that approving some changes would make."""

    arguments: dict[str, Any]
    """Defaults and validators included, with secrets masked."""
    before: dict[str, Any]
    after: dict[str, Any]
    """Those that differ, whether they were typed or follow from what was."""
    note: str
    approvers: int
    second_factor: bool
    verdicts: tuple[Verdict, ...]
    why: tuple[Reason, ...]


class CallView:
    """Any call on record. It is cheap to make, since an inbox may look through thousands."""

    def __init__(self, row: CallRow, viewer: Principal) -> None:
        self._row, self._viewer = row, viewer
        self.id, self.tool, self.version = row.id, row.tool, row.version
        self.principal, self.risk = row.principal, row.risk

    @cached_property
    def record(self) -> Record:
        return self._row.record()

    @property
    def callers(self) -> tuple[Principal, Principal]:
        return self._row.callers()

    @property
    def repairs(self) -> tuple[Reason, ...]:
        """With each change by an approver."""
        return load_repairs(self._row.repairs)

    @property
    def conversation(self) -> CallFilter | None:
        """The calls of its conversation, unless a handler made it within another tenant's."""
        owner = self._row.conversation_owner()
        if not self._row.conversation or not reaches(self._viewer, owner.tenant):
            return None
        return CallFilter(conversation=self._row.conversation, owner=owner)


class StoredCall(CallView):
    """One that can wait, and be resumed or cancelled."""

    def __init__(self, call: Ticket, runtime: Runtime, viewer: Principal, via: Via) -> None:
        super().__init__(call.row, viewer)
        self._call, self._runtime, self._via = call, runtime, via
        self.has_approval = call.requirement is not None
        self.awaits_decision = call.state is State.PENDING
        self.is_waiting = call.is_waiting
        self.has_started = bool(call.attempts)
        self.deadline = call.deadline
        self.progress = call.progress if call.has_runner else ""

    @cached_property
    def approval(self) -> Approval:
        """Only if it `has_approval`."""
        return approval_of(self._call)

    @property
    def is_readable(self) -> bool:
        """Whether its `approval` can be shown. One whose rows were changed by hand may only be a `record`."""
        with suppress(*MALFORMED):
            return bool(self.has_approval and self.approval) and not reasons.UNREADABLE.matches(
                self.record.reason
            )
        return False

    @property
    def length(self) -> int:
        """About how many characters an approver has to read."""
        call = self._call
        edits = call.row.repairs if call.revision else ""
        return sum(map(len, (call.row.arguments, call.resolved_masked, call.note, edits)))

    def objection(self, *, approved: bool = True, proven: bool = True) -> Reason | None:
        """Why this person cannot make that decision, if they cannot."""
        return objection(self._call, self._viewer, self._via, approved=approved, proven=proven)

    def forecast(self, *, is_fresh: bool) -> Forecast:
        """Users' validators and conditions run for one that `is_fresh`, and now and then for others."""
        if not self.awaits_decision:  # Once approved it may start, and be counted against itself.
            return Forecast()
        refusal, found = self._runtime.editor.forecast(self._call, is_fresh=is_fresh)
        shown = within_reach(self._viewer, found)
        if not refusal and any(each.refuses for each in found if each not in shown):
            refusal = reasons.OVER_QUOTA()
        return Forecast(refusal, shown)

    def preview(self, changes: Mapping[str, Any], revision: int | None) -> Preview | None:
        """None if nothing changes. Raises `DecisionError`."""
        edit = self._runtime.calls.approvals.try_edit(self._call, self._viewer, self._via, changes, revision)
        if edit is None:
            return None
        old, new = self.approval.arguments, parsed(edit.arguments) | json.loads(edit.resolved_masked or "{}")
        changed, needs = differing(old, new), edit.requirement
        return Preview(
            new,
            {name: value for name, value in old.items() if name in changed},
            {name: value for name, value in new.items() if name in changed},
            edit.note,
            needs.approvers if needs else 1,
            self.approval.second_factor or bool(needs and needs.second_factor),
            edit.verdicts,
            load_why(edit.context),
        )

    def is_repeated_by(self, tool: ToolVersion, arguments: object) -> bool:
        call, definition = self._call, tool.spec.definition
        secrets = find_secrets(definition.parameters, tool.spec.options.redact)
        try:
            given = json.loads(Checker(definition, self._runtime.limits, secrets).check(arguments)[1])
        except InvalidArguments:
            return False
        payload = "" if call.is_locked else call.payload
        if secrets and not payload:  # Only the masked record is kept.
            given = secrets.mask(given)
        return self.tool == tool.name and given == json.loads(payload or call.row.arguments)


def within_reach(viewer: Principal, found: Iterable[Balance]) -> list[Balance]:
    """What everyone spends from tells of other tenants' calls."""
    return [each for each in found if reaches(viewer, each.holder.tenant)]
