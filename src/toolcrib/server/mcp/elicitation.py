"""Asking a client's user to fill in a form, whose fields are flat: text, numbers, booleans and choices."""

from typing import Any

import anyio
from mcp.shared.exceptions import MCPError
from mcp_types import ElicitResult
from pydantic import ValidationError

from toolcrib.base import clock
from toolcrib.base.errors import log
from toolcrib.server.mcp.client import Request

Json = dict[str, Any]

_FORMATS = ("date", "date-time", "email", "uri")


def form_of(message: str, schema: Json) -> Json | None:
    """The parameters of the request, or None if no form can hold these fields."""
    known = {f"#/$defs/{name}": each for name, each in dict(schema.get("$defs") or ()).items()}
    fields = {name: _flat(each, known) for name, each in dict(schema.get("properties") or ()).items()}
    if not all(map(_fits, fields.values())):
        return None
    rest = {key: value for key, value in schema.items() if key != "$defs"}
    return {
        "mode": "form",
        "message": message,
        "requestedSchema": rest | {"type": "object", "properties": fields},
    }


def input_required(key: str, form: Json, state: str) -> Json:
    asking = {key: {"method": "elicitation/create", "params": form}}
    return {"resultType": "input_required", "inputRequests": asking, "requestState": state}


def _fits(field: object) -> bool:
    match field:
        case {"type": "string" | "number" | "integer" | "boolean"}:
            return True
        case {"type": "array", "items": {"enum": _} | {"anyOf": [{"const": _}, *_]}}:
            return True
    return False


def _flat(field: Any, known: Json, *, is_item: bool = False) -> Any:
    if not isinstance(field, dict):
        return field
    field = {key: value for key, value in field.items() if value is not None}
    match field.get("anyOf"):
        # A form leaves an optional field out, and has no null. Of several types, it asks for the first.
        case [{"type": _} | {"$ref": _} as first, *_] if not is_item:
            del field["anyOf"]
            field = first | field
    if field.get("$ref") in known:
        field = known[field.pop("$ref")] | field
    if "const" in field and field.get("type") == "string":
        field["enum"] = [field.pop("const")]
    if "items" in field and not is_item:
        field["items"] = _flat(field["items"], known, is_item=True)
    if field.get("format") not in _FORMATS:  # The answer is still checked against it.
        field.pop("format", None)
    return field


class Dialogs:
    """Questions to a client of the older protocol, which wait inside its request."""

    def __init__(self) -> None:
        self._open: set[anyio.CancelScope] = set()

    async def show(
        self, request: Request, id: str, form: dict[str, Any], until: float
    ) -> ElicitResult | None:
        """None if no answer came."""
        with anyio.move_on_after(until - clock.now()) as dialog:
            self._open.add(dialog)
            try:
                return await request.session.elicit_form(
                    form["message"], form["requestedSchema"], request.request_id
                )
            except (MCPError, ValidationError) as error:
                log.info("The client could not ask about call %s: %s", id, error)
            finally:
                self._open.discard(dialog)
        return None

    def end(self) -> None:
        """Stop waiting for answers."""
        for dialog in self._open:
            dialog.cancel()
