"""Making the counters of a new or edited quota, from what was spent."""

import json
import os
from collections.abc import Iterator, Sequence
from decimal import Decimal

from toolcrib.base.calls import ANONYMOUS
from toolcrib.base.misspelling import is_pattern
from toolcrib.base.scope import Scope
from toolcrib.policy.coverage import CompiledPolicy, matches
from toolcrib.policy.legacy_counters import legacy_counters
from toolcrib.policy.quota_counters import SKEW_SECONDS, BuiltMeasure, Measures, is_key, share_of
from toolcrib.policy.quotas import Measure, key_of, keys_of
from toolcrib.store.db.database import Database, Reader
from toolcrib.store.history import spending
from toolcrib.store.history.spending import Spend
from toolcrib.store.log.call_rows import read_rows
from toolcrib.store.log.records import CallRow
from toolcrib.tools.arguments.secrets import REDACTED

_RECORDS = 200
"""Read at a time. Each may be large."""


def build(database: Database, measure: Measure, policy: CompiledPolicy, now: float) -> None:
    since = now - measure.seconds - SKEW_SECONDS if measure.seconds else 0
    with database.transaction(durable=False, unhurried=True) as session:
        session.lock(spending.LOCK)
        if (known := Measures().refreshed(session)).get(measure, now):
            return
        spends = [spend for page in spending.spends_since(session, since) for spend in page]
        renamed = _renamed(measure, known.named(measure.name), spends, policy) if measure.name else []
        built = BuiltMeasure(int.from_bytes(os.urandom(5)), measure, frozenset(renamed), now, has_gaps=False)
        shares = list(_all_shares(session, measure, list(filter(built.counts, spends)), policy))
        spending.fill(session, measure.seconds, ((built.counter(k), *rest) for k, rest in shares), now)
        session.execute("DELETE FROM toolcrib_measures WHERE definition = ?", json.dumps(measure))
        session.execute(
            "INSERT INTO toolcrib_measures VALUES (?, ?, ?, ?, ?, ?)",
            *(built.id, json.dumps(measure), json.dumps(renamed), now, now),
            int(not all(is_key(key) for key, _ in shares)),
        )


def _renamed(
    measure: Measure, before: Sequence[BuiltMeasure], spends: Sequence[Spend], policy: CompiledPolicy
) -> list[str]:
    """Tools that were counted under its name. `before` are the measures that have had that."""
    tools = {tool for each in before for tool in each.measure.tool or () if not is_pattern(tool)}
    for spend in spends:
        is_former = not policy.find_tool(spend.tool) and _has_same_sum(spend, measure)
        if is_former or measure.name in spend.names or any(each.counts(spend) for each in before):
            tools.add(spend.tool)
    # Taking out a tool that is still there is no renaming.
    own, labels = measure.tool or ["*"], measure.label or ()
    if any(all(matches(each.measure, tool, labels) for tool in own) for each in before):
        tools = {tool for tool in tools if not policy.find_tool(tool)}
    tools.update(*(each.renamed for each in before))
    return sorted(tool for tool in tools if not matches(measure, tool, ()))


def _all_shares(
    reader: Reader, measure: Measure, spends: Sequence[Spend], policy: CompiledPolicy
) -> Iterator[tuple[str, tuple[Spend, Decimal]]]:
    for start in range(0, len(spends), _RECORDS):
        page = spends[start : start + _RECORDS]
        records = read_rows(reader, [each.call_id for each in page if not _is_enough(each, measure)])
        for spend in page:
            for key, amount in _shares(measure, spend, records.get(spend.call_id), policy):
                yield key, (spend, amount)


def _has_same_sum(spend: Spend, measure: Measure) -> bool:
    """For a spend of release 0.2, which kept no names, and counted each for everyone too."""
    shared = measure._replace(per="everyone")
    return bool(spend.former) and not legacy_counters(shared, ANONYMOUS, Scope(ANONYMOUS), {}).isdisjoint(
        spend.former
    )


def _is_enough(spend: Spend, measure: Measure) -> bool:
    """Whether it can be counted without its call's record."""
    has_key = measure.per in spend.keys or not measure.per.startswith("args.")
    return not spend.former and has_key and measure.sum in ("", *spend.amounts)


def _shares(
    measure: Measure, spend: Spend, record: CallRow | None, policy: CompiledPolicy
) -> Iterator[tuple[str, Decimal]]:
    given = (record.effective_arguments() if record else None) or {}
    is_on_record = bool(record and not record.is_erased)
    arguments = {name: value for name, value in given.items() if REDACTED not in str(value)}
    sums = {each.entry.sum or "" for each in policy.quotas if matches(each.entry, spend.tool, spend.labels)}
    if spend.former and record:
        caller, scope = record.caller(), record.scope()
        spend = spend._replace(keys=keys_of(caller, scope))
        key = key_of(measure.per, spend.keys, arguments)
        for name in legacy_counters(measure, caller, scope, arguments):
            if name in spend.former and key is not None:
                yield key, Decimal(spend.former[name])
                return
        # It was counted in some other way: under a quota that has been edited since, or a masked value.
        if key is not None and not measure.seen and (share := share_of(measure, spend, arguments, sums)):
            yield share
    if spend.former:
        yield from ((name, Decimal(amount)) for name, amount in spend.former.items())
    elif share := share_of(measure, spend, arguments, sums, is_whole=is_on_record and arguments == given):
        yield share
