"""Which conversation a run belongs to, and what it is told when that has gone on without it."""

import json
from dataclasses import replace
from typing import Any

from toolcrib.agent.state import OpenCall, State
from toolcrib.agent.tools import History
from toolcrib.base import reasons
from toolcrib.base.calls import Principal, identity
from toolcrib.base.errors import ToolcribError
from toolcrib.base.scope import Scope, current_scope, scope_in_force
from toolcrib.store.log.records import new_id


def scope_to_start(run_id: str, caller: Principal, given: Scope | None, history: list[Any]) -> Scope:
    """A running handler's, the one given, the history's, an open `with` block's, or else a new one."""
    if given is None:
        here, carried = current_scope(), history.conversation_id if isinstance(history, History) else None
        if carried:
            given = Scope(caller, carried).resumed_from(here, caller)
        elif here and here.id:
            given = here
        else:  # Nothing says what such a history has read, so a new conversation would shed its labels.
            given = Scope(caller, "" if history or isinstance(history, History) else new_id())
    return scope_in_force(replace(given, run_id=run_id))


def scope_to_resume(run_id: str, state: State, given: Scope | None) -> Scope:
    """The run's own, even inside another conversation's handler. Only deps are taken from here."""
    here, caller = current_scope(), state.caller.principal()
    scope = state.scope(run_id).resumed_from(here, caller).resumed_from(given, caller)
    if here and (identity(here.owner), here.id) == (identity(scope.owner), scope.id):
        return replace(scope, within=here.within)
    return scope


def check_same_conversation(run_id: str, state: State, history: list[Any]) -> None:
    carried = history.conversation_id if isinstance(history, History) else None
    if carried and state.conversation and carried != state.conversation:
        raise ToolcribError(
            f"Run {run_id} belongs to conversation {state.conversation!r}, and this history to {carried!r}."
        )


def late_results(calls: list[OpenCall]) -> str:
    """Each call already has its one result, `pending`. Rewriting that would spoil caches and signatures."""
    results = [
        {"tool": each.call.name, "id": each.result.id, "status": each.result.status, "text": each.result.text}
        | ({"media_left_out": len(each.result.media)} if each.result.media else {})
        for each in calls
    ]
    return str(reasons.CALLS_ENDED(results=json.dumps(results, ensure_ascii=False)))
