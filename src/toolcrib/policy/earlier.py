"""`after` and `same`: finding the earlier call, and keeping this one for those that follow."""

import json
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from toolcrib.base import reasons
from toolcrib.base.calls import RiskLevel, identity
from toolcrib.base.decimals import Path, decimal_paths, with_decimals
from toolcrib.base.messages import Reason
from toolcrib.base.serialization import dump_json, load_json
from toolcrib.policy.candidate import Candidate
from toolcrib.policy.cel.values import MASKED_VALUE, Unreadable
from toolcrib.policy.conditions import value_at
from toolcrib.policy.coverage import Compiled, covers, matches
from toolcrib.policy.entries import Entry, Rule, names_in
from toolcrib.store.db.database import Reader, digest
from toolcrib.store.history import conversations, transcripts
from toolcrib.store.history.conversations import Claim, Kind, Search
from toolcrib.store.history.transcripts import Line
from toolcrib.store.log.records import parsed
from toolcrib.tools.arguments.secrets import REDACTED
from toolcrib.tools.definitions.personal_data import KINDS

_OK, _UNSURE, _USED = Kind.OK.value, Kind.UNSURE.value, Kind.USED.value
UNKNOWN_RESULT = dump_json(REDACTED)
"""For one that was too long to keep, or that nobody saw."""


class Missing(Enum):
    NEVER_MADE = auto()
    OUTDATED = auto()
    """A call has, or may have, changed things since the latest result."""
    UNDECIDED = auto()
    """A call that relied on the thing is running, or `unknown`."""


_WHY = {
    Missing.NEVER_MADE: reasons.CALL_FIRST,
    Missing.OUTDATED: reasons.CALL_AGAIN,
    Missing.UNDECIDED: reasons.THING_UNDECIDED,
}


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
    line: Line | None
    """In its conversation's transcript, as it is while the call runs."""

    def claims(self, lease: str) -> list[Claim]:
        own = [Claim(self.call_id, each, self.conversation, _UNSURE, lease) for each in self.subjects]
        return own + [Claim(self.call_id, each, "", _USED, lease) for each in self.things]

    def read(
        self, now: float, began: int, result: str, decimals: Iterable[Path]
    ) -> list[conversations.Entry]:
        contents = ("", "", "")
        if self.arguments and self.subjects:
            contents = (self.arguments, result, self._paths(result, decimals))
        return [
            conversations.Entry(
                each, self.conversation, self.call_id, _OK, now, began, *contents, is_lasting=self.is_lasting
            )
            for each in self.subjects
        ]

    def said(self, result: str, decimals: Iterable[Path]) -> Line | None:
        """Its line once it has ended. `result` is JSON, or `FAILED`."""
        return self.line and self.line._replace(
            is_open=0, result=result, decimals=self._paths(result, decimals)
        )

    def _paths(self, result: str, decimals: Iterable[Path]) -> str:
        paths = [*self.decimals, *shown_paths(decimals, result, "result")]
        return json.dumps(paths) if paths else ""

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


def why_missing(call: Candidate, entry: Compiled[Entry], missing: Missing) -> Reason:
    """It never tells the model to call a tool that changes things."""
    if call.values(entry.same) is None:
        return reasons.ARGUMENT_NEEDED(names=", ".join(entry.same))
    values = reasons.WITH_VALUES(values=call.described(entry.same)) if entry.same else ""
    if tools := _reading(call, entry.after):
        return _WHY[missing](tools=" or ".join(tools), values=values)
    return (reasons.STEP_MISSING if missing is Missing.NEVER_MADE else reasons.STEP_OUTDATED)(values=values)


def was_never_made(why: Reason) -> bool:
    return reasons.CALL_FIRST.matches(why) or reasons.STEP_MISSING.matches(why)


