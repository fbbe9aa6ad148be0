"""What a call would spend, and how each quota adds that up."""

from collections.abc import Mapping, Sequence
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from math import inf
from typing import NamedTuple

from toolcrib.base import reasons
from toolcrib.base.calls import Principal, identity
from toolcrib.base.decimals import EXACT
from toolcrib.base.durations import duration_seconds
from toolcrib.base.folding import folded
from toolcrib.base.messages import Reason
from toolcrib.base.scope import Scope
from toolcrib.policy.conditions import Arguments, value_at
from toolcrib.policy.coverage import Compiled
from toolcrib.policy.entries import Quota, names_in
from toolcrib.policy.proposed_call import ProposedCall
from toolcrib.store.db.database import digest
from toolcrib.store.history.spending import Spend

MOST_DIGITS = 100
"""On either side of the point."""
KEY_LENGTH = 20


class Measure(NamedTuple):
    """All of a quota but its limit."""

    tool: tuple[str, ...] | None
    label: tuple[str, ...] | None
    name: str
    seen: tuple[str, ...]
    sum: str
    per: str
    """As a quota's; or "owner", for all of the owner's calls, with those that their handlers made."""
    seconds: float | None


class Charge(NamedTuple):
    quota: Compiled[Quota]
    measure: Measure
    key: str
    amount: Decimal
    limit: Decimal | None = None
    """None if it could not be worked out, which only a quota that is not enforced lets pass, or was not."""


@lru_cache(maxsize=4096)
def measure_of(compiled: Compiled[Quota], memory_seconds: float, *, has_conversation: bool) -> Measure:
    quota = compiled.entry
    tools, labels = (None if each is None else names_in(each) for each in (quota.tool, quota.label))
    per, seconds = quota.per, duration_seconds("window", quota.window) if quota.window else None
    if per == "conversation" and not has_conversation:
        per, seconds = "owner", min(seconds or inf, memory_seconds)
    return Measure(tools, labels, quota.name or "", compiled.seen, quota.sum or "", per, seconds)


def charge_for(call: ProposedCall, quota: Compiled[Quota]) -> Charge | Reason:
    """With no limit yet; or why the call cannot be counted."""
    measure = measure_of(quota, call.coverage.policy.memory_seconds, has_conversation=bool(call.scope.id))
    if (amount := amount_in(call.args, measure.sum)) is None:
        return reasons.BAD_AMOUNT(name=measure.sum)
    if (key := key_of(measure.per, keys_of(call.caller, call.scope), call.args)) is None:
        return reasons.ARGUMENT_NEEDED(names=measure.per.removeprefix("args."))
    return Charge(quota, measure, key, amount)


def spend_of(call: ProposedCall, charges: Sequence[Charge], unseen: frozenset[str], now: float) -> Spend:
    keys = {**keys_of(call.caller, call.scope), **{each.measure.per: each.key for each in charges}}
    amounts = {each.measure.sum: str(each.amount) for each in charges}
    names = [each.measure.name for each in charges if each.measure.name]
    labels = call.tool.spec.options.labels
    return Spend(call.id, now, call.tool.name, labels, names, sorted(unseen), keys, amounts, {})


def keys_of(caller: Principal, scope: Scope) -> Mapping[str, str]:
    """For each `per` that needs no argument. A call with no conversation has no key for that."""
    return _keys(identity(caller), caller.tenant, identity(scope.owner), scope.id)


def key_of(per: str, keys: Mapping[str, str], arguments: Arguments) -> str | None:
    """None if it is not known."""
    if per in keys or not per.startswith("args."):
        return "" if per == "everyone" else keys.get(per)
    try:
        value = value_at(arguments, per.removeprefix("args."))
    except (LookupError, TypeError):
        return None
    # With one more item, a list would start a new count.
    return None if isinstance(value, list) else _hash(keys["tenant"], folded(value))


def amount_in(arguments: Arguments, summed: str) -> Decimal | None:
    try:
        # Money often travels as "600.00".
        amount = Decimal(str(value_at(arguments, summed)) if summed else 1)
    except (LookupError, TypeError, InvalidOperation):
        return None
    if not amount.is_finite() or amount < 0 or amount.adjusted() >= MOST_DIGITS:
        return None
    return amount if int(amount.as_tuple().exponent) >= -MOST_DIGITS else None


def seconds_to_wait(shortfall: Reason) -> float:
    until = shortfall.values.get("until")
    until = until and until.values.get("why", until)  # Beside the quota's message.
    return float(until.values.get("retry_seconds", inf)) if until else inf


def plain(number: Decimal) -> str:
    """With no exponent, and no zeros at the end of a fraction."""
    return f"{EXACT.normalize(number):f}"


@lru_cache(maxsize=4096)
def _keys(caller: str, tenant: str | None, owner: str, conversation: str) -> dict[str, str]:
    keys = {"caller": _hash(caller), "tenant": _hash(tenant)}
    keys["owner"] = keys["caller"] if owner == caller else _hash(owner)
    return keys | {"conversation": _hash(owner, conversation)} if conversation else keys


def _hash(*parts: object) -> str:
    return digest(*parts)[:KEY_LENGTH]
