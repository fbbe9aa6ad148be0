"""Calls that were made under another policy, which may not have had them noted for `after`."""

from collections.abc import Collection

from toolcrib.base.calls import identity
from toolcrib.base.scope import Scope
from toolcrib.store.db.database import Session, among
from toolcrib.store.history import transcripts
from toolcrib.store.log.records import load_owner
from toolcrib.store.log.searching import Search

_IS_MADE = "lookup_for = '' AND status IN ('ok', 'running', 'unknown')"


def calls_in(
    session: Session, scope: Scope, tools: Collection[str], version: str, from_id: str
) -> set[tuple[str, str]]:
    """Each tool with a policy version other than this one.

    The records are searched only if the conversation has called one of the tools.
    """
    key = transcripts.key_of(scope)
    if {*transcripts.gaps_in(session, key), *transcripts.tools_in(session, key)}.isdisjoint(tools):
        return set()
    test = (f"(tool || '') {among(tools)} AND policy_version <> ? AND {_IS_MADE}", *tools, version)
    source, values = Search({"conversation": [scope.id]}, from_id, tests=[test]).best_source(session.database)
    rows = session.query(f"SELECT DISTINCT tool, policy_version, owner, principal, tenant {source}", *values)
    return {row[:2] for row in rows if identity(load_owner(*row[2:])) == identity(scope.owner)}
