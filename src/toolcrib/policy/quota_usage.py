"""What is spent of a quota and what is left, for people to read. No call is judged by these."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple, cast

from toolcrib.base import clock
from toolcrib.base.calls import Principal
from toolcrib.base.decimals import EXACT
from toolcrib.base.folding import folded
from toolcrib.base.scope import Scope
from toolcrib.policy import quota_counters, rebuilding
from toolcrib.policy.conditions import Arguments, value_at
from toolcrib.policy.coverage import Compiled, CompiledPolicy
from toolcrib.policy.entries import Quota
from toolcrib.policy.judgement import Judgement
from toolcrib.policy.quota_counters import BuiltMeasure, Measures
from toolcrib.policy.quotas import Measure, key_of, keys_of, measure_of
from toolcrib.store.db.database import Database
from toolcrib.store.history import spending
from toolcrib.store.log.call_rows import read_row
from toolcrib.store.log.names import NameMatch
from toolcrib.store.log.records import MALFORMED, CallRow


class Holder(NamedTuple):
    """Whom a quota counts for. What its `per` does not tell apart is None."""

    tenant: str | None = None
    caller: str | None = None
    conversation: str | None = None
    value: Any = None
    """Of the argument that `per` names, masked."""


class Balance(NamedTuple):
    quota: Compiled[Quota]
    holder: Holder
    windows: Mapping[str, float | None]
    """The counters that hold what is spent, with their seconds."""
    limit: Decimal | None
    """None if it is worked out for each call, and no call tells it."""
    asked: Decimal | None = None
    """What a waiting call would spend."""
    spent: Decimal = Decimal(0)

    @property
    def left(self) -> Decimal | None:
        return None if self.limit is None else max(EXACT.subtract(self.limit, self.spent), Decimal(0))

    @property
    def is_short(self) -> bool:
        """Too little is left for the waiting call; or with none, nothing is."""
        return self.left is not None and (not self.left if self.asked is None else self.asked > self.left)

    @property
    def refuses(self) -> bool:
        return self.is_short and self.quota.entry.enforce


def recounted(database: Database, balances: Sequence[Balance]) -> list[Balance]:
    """With what is spent now."""
    windows = {name: seconds for each in balances for name, seconds in each.windows.items()}
    counters = spending.load(database, windows, clock.now()) if windows else {}
    return [
        each._replace(spent=spending.total(counters[name].spent for name in each.windows))
        for each in balances
    ]


def of_call(database: Database, policy: CompiledPolicy, judgement: Judgement) -> list[Balance]:
    """Each quota that a waiting call would spend from."""
    call, balances = judgement.call, []
    for quota, measure, key, amount, limit in judgement.charges:
        windows = _windows(_built(database, measure, policy), key, call.caller, call.scope, call.args)
        holder = _holder(quota, call.caller, call.scope, call.masked())
        balances.append(Balance(quota, holder, windows, limit, amount))
    return recounted(database, balances)


def of_conversation(database: Database, policy: CompiledPolicy, scope: Scope) -> list[Balance]:
    """Each quota that counts for the conversation or its owner, unless an argument says which."""
    balances = []
    for quota in policy.quotas:
        measure = measure_of(quota, policy.policy.memory_seconds, has_conversation=bool(scope.id))
        if (key := key_of(measure.per, keys_of(scope.owner, scope), {})) is not None:
            balances.append(_balance(quota, _built(database, measure, policy), key, scope.owner, scope, {}))
    return recounted(database, balances)


def lowest(database: Database, policy: CompiledPolicy, search: NameMatch) -> dict[str, list[Balance]]:
    """By each quota's name, those who have spent from it and match `search`, with the least left first."""
    found = {}
    for quota in policy.quotas:
        matching = [
            each for each in _spenders(database, policy, quota, search.name) if _is_found(each, search)
        ]
        found[quota.name] = sorted(
            recounted(database, matching), key=lambda each: (each.left is None, each.left or 0, -each.spent)
        )
    return found


