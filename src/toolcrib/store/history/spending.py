"""What quotas count.

A *spend* says what one call spent, whatever the policy was. A *measure* is one way of adding spends up, and
has a *counter* for each key. A *charge* is one spend's part in one counter, until it expires. Counters can be
rebuilt from the spends, which is why editing a quota resets nothing.

Whoever writes a counter holds its lock, and shares `LOCK`. Whoever builds a measure holds `LOCK` alone.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce
from typing import NamedTuple

from toolcrib.base.decimals import EXACT
from toolcrib.base.serialization import dump_json, load_json
from toolcrib.store.db.database import Reader, Row, Session, among

LOCK = "quotas"
MOST_LISTED = 1000
"""Of one quota's counters, for a person to look through."""
_FOREVER = 1e12
_PAGE = 1000
_SPEND = ("call_id", "at", "tool", "details")
_TOTAL = ("counter", "total", "as_of", "behind_since")
_CHARGE = ("call_id", "counter", "expires", "amount")
_REPLACE = (
    "ON CONFLICT (counter) DO UPDATE"
    " SET total = excluded.total, as_of = excluded.as_of, behind_since = excluded.behind_since"
)


class Spend(NamedTuple):
    call_id: str
    at: float
    tool: str
    labels: Sequence[str]
    """The tool's."""
    names: Sequence[str]
    """Of the named quotas that covered it."""
    unseen: Sequence[str]
    """Labels that its conversation is known not to have taken."""
    keys: Mapping[str, str]
    """Hashes, by `per`."""
    amounts: Mapping[str, str]
    """By `sum`, which is empty for a count."""
    former: Mapping[str, str]
    """If release 0.2 counted it: the amounts, by that release's names for the counters."""


@dataclass(slots=True)
class Counter:
    """It never runs backwards. A clock that is behind it counts what had not expired by that clock."""

    name: str
    seconds: float | None
    total: Decimal = Decimal(0)
    """Of the charges that expire after `as_of`."""
    as_of: float = 0
    behind_since: float = 0
    """When a clock was first found to be behind `as_of`, by that clock."""
    spent: Decimal = Decimal(0)
    """By the clock of whoever loaded it."""
    is_changed: bool = False

    def charge(self, call_id: str, amount: Decimal) -> Row:
        self.total, self.spent = EXACT.add(self.total, amount), EXACT.add(self.spent, amount)
        self.is_changed = True
        return call_id, self.name, self.as_of + (self.seconds or _FOREVER), str(amount)


def total(amounts: Iterable[Decimal]) -> Decimal:
    return reduce(EXACT.add, amounts, Decimal(0))


def load(reader: Reader, windows: Mapping[str, float | None], now: float) -> dict[str, Counter]:
    """These counters, given with the seconds of their windows, brought up to `now`."""
    counters = {name: Counter(name, seconds, as_of=now) for name, seconds in windows.items()}
    rows = reader.query(
        "SELECT t.counter, total, as_of, behind_since, amount FROM toolcrib_totals t"
        " LEFT JOIN toolcrib_charges c ON c.counter = t.counter"
        " AND expires > CASE WHEN as_of < ? THEN as_of ELSE ? END"
        " AND expires <= CASE WHEN as_of < ? THEN ? ELSE as_of END"
        f" WHERE t.counter {among(counters)}",
        *(now, now, now, now, *counters),
    )
    between: dict[Row, list[Decimal]] = {}
    for row in rows:
        between.setdefault(row[:4], []).extend([Decimal(row[4])] if row[4] else ())
    for (name, stored, as_of, behind_since), amounts in between.items():
        counter = counters[name]
        if now >= as_of:
            counter.total = counter.spent = EXACT.subtract(Decimal(stored), total(amounts))
            counter.is_changed = bool(amounts or behind_since)
        else:
            counter.total, counter.as_of = Decimal(stored), as_of
            counter.spent, counter.is_changed = total([counter.total, *amounts]), True
            counter.behind_since = min(behind_since or now, now)
    return counters


