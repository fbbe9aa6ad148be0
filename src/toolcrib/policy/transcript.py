"""`calls` and `user_messages`: a conversation's transcript, as conditions read it."""

from bisect import bisect
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any

from toolcrib.base import clock
from toolcrib.base.misspelling import is_pattern
from toolcrib.base.scope import Scope
from toolcrib.base.serialization import dump_json, load_json
from toolcrib.policy.cel.values import MASKED_VALUE, UndecidedError, Unreadable
from toolcrib.policy.coverage import names_tool
from toolcrib.policy.stored_values import contents
from toolcrib.store.db.database import Reader, storable
from toolcrib.store.history import transcripts
from toolcrib.store.history.transcripts import EVERYTHING, FAILED, MESSAGES, Line
from toolcrib.store.log.records import new_id
from toolcrib.tools.arguments.secrets import REDACTED


class GapError(UndecidedError):
    pass


class Transcript:
    """The part that one call's entries can read, as it stood."""

    def __init__(
        self, reader: Reader, scope: Scope, wanted: Collection[str], own_id: str, masks: Iterable[str]
    ) -> None:
        self.key, self._wanted, self._own_id, self._masks = transcripts.key_of(scope), wanted, own_id, masks
        self._lines = self._read(reader, is_whole=True)
        self._gaps = transcripts.gaps_in(reader, self.key)  # Second, since pruning turns lines into gaps.
        self._calls: dict[Sequence[str], list[Any]] = {}

    def has_changed(self, reader: Reader) -> bool:
        now, then = self._read(reader, is_whole=False), self._lines
        return [(e.call_id, e.is_open) for e in now] != [(e.call_id, e.is_open) for e in then]

    def calls(self, tools: Sequence[str]) -> list[Any]:
        if tools not in self._calls:
            self._calls[tools] = [self._call(place) for place in self._places(tools)]
        return self._calls[tools]

    @cached_property
    def user_messages(self) -> list[Any]:
        """One from which a secret was taken cannot be read, or a model could blank any word of it."""
        texts = [load_json(self._lines[place].result) for place in self._places([MESSAGES])]
        return [MASKED_VALUE if REDACTED in text else text for text in texts]

    @property
    def texts(self) -> list[str]:
        return [line.arguments + line.result for line in self._lines if line.tool != MESSAGES]

    def _read(self, reader: Reader, *, is_whole: bool) -> list[Line]:
        tools = self._wanted
        if any(map(is_pattern, tools)):
            tools = [tool for tool in transcripts.tools_in(reader, self.key) if _is_among(tool, self._wanted)]
        return transcripts.lines_of(reader, self.key, tools, self._own_id, is_whole=is_whole)

    def _places(self, tools: Sequence[str]) -> list[int]:
        for tool in self._gaps:
            if tool == EVERYTHING or _is_among(tool, tools):
                what = {MESSAGES: "a user message", EVERYTHING: "some of it"}.get(tool, f"a call to {tool}")
                raise GapError(f"the conversation has a gap: {what} was not kept, or was pruned")
        places = [place for place, line in enumerate(self._lines) if _is_among(line.tool, tools)]
        for place in places:
            call = f"call {(line := self._lines[place]).call_id} to {line.tool}"
            if line.is_open:
                raise UndecidedError(f"{call} is running, or its outcome is unknown")
            if line.result == FAILED and self._is_in_this_turn(place):  # Or one yes could confirm two writes.
                raise UndecidedError(f"{call} failed since the user last spoke, and may have taken effect")
        return [place for place in places if self._lines[place].result != FAILED]

    def _is_in_this_turn(self, place: int) -> bool:
        """Never where the entries read no user messages, and so have no turns."""
        return MESSAGES in self._wanted and all(line.tool != MESSAGES for line in self._lines[place:])

    def _call(self, place: int) -> dict[str, Any]:
        line = self._lines[place]
        args, result = contents(line.arguments, line.result, line.decimals, self._masks)
        turn = bisect(self._turns, place) if isinstance(self._turns, list) else self._turns
        return {"tool": line.tool, "args": args, "result": result, "turn": turn}

    @cached_property
    def _turns(self) -> list[int] | Unreadable:
        if MESSAGES not in self._wanted:
            return Unreadable(UndecidedError, "`turn` counts user messages, so read user_messages too")
        try:
            return self._places([MESSAGES])
        except GapError as error:
            return Unreadable(GapError, str(error))


def message(scope: Scope, text: str) -> Line:
    return Line(
        transcripts.key_of(scope), MESSAGES, new_id(), clock.now(), result=dump_json(storable([text])[0])
    )


def _is_among(tool: str, wanted: Collection[str]) -> bool:
    return tool in wanted or (tool != MESSAGES and any(names_tool(each, tool) for each in wanted))
