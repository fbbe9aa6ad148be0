"""What is spent of a quota and what is left, for people to read. No call is judged by these."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple

from toolcrib.base import clock
from toolcrib.base.calls import Principal
from toolcrib.base.decimals import EXACT
from toolcrib.base.scope import Scope
from toolcrib.policy import measures, rebuilding
from toolcrib.policy.conditions import Arguments, value_at
from toolcrib.policy.coverage import Compiled, CompiledPolicy
from toolcrib.policy.entries import Quota
from toolcrib.policy.judgement import Judgement
from toolcrib.policy.measures import Built, Measures
from toolcrib.policy.quotas import Measure, key_of, keys_of, measure_of
from toolcrib.store.db.database import Database
from toolcrib.store.history import spending
from toolcrib.store.log.call_rows import read_row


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
    spent: Decimal
    limit: Decimal | None
    """None if it is worked out for each call, and there is no call."""
    asked: Decimal | None = None
    """What a waiting call would spend."""

    @property
    def left(self) -> Decimal | None:
        return None if self.limit is None else max(EXACT.subtract(self.limit, self.spent), Decimal(0))


def of_call(database: Database, policy: CompiledPolicy, judgement: Judgement) -> list[Balance]:
    """Each quota that a waiting call would spend from."""
    call, balances = judgement.call, []
    for quota, measure, key, amount, limit in judgement.charges:
        built = _built(database, measure, policy)
        spent = _spent(database, built, key, call.caller, call.scope, call.args)
        balances.append(
            Balance(quota, _holder(quota, call.caller, call.scope, call.masked()), spent, limit, amount)
        )
    return balances


def of_conversation(database: Database, policy: CompiledPolicy, scope: Scope) -> list[Balance]:
    """Each quota that counts for the conversation or its owner, unless an argument says which."""
    balances = []
    for quota in policy.quotas:
        measure = measure_of(quota, policy.policy.memory_seconds, has_conversation=bool(scope.id))
        if (key := key_of(measure.per, keys_of(scope.owner, scope), {})) is not None:
            built = _built(database, measure, policy)
            balances.append(_balance(database, quota, built, key, scope.owner, scope, {}))
    return balances


def latest(database: Database, policy: CompiledPolicy, limit: int) -> dict[str, list[Balance]]:
    """By each quota's name, those who spent from it last."""
    return {quota.name: list(islice(_latest(database, policy, quota), limit)) for quota in policy.quotas}


def _latest(database: Database, policy: CompiledPolicy, quota: Compiled[Quota]) -> Iterator[Balance]:
    """A counter's name is a hash, so whose it is must be read from a call that added to it."""
    usual, pooled = (
        measure_of(quota, policy.policy.memory_seconds, has_conversation=each) for each in (True, False)
    )
    kept = {_built(database, usual, policy), Measures().refreshed(database).get(pooled, clock.now())}
    found = [
        (id, built, name.removeprefix(built.counter("")))
        for built in filter(None, kept)
        for name, id in spending.last_charged(database, built.counter(""), clock.now())
    ]
    for id, built, key in sorted(found, key=lambda each: each[0], reverse=True):
        row = read_row(database, id)
        if row and measures.is_key(key) and not (built.measure.per == "owner" and row.conversation):
            caller = Principal(row.principal, tenant=row.tenant or None)
            scope = Scope(row.conversation_owner(), row.conversation)
            yield _balance(database, quota, built, key, caller, scope, row.effective_arguments() or {})


def _built(database: Database, measure: Measure, policy: CompiledPolicy) -> Built:
    while (built := Measures().refreshed(database).get(measure, clock.now())) is None:
        rebuilding.build(database, measure, policy, clock.now())
    return built


def _balance(
    database: Database,
    quota: Compiled[Quota],
    built: Built,
    key: str,
    caller: Principal,
    scope: Scope,
    args: Arguments,
) -> Balance:
    most = quota.entry.at_most
    limit = None if isinstance(most, str) or callable(most) else Decimal(str(most))
    return Balance(
        quota, _holder(quota, caller, scope, args), _spent(database, built, key, caller, scope, args), limit
    )


def _spent(
    database: Database, built: Built, key: str, caller: Principal, scope: Scope, args: Arguments
) -> Decimal:
    windows = dict.fromkeys([built.counter(key), *built.gaps(caller, scope, args)], built.measure.seconds)
    return spending.total(each.spent for each in spending.load(database, windows, clock.now()).values())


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
