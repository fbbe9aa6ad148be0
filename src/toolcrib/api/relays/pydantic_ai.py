"""Pydantic AI.

A resumed call comes with a bare yes, and call ids recur between runs. So each pause is noted in the metadata
of the response that made the call. A front end such as AG-UI drops that, so the store has the last note too.
"""

import json
from dataclasses import replace
from typing import Any, NamedTuple, cast

from pydantic_ai import ApprovalRequired, CallDeferred, ModelRetry, RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import RunCancelled, ToolFailed, UsageLimitExceeded
from pydantic_ai.messages import ModelResponse, ToolReturnPart

from toolcrib.api.relays.origins import is_made_up
from toolcrib.api.relays.pauses import FrameworkCall, Json, Pauses, Reply, next_number
from toolcrib.base import reasons
from toolcrib.base.calls import Result, identity
from toolcrib.base.relay import Signal
from toolcrib.engine.call.direct import CallRefused
from toolcrib.store import runs
from toolcrib.store.calls.ticket import PAUSED_SECONDS
from toolcrib.store.db.database import digest


class ToolRefused(CallRefused, ToolFailed):
    pass


class ToolRetried(CallRefused, ModelRetry):
    pass


class RunPaused(CallRefused, ApprovalRequired):  # type: ignore[misc]
    pass


class Note(NamedTuple):
    id: str
    call: str
    """A digest of the tool's name and arguments."""
    origin: str = ""
    """What its keys are made from."""
    is_own: bool = False
    """The next yes is for a question of the tool's own."""
    was_approved: bool = False
    """The framework had a yes already, to a question that was not ours."""
    run_id: str | None = None
    """The response's."""


class AgentCall(FrameworkCall):
    """The calls that one tool makes share its `RunContext`, and keep there what they have in common."""

    framework = "Pydantic AI"

    def __init__(self, context: RunContext[Any]) -> None:
        super().__init__(context)
        self.pauses, self._asks_for_retry = True, False
        self._response = response = last_response(context)[0]
        self._origin, self._call = digest(context.run_id, context.run_step), ""
        if response and response.run_id:  # This much is the same after any pause, even one that we never see.
            self._origin = digest(response.run_id, response.timestamp.timestamp())

    def count(self, what: str) -> int:
        return next_number(self.context, what)

    def digest_of(self, what: tuple[object, ...]) -> str:
        """With the call's id, which is not in the store, so that no secret can be guessed from a note."""
        return digest(self.context.tool_call_id, *what)

    async def last_pause(self, pauses: Pauses) -> Note | None:
        """A yes to our question is taken off the context, so that it answers none of the tool's own."""
        context, shared = self.context, vars(self.context)
        if context.tool_call_approved and (note := await load_note(context, context.tool_call_id, pauses)):
            note = shared.setdefault("toolcrib note", note)
            context.tool_call_approved = note.is_own or note.was_approved
        return cast(Note | None, shared.get("toolcrib note"))

    async def recall(self, what: tuple[object, ...], pauses: Pauses) -> tuple[str, Reply | None]:
        self._call, note = self.digest_of(what), await self.last_pause(pauses)
        self._origin = (note and note.origin) or self._origin
        reply = Reply(note.id, True) if note and not note.is_own and note.call == self._call else None
        return digest(self._origin, self._call), reply

    async def pause(self, result: Result, request: Json | None, pauses: Pauses) -> None:
        """Of calls that pause side by side, all raise the first one's signal, since only one is shown."""
        if request:
            self.signal = paused = RunPaused(result)
            paused.metadata = request
        own, is_approved = self.signal, self.context.tool_call_approved
        self.signal = vars(self.context).setdefault("toolcrib signal", own)
        if self.signal is own:
            run_id = self._response.run_id if self._response else None
            note = Note(result.id, self._call, self._origin, not request, is_approved, run_id)
            await self._save(note, pauses)

    async def answered(self, pauses: Pauses) -> None:
        if "toolcrib signal" not in (shared := vars(self.context)):
            await self._save(shared["toolcrib note"]._replace(is_own=True), pauses)

    async def _save(self, note: Note, pauses: Pauses) -> None:
        call_id = self.context.tool_call_id
        if response := self._response:
            notes = _notes(response) | {call_id: note._asdict()}
            response.metadata = (response.metadata or {}) | {"toolcrib": notes}
        names, text = _names_in_store(self.context, call_id, pauses), json.dumps(note._asdict())
        database = pauses.backend.run_database
        await pauses.driver.call(runs.save_note, database, names, pauses.caller, text, PAUSED_SECONDS)

    def for_handler(self, injected: Any) -> Any:
        """A tool set that wraps another gives it a copy of the context."""
        if isinstance(injected, RunContext) and injected.tool_call_approved > self.context.tool_call_approved:
            return replace(injected, tool_call_approved=False)
        return injected

    def raised(self, error: BaseException) -> Signal | None:
        self._asks_for_retry = isinstance(error, ModelRetry)
        # Those that end the run are failures too.
        if isinstance(error, ApprovalRequired | CallDeferred | RunCancelled | UsageLimitExceeded):
            self.signal = error
        if isinstance(error, ApprovalRequired):
            return Signal.PAUSE_BEFORE
        return Signal.DEFERRAL if isinstance(error, CallDeferred) else None

    def is_retry(self, result: Result) -> bool:
        return self._asks_for_retry and reasons.TOOL_ERROR.matches(result.reason)

    def refuse(self, result: Result, cause: Exception | None) -> Any:
        error = ToolRetried(result) if self.is_retry(result) else ToolRefused(result)
        error.message = result.text
        raise error from cause


def takes_deferred_calls(context: RunContext[Any]) -> bool:
    """Otherwise a pause would end the run with an error. A run's own `output_type` is not to be seen here."""
    handlers = {type(each).handle_deferred_tool_calls for each in context.capabilities.values()}
    schema = getattr(context.agent, "_output_schema", None)
    return bool(
        handlers - {AbstractCapability.handle_deferred_tool_calls}
        or not schema
        or schema.allows_deferred_tools
    )


async def load_note(context: RunContext[Any], call_id: str, pauses: Pauses) -> Note | None:
    if (response := last_response(context)[0]) is None:
        return None
    if noted := _notes(response).get(call_id):
        return Note(**noted)
    names = _names_in_store(context, call_id, pauses)
    stored = await pauses.driver.call(runs.load_note, pauses.backend.run_database, names)
    note = Note(**json.loads(stored)) if stored else None
    return note if note and response.run_id in (None, note.run_id) else None


def last_response(context: RunContext[Any]) -> tuple[ModelResponse | None, list[ToolReturnPart]]:
    """With the results that have followed it."""
    later: list[ToolReturnPart] = []
    for message in reversed(context.messages):
        if isinstance(message, ModelResponse):
            return message, later
        later += [part for part in message.parts if isinstance(part, ToolReturnPart)]
    return None, []


def _notes(response: ModelResponse) -> dict[str, Json]:
    return dict((response.metadata or {}).get("toolcrib", {}))


def _names_in_store(context: RunContext[Any], call_id: str, pauses: Pauses) -> list[str]:
    """From what outlasts a front end: the calls that the model made, and a conversation that was named."""
    calls = [call for each in context.messages if isinstance(each, ModelResponse) for call in each.tool_calls]
    made = [(each.tool_name, each.args_as_dict()) for each in calls if each.tool_call_id == call_id][-1:]
    thread = context.conversation_id or ""
    threads = [thread, ""] if is_made_up(thread) else [thread]
    return [digest(identity(pauses.caller), each, call_id, made, len(calls)) for each in threads]