def _reading(call: Candidate, names: Sequence[str]) -> list[str]:
    """Those that are `read_only`; or else those of low risk that need no earlier call themselves."""
    policy = call.coverage.compiled
    tools = list(filter(None, map(policy.find_tool, names)))
    guards = [each.entry for each in policy.entries if each.after and not isinstance(each.entry, Rule)]
    return [tool.name for tool in tools if tool.spec.options.read_only] or [
        tool.name for tool in tools if tool.risk is RiskLevel.LOW and not any(covers(e, tool) for e in guards)
    ]


def trace_of(call: Candidate, things: Sequence[str]) -> Trace | None:
    subjects = [each for same in call.coverage.sames if (each := _subject(call, call.tool.name, same))]
    return trace_with(call, subjects, things, is_kept=call.coverage.is_kept and bool(call.scope.id))


def trace_with(
    call: Candidate, subjects: Sequence[str], things: Sequence[str], *, is_kept: bool
) -> Trace | None:
    if not (subjects or things or is_kept):
        return None
    coverage, arguments, decimals, line = call.coverage, "", list[Path](), None
    if is_kept or (subjects and coverage.is_read):
        arguments = dump_json(call.masked())
        if call.args is not call.arguments:
            known = {name: each for name, each in call.args.items() if type(each) is not Unreadable}
            decimals += decimal_paths(known, lambda value: value)
        decimals = shown_paths(decimals, arguments, "args")
    if is_kept:
        key = transcripts.key_of(call.scope)
        line = Line(
            key, call.tool.name, call.id, call.now, arguments, UNKNOWN_RESULT, json.dumps(decimals), 1
        )
    return Trace(
        call.id, call.scope.id, subjects, things, arguments, decimals, int(coverage.is_lasting), line
    )


def thing_of(call: Candidate, same: Sequence[str], tenant: str | None) -> str | None:
    """What a read with these arguments is about: empty with no `same`, and None if one is missing."""
    try:
        values = {name: value_at(call.args, name) for name in same}
    except (LookupError, TypeError):
        return None
    return conversations.thing(tenant, values) if same else ""


def contents(arguments: str, result: str, decimals: str, masks: Iterable[str]) -> tuple[Any, Any]:
    """A call's arguments and its result, from their stored forms."""
    data = with_decimals(
        {"args": load_json(arguments), "result": parsed(result)}, json.loads(decimals or "[]")
    )
    data = without_masks(data, arguments + result, masks)
    return data["args"], data["result"]


def as_data(text: str) -> Any:
    """A result that is text, for `lookup` and `calls`. "12345" may well be an id, so it stays text."""
    return data if isinstance(data := parsed(text), dict | list) else text


def without_masks(data: Any, text: str, masks: Iterable[str], unreadable: Any = MASKED_VALUE) -> Any:
    """A mask equals no real value, so `!=` would always hold. Whatever holds one cannot be read at all."""
    marks = [REDACTED, "[Left out:", *(f"[{name}]" for name in (*KINDS, "masked", *masks))]

    def is_masked(text: str) -> bool:
        return "[" in text and any(mark in text for mark in marks)

    def hidden(value: Any) -> Any:
        if isinstance(value, dict):
            return unreadable if any(map(is_masked, value)) else {k: hidden(v) for k, v in value.items()}
        if isinstance(value, list):
            return list(map(hidden, value))
        return unreadable if isinstance(value, str) and is_masked(value) else value

    return hidden(data) if "\\u" in text or is_masked(text) else data


def shown_paths(paths: Iterable[Path], text: str, *root: str) -> list[Path]:
    """A key that the masked text lacks may be a secret."""
    if not (paths := list(paths)):
        return []
    hidden = {
        key
        for key in {step for path in paths for step in path}
        if isinstance(key, str) and dump_json(key) not in text
    }
    return [(*root, *path) for path in paths if hidden.isdisjoint(path)]


def _subject(call: Candidate, tool: str, same: Sequence[str]) -> str | None:
    """Unlike a thing, it takes values as they are: a read of `a7` may be no read of `A7`."""
    values = call.values(same)
    return None if values is None else digest(identity(call.scope.owner), tool, values)
