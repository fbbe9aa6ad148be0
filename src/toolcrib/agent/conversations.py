"""Which conversation a run belongs to, and what it is told when that has gone on without it."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from toolcrib.agent.state import OpenCall, State
from toolcrib.base import reasons
from toolcrib.base.calls import ANONYMOUS, Principal, identity
from toolcrib.base.errors import ToolcribError
from toolcrib.base.scope import Scope, current_scope, scope_in_force
from toolcrib.engine.backend import Backend
from toolcrib.store.log.records import new_id
from toolcrib.tools.providers.formats.common import Json


class Origin(NamedTuple):
    owner: str
    conversation: str

    @classmethod
    def of(cls, scope: Scope) -> "Origin":
        return cls(identity(scope.owner), scope.id)


class Message(dict[str, Any]):
    """One of `Run.messages`. Each knows its conversation, so that a slice or a copy of the list does too."""

    origin: Origin


def messages_from(scope: Scope, messages: list[Json]) -> Iterator[Message]:
    origin = Origin.of(scope)
    for message in map(Message, messages):
        message.origin = origin
        yield message


def scope_to_start(run_id: str, caller: Principal, given: Scope | None, history: list[Any]) -> Scope:
    """A running handler's, the one given, the history's, an open `with` block's, or else a new one."""
    if given is None:
        here = current_scope()
        carried = next((each for each in _origins(history) if each.conversation), None)
        if here and here.id and carried in (None, Origin.of(here)):
            given = here
        elif carried:
            given = Scope(caller, carried.conversation).resumed_from(here, caller)
        else:  # Nothing says what such a history has read, so a new conversation would shed its labels.
            given = Scope(caller, "" if history else new_id())
    return scope_in_force(replace(given, run_id=run_id))


def scope_to_resume(run_id: str, state: State, given: Scope | None) -> Scope:
    """The run's own, even inside another conversation's handler. Only deps are taken from here."""
    here, caller = current_scope(), state.caller.principal()
    scope = state.scope(run_id).resumed_from(here, caller).resumed_from(given, caller)
    if here and here.is_same_conversation(scope):
        return replace(scope, within=here.within)
    return scope


def check_same_conversation(run_id: str, state: State, history: list[Any]) -> None:
    for _, carried in _origins(history):
        if carried and state.conversation and carried != state.conversation:
            raise ToolcribError(
                f"Run {run_id} belongs to conversation {state.conversation!r}, "
                f"and this history to {carried!r}."
            )


def foreign_messages(backend: Backend, scope: Scope, caller: Principal, history: list[Any]) -> list[Any]:
    """Those that are not known to be this conversation's. Raises if the policy would lose track of them."""
    own, problem = Origin.of(scope), ""
    for origin in _origins(history):
        if origin.owner != own.owner:
            problem = "are another caller's. Pass the same principal= as for the run that gave them"
        elif origin.conversation not in ("", own.conversation):
            problem = f"belong to conversation {origin.conversation!r}. Go on in that one, with its caller"
    if history and not problem and not scope.id and caller is ANONYMOUS:
        problem = (
            "come with neither a caller nor a conversation. Save run.conversation_id with them, and pass "
            "conversation=registry.conversation(id, principal=...)"
        )
    if problem and any(map(backend.needs_history, backend.served().values())):
        raise ToolcribError(
            f"The policy needs to know what came before, but the messages in history {problem}."
        )
    return [each for each in history if not (scope.id and isinstance(each, Message) and each.origin == own)]


def _origins(history: list[Any]) -> list[Origin]:
    return list(dict.fromkeys(each.origin for each in history if isinstance(each, Message)))


def late_results(calls: list[OpenCall]) -> str:
    """Each call already has its one result, `pending`. Rewriting that would spoil caches and signatures."""
    results = [
        {"tool": each.call.name, "id": each.result.id, "status": each.result.status, "text": each.result.text}
        | ({"media_left_out": len(each.result.media)} if each.result.media else {})
        for each in calls
    ]
    return str(reasons.CALLS_ENDED(results=json.dumps(results, ensure_ascii=False)))
