"""Pydantic AI.

A resumed call comes with a bare yes, and call ids recur between runs. So each pause is noted in the metadata
of the response that made the call. A front end such as AG-UI drops that, so the store has the last note too.
"""

import json
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from pydantic_ai import ApprovalRequired, CallDeferred, ModelRetry, RunContext
from pydantic_ai.exceptions import RunCancelled, ToolFailed, UsageLimitExceeded
from pydantic_ai.messages import ModelResponse, ToolReturnPart

from toolcrib.api.relays.origins import is_made_up
from toolcrib.api.relays.pauses import FrameworkCall, Json, Pauses, Reply, digest, next_number
from toolcrib.base import reasons
from toolcrib.base.calls import Result, identity
from toolcrib.base.relay import Signal
from toolcrib.engine.call.direct import CallRefused
from toolcrib.store import runs
from toolcrib.store.calls.ticket import PAUSED_SECONDS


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
    """The handler asked, and not the policy."""
    was_approved: bool = False
    """The framework had a yes already, to a question that was not ours."""
    run_id: str | None = None
    """The response's."""


class AgentCall(FrameworkCall):
    framework = "Pydantic AI"

    def __init__(self, context: RunContext[Any]) -> None:
        super().__init__(context)
        self.pauses = True
        self._origin, self._call = digest(context.run_id, context.run_step), ""
        self._is_approved, self._asks_for_retry = context.tool_call_approved, False

    def count(self, what: str) -> int:
        return next_number(self.context, what)

    def digest_of(self, what: tuple[object, ...]) -> str:
        """With the call's id, which is not in the store, so that no secret can be guessed from a note."""
        return digest(self.context.tool_call_id, *what)

    async def last_pause(self, pauses: Pauses) -> Note | None:
        context = self.context
        return await load_note(context, context.tool_call_id, pauses) if context.tool_call_approved else None

    async def recall(self, what: tuple[object, ...], pauses: Pauses) -> tuple[str, Reply | None]:
        self._call, reply = self.digest_of(what), None
        if note := await self.last_pause(pauses):
            self._origin = note.origin or self._origin
            if not note.is_own:
                self._is_approved = note.was_approved
                reply = Reply(note.id, True) if note.call == self._call else None
        return digest(self._origin, self._call), reply

    async def pause(self, result: Result, request: Json | None, pauses: Pauses) -> None:
        context, response = self.context, last_response(self.context)[0]
        run_id = response.run_id if response else None
        note = Note(result.id, self._call, self._origin, not request, self._is_approved, run_id)._asdict()
        if response:
            notes = _notes(response) | {context.tool_call_id: note}
            response.metadata = (response.metadata or {}) | {"toolcrib": notes}
        name = _name_in_store(context, context.tool_call_id, pauses)
        save = partial(runs.save_note, pauses.backend.run_database, name, pauses.caller)
        await pauses.driver.call(save, json.dumps(note), PAUSED_SECONDS)
        if request:
            self.signal = paused = RunPaused(result)
            paused.metadata = request

    def for_handler(self, injected: Any) -> Any:
        """A yes to our question does not answer the handler's own."""
        if isinstance(injected, RunContext) and injected.tool_call_approved and not self._is_approved:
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


async def load_note(context: RunContext[Any], call_id: str, pauses: Pauses) -> Note | None:
    if (response := last_response(context)[0]) is None:
        return None
    if noted := _notes(response).get(call_id):
        return Note(**noted)
    name = _name_in_store(context, call_id, pauses)
    stored = await pauses.driver.call(runs.load_note, pauses.backend.run_database, name)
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


def _name_in_store(context: RunContext[Any], call_id: str, pauses: Pauses) -> str:
    """From what outlasts a front end: the call as the model made it, and a conversation that was named."""
    response, thread = last_response(context)[0], context.conversation_id or ""
    calls = [each for each in (response.tool_calls if response else ()) if each.tool_call_id == call_id]
    made = [(each.tool_name, each.args_as_dict()) for each in calls]
    return digest(identity(pauses.caller), "" if is_made_up(thread) else thread, call_id, made)
