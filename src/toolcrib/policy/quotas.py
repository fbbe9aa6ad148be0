"""What a call would spend, and whether its quotas have that left."""

from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal, InvalidOperation
from functools import partial
from itertools import product
from math import ceil, inf
from typing import NamedTuple

from toolcrib.base import reasons
from toolcrib.base.calls import Principal, identity
from toolcrib.base.durations import duration_seconds
from toolcrib.base.messages import Reason
from toolcrib.base.scope import Scope
from toolcrib.policy.candidate import Candidate, values_in
from toolcrib.policy.conditions import Arguments, value_at
from toolcrib.policy.coverage import Compiled, matches
from toolcrib.policy.entries import PER, Policy, Quota
from toolcrib.store.db.database import Reader, digest
from toolcrib.store.history import spending
from toolcrib.store.history.spending import EXACT

_MOST_DIGITS = 100
"""On either side of the point."""


class Charge(NamedTuple):
    quota: Compiled[Quota]
    amount: Decimal
    counter: str
    limit: Decimal | None = None
    """None if it could not be worked out, which only a quota that is not enforced lets pass."""


def charge_for(call: Candidate, quota: Compiled[Quota]) -> Charge | Reason:
    """With no limit yet; or why the call cannot be counted."""
    entry = quota.entry
    if (amount := Decimal(1) if entry.sum is None else _amount(call, entry.sum)) is None:
        return reasons.BAD_AMOUNT(name=entry.sum)
    if (counter := counter_of(quota, call.facts.caller, call.scope, call.facts.args)) is None:
        return reasons.ARGUMENT_NEEDED(names=entry.per.removeprefix("args."))
    return Charge(quota, amount, counter)


def amounts_by_counter(call: Candidate, charges: Iterable[Charge]) -> dict[str, Decimal]:
    """Also with no `seen`, and under every `per` that needs no argument, so that edits reset nothing."""
    amounts, facts = {}, call.facts
    for quota, amount, *_ in charges:
        for seen, per in product({quota.seen, ()}, {quota.entry.per, *PER, "owner"}):
            if counter := _counter(quota.entry.sum, seen, per, facts.caller, call.scope, facts.args):
                amounts[counter] = amount
    return amounts


def shortfall(reader: Reader, call: Candidate, charge: Charge) -> Reason | None:
    """Why the charge does not fit, or None if it does."""
    entry, limit = charge.quota.entry, charge.limit
    if limit is None:
        return None
    seconds = window_seconds(entry, call.coverage.policy, call.scope)
    since = max(0, call.now - seconds) if seconds else 0
    by_tool = spending.spent(reader, charge.counter, partial(matches, entry), since)
    left = EXACT.subtract(limit, spending.total(by_tool.values()))
    if charge.amount <= left:
        return None
    until = reasons.NOT_RENEWED()
    if seconds and charge.amount <= limit:
        missing = EXACT.subtract(charge.amount, left)
        freed_at = call.now  # If it takes more calls than were read, all that is counted has gone by then.
        for at, amount in spending.oldest(reader, charge.counter, by_tool, since):
            if (missing := EXACT.subtract(missing, amount)) <= 0:
                freed_at = at
                break
        moment = datetime.fromtimestamp(ceil(freed_at + seconds), UTC)
        until = reasons.RENEWED_AT(
            time=f"{moment:%Y-%m-%dT%H:%M:%SZ}", retry_seconds=ceil(freed_at + seconds - call.now)
        )
    elif seconds:
        until = reasons.OVER_WHOLE_QUOTA()
    values = {
        "entry": charge.quota.name,
        "limit": plain(limit),
        "left": plain(max(left, Decimal(0))),
        "until": until,
    }
    return reasons.QUOTA_SPENT(name=entry.sum, **values) if entry.sum else reasons.CALLS_SPENT(**values)


def seconds_to_wait(shortfall: Reason) -> float:
    until = shortfall.values.get("until")
    return float(until.values.get("retry_seconds", inf)) if until else inf


def window_seconds(quota: Quota, policy: Policy, scope: Scope) -> float | None:
    """None if it never ends."""
    seconds = duration_seconds("window", quota.window) if quota.window else None
    if quota.per == "conversation" and not scope.id:
        return min(seconds or inf, policy.memory_seconds)
    return seconds


def _amount(call: Candidate, name: str) -> Decimal | None:
    try:
        amount = Decimal(str(value_at(call.facts.args, name)))  # Money often travels as "600.00".
    except (LookupError, TypeError, InvalidOperation):
        return None
    if not amount.is_finite() or amount < 0 or amount.adjusted() >= _MOST_DIGITS:
        return None
    return amount if int(amount.as_tuple().exponent) >= -_MOST_DIGITS else None


def counter_of(quota: Compiled[Quota], caller: Principal, scope: Scope, args: Arguments) -> str | None:
    """None if `per` names an argument that is missing."""
    return _counter(quota.entry.sum, quota.seen, quota.entry.per, caller, scope, args)


def _counter(
    summed: str | None, seen: tuple[str, ...], per: str, caller: Principal, scope: Scope, args: Arguments
) -> str | None:
    key: object
    match per:
        case "caller":
            key = identity(caller)
        case "conversation" if scope.id:
            key = identity(scope.owner), scope.id
        case "conversation" | "owner":  # All of the owner's calls, with those that their handlers made.
            per, key = "owner", identity(scope.owner)
        case "tenant":
            key = caller.tenant
        case "everyone":
            key = None
        case _:
            if (values := values_in(args, [per.removeprefix("args.")])) is None:
                return None
            key = caller.tenant, values
    return digest(summed, seen, per, key)[:32]


def plain(number: Decimal) -> str:
    """With no exponent, and no zeros at the end of a fraction."""
    return f"{EXACT.normalize(number):f}"
