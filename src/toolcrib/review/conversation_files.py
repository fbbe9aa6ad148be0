"""Conversations in a file, for replay and for a policy's tests."""

from collections.abc import Iterator
from datetime import timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import AwareDatetime, BaseModel, Field, ValidationError, ValidationInfo, model_validator

from toolcrib.base import clock
from toolcrib.base.calls import Principal, Status
from toolcrib.base.checks import make
from toolcrib.base.errors import ToolcribError
from toolcrib.base.scope import Scope
from toolcrib.policy.transcript import message
from toolcrib.review.message_lists import is_message, steps_in
from toolcrib.review.past_calls import ALLOWED, HELD, REFUSED, STARTED, PastCall, PastLookup
from toolcrib.tools.definitions.files import read_rows

_EXAMPLE = (
    '{"id": "1", "caller": "ann", "calls": [{"user": "Hi"}, {"tool": "t", "arguments": {}, "result": "..."}]}'
)


_ALSO_CALLED = {"args": "arguments", "principal": "caller"}


class _Part(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _spelt(cls, data: Any, info: ValidationInfo) -> Any:
        """Other keys are ignored. But in a test, a slip would drop a check without a word."""
        for key in data if info.context == "test" and isinstance(data, dict) else ():
            near = get_close_matches(_ALSO_CALLED.get(key, str(key).lower()), cls.model_fields, 1, 0.8)
            if near and near[0] not in data:
                raise ValueError(f"there is no key {key!r}; write {near[0]!r}")
        return data


class _Lookup(_Part):
    tool: str
    arguments: str | dict[str, Any] = "{}"
    result: Any = None
    status: Status = Status.OK


class _Step(_Lookup, coerce_numbers_to_str=True):
    """A call, or what the user said."""

    user: str = ""
    expect: Status | None = None
    lookups: list[_Lookup] = []
    now: AwareDatetime | None = None

    @model_validator(mode="before")
    @classmethod
    def _said(cls, data: Any) -> Any:
        is_message = isinstance(data, dict) and "user" in data and "expect" not in data
        return {"tool": ""} | data if is_message else data


class _Conversation(_Part, coerce_numbers_to_str=True):
    id: Annotated[str, Field(min_length=1)] | None = None
    caller: str | dict[str, Any] = "anonymous"
    calls: list[_Step]
    lookups: list[_Lookup] = []
    now: AwareDatetime | None = None


def calls_in_file(
    path: Path, error_prefix: str | None = None, *, is_test: bool = False
) -> Iterator[PastCall]:
    """JSON Lines, JSON or YAML. A result that starts with `error_prefix` is an error that had no effect."""
    rows, at = read_rows(path), clock.moment()
    for number, row in enumerate([rows] if is_message(rows[0]) else rows, 1):
        conversation, caller = _read(f"{path}, entry {number}", row, is_test)
        scope, at = Scope(caller, conversation.id or f"entry {number}"), conversation.now or at
        lookups, said = conversation.lookups, []
        for place, step in enumerate(conversation.calls, 1):
            lookups, at = [*lookups, *step.lookups], step.now or at + timedelta(milliseconds=1)
            if not step.tool:
                said.append(message(scope, step.user))
                continue
            status = _status_of(step, error_prefix)
            known = status if step.expect is None else step.expect
            yield PastCall(
                f"{scope.id}#{place}",
                at,
                step.tool,
                step.arguments,
                caller,
                scope,
                status,
                step.result,
                lookups=[
                    PastLookup(e.tool, e.arguments, e.result, _status_of(e, error_prefix)) for e in lookups
                ],
                was=[known if known in REFUSED else HELD if known is Status.PENDING else ALLOWED],
                expect=step.expect,
                messages=said,
                is_caller_whole=is_test or isinstance(conversation.caller, dict),
                is_test=is_test,
            )
            said = []


def _read(where: str, row: Any, is_test: bool) -> tuple[_Conversation, Principal]:
    row = {"messages": row} if isinstance(row, list) else row
    try:
        if isinstance(row, dict) and "calls" not in row and "messages" in row:
            row = row | {"calls": steps_in(row["messages"])}
        conversation = _Conversation.model_validate(row, context="test" if is_test else None)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "the entry"
        why = fault["msg"].removeprefix("Value error, ")
        raise ToolcribError(f"{where}: {place}: {why}. Each entry is like {_EXAMPLE}.") from None
    except (TypeError, LookupError, AttributeError):
        raise ToolcribError(f"{where}: its messages are in neither OpenAI's form nor Anthropic's.") from None
    caller = conversation.caller
    return conversation, make(
        Principal, f"{where}: caller", caller if isinstance(caller, dict) else {"id": caller}
    )


def _status_of(step: _Lookup, error_prefix: str | None) -> Status:
    if "status" in step.model_fields_set:
        return step.status
    if error_prefix and isinstance(step.result, str) and step.result.startswith(error_prefix):
        return Status.ERROR
    # No handler runs, so a call that is expected to fail is taken to have.
    return step.expect if isinstance(step, _Step) and step.expect and step.expect in STARTED else Status.OK
