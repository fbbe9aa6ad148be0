"""The form in which an approver changes a waiting call's `editable` arguments."""

from functools import cached_property
from typing import Any

from toolcrib.api.host import StoredCall
from toolcrib.server.console.argument_form import changes_from, spelt_form_from
from toolcrib.server.console.requests import PageRequest
from toolcrib.server.console.schemas import FIELD_PREFIX, Parameter, parameters_of
from toolcrib.tools.arguments.secrets import find_secrets


class EditForm:
    def __init__(self, request: PageRequest, call: StoredCall) -> None:
        self._request = request
        self._call = call
        self._shown = call.approval.arguments
        seen = request.form.get("revision", "")
        self.revision = int(seen) if seen.isdecimal() and len(seen) < 10 else None
        """The one that the approver saw."""

    @cached_property
    def parameters(self) -> list[Parameter]:
        """No secret is among them, since the page that confirms a change would have to carry it."""
        call, names = self._call, self._call.approval.editable
        tool = self._request.console.runtime.catalog.registered(call.tool, call.version) if names else None
        every = parameters_of(tool) if tool else []
        return [each for each in every if each.path in names and each.control not in ("", "secret")]

    @property
    def has_secrets(self) -> bool:
        """A field that takes JSON may then hold one."""
        tool = self._request.console.runtime.catalog.registered(self._call.tool, self._call.version)
        return not tool or bool(find_secrets(tool.spec.definition.parameters, tool.spec.options.redact))

    @cached_property
    def typed(self) -> dict[str, str]:
        """The fields that were sent."""
        form = self._request.form
        return {each.key: form[each.key] for each in self.parameters if each.key in form}

    @property
    def values(self) -> dict[str, str]:
        """To fill the fields with. What was typed over another revision would undo its changes unseen."""
        is_current = self.revision == self._call.approval.revision
        return spelt_form_from(self._shown, self.parameters) | (self.typed if is_current else {})

    @property
    def is_changed(self) -> bool:
        return bool(changes_from(self.values, self._shown, self.parameters))

    @property
    def changes(self) -> dict[str, Any]:
        # On a replica without the tool, leaving them out would approve the call as it was.
        if any(key.startswith(FIELD_PREFIX) and key not in self.typed for key in self._request.form):
            raise self._request.refusal(
                409,
                "This server cannot change these arguments, so nothing was done.",
                "本服务器无法修改这些参数，因此未做任何操作。",
            )
        return changes_from(self.typed, self._shown, self.parameters)
