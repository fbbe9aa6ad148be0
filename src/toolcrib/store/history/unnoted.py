"""Calls that were made under another policy, which may not have had them noted for `after`."""

from collections.abc import Collection

from toolcrib.base.calls import identity
from toolcrib.base.scope import Scope
from toolcrib.store.db.database import Session, among
from toolcrib.store.history import transcripts
from toolcrib.store.log.records import load_owner
from toolcrib.store.log.searching import Search

_IS_MADE = "lookup_for = '' AND status IN ('ok', 'running', 'unknown')"
_HAS_NO_ENTRY = "NOT EXISTS (SELECT 1 FROM toolcrib_history WHERE call_id = toolcrib_calls.id)"


def has_any(session: Session, scope: Scope, tools: Collection[str], version: str, after_id: str = "") -> bool:
    """With `after_id`, only later calls that have no entry count. `version` is that of today's policy.

    The records are searched only if the conversation has called one of the tools.
    """
    key = transcripts.key_of(scope)
    if {*transcripts.gaps_in(session, key), *transcripts.tools_in(session, key)}.isdisjoint(tools):
        return False
    tests = [(f"(tool || '') {among(tools)} AND policy_version <> ? AND {_IS_MADE}", *tools, version)]
    tests += [(_HAS_NO_ENTRY,)] if after_id else []
    source, values = Search({"conversation": [scope.id]}, after_id, tests=tests).best_source(session.database)
    rows = session.query(f"SELECT DISTINCT owner, principal, tenant {source}", *values)
    return any(identity(load_owner(*row)) == identity(scope.owner) for row in rows)
