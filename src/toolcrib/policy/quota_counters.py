"""The measures that a store keeps counters for.

Every process adds its spends to all of them, whatever its own policy is. So replicas with different
policies count each other's calls, and an edit that is undone finds its totals whole.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from toolcrib.base.calls import Principal
from toolcrib.base.scope import Scope
from toolcrib.policy.conditions import Arguments
from toolcrib.policy.coverage import matches
from toolcrib.policy.legacy_counters import legacy_counters
from toolcrib.policy.quotas import KEY_LENGTH, MOST_DIGITS, Measure, amount_in, key_of, keys_of
from toolcrib.store.db.database import Database, Reader, Session, among
from toolcrib.store.history import spending
from toolcrib.store.history.spending import Spend

SKEW_SECONDS = 60
"""A measure that was built later than this, by the clock, may lack spends that have not expired."""
_UNUSED_SECONDS = 24 * 3600
_EVERYTHING = Decimal(10) ** MOST_DIGITS


class BuiltMeasure(NamedTuple):
    id: int
    measure: Measure
    renamed: frozenset[str]
    """Tools that it no longer covers. Their past calls still count, as do an older replica's."""
    at: float
    has_gaps: bool
    """Some of its spends could not be given a key. Their counters are named by `gaps`."""

    def counts(self, spend: Spend, *, is_new: bool = False) -> bool:
        measure = self.measure
        was_covered = spend.tool in self.renamed and (not is_new or measure.name in spend.names)
        is_covered = was_covered or matches(measure, spend.tool, spend.labels)
        return is_covered and not (measure.seen and set(measure.seen).issubset(spend.unseen))

    def counter(self, key: str) -> str:
        return f"{self.id:010x}{key}"

    def gaps(self, caller: Principal, scope: Scope, arguments: Arguments) -> list[str]:
        """The other counters that count against this call."""
        if not self.has_gaps:
            return []
        names = (any_key(keys_of(caller, scope)), *legacy_counters(self.measure, caller, scope, arguments))
        return list(map(self.counter, names))


class Measures:
    """As they stood when they were read."""

    def __init__(self, checksum: object = None, built: Sequence[BuiltMeasure] = ()) -> None:
        self._checksum = checksum
        self._built = {each.measure: each for each in built}
        self._counting: dict[object, list[BuiltMeasure]] = {}

    def __len__(self) -> int:
        return len(self._built)

    def refreshed(self, reader: Reader) -> "Measures":
        checksum = reader.query("SELECT count(*), sum(id), sum(has_gaps) FROM toolcrib_measures")
        if checksum == self._checksum:
            return self
        rows = reader.query("SELECT id, definition, renamed, built_at, has_gaps FROM toolcrib_measures")
        built = [
            BuiltMeasure(id, _parsed(text), frozenset(json.loads(renamed)), *rest)
            for id, text, renamed, *rest in rows
        ]
        return Measures(checksum, built)

    def named(self, name: str) -> list[BuiltMeasure]:
        return [each for each in self._built.values() if name and each.measure.name == name]

    def get(self, measure: Measure, now: float) -> BuiltMeasure | None:
        built = self._built.get(measure)
        return built if built and built.at <= now + SKEW_SECONDS else None

    def counting(self, spend: Spend) -> list[BuiltMeasure]:
        kind = (spend.tool, tuple(spend.labels), tuple(spend.names), tuple(spend.unseen))
        if kind not in self._counting:
            self._counting[kind] = [each for each in self._built.values() if each.counts(spend, is_new=True)]
        return self._counting[kind]


def retire_others(database: Database, own: Collection[Measure], now: float) -> None:
    """Stop adding to those that no process has had for a day. Their counters go as their charges expire."""
    texts, unused = ["", *map(json.dumps, own)], now - _UNUSED_SECONDS
    with database.transaction(durable=False) as session:
        session.lock("measures")
        session.execute(
            f"UPDATE toolcrib_measures SET used_at = ? WHERE definition {among(texts)}", now, *texts
        )
        if session.query(
            "SELECT 1 FROM toolcrib_measures WHERE used_at < ?", unused
        ) and not session.try_lock(spending.LOCK):
            session.execute("DELETE FROM toolcrib_measures WHERE used_at < ?", unused)


def note_gap(session: Session, built: BuiltMeasure) -> None:
    session.execute("UPDATE toolcrib_measures SET has_gaps = 1 WHERE id = ?", built.id)


def is_key(name: str) -> bool:
    """As opposed to the name of a gap."""
    return len(name) in (0, KEY_LENGTH)


def any_key(keys: Mapping[str, str]) -> str:
    """For spending that counts against every key of its tenant."""
    return f"*{keys['tenant']}"


def share_of(
    measure: Measure, spend: Spend, arguments: Arguments, sums: Collection[str], *, is_whole: bool = True
) -> tuple[str, Decimal] | None:
    """The key that a spend counts against, and with how much. `sums` are those of its tool's quotas."""
    key = key_of(measure.per, spend.keys, arguments)
    if key is None and measure.per == "conversation":
        return None
    known = spend.amounts.get(measure.sum)
    if (amount := Decimal(known) if known else amount_in(arguments, measure.sum)) is None:
        # If its own sum is gone from the policy, this one has taken its place.
        replaced = [Decimal(text) for name, text in spend.amounts.items() if name and name not in sums]
        if not replaced and is_whole:
            return None
        amount = max(replaced, default=_EVERYTHING)
    return any_key(spend.keys) if key is None else key, amount


def _parsed(definition: str) -> Measure:
    return Measure._make(tuple(each) if isinstance(each, list) else each for each in json.loads(definition))
