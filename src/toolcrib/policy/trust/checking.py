"""Which values a call's conversation does not trust."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

from toolcrib.base.serialization import load_json
from toolcrib.policy.proposed_call import ProposedCall
from toolcrib.policy.trust.echoes import Echoes
from toolcrib.policy.trust.keeping import name_of, source_of
from toolcrib.policy.trust.words import BLANK, is_whole, is_word, leaves
from toolcrib.store.db.database import Database
from toolcrib.store.history import transcripts, trusted
from toolcrib.tools.arguments.secrets import REDACTED

_PAGE, _MOST_SECRETS = 500, 20
_SEARCH_STEPS, _CHARS_PER_STEP = 2500, 500
"""So a search is never made on an event loop."""


class Trust:
    def __init__(self, call: ProposedCall, read: Callable[..., Any], spend: Callable[[int], object]) -> None:
        """`read` calls a function with the store, and any further arguments."""
        self._key = call.scope.id and transcripts.key_of(call.scope)
        self._find_tool, self._read, self._spend = call.coverage.compiled.find_tool, read, spend
        self._known: dict[str, bool] = {}
        self._unindexed: list[trusted.Row] | None = None

    def lacking(self, values: Sequence[Any]) -> list[Any]:
        """Of these texts and numbers."""
        if not self._key:
            return list(values)
        named = {name_of(each): each for each in values}
        new = [name for name in named if name not in self._known]
        for start in range(0, len(new), _PAGE):
            self._spend(50 + 10 * len(page := new[start : start + _PAGE]))
            rows = self._read(trusted.named, self._key, page)
            self._known |= {name: True for name, source in rows if self._stands(source)}
        for name in new:
            if name not in self._known:
                self._known[name] = any(self._has(row, named[name]) for row in self._texts(named[name]))
        return [value for name, value in named.items() if not self._known[name]]

    def _texts(self, value: Any) -> Iterator[trusted.Row]:
        """Those that may have it, though the index does not."""
        if self._unindexed is None:
            self._spend(_SEARCH_STEPS)
            self._unindexed = self._read(trusted.unindexed, self._key)
        if not isinstance(value, str) or is_word(value):
            return iter(self._unindexed)
        self._spend(_SEARCH_STEPS)
        return chain(self._read(trusted.texts_with, self._key, value), self._unindexed)

    def _has(self, row: trusted.Row, value: Any) -> bool:
        self._spend(len(row.text) // _CHARS_PER_STEP)
        is_there = self._stands(row.source) and is_whole(value, row.text)
        return is_there and not (row.arguments and value in Echoes(load_json(row.arguments)))

    def _stands(self, source: str) -> bool:
        tool = self._find_tool(source.rpartition(" ")[0]) if source else None
        return source == (source_of(tool) if tool else trusted.USER)


def forget_secrets(database: Database, call: ProposedCall) -> None:
    """The user may have typed one, or a trusted field may have given it, before it was known for one.

    One that was trusted stays so by its digest, since a call that waits is judged again.
    """
    secrets = {str(each) for _, each in set(leaves(call.arguments)) - set(leaves(call.masked()))}
    key, trust = (
        transcripts.key_of(call.scope),
        Trust(call, lambda read, *rest: read(database, *rest), lambda _: None),
    )
    for each in sorted(secrets, key=len, reverse=True)[:_MOST_SECRETS]:
        if trusted.is_written(database, key, each):
            if not trust.lacking([each]):
                trusted.add(database, [trusted.Row(key, name_of(each), trusted.USER, call.now)])
            trusted.replace(database, key, each, BLANK)
        transcripts.replace_in_messages(database, key, each, REDACTED)
