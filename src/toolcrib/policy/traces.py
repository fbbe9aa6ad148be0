"""What a call leaves in the store, for the conditions of later calls to read."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from toolcrib.base.decimals import Path, decimal_paths
from toolcrib.base.serialization import dump_json
from toolcrib.policy.after import subject_of
from toolcrib.policy.cel.values import Unreadable
from toolcrib.policy.proposed_call import ProposedCall
from toolcrib.policy.stored_values import UNKNOWN_RESULT, shown_paths
from toolcrib.store.history import conversations, transcripts
from toolcrib.store.history.conversations import Claim, Kind
from toolcrib.store.history.transcripts import Line

_OK, _UNSURE, _USED = Kind.OK.value, Kind.UNSURE.value, Kind.USED.value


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


def trace_of(call: ProposedCall, things: Sequence[str]) -> Trace | None:
    subjects = [each for same in call.coverage.sames if (each := subject_of(call, call.tool.name, same))]
    return trace_with(call, subjects, things, is_kept=call.coverage.is_kept and bool(call.scope.id))


def trace_with(
    call: ProposedCall, subjects: Sequence[str], things: Sequence[str], *, is_kept: bool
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