def catch_up(session: Session, counter: Counter, now: float) -> None:
    """If a clock stays behind for a whole window, it was the other that was wrong.

    Each charge is then dated by its call's own clock, or if that is still ahead, by when that was noticed.
    """
    if counter.seconds and counter.behind_since and now - counter.behind_since >= counter.seconds:
        own = "SELECT at FROM toolcrib_spends s WHERE s.call_id = toolcrib_charges.call_id AND at <= ?"
        rows = session.query(
            f"UPDATE toolcrib_charges SET expires = ? + coalesce(({own}), ?)"
            " WHERE counter = ? AND expires > ? RETURNING expires, amount",
            *(counter.seconds, now, counter.behind_since, counter.name, now),
        )
        counter.total = counter.spent = total(Decimal(amount) for expires, amount in rows if expires > now)
        counter.as_of, counter.behind_since = now, 0


def save(
    session: Session, spends: Sequence[Spend], charges: Sequence[Row], counters: Iterable[Counter]
) -> None:
    session.insert_rows("toolcrib_spends", _SPEND, [(*each[:3], dump_json(each[3:])) for each in spends])
    session.insert_rows("toolcrib_charges", _CHARGE, charges)
    changed = [(c.name, str(c.total), c.as_of, c.behind_since) for c in counters if c.is_changed]
    session.insert_rows("toolcrib_totals", _TOTAL, changed, _REPLACE)


def fill(
    session: Session, seconds: float | None, parts: Iterable[tuple[str, Spend, Decimal]], now: float
) -> None:
    """Make the counters of a new measure, from each spend's part in each."""
    counters: dict[str, Counter] = {}
    charges = []
    for name, spend, amount in parts:
        counter = counters.get(name) or counters.setdefault(name, Counter(name, seconds, as_of=now))
        counter.as_of, counter.is_changed = max(counter.as_of, spend.at), True
        charges.append((spend.call_id, name, spend.at + (seconds or _FOREVER), str(amount)))
    for _, name, expires, text in charges:
        if expires > (counter := counters[name]).as_of:
            counter.total = EXACT.add(counter.total, Decimal(text))
    save(session, (), charges, counters.values())


def spends_since(reader: Reader, since: float) -> Iterator[list[Spend]]:
    sql = f"SELECT {', '.join(_SPEND)} FROM toolcrib_spends WHERE call_id > ? AND at > ? ORDER BY call_id"
    after = ""
    while rows := reader.query(f"{sql} LIMIT {_PAGE}", after, since):
        yield [Spend(*row[:3], *load_json(row[3])) for row in rows]
        after = rows[-1][0]


def has_spent(reader: Reader, call_id: str) -> bool:
    return bool(reader.query("SELECT 1 FROM toolcrib_spends WHERE call_id = ?", call_id))


def charges_of(reader: Reader, call_id: str, now: float) -> dict[str, Decimal]:
    """Those that still count, by counter."""
    sql = "SELECT counter, amount FROM toolcrib_charges WHERE call_id = ? AND expires > ?"
    return {name: Decimal(amount) for name, amount in reader.query(sql, call_id, now)}


def next_to_expire(
    reader: Reader, names: Sequence[str], now: float, limit: int
) -> list[tuple[float, Decimal]]:
    sql = "SELECT expires, amount FROM toolcrib_charges WHERE counter = ? AND expires > ?"
    rows = [
        row for name in names for row in reader.query(f"{sql} ORDER BY expires LIMIT ?", name, now, limit)
    ]
    return [(expires, Decimal(amount)) for expires, amount in sorted(rows)[:limit]]


def most_charged(reader: Reader, prefix: str, now: float) -> dict[str, str]:
    """`last_charged`, for the fullest of the counters whose names start so."""
    rows = reader.query(
        "SELECT counter FROM toolcrib_totals t WHERE counter >= ? AND counter < ?"
        " AND EXISTS (SELECT 1 FROM toolcrib_charges c WHERE c.counter = t.counter AND expires > ?)"
        " ORDER BY CAST(total AS DOUBLE PRECISION) DESC, as_of DESC LIMIT ?",
        *(prefix, f"{prefix}~", now, MOST_LISTED),
    )
    return last_charged(reader, [name for (name,) in rows], now)


