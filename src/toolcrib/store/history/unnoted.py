"""Calls that were made under another policy, which may not have had them noted for `after`."""

from collections.abc import Collection

from toolcrib.base.calls import identity
from toolcrib.base.scope import Scope
from toolcrib.store.db.database import Reader, among
from toolcrib.store.history import transcripts
from toolcrib.store.log.records import load_owner


def has_any(reader: Reader, scope: Scope, tools: Collection[str], policy_version: str) -> bool:
    """The records are searched only if the conversation has called one of them."""
    key = transcripts.key_of(scope)
    if {*transcripts.gaps_in(reader, key), *transcripts.tools_in(reader, key)}.isdisjoint(tools):
        return False
    rows = reader.query(
        "SELECT DISTINCT owner, principal, tenant FROM toolcrib_calls WHERE conversation = ?"
        f" AND (tool || '') {among(tools)} AND policy_version <> ? AND lookup_for = ''"
        " AND status IN ('ok', 'running', 'unknown')",
        *(scope.id, *tools, policy_version),
    )
    return any(identity(load_owner(*row)) == identity(scope.owner) for row in rows)
