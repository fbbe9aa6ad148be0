"""Calls to replay a policy on: from the audit log, or from a file of conversations."""

import json
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from toolcrib.base import clock, reasons
from toolcrib.base.calls import Principal, Status
from toolcrib.base.errors import ToolcribError
from toolcrib.base.scope import Scope
from toolcrib.store.db.database import Database
from toolcrib.store.log.records import COLUMNS, CallRow, load_reason, parsed, time_of
from toolcrib.store.principals import StoredPrincipal
from toolcrib.tools.definitions.files import read_rows

_BEFORE_THE_POLICY = (
    reasons.NO_PERMISSION,
    reasons.RATE_LIMITED,
    reasons.NOT_CONNECTED,
    reasons.KEY_REUSED,
    reasons.INVALID_ARGUMENTS,
)


class PastCall(NamedTuple):
    id: str
    at: datetime
    tool: str
    arguments: object
    caller: Principal
    scope: Scope
    status: Status
    result: Any = None
    had_no_effect: bool = True
    """If it failed: whether that is known to have changed nothing."""
    is_caller_whole: bool = False
    """Whether their roles and attributes are known."""
    is_result_whole: bool = True
    is_refused_early: bool = False
    """For something that comes before the policy, such as a role."""


def recorded_calls(database: Database, first_id: str, tenant: str | None) -> Iterator[PastCall]:
    """Oldest first. A record has its caller's roles and attributes only if it was stored before it ran."""
    sql = (
        f"SELECT (SELECT caller FROM toolcrib_tickets t WHERE t.id = c.id), {COLUMNS} FROM toolcrib_calls c"
        " WHERE id > ? AND ? IN ('', tenant) ORDER BY id LIMIT 1000"
    )
    while rows := database.query(sql, first_id, tenant or ""):
        for caller, *columns in rows:
            row = CallRow(*columns)
            stored = json.loads(caller) if caller else json.loads(row.context or "{}").get("caller")
            yield _recorded(row, StoredPrincipal(stored) if stored else None)
        first_id = row.id


def _recorded(row: CallRow, stored: StoredPrincipal | None) -> PastCall:
    reason, value = load_reason(row.reason), row.result().value
    is_cut = bool(reason and "truncated" in reason.values and not row.whole)
    return PastCall(
        row.id,
        time_of(row.id),
        row.tool,
        row.arguments,
        stored.principal() if stored else Principal(row.principal, tenant=row.tenant or None),
        Scope(row.conversation_owner(), row.conversation),
        Status(row.status),
        parsed(value) if isinstance(value, str) else value,
        had_no_effect=reason is None or reasons.TOOL_ERROR.matches(reason) or row.is_settled,
        is_caller_whole=bool(stored and stored.is_complete),
        is_result_whole=not is_cut and not row.is_settled,
        is_refused_early=any(each.matches(reason) for each in _BEFORE_THE_POLICY),
    )


class _Call(BaseModel):
    tool: str
    arguments: str | dict[str, Any] = "{}"
    result: Any = None


class _Conversation(BaseModel, coerce_numbers_to_str=True):
    id: str = Field(min_length=1)
    caller: str = Field("anonymous", min_length=1, max_length=400)
    calls: list[_Call]


def calls_in_file(path: Path) -> Iterator[PastCall]:
    """Conversations, in JSON Lines, JSON or YAML. A result that starts with "Error" had no effect."""
    at = clock.moment()
    for number, row in enumerate(read_rows(path), 1):
        try:
            conversation = _Conversation.model_validate(row)
        except ValidationError as error:
            fault = error.errors()[0]
            raise ToolcribError(
                f"{path}, entry {number}: {'.'.join(map(str, fault['loc'])) or 'the entry'}: "
                f"{fault['msg']}. Each entry is like "
                '{"id": "1", "caller": "ann", "calls": [{"tool": "t", "arguments": {}, "result": "..."}]}.'
            ) from None
        for place, call in enumerate(conversation.calls, 1):
            caller, is_text = Principal(conversation.caller), isinstance(call.result, str)
            at += timedelta(milliseconds=1)
            yield PastCall(
                f"{conversation.id}#{place}",
                at,
                call.tool,
                call.arguments,
                caller,
                Scope(caller, conversation.id),
                Status.ERROR if is_text and call.result.startswith("Error") else Status.OK,
                parsed(call.result) if is_text else call.result,
            )