def _spenders(
    database: Database, policy: CompiledPolicy, quota: Compiled[Quota], name: str
) -> Iterator[Balance]:
    """Those who have spent most; and among any number of others, whoever has just this `name`."""
    usual, pooled = (
        measure_of(quota, policy.policy.memory_seconds, has_conversation=each) for each in (True, False)
    )
    now = clock.now()
    for built in filter(
        None, {_built(database, usual, policy), Measures().refreshed(database).get(pooled, now)}
    ):
        read = partial(_read, database, policy, quota, built)
        most = read(spending.most_charged(database, built.counter(""), now))
        yield from most.values()
        tenants = {None, name, *(each.holder.tenant for each in most.values())} if name else ()
        keys = {_key_named(built.measure.per, name, tenant) for tenant in tenants}
        others = {built.counter(key) for key in keys if key}.difference(most)
        yield from read(spending.last_charged(database, others, now)).values()


def _read(
    database: Database,
    policy: CompiledPolicy,
    quota: Compiled[Quota],
    built: BuiltMeasure,
    calls: Mapping[str, str],
) -> dict[str, Balance]:
    """A counter's name is a hash, so whose it is must be read from a call that added to it."""
    balances = {}
    for counter, id in calls.items():
        key, row = counter.removeprefix(built.counter("")), read_row(database, id)
        if not row or not quota_counters.is_key(key) or (built.measure.per == "owner" and row.conversation):
            continue
        with suppress(*MALFORMED):
            balance = _balance(quota, built, key, row.caller(), row.scope(), row.effective_arguments() or {})
            if balance.limit is None and row.policy_version == policy.version:
                balance = balance._replace(limit=_limit_met(row, quota))
            balances[counter] = balance
    return balances


def _limit_met(row: CallRow, quota: Compiled[Quota]) -> Decimal | None:
    with suppress(LookupError, ValueError, ArithmeticError):  # It may be masked.
        return Decimal(str(json.loads(row.explanation)["entries"][quota.name]["answer"]))
    return None


def _key_named(per: str, name: str, tenant: str | None) -> str | None:
    """The key of the caller, tenant or value that has this name."""
    caller, value = Principal(name, tenant=tenant), cast(Any, name)
    for step in reversed(per.split(".")[1:]):
        value = {step: value}
    return key_of(per, keys_of(caller, Scope(caller)), value)


def _is_found(balance: Balance, search: NameMatch) -> bool:
    names = [str(each) for each in (balance.quota.name, *balance.holder) if each is not None]
    text = search.name
    return any(
        (search.is_part and text.casefold() in name.casefold()) or folded(text) == folded(name)
        for name in names
    )


def _built(database: Database, measure: Measure, policy: CompiledPolicy) -> BuiltMeasure:
    while (built := Measures().refreshed(database).get(measure, clock.now())) is None:
        rebuilding.build(database, measure, policy, clock.now())
    return built


def _balance(
    quota: Compiled[Quota], built: BuiltMeasure, key: str, caller: Principal, scope: Scope, args: Arguments
) -> Balance:
    most = quota.entry.at_most
    limit = None if isinstance(most, str) or callable(most) else Decimal(str(most))
    windows = _windows(built, key, caller, scope, args)
    return Balance(quota, _holder(quota, caller, scope, args), windows, limit)


def _windows(
    built: BuiltMeasure, key: str, caller: Principal, scope: Scope, args: Arguments
) -> dict[str, float | None]:
    return dict.fromkeys([built.counter(key), *built.gaps(caller, scope, args)], built.measure.seconds)


def _holder(quota: Compiled[Quota], caller: Principal, scope: Scope, args: Arguments) -> Holder:
    match per := quota.entry.per:
        case "everyone":
            return Holder()
        case "tenant":
            return Holder(caller.tenant)
        case "caller":
            return Holder(caller.tenant, caller.id)
        case "conversation":
            return Holder(scope.owner.tenant, scope.owner.id, scope.id or None)
    try:
        value = value_at(args, per.removeprefix("args."))
    except (LookupError, TypeError):  # It lies within a secret.
        return Holder(caller.tenant)
    return Holder(caller.tenant, value=str(value) if isinstance(value, Decimal) else value)
