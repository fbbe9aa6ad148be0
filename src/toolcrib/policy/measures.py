"""The measures that a store keeps counters for, and building one from what was spent.

Every process adds its spends to all of them, whatever its own policy is. So replicas with different
policies count each other's calls, and an edit that is undone finds its totals whole.
"""

import json
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from toolcrib.base.calls import Principal
from toolcrib.base.scope import Scope
from toolcrib.policy.conditions import Arguments
from toolcrib.policy.former_counters import former_counters
from toolcrib.policy.quotas import KEY_LENGTH, MOST_DIGITS, Measure, amount_in, key_of, keys_of
from toolcrib.store.db.database import Database, Reader, Session, among
from toolcrib.store.history import spending
from toolcrib.store.history.spending import Spend
from toolcrib.store.log.call_rows import read_rows
from toolcrib.store.log.records import CallRow
from toolcrib.tools.arguments.secrets import REDACTED

_SKEW_SECONDS = 60
"""A measure that was built later than this, by the clock, may lack spends that have not expired."""
_UNUSED_SECONDS = 24 * 3600
_EVERYTHING = Decimal(10) ** MOST_DIGITS


class Built(NamedTuple):
    id: int
    measure: Measure
    at: float
    has_gaps: bool
    """Some of its spends could not be given a key. Their counters are named by `gaps`."""

    def counter(self, key: str) -> str:
        return f"{self.id:010x}{key}"

    def gaps(self, caller: Principal, scope: Scope, arguments: Arguments) -> list[str]:
        """The other counters that count against this call."""
        if not self.has_gaps:
            return []
        names = (any_key(keys_of(caller, scope)), *former_counters(self.measure, caller, scope, arguments))
        return list(map(self.counter, names))


class Measures:
    """As they stood when they were read."""

    def __init__(self, checksum: object = None, built: Sequence[Built] = ()) -> None:
        self._checksum = checksum
        self._built = {each.measure: each for each in built}
        self._counting: dict[object, list[Built]] = {}

    def __len__(self) -> int:
        return len(self._built)

    def refreshed(self, reader: Reader) -> "Measures":
        checksum = reader.query("SELECT count(*), sum(id), sum(has_gaps) FROM toolcrib_measures")
        if checksum == self._checksum:
            return self
        rows = reader.query("SELECT id, definition, built_at, has_gaps FROM toolcrib_measures")
        return Measures(checksum, [Built(id, _parsed(text), at, bool(gaps)) for id, text, at, gaps in rows])

    def get(self, measure: Measure, now: float) -> Built | None:
        built = self._built.get(measure)
        return built if built and built.at <= now + _SKEW_SECONDS else None

    def counting(self, spend: Spend) -> list[Built]:
        kind = (spend.tool, tuple(spend.labels), tuple(spend.names), tuple(spend.unseen))
        if kind not in self._counting:
            self._counting[kind] = [each for each in self._built.values() if each.measure.counts(spend)]
        return self._counting[kind]


def build(database: Database, measure: Measure, sums: Collection[str], now: float) -> None:
    """`sums` are those of all the quotas that are now beside it."""
    with database.transaction(durable=False, unhurried=True) as session:
        session.lock(spending.LOCK)
        if not Measures().refreshed(session).get(measure, now):
            _build(session, measure, sums, now)


def _build(session: Session, measure: Measure, sums: Collection[str], now: float) -> None:
    built = Built(int.from_bytes(os.urandom(5)), measure, now, has_gaps=False)
    parts, has_gaps = [], False
    for page in spending.spends_since(
        session, now - measure.seconds - _SKEW_SECONDS if measure.seconds else 0
    ):
        spends = list(filter(measure.counts, page))
        records = read_rows(session, [each.call_id for each in spends if not _is_enough(each, measure)])
        for spend in spends:
            for key, amount in _shares(measure, spend, records.get(spend.call_id), sums):
                parts.append((built.counter(key), spend, amount))
                has_gaps |= not is_key(key)
    spending.fill(session, measure.seconds, parts, now)
    session.execute("DELETE FROM toolcrib_measures WHERE definition = ?", json.dumps(measure))
    sql = "INSERT INTO toolcrib_measures VALUES (?, ?, ?, ?, ?)"
    session.execute(sql, built.id, json.dumps(measure), now, now, int(has_gaps))


def retire_others(database: Database, own: Collection[Measure], now: float) -> None:
    """Stop adding to those that no process has had for a day. Their counters go as their charges expire."""
    texts = ["", *map(json.dumps, own)]
    with database.transaction(durable=False) as session:
        session.lock(spending.LOCK)
        session.execute(
            f"UPDATE toolcrib_measures SET used_at = ? WHERE definition {among(texts)}", now, *texts
        )
        session.execute("DELETE FROM toolcrib_measures WHERE used_at < ?", now - _UNUSED_SECONDS)


def note_gap(session: Session, built: Built) -> None:
    session.execute("UPDATE toolcrib_measures SET has_gaps = 1 WHERE id = ?", built.id)


def is_key(name: str) -> bool:
    """As opposed to the name of a gap."""
    return len(name) in (0, KEY_LENGTH)


def any_key(keys: Mapping[str, str]) -> str:
    """For spending that counts against every key of its tenant."""
    return f"*{keys['tenant']}"


def share_of(
    measure: Measure, spend: Spend, arguments: Arguments, sums: Collection[str]
) -> tuple[str, Decimal] | None:
    """The key that a spend counts against, and with how much."""
    key = key_of(measure.per, spend.keys, arguments)
    if key is None and measure.per == "conversation":
        return None
    known = spend.amounts.get(measure.sum)
    if (amount := Decimal(known) if known else amount_in(arguments, measure.sum)) is None:
        # If its own sum is gone from the policy, this one has taken its place.
        replaced = [
            Decimal(text) if name else None for name, text in spend.amounts.items() if name not in sums
        ]
        if not replaced:
            return None
        amount = max((each for each in replaced if each is not None), default=_EVERYTHING)
    return any_key(spend.keys) if key is None else key, amount


def _is_enough(spend: Spend, measure: Measure) -> bool:
    """Whether it can be counted without its call's record."""
    has_key = measure.per in spend.keys or not measure.per.startswith("args.")
    return not spend.former and has_key and measure.sum in ("", *spend.amounts)


def _shares(
    measure: Measure, spend: Spend, record: CallRow | None, sums: Collection[str]
) -> Iterator[tuple[str, Decimal]]:
    given = (record.effective_arguments() if record else None) or {}
    arguments = {name: value for name, value in given.items() if REDACTED not in str(value)}
    if spend.former and record:
        caller = Principal(record.principal, tenant=record.tenant or None)
        scope = Scope(record.conversation_owner(), record.conversation)
        spend = spend._replace(keys=keys_of(caller, scope))
        key = key_of(measure.per, spend.keys, arguments)
        for name in former_counters(measure, caller, scope, arguments):
            if name in spend.former and key is not None:
                yield key, Decimal(spend.former[name])
                return
        # It was counted in some other way: under a quota that has been edited since, or a masked value.
        if key is not None and not measure.seen and (share := share_of(measure, spend, arguments, sums)):
            yield share
    if spend.former:
        yield from ((name, Decimal(amount)) for name, amount in spend.former.items())
    elif share := share_of(measure, spend, arguments, sums):
        yield share


def _parsed(definition: str) -> Measure:
    return Measure._make(tuple(each) if isinstance(each, list) else each for each in json.loads(definition))
