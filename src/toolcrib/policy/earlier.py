"""`after` and `same`: finding the earlier call, and keeping this one for those that follow."""

import json
from collections.abc import Sequence

from toolcrib.calls import identity
from toolcrib.decimals import decimal_paths
from toolcrib.policy.candidate import Candidate
from toolcrib.policy.coverage import Compiled
from toolcrib.policy.entries import Entry
from toolcrib.store import earlier_calls
from toolcrib.store.database import Reader, Session, digest

NONE = ""
STALE = "?"
"""A call has, or may have, changed things since the latest result."""


def find(reader: Reader, call: Candidate, entry: Compiled[Entry]) -> str:
    """The id of the call that is `earlier`, or `NONE` or `STALE`."""
    subjects = [subject for tool in entry.after if (subject := _subject(call, tool, entry.same))]
    found = (
        earlier_calls.latest(reader, each, call.scope.id, call.remembered_since, call.id) for each in subjects
    )
    if (last := max(filter(None, found), default=None)) is None:
        return NONE
    overlaps = (earlier_calls.is_overlapped(reader, last, each, call.scope.id, call.id) for each in subjects)
    return last.id if last.is_ok and not any(overlaps) else STALE


def keep(session: Session, call: Candidate) -> None:
    arguments = json.dumps(call.masked())
    decimals = list(decimal_paths(call.facts.args, lambda value: value))
    for subject in filter(None, (_subject(call, call.tool.name, same) for same in call.coverage.sames)):
        earlier_calls.add(session, call.id, subject, call.scope.id, call.now, arguments, decimals)


def lock(session: Session, call: Candidate) -> None:
    session.lock(f"earlier {digest(identity(call.scope.owner))}")


def _subject(call: Candidate, tool: str, same: Sequence[str]) -> str | None:
    values = call.values(same)
    return None if values is None else digest(identity(call.scope.owner), tool, values)