def last_charged(reader: Reader, names: Collection[str], now: float) -> dict[str, str]:
    """For each of these counters that still holds something, the call that added to it last."""
    sql = (
        "SELECT counter, (SELECT call_id FROM toolcrib_charges c WHERE c.counter = t.counter AND expires > ?"
        f" ORDER BY expires DESC, call_id DESC LIMIT 1) FROM toolcrib_totals t WHERE counter {among(names)}"
    )
    return {name: id for name, id in reader.query(sql, now, *names) if id} if names else {}


def counters_of(reader: Reader, call_ids: Collection[str]) -> list[str]:
    sql = f"SELECT counter FROM toolcrib_charges WHERE call_id {among(call_ids)}"
    return [name for (name,) in reader.query(sql, *call_ids)] if call_ids else []


def give_back(session: Session, call_ids: Collection[str]) -> None:
    """As if these calls had spent nothing."""
    session.lock_shared(LOCK)
    session.lock(*counters_of(session, call_ids))
    session.execute(f"DELETE FROM toolcrib_spends WHERE call_id {among(call_ids)}", *call_ids)
    _uncharge(session, f"call_id {among(call_ids)}", *call_ids)


def prune(session: Session, after: str, before: float) -> str:
    """Drop what expired `before`, for a page of calls. Returns the last of their ids, or "" at the end."""
    sql = "SELECT call_id FROM toolcrib_spends WHERE call_id > ? AND at < ? ORDER BY call_id LIMIT 200"
    if not (ids := [id for (id,) in session.query(sql, after, before)]):
        return ""
    session.lock_shared(LOCK)
    session.lock(*counters_of(session, ids))
    names = _uncharge(session, f"call_id {among(ids)} AND expires < ?", *ids, before)
    for table, key, values in (("toolcrib_spends", "call_id", ids), ("toolcrib_totals", "counter", names)):
        is_charged = f"EXISTS (SELECT 1 FROM toolcrib_charges c WHERE c.{key} = {table}.{key})"
        # A spend of release 0.2 may belong to a quota that no call has met since.
        kept = " AND details LIKE '%{}]'" if key == "call_id" else ""
        if values:
            session.execute(
                f"DELETE FROM {table} WHERE {key} {among(values)} AND NOT {is_charged}{kept}", *values
            )
    return str(ids[-1])


def _uncharge(session: Session, where: str, *values: object) -> list[str]:
    """Delete these charges, take them out of their counters, and name those."""
    gone = defaultdict(list)
    sql = f"DELETE FROM toolcrib_charges WHERE {where} RETURNING counter, expires, amount"
    for name, expires, amount in session.query(sql, *values):
        gone[name].append((expires, Decimal(amount)))
    sql = f"SELECT {', '.join(_TOTAL)} FROM toolcrib_totals WHERE counter {among(gone)}"
    changed = [
        (name, str(EXACT.subtract(Decimal(stored), counted)), as_of, behind_since)
        for name, stored, as_of, behind_since in (session.query(sql, *gone) if gone else ())
        if (counted := total(amount for expires, amount in gone[name] if expires > as_of))
    ]
    session.insert_rows("toolcrib_totals", _TOTAL, changed, _REPLACE)
    return list(gone)


def carry_over(old: Reader, new: Session) -> None:
    """Each measure is dated so that it is built again from the spends of both stores."""
    new.lock(LOCK)
    for spends in spends_since(old, 0):
        rows = [(*each[:3], dump_json(each[3:])) for each in spends]
        new.insert_rows("toolcrib_spends", _SPEND, rows, "ON CONFLICT DO NOTHING")
        ids = [each.call_id for each in spends]  # Their charges keep them from being pruned meanwhile.
        sql = f"SELECT {', '.join(_CHARGE)} FROM toolcrib_charges WHERE call_id {among(ids)}"
        new.insert_rows("toolcrib_charges", _CHARGE, old.query(sql, *ids), "ON CONFLICT DO NOTHING")
    new.execute("UPDATE toolcrib_measures SET built_at = ?, id = id + 1", _FOREVER)
