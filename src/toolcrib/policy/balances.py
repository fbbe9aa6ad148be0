"""What is spent of a quota and what is left, for people to read. No call is judged by these."""

import json
import time
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from toolcrib.base.calls import Principal
from toolcrib.base.decimals import with_decimals
from toolcrib.base.durations import duration_seconds
from toolcrib.base.scope import Scope
from toolcrib.policy.conditions import Arguments, value_at
from toolcrib.policy.coverage import Compiled, CompiledPolicy, matches
from toolcrib.policy.entries import PER, Policy, Quota
from toolcrib.policy.judgement import Judgement
from toolcrib.policy.quotas import counter_of, window_seconds
from toolcrib.store.db.database import Reader
from toolcrib.store.history import spending
from toolcrib.store.history.spending import EXACT, Spender
from toolcrib.store.log.records import load_owner, parsed

_MOST_TOOLS = 20_000
"""Both databases limit the parameters of a statement."""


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


def of_call(reader: Reader, judgement: Judgement) -> list[Balance]:
    """Each quota that a waiting call would spend from."""
    call = judgement.call
    return [
        Balance(
            charge.quota,
            _holder(charge.quota, call.facts.caller, call.scope, call.masked()),
            _spent(reader, call.coverage.policy, charge.quota, call.scope, charge.counter),
            charge.limit,
            charge.amount,
        )
        for charge in judgement.charges
    ]


def of_conversation(reader: Reader, policy: CompiledPolicy, scope: Scope) -> list[Balance]:
    """Each quota that counts for the conversation or its owner, unless an argument says which."""
    return [
        _balance(reader, policy.policy, quota, scope, counter, _holder(quota, scope.owner, scope, {}))
        for quota in policy.quotas
        if (counter := counter_of(quota, scope.owner, scope, {}))
    ]


def latest(reader: Reader, policy: CompiledPolicy, limit: int) -> dict[str, list[Balance]]:
    """By each quota's name, those who spent from it last."""
    tools = spending.tools(reader) if policy.quotas else []
    return {
        quota.name: list(islice(_latest(reader, policy.policy, quota, tools), limit))
        for quota in policy.quotas
    }


def _latest(
    reader: Reader, policy: Policy, quota: Compiled[Quota], tools: list[tuple[str, list[str]]]
) -> Iterator[Balance]:
    """A counter's name is a hash, so whose it is must be worked out from a call that added to it."""
    entry, found = quota.entry, set()
    names = [name for name, labels in tools if matches(entry, name, labels)][:_MOST_TOOLS]
    since = time.time() - duration_seconds("window", entry.window) if entry.window else 0
    for spender in spending.latest(reader, names, since) if names else ():
        caller = Principal(spender.principal, tenant=spender.tenant or None)
        scope = Scope(load_owner(spender.owner, caller), spender.conversation)
        for args in _readings(spender, entry.per):
            if spender.counter not in found and spender.counter == counter_of(quota, caller, scope, args):
                found.add(spender.counter)
                yield _balance(
                    reader, policy, quota, scope, spender.counter, _holder(quota, caller, scope, args)
                )


def _readings(spender: Spender, per: str) -> Iterator[Arguments]:
    """The record does not say whether text was a `Decimal`, which counts as a number."""
    if per in PER:
        yield {}
    elif isinstance(sent := parsed(spender.arguments), dict):
        yield (args := sent | json.loads(spender.resolved_masked or "{}"))
        yield with_decimals(args, [per.split(".")[1:]])


def _balance(
    reader: Reader, policy: Policy, quota: Compiled[Quota], scope: Scope, counter: str, holder: Holder
) -> Balance:
    most = quota.entry.at_most
    limit = None if isinstance(most, str) or callable(most) else Decimal(str(most))
    return Balance(quota, holder, _spent(reader, policy, quota, scope, counter), limit)


def _spent(reader: Reader, policy: Policy, quota: Compiled[Quota], scope: Scope, counter: str) -> Decimal:
    seconds = window_seconds(quota.entry, policy, scope)
    since = max(0, time.time() - seconds) if seconds else 0
    return spending.total(spending.spent(reader, counter, partial(matches, quota.entry), since).values())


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
