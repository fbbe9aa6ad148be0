"""The form in which an approver changes a waiting call's `editable` arguments."""

import json
from functools import cached_property
from typing import Any, NamedTuple

from toolcrib.approvals.access import Via
from toolcrib.approvals.approval import requirement_of
from toolcrib.server.console.argument_form import changes_from, spelt_form_from
from toolcrib.server.console.requests import PageError, PageRequest
from toolcrib.server.console.schemas import FIELD_PREFIX, Parameter, parameters_of
from toolcrib.store.calls.durable_call import DurableCall
from toolcrib.store.log.records import Verdict, parsed


class Preview(NamedTuple):
    """The call that approving the changes would make."""

    arguments: dict[str, Any]
    """Defaults and validators included, with secrets masked."""
    before: dict[str, Any]
    after: dict[str, Any]
    """Those that differ, whether they were typed or follow from what was."""
    note: str
    approvers: int
    second_factor: bool
    verdicts: tuple[Verdict, ...]


class EditForm:
    def __init__(self, request: PageRequest, call: DurableCall) -> None:
        self._request = request
        self._call = call
        self._shown = call.shown_arguments()
        seen = request.form.get("revision", "")
        self.revision = int(seen) if seen.isdecimal() and len(seen) < 10 else None
        """The one that the approver saw."""

    @cached_property
    def parameters(self) -> list[Parameter]:
        """No secret is among them, since the page that confirms a change would have to carry it."""
        names, row = self._call.editable_names, self._call.row
        tool = self._request.console.runtime.catalog.registered(row.tool, row.version) if names else None
        every = parameters_of(tool) if tool else []
        return [each for each in every if each.path in names and each.control not in ("", "secret")]

    @cached_property
    def typed(self) -> dict[str, str]:
        """The fields that were sent."""
        form = self._request.form
        return {each.key: form[each.key] for each in self.parameters if each.key in form}

    @property
    def values(self) -> dict[str, str]:
        """To fill the fields with. What was typed over another revision would undo its changes unseen."""
        is_current = self.revision == self._call.revision
        return spelt_form_from(self._shown, self.parameters) | (self.typed if is_current else {})

    @property
    def is_changed(self) -> bool:
        return bool(changes_from(self.values, self._shown, self.parameters))

    @property
    def changes(self) -> dict[str, Any]:
        # On a replica without the tool, leaving them out would approve the call as it was.
        if any(key.startswith(FIELD_PREFIX) and key not in self.typed for key in self._request.form):
            raise PageError(
                409,
                self._request.translate("This server cannot change these arguments, so nothing was done."),
            )
        return changes_from(self.typed, self._shown, self.parameters)

    def preview(self) -> Preview | None:
        """None if nothing changes. Raises `DecisionError`."""
        approvals, by = self._request.console.runtime.calls.approvals, self._request.principal
        if (edit := approvals.try_edit(self._call, by, Via.CONSOLE, self.changes, self.revision)) is None:
            return None
        old, new = self._shown, parsed(edit.arguments) | json.loads(edit.resolved_masked or "{}")
        same = {name for name in old.keys() & new.keys() if old[name] == new[name]}
        needs = edit.requirement
        return Preview(
            new,
            {name: value for name, value in old.items() if name not in same},
            {name: value for name, value in new.items() if name not in same},
            edit.note,
            needs.approvers if needs else 1,
            requirement_of(self._call).second_factor or bool(needs and needs.second_factor),
            edit.verdicts,
        )
