"""`after` and `same`: finding the earlier call, and keeping this one for those that follow."""

import json
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from toolcrib.base.calls import identity
from toolcrib.base.decimals import Path, decimal_paths, with_decimals
from toolcrib.base.serialization import dump_json, load_json
from toolcrib.policy.candidate import Candidate
from toolcrib.policy.cel_values import MASKED_VALUE
from toolcrib.policy.conditions import value_at
from toolcrib.policy.coverage import Compiled, matches
from toolcrib.policy.entries import Entry, names_in
from toolcrib.store.db.database import Reader, digest
from toolcrib.store.history import conversations
from toolcrib.store.history.conversations import Claim, Kind, Search
from toolcrib.store.log.records import parsed
from toolcrib.tools.arguments.secrets import REDACTED
from toolcrib.tools.definitions.personal_data import KINDS

_OK, _UNSURE, _USED = Kind.OK.value, Kind.UNSURE.value, Kind.USED.value


class Missing(Enum):
    NEVER_MADE = auto()
    OUTDATED = auto()
    """A call has, or may have, changed things since the latest result."""
    UNDECIDED = auto()
    """A call that relied on the thing is running, or `unknown`."""


class Read(NamedTuple):
    search: Search
    entry: conversations.Entry | None
    """None if no such call has been made, which a rule may go by too."""

    def is_outdated(self, reader: Reader) -> bool:
        if self.entry is None:
            return conversations.was_made(reader, self.search)
        return conversations.is_outdated(reader, self.search, self.entry)


class Trace(NamedTuple):
    """What a call leaves in the log."""

    call_id: str
    conversation: str
    subjects: Sequence[str]
    things: Sequence[str]
    """Those that it relies on."""
    arguments: str
    """Empty if no condition reads this tool's calls."""
    decimals: Sequence[Path]
    is_lasting: int

    def claims(self, lease: str) -> list[Claim]:
        own = [Claim(self.call_id, each, self.conversation, _UNSURE, lease) for each in self.subjects]
        return own + [Claim(self.call_id, each, "", _USED, lease) for each in self.things]

    def read(
        self, now: float, began: int, result: str, decimals: Iterable[Path]
    ) -> list[conversations.Entry]:
        contents = ("", "", "")
        if self.arguments:
            paths = [*_shown("args", self.decimals, self.arguments), *_shown("result", decimals, result)]
            contents = (self.arguments, result, json.dumps(paths) if paths else "")
        return [
            conversations.Entry(
                each, self.conversation, self.call_id, _OK, now, began, *contents, is_lasting=self.is_lasting
            )
            for each in self.subjects
        ]

    def no_read(self, now: float, kind: Kind) -> list[conversations.Entry]:
        return [
            conversations.Entry(
                each, self.conversation, self.call_id, kind.value, now, is_lasting=self.is_lasting
            )
            for each in self.subjects
        ]

    def used_up(self, now: float) -> list[conversations.Entry]:
        return [conversations.Entry(each, "", self.call_id, _USED, now) for each in self.things]


def find(reader: Reader, call: Candidate, entry: Compiled[Entry]) -> Read | Missing:
    if (thing := thing_of(call, entry.same, call.scope.owner.tenant)) is None:
        return Missing.NEVER_MADE
    subjects = [each for tool in entry.after if (each := _subject(call, tool, entry.same))]
    own_calls = (call.id, *call.scope.enclosing_ids())
    search = Search(subjects, call.scope.id, call.remembered_since, thing, own_calls)
    read = Read(search, last := conversations.latest(reader, search))
    is_usable = not last or (
        last.kind == Kind.OK and not (last.touched_by and _was_relied_on(call, entry, last))
    )
    if is_usable and not read.is_outdated(reader):
        return read
    return Missing.UNDECIDED if conversations.is_undecided(reader, search) else Missing.OUTDATED


def _was_relied_on(call: Candidate, entry: Compiled[Entry], read: conversations.Entry) -> bool:
    """Release 0.2 did not note that, so today's policy stands in for its own."""
    policy = call.coverage.policy
    alike = [each for each in (*policy.require, *policy.rules) if set(names_in(each.same)) == set(entry.same)]
    tools = json.loads(read.touched_by)
    return entry.may_rely and any(
        matches(each, tool, names_in(each.label)) for each in alike for tool in tools
    )


def trace_of(call: Candidate, things: Sequence[str]) -> Trace | None:
    coverage = call.coverage
    subjects = [each for same in coverage.sames if (each := _subject(call, call.tool.name, same))]
    if not subjects or not coverage.is_read:
        return (
            Trace(call.id, call.scope.id, subjects, things, "", (), int(coverage.is_lasting))
            if subjects or things
            else None
        )
    decimals = (
        [] if call.facts.args is call.arguments else list(decimal_paths(call.facts.args, lambda value: value))
    )
    return Trace(
        call.id, call.scope.id, subjects, things, dump_json(call.masked()), decimals, int(coverage.is_lasting)
    )


def thing_of(call: Candidate, same: Sequence[str], tenant: str | None) -> str | None:
    """What a read with these arguments is about: empty with no `same`, and None if one is missing."""
    try:
        values = {name: value_at(call.facts.args, name) for name in same}
    except (LookupError, TypeError):
        return None
    return conversations.thing(tenant, values) if same else ""


def contents(entry: conversations.Entry, masks: Iterable[str]) -> tuple[Any, Any]:
    """Its arguments and its result.

    A mask equals no real value, so `!=` would always hold. Whatever holds one cannot be read at all.
    """
    marks = [REDACTED, "[Left out:", *(f"[{name}]" for name in (*KINDS, "masked", *masks))]

    def is_masked(text: str) -> bool:
        return "[" in text and any(mark in text for mark in marks)

    def hidden(value: Any) -> Any:
        if isinstance(value, dict):
            return MASKED_VALUE if any(map(is_masked, value)) else {k: hidden(v) for k, v in value.items()}
        if isinstance(value, list):
            return list(map(hidden, value))
        return MASKED_VALUE if isinstance(value, str) and is_masked(value) else value

    data = {"args": load_json(entry.arguments), "result": parsed(entry.result)}
    data = with_decimals(data, json.loads(entry.decimals or "[]"))
    if any("\\u" in text or is_masked(text) for text in (entry.arguments, entry.result)):
        data = hidden(data)
    return data["args"], data["result"]


def _shown(root: str, paths: Iterable[Path], text: str) -> list[Path]:
    """A key that the masked text lacks may be a secret."""
    if not (paths := list(paths)):
        return []
    hidden = {
        key
        for key in {step for path in paths for step in path}
        if isinstance(key, str) and dump_json(key) not in text
    }
    return [(root, *path) for path in paths if hidden.isdisjoint(path)]


def _subject(call: Candidate, tool: str, same: Sequence[str]) -> str | None:
    """Unlike a thing, it takes values as they are: a read of `a7` may be no read of `A7`."""
    values = call.values(same)
    return None if values is None else digest(identity(call.scope.owner), tool, values)
