"""The names under which a store of release 0.2 holds its spending. They are hashes of exact values."""

from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from toolcrib.base.calls import Principal, identity
from toolcrib.base.scope import Scope
from toolcrib.policy.conditions import Arguments, value_at
from toolcrib.policy.proposed_call import canonical
from toolcrib.policy.quotas import Measure
from toolcrib.store.db.database import digest


def legacy_counters(measure: Measure, caller: Principal, scope: Scope, arguments: Arguments) -> set[str]:
    owner, name = identity(scope.owner), measure.per.removeprefix("args.")
    keys: list[object] = []
    if name == measure.per:
        own = {"caller": identity(caller), "tenant": caller.tenant, "owner": owner, "everyone": None}
        keys = [own.get(name, (owner, scope.id))]
    else:
        with suppress(LookupError, TypeError):
            keys = [
                (caller.tenant, {name: canonical(each)}) for each in _spellings(value_at(arguments, name))
            ]
    return {digest(measure.sum or None, measure.seen, measure.per, key)[:32] for key in keys}


def _spellings(value: Any) -> Iterator[Any]:
    text = str(value).strip()
    yield from (value, text, text.upper(), text.lower())
    with suppress(ArithmeticError):
        yield Decimal(text)
