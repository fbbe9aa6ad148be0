"""`after` and `same`: finding the earlier call, and keeping this one for those that follow."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from toolcrib.base.calls import identity
from toolcrib.base.decimals import decimal_paths
from toolcrib.policy.candidate import Candidate
from toolcrib.policy.cel_values import MASKED_VALUE
from toolcrib.policy.coverage import Compiled
from toolcrib.policy.entries import Entry
from toolcrib.policy.facts import Earlier
from toolcrib.store.db.database import Reader, Session, digest
from toolcrib.store.history import earlier_calls
from toolcrib.tools.arguments.secrets import REDACTED
from toolcrib.tools.definitions.personal_data import KINDS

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


def readable(contents: dict[str, Any], masks: Iterable[str]) -> Earlier:
    """A mask equals no real value, so `!=` would always hold. Whatever holds one cannot be read at all."""
    marks = [REDACTED, "[Left out:", *(f"[{name}]" for name in (*KINDS, "masked", *masks))]

    def is_masked(text: str) -> bool:
        return "[" in text and any(mark in text for mark in marks)

    def hidden(value: Any) -> Any:
        if isinstance(value, dict):
            return MASKED_VALUE if any(map(is_masked, value)) else {k: hidden(v) for k, v in value.items()}
        if isinstance(value, list):
            return list(map(hidden, value))
        return MASKED_VALUE if isinstance(value, str) and is_masked(value) else value

    has_any = is_masked(json.dumps(contents, ensure_ascii=False, default=str))
    return Earlier(**(hidden(contents) if has_any else contents))


def lock(session: Session, call: Candidate) -> None:
    session.lock(f"earlier {digest(identity(call.scope.owner))}")


def _subject(call: Candidate, tool: str, same: Sequence[str]) -> str | None:
    values = call.values(same)
    return None if values is None else digest(identity(call.scope.owner), tool, values)
