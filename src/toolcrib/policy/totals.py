"""The quotas of some calls, within one transaction: their counters are locked, read and written together."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from math import ceil
from typing import NamedTuple

from toolcrib.base import reasons
from toolcrib.base.decimals import EXACT
from toolcrib.base.messages import Reason
from toolcrib.policy import quota_counters, rebuilding
from toolcrib.policy.coverage import CompiledPolicy
from toolcrib.policy.judgement import Judgement, Objection
from toolcrib.policy.quota_counters import BuiltMeasure, Measures
from toolcrib.policy.quotas import Charge, Measure, plain, spend_of
from toolcrib.store.db.database import Database, Row, Session
from toolcrib.store.history import spending
from toolcrib.store.history.spending import Counter, Spend

_READ = (16, 1000)
"""How many charges are looked through for the time at which enough is free again."""


class UnbuiltError(Exception):
    """A quota is new to the store. Build its measure in a transaction of its own, and try again."""

    def __init__(self, measure: Measure) -> None:
        self.measure = measure


class Bill(NamedTuple):
    """One call's part."""

    spend: Spend
    checks: Sequence[tuple[Charge, Sequence[str]]]
    """Each of its quotas, with the counters that hold what is spent of it."""
    shares: Sequence[tuple[BuiltMeasure, str, Decimal]]
    """What it adds to each counter."""
    windows: dict[str, float | None]
    """By the names of all those counters."""


def bill_for(judgement: Judgement, known: Measures, now: float) -> Bill:
    call, charges = judgement.call, judgement.charges
    sums = {each.entry.sum or "" for each in call.coverage.quotas}
    spend = spend_of(call, charges, call.coverage.dependencies.labels.difference(judgement.past.seen), now)
    checks, shares, own = [], [], {}
    windows: dict[str, float | None] = {}
    for charge in charges:
        if (built := known.get(charge.measure, now)) is None:
            raise UnbuiltError(charge.measure)
        names = [built.counter(charge.key), *built.gaps(call.caller, call.scope, call.args)]
        checks.append((charge, names))
        own[built.id] = charge.key, charge.amount
        windows |= dict.fromkeys(names, charge.measure.seconds)
    for built in known.counting(spend):
        if share := own.get(built.id) or quota_counters.share_of(built.measure, spend, call.args, sums):
            shares.append((built, *share))
            windows[built.counter(share[0])] = built.measure.seconds
    return Bill(spend, checks, shares, windows)


def checked(
    database: Database, policy: CompiledPolicy, judgement: Judgement, now: float, *, take: bool = False
) -> Judgement:
    """With its quotas' objections, for a call that is not being started. Only replay may `take`."""
    while judgement.charges and not judgement.refusal:
        try:
            bill = bill_for(judgement, Measures().refreshed(database), now)
        except UnbuiltError as error:
            rebuilding.build(database, error.measure, policy, now)
            continue
        with database.transaction(durable=False) as session:
            session.lock_shared(spending.LOCK)
            session.lock(*bill.windows)
            totals = Totals(session, [bill], now)
            judgement = judgement.with_objections(totals.shortfalls(bill))
            if take and not judgement.refusal:
                totals.take(bill)
            totals.save()
        break
    return judgement


class Totals:
    """The transaction holds the locks on these bills' counters."""

    def __init__(self, session: Session, bills: Iterable[Bill], now: float) -> None:
        self._session, self._now = session, now
        self._windows = {name: seconds for bill in bills for name, seconds in bill.windows.items()}
        self._credits: dict[str, dict[str, Decimal]] = {}
        self._load()

    def _load(self) -> None:
        session, windows, now = self._session, self._windows, self._now
        self._counters: dict[str, Counter] = spending.load(session, windows, now) if windows else {}
        for counter in self._counters.values():
            spending.catch_up(session, counter, now)
        self._spends: list[Spend] = []
        self._charges: list[Row] = []
        self._expiring: dict[object, list[tuple[float, Decimal]]] = {}

    def spent(self, names: Iterable[str]) -> Decimal:
        return spending.total(self._counters[name].spent for name in names)

    def credit(self, call_id: str) -> None:
        """For a call that starts again. What it spent stays spent, until its new bill takes the place."""
        self._credits[call_id] = spending.charges_of(self._session, call_id, self._now)

    def shortfalls(self, bill: Bill) -> list[Objection]:
        objections, own = [], self._credits.get(bill.spend.call_id)
        for charge, names in bill.checks:
            spent = self.spent(names)
            if own:
                spent = EXACT.subtract(spent, spending.total(own[name] for name in names if name in own))
            if charge.limit is not None and charge.amount > (left := EXACT.subtract(charge.limit, spent)):
                why = self._why(charge, charge.limit, left, names)
                objections.append(Objection(charge.quota, "rate_limited", why))
        return objections

    def take(self, bill: Bill) -> None:
        if self._credits.pop(bill.spend.call_id, None) is not None:
            self.save()
            spending.give_back(self._session, [bill.spend.call_id])
            self._load()
        for built, key, amount in bill.shares:
            counter = self._counters[built.counter(key)]
            self._charges.append(counter.charge(bill.spend.call_id, amount))
            if not built.has_gaps and not quota_counters.is_key(key):
                quota_counters.note_gap(self._session, built)
        self._spends.append(bill.spend)

    def save(self) -> None:
        spending.save(self._session, self._spends, self._charges, self._counters.values())

    def _why(self, charge: Charge, limit: Decimal, left: Decimal, names: Sequence[str]) -> Reason:
        until, seconds = reasons.NOT_RENEWED(), charge.measure.seconds
        if seconds and charge.amount <= limit:
            freed_at = self._freed_at(names, EXACT.subtract(charge.amount, left), seconds)
            moment = f"{datetime.fromtimestamp(ceil(freed_at), UTC):%Y-%m-%dT%H:%M:%SZ}"
            until = reasons.RENEWED_AT(time=moment, retry_seconds=ceil(freed_at - self._now))
        elif seconds:
            until = reasons.OVER_WHOLE_QUOTA()
        if message := charge.quota.entry.message:
            until = reasons.WITH_MESSAGE(why=until, message=message)
        # Its figures would show the lookup.
        if charge.quota.condition and charge.quota.condition.may_look_up:
            return reasons.OVER_QUOTA(entry=charge.quota.name, until=until)
        values = {
            "entry": charge.quota.name,
            "limit": plain(limit),
            "left": plain(max(left, Decimal(0))),
            "until": until,
        }
        summed = charge.measure.sum
        return reasons.QUOTA_SPENT(name=summed, **values) if summed else reasons.CALLS_SPENT(**values)

    def _freed_at(self, names: Sequence[str], missing: Decimal, seconds: float) -> float:
        latest = self._now + seconds  # By then all that is counted has gone.
        for limit in _READ:
            if (asked := (*names, limit)) not in self._expiring:
                self._expiring[asked] = spending.next_to_expire(self._session, names, self._now, limit)
            freed = Decimal(0)
            for expires, amount in self._expiring[asked]:
                if (freed := EXACT.add(freed, amount)) >= missing:
                    return min(expires, latest + seconds)
        return latest
